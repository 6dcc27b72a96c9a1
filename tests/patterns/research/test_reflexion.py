import pytest

from patternry import ConfigError, MemoryStore, Reflexion
from patternry.testing import ScriptedModel, call


def test_a_lesson_appears_in_the_next_trial_and_the_scratchpad_does_not():
    def look(place: str) -> str:
        return f"dust in the {place}"

    replies = [call("look", place="attic"), "Nowhere.", "Try the cellar.", "In the cellar."]
    with ScriptedModel(replies) as model:
        agent = Reflexion(evaluator=lambda answer: ("cellar" in answer, "Not found."), tools=[look], model=model)
        result = agent.run("Find the key.")
    reflection, retry = model.prompts[2:]
    assert all(part in reflection for part in ("dust in the attic", "Not found."))
    assert "Try the cellar." in retry
    assert "attic" not in retry
    assert (result.status, result.text, result.state["lessons"]) == ("done", "In the cellar.", ["Try the cellar."])


def test_memory_is_bounded():
    model = ScriptedModel(["a", "lesson 1", "b", "lesson 2", "c", "lesson 3", "d"])
    Reflexion(evaluator=lambda answer: False, trials=4, memory=2, model=model).run("Try.")
    assert [f"lesson {n}" in model.prompts[-1] for n in (1, 2, 3)] == [False, True, True]


def test_the_best_attempt_is_returned_when_none_passes():
    scores = {"a": 0.2, "b": 0.7, "c": 0.4}
    result = Reflexion(evaluator=lambda answer: scores[answer], model=ScriptedModel(list("a!b!c"))).run("Try.")
    assert (result.status, result.text, result.state["solved"]) == ("needs_human", "b", False)


def test_the_threshold_says_which_score_passes():
    result = Reflexion(evaluator=lambda answer: 0.8, threshold=0.75, model=ScriptedModel(["a"])).run("Try.")
    assert (result.status, result.text) == ("done", "a")


@pytest.mark.parametrize(
    ("grade", "score"),
    [
        ("FAILURE: the attempt was unsuccessful", 0),
        ("**SUCCESS**", 1),
        ("Score: 7/10", 0.7),
        ({"verdict": "partly"}, 0.5),
    ],
)
def test_a_model_can_be_the_evaluator(grade, score):
    agent = Reflexion(trials=1, model=ScriptedModel(["answer"]), models={"evaluator": ScriptedModel([grade])})
    assert agent.run("Try.").state["trials"][0]["score"] == score


def test_no_verdict_is_invented():
    result = Reflexion(model=ScriptedModel(["answer", "Hmm.", "Well.", "Hard to say."])).run("Try.")
    assert (result.status, result.text) == ("needs_human", "answer")


def test_unit_tests_run_in_the_sandbox_and_their_failures_reach_the_retry():
    wrong, right = ("```python\ndef double(x):\n    return " + body + "\n```" for body in ("x + 2", "x * 2"))
    model = ScriptedModel([wrong, "Multiply.", right])
    result = Reflexion(tests=["assert double(2) == 4", "assert double(5) == 10"], model=model).run("Write double.")
    assert [trial["score"] for trial in result.state["trials"]] == [0.5, 1]
    assert all(part in model.prompts[-1] for part in ("x + 2", "assert double(5) == 10", "Multiply."))


def test_tests_that_the_model_writes_come_first_and_an_early_exit_does_not_pass_them():
    model = ScriptedModel(["Here:\nassert f() == 1\nassert (", "raise SystemExit(0)"])
    result = Reflexion(tests=True, trials=1, model=model).run("Write f.")
    assert (result.state["tests"], result.state["solved"]) == (["assert f() == 1"], False)


@pytest.mark.parametrize(
    "fields", [{"trials": 0}, {"evaluator": "openai:x"}, {"evaluator": len, "tests": True}, {"threshold": 8}]
)
def test_wrong_settings_are_refused(fields):
    with pytest.raises(ConfigError):
        Reflexion(**fields)


def test_a_run_in_which_none_passed_goes_on_with_more_trials():
    store, settings = MemoryStore(), {"evaluator": lambda answer: answer == "b", "model": ScriptedModel(list("a!b"))}
    assert Reflexion(trials=1, **settings).run("Try.", store=store, run_id="run").status == "needs_human"
    result = Reflexion(trials=2, **settings).resume("run", store=store)
    assert (result.status, result.text) == ("done", "b")
