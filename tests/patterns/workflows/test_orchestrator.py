import pytest

from patternry import Orchestrator
from patternry.testing import ScriptedModel
from tests.patterns.workflows.helpers import meeting, says

WORKERS = {"loud": str.upper, "soft": str.lower}


def plan(*parts):
    return {"subtasks": [{"worker": worker, "task": task} for worker, task in parts]}


def test_planned_subtasks_run_together_and_are_merged():
    reply = meeting(2)
    north, south = says(reply("Oslo"), description="Knows Europe."), says(reply("Lima"))
    with ScriptedModel([plan(("north", "Norway?"), ("south", "Peru?")), "Oslo and Lima."]) as model:
        result = Orchestrator({"north": north, "south": south}, model=model).run("Two capitals.")
    assert result.text == "Oslo and Lima."
    assert "- north: Knows Europe." in model.prompts[0]
    assert "Two capitals." in north.model.prompts[0] and "Peru" not in north.model.prompts[0]
    assert "[Norway?]\nOslo\n\n[Peru?]\nLima" in model.prompts[1]


def test_a_function_gets_its_subtask_alone_and_a_repeated_one_runs_once():
    model = ScriptedModel([plan(("loud", "One"), ("soft", "Two"), ("loud", "One"))])
    assert Orchestrator(WORKERS, " ".join, model=model).run("Go.").text == "ONE two"


def test_a_numbered_list_is_a_plan():
    assert Orchestrator([str.upper], " ".join, model=ScriptedModel(["1. one\n2. two"])).run("Go.").text == "ONE TWO"


@pytest.mark.parametrize(
    ("bad", "problem"),
    [
        (plan(("nobody", "x")), "one of: loud, soft"),
        (plan(("loud", " ")), "empty"),
        (plan(), "from 1 to 2"),
        (plan(*[("loud", letter) for letter in "abc"]), "from 1 to 2"),
    ],
)
def test_a_bad_plan_goes_back(bad, problem):
    model = ScriptedModel([bad, plan(("loud", "fine"))])
    assert Orchestrator(WORKERS, " ".join, 2, model=model).run("Go.").text == "FINE"
    assert problem in model.requests[1].messages[-1].text


def test_with_no_usable_plan_no_worker_runs():
    result = Orchestrator([says()], model=ScriptedModel(lambda request: "Hm.")).run("Go.")
    assert (result.status, result.usage.model_calls) == ("failed", 3)


def test_a_failed_subtask_does_not_lose_the_others():
    model = ScriptedModel([plan(("int", "seven"), ("upper", "fine"))])
    assert Orchestrator([int, str.upper], " ".join, model=model).run("Go.").text == "FINE"
