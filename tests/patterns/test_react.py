import re
from dataclasses import dataclass

import pytest

from patternry import Direct, Limits, Message, ReAct, Reply, ToolCall, tool
from patternry.testing import ScriptedModel, call
from tests.support import shared_data


def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b


def searcher(asked):
    def search(query: str) -> str:
        asked.append(query)
        return "real result"

    return search


@pytest.mark.parametrize(
    "reply",
    [
        "Thought: hm\nAction: search\nAction Input: the moon",
        'Thought 1: hm\nAction 1: search\nAction Input 1: "the moon"',
        "Action 3: Search[the moon]",
        "Action 3: \n\nSearch[the moon] on another site",
        '**Action:** `search`\r\n**Action Input:** {"query": "the moon"}',
        'Action: search\nAction Input:\n```json\n{"query": "the moon"}\n```',
        'Action: search("the moon")',
        'Action: search(query="the moon")',
        'Action: search\nAction Input: query: "the moon"',
        "TOOL: search\nINPUT: the moon\nREASONING: hm",
        "REASONING: hm\nTOOL: search\nINPUT: the moon\nANSWER: invented",
        "Action: search\nAction Input: the moon\nObservation: invented\nFinal Answer: invented",
        "<think>Action: wrong</think>Action: search\nAction Input: the moon",
    ],
)
def test_text_actions_run_the_real_tool_and_inventions_are_dropped(reply):
    asked = []
    with ScriptedModel([reply, "Final Answer: done"]) as model:
        result = ReAct([searcher(asked)], protocol="text", model=model).run("Go")
    assert (asked, result.text) == (["the moon"], "done")
    assert "invented" not in model.prompts[-1]
    assert model.requests[-1].messages[-1].text == "Observation: real result"


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("Thought: easy\nFinal Answer: a\nInput: b\nAction: c", "a\nInput: b\nAction: c"),
        ("Action 2: Finish[a [b]]", "a [b]"),
        ("Action: Final Answer\nAction Input: a", "a"),
        ("Action: Final Answer\nAction Input: A quiz.\nAnswer: yes", "A quiz.\nAnswer: yes"),
        ("TOOL: none\nREASONING: known\nANSWER: a", "a"),
        ("Just prose.", "Just prose."),
    ],
)
def test_text_answers(reply, answer):
    assert ReAct([add], protocol="text", model=ScriptedModel([reply])).run("Go").text == answer


def test_a_thought_with_no_action_is_asked_for_again():
    with ScriptedModel(["Thought: hm", "Final Answer: 3"]) as model:
        assert ReAct([add], protocol="text", model=model).run("Go").text == "3"


def test_every_action_of_the_recorded_fever_trajectories_is_read():
    text = shared_data("react-fever/trajectories.txt").read_text()
    replies = re.findall(r"(?ms)^Thought \d+:.*?(?=^Observation \d+:)", text)
    regular = 0
    for reply in replies:
        written = re.search(r"(?s)Action \d+:\s*(.*)", reply)[1].strip()
        regular += bool(re.search(r"(?m)^Action \d+: \w+\[.*\]$", reply))
        asked = {"Search": [], "Lookup": []}
        tools = {name: searcher(queries) for name, queries in asked.items()}
        model = ScriptedModel([reply, "Final Answer: end"])
        result = ReAct(tools, protocol="text", model=model).run("Check the claim")
        name, _, rest = written.partition("[")
        calls = [(tool_name, query) for tool_name, queries in asked.items() for query in queries]
        if name == "Finish":
            assert result.text == rest.rpartition("]")[0]
        elif name in tools:
            assert calls == [(name, rest.rpartition("]")[0])]
        else:
            assert (written, calls) == ("Login", [])
            assert "Available: Search, Lookup" in model.requests[1].messages[-1].text
    assert (len(replies), regular) == (624, 612)


def test_auto_gives_a_model_without_native_tools_constrained_json():
    replies = [{"tool": "add", "arguments": {"a": 1, "b": 2}, "answer": "invented"}, {"answer": "3"}]
    with ScriptedModel(replies, native_tools=False) as model:
        assert ReAct([add], model=model).run("Go").text == "3"
    first, second = model.requests
    assert not first.tools and "add(a: integer, b: integer): Add two integers." in first.messages[0].text
    assert [list(form["properties"]) for form in first.schema["anyOf"]] == [
        ["thought", "tool", "arguments"],
        ["thought", "answer"],
    ]
    assert second.messages[-1].text == "add returned: 3"
    assert "invented" not in model.prompts[1]


def test_the_json_protocol_constrains_the_answer_to_the_output_type():
    @dataclass
    class Sum:
        total: int

    with ScriptedModel([{"answer": {"total": 3}}], native_tools=False) as model:
        assert ReAct([add], model=model, output=Sum).run("Go").output == Sum(3)
    assert model.requests[0].schema["anyOf"][-1]["properties"]["answer"]["required"] == ["total"]


def test_with_no_tools_it_sends_what_direct_sends():
    model = ScriptedModel(["a", "a"], native_tools=False)
    ReAct(model=model).run("Go")
    Direct(model=model).run("Go")
    assert model.requests[0] == model.requests[1]


@pytest.mark.parametrize(
    ("protocol", "message"),
    [
        ("native", Message(role="assistant", calls=(call("search", query="hel"),))),
        ("text", Message(role="assistant", text="Action: search\nAction Input: hel")),
        ("json", Message(role="assistant", text='{"tool": "search", "arguments": {"query": "hel')),
    ],
)
def test_a_cut_off_call_never_runs(protocol, message):
    asked = []
    with ScriptedModel([Reply(message=message, finish="length"), "done"]) as model:
        ReAct([searcher(asked)], protocol=protocol, model=model).run("Go")
    assert asked == []
    assert "cut off" in model.requests[1].messages[-1].text


def test_missing_and_reused_call_ids_do_not_confuse_results():
    def numbered(call_id, a):
        return ToolCall(id=call_id, name="add", arguments={"a": a, "b": 0})

    with ScriptedModel([[numbered("", 1), numbered("x", 2), numbered("x", 3)], numbered("x", 4), "done"]) as model:
        ReAct([add], model=model).run("Go")
    _, asked, *results, _, last = model.requests[-1].messages
    assert [(result.call_id, result.text) for result in results] == [(c.id, str(c.arguments["a"])) for c in asked.calls]
    assert len({c.id for c in asked.calls} - {""}) == 3
    assert last.text == "4"


def endless(closing_reply):
    return ScriptedModel(lambda r: call("add", a=len(r.messages), b=0) if r.tools else closing_reply)


def test_at_the_step_limit_one_last_call_without_tools_gives_the_answer():
    @dataclass
    class Total:
        value: int

    result = ReAct([add], max_steps=3, model=endless({"value": 5}), output=Total).run("Go")
    assert (result.status, result.output, result.usage.model_calls) == ("limit", Total(5), 4)
    assert len(result.state["steps"]) == 3 and "max_steps=3" in result.reason


def test_a_call_in_the_closing_reply_does_not_run():
    result = ReAct([add], max_steps=2, model=endless(call("add", a=9, b=9))).run("Go")
    assert (result.status, result.usage.tool_calls, result.usage.model_calls) == ("limit", 2, 3)


def test_at_a_tools_own_cap_the_model_is_told_and_goes_on():
    with ScriptedModel([call("add", a=1, b=1), call("add", a=2, b=2), "2"]) as model:
        result = ReAct([add], model=model).run("Go", limits=Limits(per_tool={"add": 1}))
    assert (result.status, result.usage.tool_calls) == ("done", 1)
    assert "limit of 1" in model.requests[-1].messages[-1].text


def test_a_limit_in_the_middle_of_parallel_calls_leaves_every_call_answered():
    with ScriptedModel([[call("add", a=n, b=0) for n in range(3)], "partial"]) as model:
        result = ReAct([add], model=model).run("Go", limits=Limits(tool_calls=2))
    assert (result.status, result.text) == ("limit", "partial")
    assert [m.is_error for m in model.requests[-1].messages if m.role == "tool"] == [False, False, True]


def test_a_repeated_call_is_warned_and_then_stopped():
    asked = []
    model = ScriptedModel(lambda request: call("search", query="x") if request.tools else "closing")
    result = ReAct([searcher(asked)], max_repeats=2, model=model).run("Go")
    assert (asked, result.status, result.text, result.usage.model_calls) == (["x"] * 3, "limit", "closing", 4)
    assert re.match(r"(?s)real result.*Answer now", model.requests[2].messages[-1].text)


def test_a_polled_tool_really_runs_each_time():
    asked = []
    with ScriptedModel([*[call("search", query="x")] * 5, "done"]) as model:
        assert ReAct([tool(searcher(asked), poll=True)], model=model).run("Go").status == "done"
    assert len(asked) == 5


def test_a_polled_call_whose_result_changes_is_no_repeat():
    progress = iter(range(5))
    with ScriptedModel([*[call("status")] * 5, "done"]) as model:
        status = tool(lambda: f"{next(progress)} of 4", name="status", poll=True)
        result = ReAct([status], max_repeats=1, model=model).run("Go")
    assert [step["observation"] for step in result.state["steps"]] == [f"{n} of 4" for n in range(5)]
    assert result.status == "done"


def test_a_call_runs_again_after_it_failed_or_the_world_changed():
    outcomes = iter([OSError("blip"), "old", "new"])

    def read():
        if isinstance(outcome := next(outcomes), Exception):
            raise outcome
        return outcome

    write = tool(lambda: "written", name="write", read_only=False)
    with ScriptedModel([call("read"), call("read"), call("write"), call("read"), "done"]) as model:
        result = ReAct([read, write], model=model).run("Go")
    assert [step["observation"] for step in result.state["steps"]][1:] == ["old", "written", "new"]


@pytest.mark.parametrize(("capped", "is_warned"), [("adds", True), ("add", False), ("search", False)])
def test_a_misspelt_cap_on_a_tool_is_warned_of(capped, is_warned):
    events = ReAct([add], model=ScriptedModel(["3"])).stream("Go", limits=Limits(per_tool={capped: 1}))
    assert any("Did you mean 'add'?" in event.text for event in events) == is_warned
