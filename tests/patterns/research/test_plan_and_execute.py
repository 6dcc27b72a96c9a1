import pytest

from patternry import ConfigError, Direct, Limits, PlanAndExecute
from patternry.testing import ScriptedModel, call


def steps_of(result):
    return [step["step"] for step in result.state["done"]]


def test_without_replans_it_plans_executes_and_synthesizes():
    with ScriptedModel(["1. Buy\n   - flour\n   - eggs\n2. Bake\n   - slowly", "bought", "baked", "Cake."]) as model:
        result = PlanAndExecute(replans=0, model=model).run("Make a cake.")
    assert steps_of(result) == ["Buy (flour; eggs)", "Bake (slowly)"]
    assert "bought" in model.prompts[2]
    assert all(part in model.prompts[3] for part in ("bought", "baked"))


def test_the_replanner_sees_results_and_feedback_and_only_what_is_left_runs():
    replies = [{"steps": ["Ring", "Visit"]}, "no reply", {"decision": "replan", "steps": ["Write"]}, "sent", "Written."]
    with ScriptedModel(replies) as model:
        result = PlanAndExecute(replans=1, evaluator=lambda text: (False, "Wrong number."), model=model).run(
            "Reach Bo."
        )
    assert all(part in model.prompts[2] for part in ("no reply", "Wrong number.", "Visit"))
    assert (steps_of(result), result.state["replans"], result.text) == (["Ring", "Write"], 1, "Written.")


def test_the_replanner_can_answer_early():
    with ScriptedModel([{"steps": ["Ring", "Visit"]}, "reached", {"decision": "answer", "answer": "Done."}]) as model:
        assert PlanAndExecute(model=model).run("Reach Bo.").text == "Done."


def test_steps_go_to_named_subordinates_and_an_unknown_one_goes_back():
    plan = {"steps": [{"worker": "counter", "step": "Count"}, {"worker": "Poet", "step": "Rhyme"}]}
    model = ScriptedModel([{"steps": [{"worker": "nobody", "step": "Count"}]}, plan, "Done."])
    team = {"counter": lambda brief: "three", "poet": Direct(model=ScriptedModel(["tree"]))}
    result = PlanAndExecute(team, replans=0, model=model).run("Count and rhyme.")
    assert [(step["worker"], step["result"]) for step in result.state["done"]] == [
        ("counter", "three"),
        ("poet", "tree"),
    ]
    assert "counter, poet" in model.prompts[1]


def test_the_default_executor_uses_the_tools():
    def stock(part: str) -> int:
        return 37

    model = ScriptedModel([{"steps": ["Look"]}, call("stock", part="chain"), "37", "There are 37."])
    assert PlanAndExecute(replans=0, tools=[stock], model=model).run("Chains?").usage.tool_calls == 1
    assert "stock(part: string)" in model.prompts[0]


def test_a_limit_ends_with_a_synthesis_of_what_is_done():
    model = ScriptedModel([{"steps": ["A", "B", "C"]}, "did A", "Only A is done."])
    result = PlanAndExecute(replans=0, model=model).run("Do.", limits=Limits(model_calls=3))
    assert (result.status, result.text) == ("limit", "Only A is done.")


@pytest.mark.parametrize("fields", [{"executor": []}, {"executor": 3}, {"replans": -1}, {"evaluator": "strict"}])
def test_wrong_settings_are_refused(fields):
    with pytest.raises(ConfigError):
        PlanAndExecute(**fields)


@pytest.mark.parametrize("prompts", [{}, {"replan": "My own words. {done}"}])
def test_a_small_replanner_takes_stock_and_can_drop_the_steps_that_are_left(prompts):
    stock = {"wanted": "Bo", "found": "Bo answered.", "decision": "answer"}
    with ScriptedModel([{"steps": ["Ring", "Visit"]}, "Bo answered.", stock, "Reached."], native_tools=False) as model:
        result = PlanAndExecute(model=model, prompts=prompts).run("Reach Bo.")
    assert (result.status, result.text, steps_of(result)) == ("done", "Reached.", ["Ring"])
    assert result.state["replans"] == 0
    assert {tuple(form["required"][:3]) for form in model.requests[2].schema["anyOf"]} == {tuple(stock)}
    assert ("My own words." if prompts else '"wanted"') in model.prompts[2]
