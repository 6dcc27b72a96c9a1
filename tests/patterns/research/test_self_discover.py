import pytest

from patternry import ConfigError, ReplyError, SelfDiscover
from patternry.testing import ScriptedModel

DISCOVERY = [{"modules": ["step_by_step"]}, {"adapted": ["Sort by height."]}, {"steps": ["The order", "The last"]}]


def test_each_stage_builds_on_the_last_and_one_call_fills_in_the_structure():
    with ScriptedModel([*DISCOVERY, {"The order": "Ann, Bo", "The last": "Bo", "answer": "Bo"}]) as model:
        result = SelfDiscover(model=model).run("Who is shortest?")
    select, adapt, structure, solve = model.prompts
    assert select.count("\n- ") == 10
    assert "Work in order" in adapt
    assert "Split the problem" not in adapt
    assert "Sort by height." in structure
    assert '{"The order": "...", "The last": "...", "answer": "..."}' in solve
    assert (result.text, result.state["reasoning"][0]) == ("Bo", {"step": "The order", "result": "Ann, Bo"})


def test_stepwise_makes_a_call_for_each_step_and_a_synthesis():
    with ScriptedModel([*DISCOVERY, "Ann, Bo", "the second", "Bo"]) as model:
        assert SelfDiscover(stepwise=True, model=model).run("Who is shortest?").text == "Bo"
    assert "Ann, Bo" in model.prompts[-2]
    assert "the second" in model.prompts[-1]


def test_a_structure_is_found_once_and_reused():
    with ScriptedModel([*DISCOVERY, {"answer": "Bo"}, {"answer": "Cy"}]) as model:
        agent = SelfDiscover(model=model).discover(["Example one.", "Example two."])
        results = [agent.run(task) for task in ("Ann or Bo?", "Bo or Cy?")]
    assert "Example two." in model.prompts[0]
    assert [(result.text, result.usage.model_calls) for result in results] == [("Bo", 1), ("Cy", 1)]


def test_a_discovery_that_fails_is_an_error():
    with pytest.raises(ReplyError, match="No structure"):
        SelfDiscover(model=ScriptedModel(lambda request: "Hmm.")).discover("An example.")


def test_own_modules_and_the_cap_on_them():
    model = ScriptedModel(["Use Work Backwards, then draw, then guess.", *DISCOVERY[1:], {"answer": "Bo"}])
    modules = {"guess": "Guess.", "draw": "Draw it.", "work_backwards": "Start at the end."}
    assert SelfDiscover(modules, max_modules=2, model=model).run("Who?").state["selected"] == ["work_backwards", "draw"]


@pytest.mark.parametrize("fields", [{"modules": ["step_by_stp"]}, {"modules": "all"}, {"structure": "Think."}])
def test_wrong_settings_are_refused(fields):
    with pytest.raises(ConfigError):
        SelfDiscover(**fields)
