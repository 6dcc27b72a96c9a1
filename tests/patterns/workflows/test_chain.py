from dataclasses import dataclass

import pytest

from patternry import Chain, ConfigError, Limits, StepError
from patternry.testing import ScriptedModel
from tests.patterns.workflows.helpers import says, silent, watch


def is_short(text):
    return "It is too long." if len(text) > 10 else None


def test_each_step_gets_the_previous_output():
    first, last = says("an outline"), says("the essay")
    result = Chain([first, str.upper, last]).run("Write.")
    assert (first.model.prompts, last.model.prompts) == (["Write."], ["AN OUTLINE"])
    assert [step["text"] for step in result.state["steps"]] == ["an outline", "AN OUTLINE", "the essay"]
    assert result.text == "the essay"


def test_later_steps_can_get_the_task_too():
    last = says("done")
    Chain([says("an outline"), last], with_task=True).run("Write on bees.")
    assert last.model.prompts == ["The previous step gave:\nan outline\n\nTask: Write on bees."]


def test_a_chain_of_functions_needs_no_model():
    async def exclaim(text):
        return f"{text}!"

    assert Chain([str.strip, exclaim], model=silent()).run(" hi ").text == "hi!"


def test_a_typed_output_reaches_the_check_and_the_next_function_as_a_value():
    @dataclass
    class Order:
        count: int

    def double(order: Order):
        return order.count * 2

    steps = {"read": says({"count": 21}, output=Order), "double": double}
    assert Chain(steps, {"read": lambda order: None if order.count else "none"}).run("21 bells").text == "42"


def test_nothing_is_built_on_an_output_that_failed_a_check():
    later = says()
    result = Chain({"a": says("fine"), "b": says("far, far too long"), "c": later}, [is_short]).run("Go.")
    assert (result.status, result.text) == ("needs_human", "fine")
    assert result.state["blocked"] == {"step": "b", "reason": "It is too long."}
    assert later.model.requests == []


def test_a_last_output_that_fails_its_check_is_not_streamed():
    result, said = watch(Chain([says("far, far too long")], [is_short]), "Go.")
    assert (result.status, result.text, said["text"]) == ("needs_human", "", [])


def test_a_check_by_name_applies_to_that_step_alone():
    assert Chain({"a": says("far, far too long"), "b": says("ok")}, {"b": is_short}).run("Go.").status == "done"


def test_a_step_that_stops_short_ends_the_chain():
    result = Chain([says("one"), says("two", limits=Limits(model_calls=0)), says()]).run("Go.")
    assert (result.status, result.text) == ("limit", "one")
    assert "'direct-2'" in result.reason


def test_a_function_that_raises_keeps_the_work_so_far():
    with pytest.raises(StepError, match="ValueError") as caught:
        Chain([says("seven"), int]).run("Go.")
    assert caught.value.result.text == "seven"


def test_with_no_steps_it_works_and_then_answers():
    with ScriptedModel(["6 sevens are 42", "42"]) as model:
        assert Chain(model=model).run("6 times 7?").text == "42"
    assert "6 sevens are 42" in model.prompts[1] and "6 times 7?" in model.prompts[1]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"steps": "abc"}, "list of agents"),
        ({"steps": [3]}, "neither an agent nor a function"),
        ({"steps": {"draft": str}, "checks": {"drafr": is_short}}, "draft"),
        ({"checks": ["short"]}, "holds functions"),
    ],
)
def test_wrong_fields_are_refused(fields, message):
    with pytest.raises(ConfigError, match=message):
        Chain(**fields)
