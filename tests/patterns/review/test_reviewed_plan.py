import asyncio
import re

import pytest

from patternry import Limits, ReviewedPlan
from patternry.testing import ScriptedModel, call
from tests.patterns.review.helpers import APPROVE, BLOCKER, write
from tests.patterns.workflows.helpers import meeting, says


def subtask(name, **fields):
    parts = {"deliverable": f"Part {name}", "verify": f"Read {name}", "executor": "executor", "critic": "critic"}
    return {"task": f"do-{name}", **parts, "files": [f"{name}.py"], **fields}


def part_in(request):
    return re.findall(r"only this part: do-(\w+)", "\n".join(message.text for message in request.messages))[-1]


class Team:
    """An executor and a critic that log their calls. The critic never approves the parts in `faulty`."""

    def __init__(self, workspace, *plans, faulty="", execute=None, **fields):
        self.log, self.faulty = [], faulty
        self.planner = ScriptedModel([{"subtasks": plan} for plan in plans])
        self.executor, self.critic = ScriptedModel(execute or self.execute), ScriptedModel(self.criticise)
        models = {"planner": self.planner, "executor": self.executor, "critic": self.critic}
        self.run = ReviewedPlan(workspace=workspace, models=models, **fields).run

    async def execute(self, request):
        last = request.messages[-1]
        if last.role == "tool":
            return "ADDRESSED: " + re.findall(r"(?m)^F\d+", last.text)[-1] + " | so"
        if path := re.search(r"read the file (\S+)", last.text):
            return call("read_file", path=path[1])
        self.log.append(f"do {part_in(request)}")
        await asyncio.sleep(0.02)  # room for any subtask that would start too soon
        return f"Result of {part_in(request)}."

    def criticise(self, request):
        self.log.append(f"review {part_in(request)}")
        return BLOCKER if part_in(request) in self.faulty else APPROVE


def statuses(result):
    return [entry["status"] for entry in result.state["subtasks"]]


def test_a_subtask_starts_only_when_those_it_needs_are_approved(tmp_path):
    team = Team(tmp_path, [subtask("a", depends_on=[2]), subtask("b")])
    result = team.run("Build it.")
    assert team.log == ["do b", "review b", "do a", "review a"]
    assert "Part b: Result of b." in team.executor.prompts[1]
    assert "Deliverable: Part a" in team.critic.prompts[1] and "Verified by: Read a" in team.critic.prompts[1]
    assert result.text == "## 1. Part a\n\nResult of a.\n\n## 2. Part b\n\nResult of b."


def test_an_unapproved_subtask_holds_up_only_those_that_need_it(tmp_path):
    plan = [subtask("a"), subtask("b", depends_on=[1]), subtask("c", depends_on=[2]), subtask("d", files=["a.py"])]
    team = Team(tmp_path, plan, faulty="a")
    result = team.run("Build it.")
    assert (result.status, statuses(result)) == ("needs_human", ["needs_human", "skipped", "skipped", "approved"])
    assert team.log == ["do a", "review a"] * 5 + ["do d", "review d"]
    assert BLOCKER in result.reason and "Part a (not approved)" in result.text


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("x.py", "./X.py"),
        ("src/", "src/x.py"),
        ("src/*.py", "src/x*"),
        ("src\\x.py", "src/x.py"),
        ("x.py", " "),
        ("x.py", "/sandbox/workspace/x.py"),
    ],
)
def test_two_that_may_touch_one_file_never_run_together(tmp_path, ours, theirs):
    team = Team(tmp_path, [subtask("a", files=[ours]), subtask("b", files=[theirs])])
    team.run("Build it.")
    assert team.log == ["do a", "review a", "do b", "review b"]


def test_the_others_run_together_keep_to_their_files_and_are_reviewed_apart(tmp_path):
    reply = meeting(2)

    async def execute(request):
        if part_in(request) == "z":
            return "Done."
        if request.messages[-1].role == "tool":
            return await reply("COMMENTARY")(request)
        return [write(part_in(request), path) for path in ("a.py", "b.py", "c.py")]

    team = Team(tmp_path, [subtask("a"), subtask("b"), subtask("z", depends_on=[1, 2])], execute=execute)
    assert team.run("Build it.").status == "done"
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a.py": "a", "b.py": "b"}
    assert sorted(re.findall(r"\w\.py \(added\)", brief) for brief in team.critic.prompts[:2]) == [
        ["a.py (added)"],
        ["b.py (added)"],
    ]
    assert "COMMENTARY" not in repr(team.critic.requests)


def test_subtasks_that_run_together_do_not_share_findings(tmp_path):
    Team(tmp_path, [subtask("a"), subtask("b")], faulty="ab", max_iterations=1).run("Build it.")
    assert [path.read_text().count(BLOCKER) for path in tmp_path.glob("TASK_CONTEXT.*.md")] == [1, 1]


@pytest.mark.parametrize(
    ("fields", "reviews"),
    [
        ({"kind": "analysis", "files": []}, 1),
        ({"kind": "docs-only", "files": ["README.md"]}, 1),
        ({"kind": "prompt", "files": ["system.txt"]}, 1),
        ({"kind": "docs", "files": ["README.md"], "fast_track": False}, 2),
        ({"kind": "docs", "files": ["main.py"]}, 2),
        ({"kind": "code", "files": []}, 2),
    ],
)
def test_the_fast_track_is_one_attempt_and_one_review_and_never_for_code(tmp_path, fields, reviews):
    team = Team(tmp_path, [subtask("a", **{"fast_track": True, **fields})], faulty="a", max_iterations=2)
    assert team.run("Build it.").status == "needs_human"
    assert team.log == ["do a", "review a"] * reviews


@pytest.mark.parametrize(
    ("plan", "problem"),
    [
        *(
            ([subtask("a"), subtask("b", **{part: ""})], f"2 lacks: {part}")
            for part in ("deliverable", "verify", "executor", "critic")
        ),
        ([subtask(name) for name in "abcdefg"], "from 1 to 6"),
        ([], "from 1 to 6"),
        ([subtask("a", executor="nobody"), subtask("b")], "must be one of: executor"),
        ([subtask("a", depends_on=[3]), subtask("b")], "only on other subtasks"),
        ([subtask("a", depends_on=[2]), subtask("b", depends_on=[1])], "circle"),
        ([subtask("a"), subtask("b", depends_on=[0])], "only on other subtasks"),
        ([subtask("everything")], "several parts"),
    ],
)
def test_a_bad_plan_goes_back(tmp_path, plan, problem):
    team = Team(tmp_path, plan, [subtask("x"), subtask("y")])
    assert statuses(team.run("Write the parser and document it.")) == ["approved"] * 2
    assert problem in team.planner.requests[1].messages[-1].text


def test_a_limit_in_the_first_review_keeps_its_draft(tmp_path):
    team = Team(tmp_path, [subtask("a"), subtask("b", depends_on=[1])], faulty="a")
    result = team.run("Build it.", limits=Limits(model_calls=3))
    assert (result.status, result.text) == ("limit", "Result of a.")


def test_a_number_that_stands_for_no_dependency_is_none(tmp_path):
    result = Team(tmp_path, [subtask("a", depends_on=[0]), subtask("b", depends_on=[-1])]).run("Build it.")
    assert [entry["depends_on"] for entry in result.state["subtasks"]] == [[], []]


def test_one_subtask_for_a_listed_task_is_never_accepted(tmp_path):
    team = Team(tmp_path, *[[subtask("all")]] * 3)
    assert (team.run("Do these:\n1. Parse.\n2. Print.").status, team.log) == ("failed", [])


def test_the_planner_can_insist_that_an_and_joins_no_parts(tmp_path):
    assert Team(tmp_path, *[[subtask("a")]] * 2).run("Describe salt and pepper.").text == "Result of a."


def test_the_plan_chooses_among_executors_and_critics(tmp_path):
    plan = [subtask("a", executor="Writer", critic="editor"), subtask("b", executor="coder", critic="tester")]
    executors, critics = (
        {"writer": says("Prose."), "coder": lambda text: "Code."},
        {"editor": says(APPROVE), "tester": lambda brief: APPROVE},
    )
    result = ReviewedPlan(executors, critics, tmp_path, model=ScriptedModel([{"subtasks": plan}])).run("Build it.")
    assert [entry["text"] for entry in result.state["subtasks"]] == ["Prose.", "Code."]
    assert "<work>\nProse.\n</work>" in critics["editor"].model.prompts[0]
