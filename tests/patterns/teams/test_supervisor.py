import re
import subprocess
import sys
from dataclasses import dataclass, replace

import jsonschema_rs
import pytest

from patternry import (
    Agent,
    CodeExecutor,
    ConfigError,
    Direct,
    Limits,
    Message,
    ModelError,
    ReAct,
    Reply,
    Supervisor,
    Usage,
    agentfile,
    tool,
)
from patternry.testing import FakeProvider, ScriptedModel, call
from tests.patterns.teams.helpers import python, says, select, speakers
from tests.support import ROOT


def supervise(members, *replies, **fields):
    with ScriptedModel(replies) as model:
        return Supervisor(members, model=model, **fields).run("The whole job."), model


def costing(tokens, text, finish="stop"):
    return Reply(message=Message(role="assistant", text=text), finish=finish, usage=Usage(input_tokens=tokens))


def test_a_member_gets_only_its_task_and_the_results_that_it_needs():
    ann, bob, cy = says("ann", "Ann's result"), says("bob", "Bob's result"), says("cy", "Cy's result")
    orders = [select("ann", "Part A"), select("bob", "Part B"), select("cy", "Part C", "NEEDS: 2, 99")]
    result, model = supervise([ann, bob, cy], *orders, "ANSWER: All done.")
    assert (bob.model.prompts, cy.model.prompts) == (["Part B"], ["bob: Bob's result\nPart C"])
    assert "Result 3, from cy:\nCy's result" in model.prompts[-1]
    assert (result.status, result.text) == ("done", "All done.")
    assert result.state["turns"][:2] == [
        {"speaker": "supervisor", "to": "ann", "text": "Part A", "reasoning": "It is the next step."},
        {"speaker": "ann", "number": 1, "text": "Ann's result"},
    ]


def test_work_that_is_sent_back_comes_with_the_first_attempt():
    ann = says("ann", "Draft one", "Draft two")
    supervise([ann], select("ann", "Write it."), select("ann", "Shorter."), "ANSWER: Draft two")
    assert ann.model.prompts[1] == "Write it.\nDraft one\nShorter."


@pytest.mark.parametrize(
    "decision",
    [
        "SELECTED: ['Senior Researcher']\nTASK: Look it up.",
        '**Selected:** "senior researcher"\r\n**Task:** Look it up.\r\n**Reasoning:** Not the Researcher.',
        "<think>SELECTED: Researcher</think>REASONING: x\nSELECTED: Senior Researcher\nTASK: Look it up.",
        "SELECTED: Senior Researcher\nTASK: Look it up.\nANSWER: A guess.",
        '```json\n{"SELECTED": ["Senior Researcher"], "task": "Look it up.", "answer": null}\n```',
    ],
)
def test_decisions_are_read_leniently_and_names_are_offered_as_an_enum(decision):
    senior = says("Senior Researcher", "Found.")
    _, model = supervise([says("Researcher"), senior], decision, "ANSWER: Found.")
    assert senior.model.prompts == ["Look it up."]
    assert model.requests[0].schema["properties"]["selected"]["enum"][:2] == ["Researcher", "Senior Researcher"]


@pytest.mark.parametrize(
    "reply",
    [
        "ANSWER: The list:\nTask: wash up\nProgress: none",
        "REASONING: Enough.\nSELECTED: none\nFinal answer: The list:\nTask: wash up\nProgress: none",
        {"selected": "done", "task": "", "answer": "The list:\nTask: wash up\nProgress: none"},
        "```text\nANSWER: The list:\nTask: wash up\nProgress: none\n```",
    ],
)
def test_an_answer_is_kept_whole(reply):
    assert supervise([says("ann")], reply)[0].text == "The list:\nTask: wash up\nProgress: none"


def test_labels_inside_code_or_an_answer_are_only_text():
    task = "Fix this:\n\n" + python("class Quiz:\n    question: str\n\n    answer: str\n    progress: bool")
    answer = "We compared both.\n\nSelected: the blue one\n\n" + python("reasoning: str")
    ann = says("ann", "Fixed.")
    result, _ = supervise([ann], select("ann", task), f"ANSWER: {answer}")
    assert (ann.model.prompts, result.text) == ([task], answer)


@pytest.mark.parametrize("wrong", [select("zed", "Go"), select("ann and bob", "Go"), "SELECTED: ann", "Hmm."])
def test_a_decision_that_cannot_be_followed_is_asked_for_again(wrong):
    result, model = supervise([says("ann"), says("bob")], wrong, "ANSWER: Fine.")
    assert (result.text, "could not be used" in model.prompts[1]) == ("Fine.", True)


@pytest.mark.parametrize("asking", [select("USER", "Which colour?"), "QUESTION: Which colour?"])
def test_it_asks_the_user_for_clarification(asking):
    model = ScriptedModel([asking, "ANSWER: Green it is."])
    agent = Supervisor([says("ann")], model=model)
    waiting = agent.run("Paint it.")
    assert (waiting.status, waiting.pending[0].question) == ("waiting", "Which colour?")
    assert agent.resume(waiting.run_id, decisions={waiting.pending[0].id: "Green"}).text == "Green it is."
    assert "from user:\nGreen" in model.prompts[1]


def test_asking_can_be_turned_off():
    assert supervise([says("ann")], select("user", "Which?"), "ANSWER: Red.", ask_user=False)[0].status == "done"


def test_tools_take_json_plain_text_or_arguments_written_for_them():
    def add(a: int, b: int) -> int:
        return a + b

    def shout(text: str) -> str:
        return text.upper()

    orders = [select("add", '{"a": 1, "b": 2}'), select("shout", "hi"), select("add", "Add 4 to it", "NEEDS: 1")]
    result, model = supervise([add, shout], *orders, {"a": 3, "b": 4}, select("add", '{"a": "x"}'), "ANSWER: 7")
    assert [turn["text"] for turn in result.state["turns"][1:7:2]] == ["3", "HI", "7"]
    assert model.prompts[3].startswith("add: 3\n")
    assert "add did not finish. Wrong arguments" in model.prompts[-1]


def test_an_agent_file_gives_it_agents_and_tools(tmp_path):
    path = tmp_path / "team.toml"
    path.write_text('pattern = "supervisor"\nmembers = ["calculator", {pattern = "direct", name = "ann"}]')
    orders = [select("calculator", "6 * 7"), select("ann", "Say it.", "NEEDS: 1")]
    model = ScriptedModel([*orders, "Forty-two.", "ANSWER: Forty-two."])
    agentfile.save(agentfile.load(path), path)
    assert replace(agentfile.load(path), model=model).run("Go").status == "done"
    assert model.prompts[2] == "calculator: 42\nSay it."


def test_an_executor_runs_the_latest_result(tmp_path):
    members = [says("coder", python("print(6 * 7)")), CodeExecutor(tmp_path, name="runner")]
    _, model = supervise(members, select("coder", "Write it."), select("runner", "Run it."), "ANSWER: 42")
    assert "Code output:\n42" in model.prompts[-1]


def test_a_denied_tool_does_not_run_and_the_supervisor_hears_why():
    deployed = []
    deploy = tool(lambda: deployed.append(1), name="deploy", approval=True)
    model = ScriptedModel([select("deploy", "Ship it."), "ANSWER: Not shipped."])
    Supervisor([deploy], model=model).run("Ship", approve=lambda pending: "Not on a Friday.")
    assert (deployed, "Not on a Friday." in model.prompts[1]) == ([], True)


def test_a_handoff_beside_an_ordinary_call_leaves_every_call_with_its_result():
    def add(a: int, b: int) -> int:
        return a + b

    model = ScriptedModel([[call("bob", task="B"), call("add", a=1, b=2), call("cy", task="C")], "All three."])
    lead = ReAct([add, says("bob", "from Bob"), says("cy", "from Cy")], name="lead", model=model)
    supervise([lead], select("lead", "Go"), "ANSWER: ok")
    assert [message.text for message in model.requests[1].messages[-3:]] == ["from Bob", "3", "from Cy"]


def test_names_that_a_provider_would_refuse_stay_off_the_wire_and_apart():
    members = [says("Dr. Ana María", "from María"), says("Dr. Ana Maria", "from Maria")]

    def call_both(request):
        return [call(spec.name, task="Go") for spec in request.tools]

    script = [select("Dr. Öz", "Ask them."), call_both, "Asked.", "ANSWER: ok"]
    with FakeProvider(script) as server:
        Supervisor([ReAct(members, name="Dr. Öz")], model=server.model()).run("Go")
    assert all(re.fullmatch(r"[\w-]+", spec.name, re.ASCII) for spec in server.requests[1].tools)
    assert [message.text for message in server.requests[2].messages[-2:]] == ["from María", "from Maria"]


@pytest.mark.parametrize("form", ["SELECTED: {}\nTASK: {}\n", "REASONING: x\nSELECTED: {}\nTASK: {}\n"])
def test_only_the_first_of_two_selections_is_followed(form):
    both = form.format("ann", "One") + form.format("bob", "Two")
    result, _ = supervise([says("ann", "A"), says("bob")], both, "ANSWER: A")
    assert [turn["text"] for turn in result.state["turns"]] == ["One", "A", "A"]


@pytest.mark.parametrize(
    ("replies", "flag"),
    [(["Stuck."] * 3, ""), (["One.", "Two."], "PROGRESS: no"), ([costing(1, "", "refusal")] * 2, "")],
)
def test_repeats_failures_and_its_own_judgement_lead_to_a_new_plan(replies, flag):
    ann, planner = says("ann", *replies, "Fresh."), ScriptedModel(["Try the back door."])
    orders = [select("ann", f"Try {n}", flag) for n in range(len(replies))]
    fields = {"max_stalls": 2, "models": {"planner": planner}}
    result, model = supervise([ann], *orders, select("ann", "Back door"), "ANSWER: In.", **fields)
    assert result.state["plans"] == ["Try the back door."]
    assert "Try 0" in planner.prompts[0]
    assert ("Try the back door." in model.prompts[-1], "Try 0" in model.prompts[-1]) == (True, False)
    assert ann.model.prompts[-1] == "Back door"


def test_progress_makes_up_for_a_stall():
    orders = [select("ann", "Go on")] * 4
    assert supervise([says("ann", *"AABB")], *orders, "ANSWER: B", max_stalls=2)[0].state["plans"] == []


@pytest.mark.parametrize(
    ("closing", "text"), [("ANSWER: Half.", "Half."), ("Half.", "Half."), (select("ann", "x"), "A")]
)
def test_the_turn_limit_ends_with_a_closing_answer_or_the_latest_result(closing, text):
    result, _ = supervise([says("ann", "A")], select("ann", "Go"), closing, max_turns=1)
    assert (result.status, result.text) == ("limit", text)


def test_every_delegation_is_counted_even_one_that_fails():
    child = says("child", costing(100, "Fine."), costing(100, "No.", "refusal"))
    orders = [costing(4, select("child", "One")), costing(3, select("child", "Two")), costing(3, "ANSWER: Half.")]
    usage = supervise([child], *orders)[0].usage
    assert (usage.tokens, usage.by_agent["child"].tokens, usage.by_agent["supervisor"].tokens) == (210, 200, 10)


def test_what_was_spent_is_reported_when_a_members_provider_stays_down():
    child = says("child", costing(100, "Fine."), ModelError("down", usage=Usage(input_tokens=100)))
    with pytest.raises(ModelError) as failure:
        supervise([child], costing(5, select("child", "One")), costing(5, select("child", "Two")))
    assert (failure.value.result.usage.tokens, failure.value.result.text) == (210, "Fine.")


def test_a_member_that_needs_a_person_ends_the_team_so():
    @dataclass(frozen=True)
    class Unsure(Agent):
        async def solve(self, task, ctx):
            ctx.stop("needs_human", "Too risky.")

    result, _ = supervise([Unsure()], select("unsure", "Go"))
    assert (result.status, result.reason) == ("needs_human", "Too risky.")


def hierarchy(log, **middle):
    """Three supervisors, two of them with one name, over a worker with a gated tool."""

    @tool(approval=True)
    def deploy(version: str) -> str:
        with open(log, "a") as file:
            file.write(f"{version}\n")
        return f"{version} is live"

    def work(request):
        last = request.messages[-1]
        return last.text if last.role == "tool" else call("deploy", version="v2")

    def lead(request):
        last = request.messages[-1].text
        if "No more work" in last:
            return "Out of calls."
        return f"ANSWER: {last.splitlines()[1]}" if last.startswith("Result") else select("team", "Deploy v2.")

    bottom = Supervisor([ReAct([deploy], name="team", model=ScriptedModel(work))], name="team")
    return Supervisor([Supervisor([bottom], name="team", **middle)], name="chief", model=ScriptedModel(lead))


def test_an_approval_at_the_bottom_surfaces_at_the_top_survives_a_restart_and_runs_once(tmp_path):
    log, store = tmp_path / "log", tmp_path / "runs.db"
    waiting = hierarchy(log).run("Release", store=store, run_id="run")
    [pending] = waiting.pending
    assert (waiting.status, pending.tool, pending.step.count("."), log.exists()) == ("waiting", "deploy", 3, False)

    script = (
        f"import sys; from {__name__} import hierarchy; _, log, store, request = sys.argv;"
        "print(hierarchy(log).resume('run', store=store, decisions={request: True}))"
    )
    command = [sys.executable, "-c", script, log, store, pending.id]
    assert subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout == "v2 is live\n"
    again = hierarchy(log).resume("run", store=store, decisions={pending.id: True})
    assert (again.text, log.read_text(), again.usage.model_calls) == ("v2 is live", "v2\n", 8)


def test_the_trace_and_limits_pass_through_every_level(tmp_path):
    events = list(hierarchy(tmp_path / "log").stream("Release", approve=lambda pending: True))
    assert [event.step for event in events if event.kind == "agent_start"] == ["", "2", "2.2", "2.2.2"]

    short = hierarchy(tmp_path / "log").run("Release", limits=Limits(model_calls=4))
    assert (short.status, short.text, short.usage.model_calls) == ("limit", "Out of calls.", 4)
    contained = hierarchy(tmp_path / "log", limits=Limits(model_calls=2)).run("Release")
    assert (contained.status, contained.state["turns"][1]["status"]) == ("limit", "limit")
    assert speakers(contained) == ["chief", "team", "chief"]


@pytest.mark.parametrize(
    ("members", "advice"),
    [
        ([Direct(name="shout"), tool(lambda: 1, name="Shout")], "Two members"),
        ([Direct(name="done")], "cannot be named"),
        ([Direct], "instance"),
        ([3], "no tool"),
        ({"ann": Direct()}, "is a list"),
    ],
)
def test_wrong_members_are_refused(members, advice):
    with pytest.raises(ConfigError, match=advice):
        Supervisor(members)


def test_a_small_model_must_first_hand_out_work_and_must_answer_once_a_result_repeats():
    order, answer = {"reasoning": "", "selected": "ann", "task": "Go"}, {"reasoning": "", "answer": "A"}
    model = ScriptedModel([order, order, answer], native_tools=False)
    assert Supervisor([says("ann", "A", "A")], model=model).run("Job").text == "A"
    replies = [order, answer, *(order | {"needs": [number]} for number in (1, 2))]
    allowed = [[jsonschema_rs.is_valid(request.schema, reply) for reply in replies] for request in model.requests]
    assert allowed == [[True, False, False, False], [False, True, True, False], [False, True, False, False]]


def test_a_small_models_closing_reply_can_only_be_an_answer():
    model = ScriptedModel([{"selected": "ann", "task": "Go"}, {"answer": "Half."}], native_tools=False)
    assert Supervisor([says("ann", "A")], max_turns=1, model=model).run("Job").text == "Half."
    assert model.requests[1].schema["required"] == ["answer"]
