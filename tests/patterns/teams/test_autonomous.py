import itertools
import json
from datetime import date

import jsonschema_rs
import pytest

from patternry import Autonomous, ConfigError, tool
from patternry.core.steps.model_request import estimate_tokens
from patternry.testing import ScriptedModel
from patternry.tools import files


def use(name, **args):
    thoughts = {"text": "t", "reasoning": "r", "plan": ["a", "b"], "criticism": "c", "speak": f"Using {name}."}
    return {"thoughts": thoughts, "tool": {"name": name, "description": "d", "args": args}}


def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b


def run(*replies, **fields):
    with ScriptedModel(replies) as model:
        return Autonomous([add], model=model, **fields).run("Add them."), model.prompts


def test_goals_constraints_tools_guidance_and_the_time_go_in():
    day = date.today()
    result, [prompt] = run(use("finish", response="Done."), goals=["Be exact."], constraints=["No guessing."])
    assert "1. Add them.\n2. Be exact.\n\nConstraints:\n1. No guessing." in prompt
    assert '1. add: Add two integers. {"type":"object"' in prompt
    assert all(part in prompt for part in ("2. finish:", "3. think:", "criticise"))
    assert str(day) in prompt or str(date.today()) in prompt
    assert (result.status, result.text, result.usage.tool_calls) == ("done", "Done.", 0)
    assert result.state["thoughts"][0]["plan"] == "a\nb"


def test_it_speaks_before_it_acts_and_sees_each_result(tmp_path):
    model = ScriptedModel([use("write_file", path="a.txt", content="hi"), use("finish", response="Written.")])
    events = list(Autonomous([files], model=model).stream("Write", workspace=tmp_path))
    shown = [event.text or event.kind for event in events if event.kind in ("speak", "tool_start", "text")]
    assert shown == ["Using write_file.", "tool_start", "Using finish.", "Written."]
    assert (tmp_path / "a.txt").read_text() == "hi"
    assert "write_file returned:" in model.prompts[1]


def test_think_is_a_fresh_call_on_the_goal_and_one_sub_task():
    result, prompts = run(use("think", task="Which numbers?"), "Two and three.", use("finish", response="5"))
    assert all(part in prompts[1] for part in ("Add them.", "Which numbers?"))
    assert "Tools" not in prompts[1]
    assert result.state["steps"][0]["observation"] == "Two and three."


@pytest.mark.parametrize(
    "reply",
    [
        f"Sure!\n```json\n{json.dumps(use('add', a=2, b=3))}\n```",
        "{'thoughts': 'hm', 'command': {'name': 'add', 'args': {'a': 2, 'b': 3,}}}",
        '[1] {"tool": "add", "arguments": "{\\"a\\": 2, \\"b\\": 3}"}',
    ],
)
def test_replies_are_read_leniently(reply):
    assert "add returned:\n5\n" in run(reply, use("finish", response="5"))[1][1]


@pytest.mark.parametrize(
    ("mistake", "feedback"),
    [
        (use("ad", a=1, b=2), "Did you mean 'add'"),
        (use("add", a=1), "Wrong arguments"),
        (use("finish"), "finish needs your final answer"),
        (json.dumps(use("add", a=1, b=2))[:-4], "one complete JSON object"),
    ],
)
def test_a_mistake_goes_back_to_the_model(mistake, feedback):
    result, prompts = run(mistake, use("finish", response="Sorry."))
    assert (feedback in prompts[1], result.text, result.usage.tool_calls) == (True, "Sorry.", 0)


@pytest.mark.parametrize(
    ("closing", "text"), [("So far 3.", "So far 3."), (use("finish", response="3!"), "3!"), (use("add", a=3, b=3), "3")]
)
def test_it_stops_at_max_steps_with_what_it_has(closing, text):
    result, prompts = run(use("add", a=1, b=2), closing, max_steps=1)
    assert (result.status, result.text, result.usage.tool_calls) == ("limit", text, 1)
    assert "add returned:\n3" in prompts[1]


def test_a_loop_is_pointed_out_and_then_stopped():
    result, prompts = run(*[use("add", a=1, b=2)] * 3, "3", max_repeats=2)
    assert ("exact call before" in prompts[2], result.usage.tool_calls) == (True, 3)
    assert "max_repeats=2" in result.reason


@pytest.mark.parametrize(("memory", "window"), [(2000, None), (32_000, 2000)])
def test_it_stays_inside_its_working_memory(memory, window):
    numbers = itertools.count()

    def page(number: int) -> str:
        return f"page {number} " * (2000 if number % 20 == 19 else 30)

    def respond(request):
        return "Read pages." if len(request.messages) == 1 else use("page", number=next(numbers))

    model = ScriptedModel(respond, window=window)
    result = Autonomous([page], ["Miss none."], max_steps=150, memory=memory, model=model).run("Read the book.")
    assert len(result.state["steps"]) == 150
    assert max(map(estimate_tokens, model.requests)) <= 2000
    assert all(part in model.prompts[-1] for part in ("1. Read the book.\n2. Miss none.", "Read pages.", "page 149"))


def test_a_small_models_reply_is_constrained_to_a_valid_call():
    model = ScriptedModel([use("finish", response="5")], native_tools=False)
    Autonomous([add], model=model).run("Add")
    thoughts = {"text": ""}
    calls = [{"name": "add", "args": {"a": 1, "b": 2}}, {"name": "add", "args": {}}, {"name": "rm", "args": {}}]
    valid = [jsonschema_rs.is_valid(model.requests[0].schema, {"thoughts": thoughts, "tool": call}) for call in calls]
    assert valid == [True, False, False]


@pytest.mark.parametrize(
    "fields", [{"goals": "Be brief."}, {"constraints": [1]}, {"max_steps": 0}, {"tools": [tool(add, name="finish")]}]
)
def test_wrong_settings_are_refused(fields):
    with pytest.raises(ConfigError, match=next(iter(fields)).removesuffix("s")):
        Autonomous(**fields)
