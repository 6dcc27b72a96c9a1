import re
from pathlib import Path

import pytest

from patternry import CodeChat, ConfigError, Direct, MemoryStore, Message, ReAct, Review, Task, tool
from patternry.testing import ScriptedModel, call
from patternry.tools import files
from tests.patterns.review.helpers import APPROVE, BLOCKER, READ, SUGGESTION, WARNING, first_try, git, next_try, write
from tests.patterns.workflows.helpers import says, watch

TASK = "Write  total(n) in {braces},\n\twith `odd` spacing. "
DEFER = "ACKNOWLEDGED: SUGGESTION | readability | total.py | The name n is vague | Deferred: the task names it"


@pytest.fixture
def review(tmp_path):
    def build(executor, critic, **fields):
        models = {"executor": ScriptedModel(executor), "critic": ScriptedModel(critic)}
        return Review(models=models, workspace=tmp_path, **fields)

    return build


def everything_sent_to(model):
    return repr(model.requests)


def tool_results(model):
    return [message.text for message in model.requests[-1].messages if message.role == "tool"]


def verdicts(result):
    return [iteration["verdict"] for iteration in result.state["iterations"]]


def test_work_that_is_approved_at_once_leaves_no_findings_file(review, tmp_path):
    result = review(first_try(), [APPROVE]).run(TASK)
    assert (result.status, result.text, verdicts(result)) == ("done", "Written.", ["APPROVE"])
    assert [path.name for path in tmp_path.iterdir()] == ["total.py"]


def test_the_critic_gets_the_task_the_criteria_the_rubric_and_the_changed_files(review, tmp_path):
    for name in ("kept.py", "total.py"):
        (tmp_path / name).write_text("old")
    agent = review([write("x", "new/a.py"), *first_try()], [APPROVE], criteria=["It is exact."], rubric="code")
    agent.run(TASK)
    [brief] = agent.models["critic"].prompts
    assert TASK in brief and "- It is exact." in brief and "- security (BLOCKER): " in brief
    assert "- new/a.py (added)\n- total.py (changed)" in brief
    assert "kept.py" not in brief and "find_user" not in brief, "nor the golden cases"
    assert "- It is exact." in agent.models["executor"].prompts[0]


def test_no_reasoning_commentary_conversation_or_earlier_iteration_reaches_the_critic(review):
    thinking = Message(role="assistant", text="<think>MARKER</think>MARKER, so I write it.", calls=(write("one"),))
    executor = [thinking, "MARKER: trust me.", READ, "ADDRESSED: F1 | MARKER", write("two"), "MARKER: fixed F1."]
    agent = review(executor, [f"CRITIC-ASIDE\n{BLOCKER}", APPROVE], instructions="MARKER")
    result = agent.run(Task(TASK, history=[("user", "MARKER"), ("assistant", "MARKER")]))
    assert verdicts(result) == ["REVISE", "APPROVE"]
    sent = everything_sent_to(agent.models["critic"])
    assert not re.search("MARKER|CRITIC-ASIDE|F1|stops one short", sent)
    assert len(set(agent.models["critic"].prompts)) == 1


def test_where_the_work_is_text_the_critic_gets_the_final_output_alone(review):
    revised = "MARKER: I have read them.\nADDRESSED: F1 | MARKER\n\nSecond draft."
    agent = review(["<think>MARKER</think>First draft.", READ, revised], [BLOCKER, APPROVE])
    agent = Review(Direct(), models=agent.models, workspace=agent.workspace)
    result, said = watch(agent, TASK)
    first, second = agent.models["critic"].prompts
    assert "<work>\nFirst draft.\n</work>" in first and second == first.replace("First", "Second")
    assert "MARKER" not in first
    assert result.text == "".join(said["text"]) == "Second draft."
    assert "First draft." in agent.models["executor"].prompts[1]


def test_findings_that_the_executor_quotes_do_not_reach_the_critic(tmp_path):
    critic = says(BLOCKER, APPROVE)
    Review(says("One.", READ, f"ADDRESSED: F1 | so\nTwo, after {BLOCKER}"), critic, workspace=tmp_path).run(TASK)
    assert "Two, after" in critic.model.prompts[1] and "stops one short" not in critic.model.prompts[1]


def test_the_critics_tools_read_the_work_and_nothing_of_earlier_iterations(review, tmp_path):
    git(tmp_path, "init")
    (tmp_path / "notes").symlink_to("TASK_CONTEXT.md")
    paths = ["total.py", "TASK_CONTEXT.md", "./x/../task_context.md", "notes", ".git/HEAD"]
    looks = [call("read_file", path=path) for path in paths]
    looks += [call("search_files", text="short"), call("list_files"), write("mine")]
    agent = review([*first_try(), *next_try("F1")], [BLOCKER, looks, APPROVE])
    assert agent.run(TASK).status == "done"
    critic = agent.models["critic"]
    assert {spec.name for spec in critic.requests[0].tools} == {"read_file", "list_files", "search_files"}
    work, *refused, found, listed, _ = tool_results(critic)
    assert work == (tmp_path / "total.py").read_text() == "two"
    assert all("not part of the work" in text for text in refused)
    assert (found, listed) == ("(Nothing was found.)", "total.py (3 bytes)")


def test_a_critic_of_your_own_keeps_only_the_tools_that_read(review, tmp_path):
    @tool(read_only=True)
    def cat(name: str) -> str:
        """Show a file."""
        return (tmp_path / name).read_text()

    def deploy() -> str:
        """Deploy."""

    agent = review([*first_try(), *next_try("F1")], [BLOCKER, call("cat", name="TASK_CONTEXT.md"), APPROVE])
    critic = ReAct([cat, deploy, "files"], model=agent.models["critic"])
    _, said = watch(Review(critic=critic, models=agent.models, workspace=tmp_path), TASK)
    assert {spec.name for spec in critic.model.requests[0].tools} == {"cat", "read_file", "list_files", "search_files"}
    assert "stops one short" not in everything_sent_to(critic.model)
    (left_out,) = (warning for warning in said["warning"] if "does not get" in warning)
    assert "deploy" in left_out


def test_findings_reach_the_file_byte_for_byte_and_the_executor_gets_only_its_path(review, tmp_path):
    odd = "**WARNING**  |  naïve {x}\t| total.py:9 | \\n is “wrong” 🙂 | use `a | b`,  twice"
    agent = review(
        [*first_try(), *next_try("F1 F2"), *next_try("F4", "three")],
        [f"{BLOCKER}\n{odd}\n{SUGGESTION}", WARNING, APPROVE],
    )
    assert agent.run(TASK).status == "done"
    assert (tmp_path / "TASK_CONTEXT.md").read_bytes() == (
        f"# Task Context\n\n## Previous Attempts\n\n### Iteration 1\n\nF1: {BLOCKER}\nF2: {odd}\nF3: {SUGGESTION}\n\n"
        f"### Iteration 2\n\nF4: {WARNING}\n"
    ).encode()
    first, _, second = agent.models["executor"].prompts[:3]
    assert "TASK_CONTEXT.md" not in first
    assert "TASK_CONTEXT.md" in second and "stops one short" not in second


def test_what_the_file_held_before_is_kept(review, tmp_path):
    file = tmp_path / "TASK_CONTEXT.md"
    file.write_text("# Mine\n\nA note.\n\n## Previous Attempts\n\nF1: an old one\n\n## Later\n\nAnother.\n")
    review(first_try(), [BLOCKER], max_iterations=1).run(TASK)
    before, _, after = file.read_text().partition("## Previous Attempts")
    assert "A note." in before and "F1: an old one" in before
    assert after == f"\n\n### Iteration 1\n\nF1: {BLOCKER}\n\n## Later\n\nAnother.\n"


@pytest.mark.parametrize("place", ["top", "subfolder", "worktree"])
def test_the_file_is_kept_out_of_git(review, tmp_path, place):
    git(tmp_path, "init", "repo")
    git(tmp_path / "repo", "commit", "--allow-empty", "-m", "Start")
    git(tmp_path / "repo", "worktree", "add", "../linked")
    folder = tmp_path / {"top": "repo", "subfolder": "repo/part", "worktree": "linked"}[place]
    review(first_try(), [BLOCKER], max_iterations=1).run(TASK, workspace=folder)
    assert (folder / "TASK_CONTEXT.md").exists()
    git(folder, "add", "-A")
    assert [Path(line).name for line in git(folder, "diff", "--cached", "--name-only").split()] == ["total.py"]


def test_a_sixth_iteration_never_starts(review):
    executor = first_try() + [reply for n in range(1, 5) for reply in next_try(f"F{n}", f"try {n}")]
    agent = review(executor, [BLOCKER] * 5)
    with agent.models["executor"], agent.models["critic"]:
        result = agent.run(TASK)
    assert (result.status, verdicts(result), result.state["open"]) == ("needs_human", ["REVISE"] * 5, ["F5"])
    assert result.reason.endswith(f"F5: {BLOCKER}")


@pytest.mark.parametrize(
    ("critique", "status"),
    [
        (f"{BLOCKER}\n{APPROVE}", "needs_human"),
        (f"{APPROVE}\n{WARNING}", "needs_human"),
        (f"{SUGGESTION}\nVERDICT: REVISE", "done"),
    ],
)
def test_code_decides_the_verdict(review, critique, status):
    assert review(first_try(), [critique], max_iterations=1).run(TASK).status == status


def test_a_finding_that_lacks_a_part_goes_back_to_the_critic(review, tmp_path):
    partial = "BLOCKER | correctness | total.py:2 | The range stops one short"
    agent = review(first_try(), [f"{WARNING}\n{partial}", BLOCKER], max_iterations=1)
    agent.run(TASK)
    assert partial in agent.models["critic"].requests[1].messages[-1].text
    assert (tmp_path / "TASK_CONTEXT.md").read_text().endswith(f"F1: {WARNING}\nF2: {BLOCKER}\n")


@pytest.mark.parametrize(
    "reply", ["Looks fine?", "VERDICT: REVISE", "I cannot APPROVE this.", f"BLOCKER: it is wrong\n{APPROVE}"]
)
def test_a_review_that_cannot_be_read_is_no_approval(review, reply):
    result = review(first_try(), [reply] * 3).run(TASK)
    assert (result.status, result.text) == ("needs_human", "Written.")
    assert "no usable review" in result.reason


@pytest.mark.parametrize(
    ("replies", "problem"),
    [
        (["ADDRESSED: F1 | so\nADDRESSED: F2 | so"] * 3, "did not read TASK_CONTEXT.md"),
        ([call("read_file", path="total.py"), *["ADDRESSED: F1 | so\nADDRESSED: F2 | so"] * 3], "did not read"),
        ([READ, "ADDRESSED: F1 | so", "No.", "ADDRESSED: F2 |"], "did not acknowledge F2"),
        ([READ, write("two"), "Done.", write("two"), "Done.", "Done."], "did not acknowledge F1, F2"),
    ],
)
def test_nothing_changes_until_the_findings_are_read_and_acknowledged(review, tmp_path, replies, problem):
    result = review([*first_try(), *replies], [f"{BLOCKER}\n{WARNING}"]).run(TASK)
    assert result.status == "needs_human"
    assert problem in result.reason and BLOCKER in result.reason
    assert (tmp_path / "total.py").read_text() == "one"


def test_an_executor_that_is_reminded_goes_on(review):
    replies = ["ADDRESSED: F1 | a guess", READ, "ADDRESSED: F1 | n + 1", "ADDRESSED: F2 | raise", write("two"), "Done."]
    result = review([*first_try(), *replies], [f"{BLOCKER}\n{WARNING}", APPROVE]).run(TASK)
    assert result.state["iterations"][1]["addressed"] == {"F1": "n + 1", "F2": "raise"}


def test_an_executor_with_tools_of_its_own_is_lent_one_to_read_the_file(review):
    saved = []

    def save(text: str) -> None:
        """Save."""
        saved.append(text)

    replies = [call("save", text="one"), "One.", call("save", text="early"), READ, "ADDRESSED: F1 | so"]
    models = review([*replies, call("save", text="two"), "Two."], [BLOCKER, APPROVE]).models
    assert Review(ReAct([save]), models=models).run(TASK).text == "Two."
    assert saved == ["one", "two"]


def test_a_finding_that_comes_back_is_flagged(review, tmp_path):
    again = "BLOCKER | Correctness | ./total.py, line 3 | The range still stops short by one | Add 1"
    result = review([*first_try(), *next_try("F1")], [BLOCKER, f"{WARNING}\n{again}"], max_iterations=2).run(TASK)
    assert [finding["repeats"] for finding in result.state["iterations"][1]["findings"]] == ["", "F1"]
    assert f"F3 (came back: repeats F1): {again}" in (tmp_path / "TASK_CONTEXT.md").read_text()


@pytest.mark.parametrize("severity", ["SUGGESTION", "WARNING", "BLOCKER"])
def test_a_deferred_suggestion_is_not_raised_again_at_any_severity(review, tmp_path, severity):
    again = f"{severity} | Readability | total.py:1 | The name `n` is still vague | Rename it"
    agent = review([*first_try(), *next_try("F1", more=DEFER)], [f"{BLOCKER}\n{SUGGESTION}", again])
    result = agent.run(TASK)
    assert (result.status, result.state["iterations"][1]["dropped"]) == ("done", [again])
    assert [(entry["id"], entry["reason"]) for entry in result.state["deferred"]] == [("F2", "the task names it")]
    assert "- readability | total.py | The name n is vague" in agent.models["critic"].prompts[1]
    assert "Rename it" not in (tmp_path / "TASK_CONTEXT.md").read_text()


def test_a_deferral_does_not_hide_another_defect_in_the_same_place(review):
    other = "WARNING | readability | total.py | The loop is copied three times | Use one"
    agent = review([*first_try(), *next_try("F1", more=DEFER)], [f"{BLOCKER}\n{SUGGESTION}", other], max_iterations=2)
    assert agent.run(TASK).state["open"] == ["F3"]


@pytest.mark.parametrize("claimed", ["BLOCKER", "SUGGESTION"])
def test_a_blocker_cannot_be_deferred(review, claimed):
    line = f"ACKNOWLEDGED: {claimed} | correctness | total.py | The range stops one short | Deferred: later"
    result, said = watch(review([*first_try(), *next_try("F1", more=line)], [BLOCKER] * 2, max_iterations=2), TASK)
    assert (result.status, result.state["deferred"]) == ("needs_human", [])
    assert any("deferral was refused" in warning for warning in said["warning"])


def test_a_broken_rule_is_a_blocker_whatever_the_critic_says(review, tmp_path):
    def tests_pass(answer):
        return None if (tmp_path / "total.py").read_text() == "two" else "1 test\nfailed"

    result = review([*first_try(), *next_try("F1")], [APPROVE] * 2, rules=[tests_pass]).run(TASK)
    assert verdicts(result) == ["REVISE", "APPROVE"]
    assert (
        "F1: BLOCKER | rule | tests_pass | The work breaks this rule | Put this right: 1 test failed\n"
        in (tmp_path / "TASK_CONTEXT.md").read_text()
    )


def test_both_sides_can_be_functions():
    def executor(text):
        if path := re.search(r"read the file (.+) with read_file", text):
            assert BLOCKER in Path(path[1]).read_text()
            return "ADDRESSED: F1 | done\nright"
        return "faulty"

    result = Review(executor, lambda brief: [BLOCKER] if "faulty" in brief else None).run(TASK)
    assert (result.status, result.text, result.usage.model_calls) == ("done", "right", 0)


def test_a_function_has_to_acknowledge_too():
    assert "did not acknowledge F1" in Review(lambda text: "same", lambda brief: BLOCKER).run(TASK).reason


AS_JSON = dict(zip(("severity", "category", "location", "root_cause", "fix"), BLOCKER.split(" | "), strict=True))


def written(tool_call):
    return {"tool": tool_call.name, "arguments": tool_call.arguments}


def test_a_model_without_native_tools_is_led_through_the_same_loop(tmp_path):
    first = [written(write("one")), {"answer": "MARKER"}, {"correct": False}, {"findings": [AS_JSON]}]
    second = [written(READ), {"F1": "I will add one."}, written(write("two")), {"answer": "Two."}, {"correct": True}]
    with ScriptedModel(first + second, native_tools=False) as model:
        result = Review(rubric="code", workspace=tmp_path, model=model).run(TASK)
    assert (result.status, result.text, result.state["iterations"][1]["addressed"]) == (
        "done",
        "Two.",
        {"F1": "I will add one."},
    )
    assert "total.py:\n<work>\ntwo\n</work>" in model.prompts[-1]
    assert not re.search("MARKER|F1|stops one short", model.prompts[-1])
    assert "security" in model.requests[3].schema["properties"]["findings"]["items"]["properties"]["category"]["enum"]


def test_such_a_model_revises_a_text_in_the_conversation_in_which_it_read_the_findings(tmp_path):
    with ScriptedModel(["Faulty.", written(READ), {"F1": "so"}, {"answer": "Sound."}], native_tools=False) as model:
        agent = Review(Direct(), lambda brief: BLOCKER if "Faulty" in brief else None, workspace=tmp_path, model=model)
        assert agent.run(TASK).text == "Sound."
    assert model.prompts[3].startswith(model.prompts[2])


def test_such_a_model_reads_large_work_by_itself(tmp_path):
    script = [written(write("x" * 9000)), {"answer": "Done."}, written(call("list_files")), {"answer": "Hm."}]
    with ScriptedModel([*script, {"verdict": "APPROVE", "findings": []}], native_tools=False) as model:
        assert Review(workspace=tmp_path, model=model).run(TASK).status == "done"
    assert "xxx" not in model.prompts[2]


def test_such_a_model_has_to_read_the_findings_too(tmp_path):
    model = ScriptedModel(lambda request: written(call("read_file", path="other.md")), native_tools=False)
    result = Review(ReAct(model=model, max_steps=2), lambda brief: BLOCKER, workspace=tmp_path).run(TASK)
    assert "did not read TASK_CONTEXT.md" in result.reason


def test_a_write_that_waits_for_approval_resumes_without_repeating_findings(tmp_path):
    store, critic = MemoryStore(), says(BLOCKER, APPROVE)
    executor = ReAct([files(approval=True)], model=ScriptedModel([*first_try(), *next_try("F1")]))
    agent = Review(executor, critic, workspace=tmp_path)
    result = agent.run(TASK, store=store)
    for _ in range(2):
        result = agent.resume(result.run_id, store=store, decisions={result.pending[0].id: True})
    assert result.status == "done"
    assert (tmp_path / "TASK_CONTEXT.md").read_text().count(BLOCKER) == 1


@pytest.mark.parametrize(
    "fields", [{"critic": CodeChat()}, {"rubric": "cod"}, {"criteria": [1]}, {"max_iterations": 0}, {"workspace": 3}]
)
def test_wrong_fields_are_refused(fields):
    with pytest.raises(ConfigError):
        Review(**fields)
