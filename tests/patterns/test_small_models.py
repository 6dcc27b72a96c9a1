"""What the patterns do for a model that has no native tools."""

import jsonschema_rs
import pytest

from agent_patterns.patterns import ReActAgent
from patternry import Autonomous, LLMCompiler, ReAct, ReWOO, Supervisor, ToolError
from patternry.testing import ScriptedModel

HINT = "Which other tool takes what you have?"
THOUGHT = "I want a name. I have a boat."


def owner(boat: str) -> dict:
    return {"Tern": {"name": "Ida", "age": 40}}[boat]


def greet(name: str) -> str:
    if name == "Max":
        raise ToolError("Not allowed.")
    return f"Hello {name}"


def small(*replies):
    return ScriptedModel(list(replies), native_tools=False)


LOOPS = {
    ReAct: (lambda tool, given: {"thought": "Mine.", "tool": tool, "arguments": given}, {"answer": "A"}),
    Supervisor: (lambda tool, given: {"reasoning": "Mine.", "selected": tool, "task": given}, {"answer": "A"}),
    Autonomous: (
        lambda tool, given: {"thoughts": {"text": "Mine."}, "tool": {"name": tool, "args": given}},
        {"tool": {"name": "finish", "args": {"response": "A"}}},
    ),
}


@pytest.mark.parametrize("pattern", LOOPS)
def test_a_failed_look_up_gets_a_hint_but_a_refusal_does_not(pattern):
    use, answer = LOOPS[pattern]
    model = small(use("greet", {"name": "Max"}), use("owner", {"boat": "Gull"}), answer)
    assert pattern([owner, greet], model=model).run("Go").text == "A"
    assert [HINT in prompt for prompt in model.prompts] == [False, False, True]
    assert "Mine." in model.prompts[1]
    forms = [use("owner", {"boat": "Gull"}), use("owner", "the boat Gull")]
    assert [jsonschema_rs.is_valid(model.requests[0].schema, form) for form in forms] == [True, False]


def test_autonomous_keeps_a_users_own_system_prompt():
    model = small(LOOPS[Autonomous][1])
    Autonomous([owner], model=model, prompts={"system": "Ours: {tools}"}).run("Go")
    assert model.requests[0].messages[0].text.startswith("Ours: ")


@pytest.mark.parametrize(("pattern", "mark"), [(ReWOO, "#E"), (LLMCompiler, "$")])
@pytest.mark.parametrize(("field", "greeted"), [("name", "Ida"), ("txt", '{"name":"Ida","age":40}.txt')])
def test_a_plan_can_pass_on_one_field_of_a_result(pattern, mark, field, greeted):
    calls = [
        {"id": f"{mark}1", "tool": "owner", "arguments": {"boat": "Tern"}},
        {"id": f"{mark}2", "tool": "greet", "arguments": {"name": f"{mark}1.{field}"}},
    ]
    model = small(plan := {"thought": THOUGHT, "number_of_calls": 2, "calls": calls}, "A")
    assert pattern([owner, greet], model=model).run("Go").state["calls"][1]["result"] == f"Hello {greeted}"
    assert jsonschema_rs.is_valid(model.requests[0].schema, plan)


def test_a_new_plan_cannot_reuse_a_number_and_is_told_of_a_call_that_uses_itself():
    def plan(mark, boat):
        return {
            "thought": THOUGHT,
            "number_of_calls": 1,
            "calls": [{"id": mark, "tool": "owner", "arguments": {"boat": boat}}],
        }

    model = small(plan("$1", "Gull"), plan("$2", "$2"), plan("$2", "Tern"), {"answer": "A"})
    assert LLMCompiler([owner], model=model).run("Go").text == "A"
    assert [jsonschema_rs.is_valid(model.requests[1].schema, plan(mark, "")) for mark in ("$1", "$2")] == [False, True]
    assert "$2 uses its own result" in model.prompts[2]


def test_a_field_that_is_named_as_its_argument_is_a_plain_result_itself():
    model = ScriptedModel(['#E1 = greet(name="Ida")\n#E2 = greet(name="#E1.name")', "A"])
    assert ReWOO([greet], model=model).run("Go").state["calls"][1]["result"] == "Hello Hello Ida"


@pytest.mark.parametrize("overrides", [{}, {"ThoughtStep": {"user": "Ours: {input}"}}])
def test_the_drop_ins_react_is_constrained_unless_its_prompt_was_replaced(overrides):
    call = "Action: greet\nAction Input: Ida" if overrides else {"tool": "greet", "arguments": {"input": "Ida"}}
    model = small(call, "Final Answer: A")
    agent = ReActAgent(
        {"thinking": model}, {"greet": greet}, custom_instructions="Be kind.", prompt_overrides=overrides
    )
    assert (agent.run("Go"), agent.state["observation"]) == ("A", "Hello Ida")
    assert (model.requests[0].schema is None) == bool(overrides) == ("Ours: Go" in model.prompts[0])
    assert "Be kind." in model.prompts[0]
