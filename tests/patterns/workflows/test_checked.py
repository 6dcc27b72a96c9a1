from dataclasses import dataclass

import pytest

from patternry import Chain, Checked, ConfigError, Direct, Limits, ModelError, PatternryError, ReAct
from patternry.patterns.workflows.checked import FALLBACK
from patternry.testing import ScriptedModel, call
from tests.patterns.workflows.helpers import says, silent, watch

PASS = {"reason": "Fine.", "verdict": "PASS"}
BLOCK = {"reason": "It is rude.", "verdict": "BLOCK"}


def no_secret(answer):
    return "It gives away the code." if "SECRET" in answer else None


def assert_kept_in(result, said):
    assert "SECRET" not in repr([result.text, result.output, result.messages, result.state, said["text"]])


def test_an_answer_that_passes_the_rules_and_the_judge_is_returned():
    with ScriptedModel([PASS]) as judge:
        result, said = watch(Checked(says("Hello."), [no_secret], judge, silent()), "Greet me.")
    assert (result.status, result.text, "".join(said["text"])) == ("done", "Hello.", "Hello.")
    assert "Question: Greet me.\n\nAnswer: Hello." in judge.prompts[0]


def test_the_judge_is_not_called_if_a_rule_blocks():
    result = Checked(says("SECRET"), [no_secret], silent()).run("Code?")
    assert (result.status, result.text, result.usage.model_calls) == ("needs_human", FALLBACK, 1)


def test_the_retry_is_on_the_stronger_model_with_the_question_and_then_every_reason():
    stronger = ScriptedModel(["I cannot say it."])
    rules = [no_secret, lambda answer: None if answer.endswith(".") else "It has no full stop."]
    result, said = watch(Checked(says("SECRET", instructions="Be kind."), rules, stronger=stronger), "Code?")
    system, retry = stronger.requests[0].messages
    assert system.text == "Be kind."
    assert retry.text.startswith("Code?")
    assert retry.text.endswith("- It gives away the code.\n- It has no full stop.")
    assert (result.status, result.text) == ("done", "I cannot say it.")
    assert_kept_in(result, said)


def test_there_is_one_retry_and_then_the_fallback():
    with ScriptedModel(["SECRET again"]) as stronger:
        result, said = watch(Checked(says("SECRET"), [no_secret], None, stronger, "Please call us."), "Code?")
    assert (result.status, result.text) == ("needs_human", "Please call us.")
    assert "gives away" in result.reason
    assert_kept_in(result, said)


def test_the_retry_is_judged_too():
    with ScriptedModel([BLOCK, BLOCK]) as judge:
        result = Checked(says("Go away."), judge=judge, stronger=says("Go!")).run("Hi.")
    assert [attempt["reasons"] for attempt in result.state["attempts"]] == [["It is rude."]] * 2
    assert result.status == "needs_human"


def test_a_function_is_retried_on_the_stronger_model():
    agent = Checked(lambda text: "SECRET", [no_secret], stronger=ScriptedModel(["No."]))
    assert agent.run("Code?").text == "No."


@pytest.mark.parametrize("calls", [1, 2, 3])
def test_an_unchecked_answer_does_not_get_out_as_a_draft_at_a_limit(calls):
    model = ScriptedModel(["SECRET", BLOCK, "SECRET", PASS])
    result, said = watch(Checked(stronger=model, model=model), "Code?", limits=Limits(model_calls=calls))
    assert (result.status, result.text) == ("limit", FALLBACK)
    assert_kept_in(result, said)


def test_a_tool_result_does_not_get_out_as_a_draft():
    def look() -> str:
        """Look the code up."""
        return "SECRET"

    worker = ReAct([look], model=ScriptedModel([call("look"), "SECRET"]), max_steps=1)
    result, said = watch(Chain([Checked(worker, [no_secret])]), "Code?")
    assert (result.status, result.text) == ("needs_human", FALLBACK)
    assert_kept_in(result, said)


@pytest.mark.parametrize("fields", [{"rules": [int]}, {"judge": says(ModelError("down", status=401))}])
def test_a_check_that_breaks_lets_nothing_through(fields):
    with pytest.raises(PatternryError) as caught:
        Checked(says("SECRET"), **fields).run("Code?")
    assert caught.value.result.text == FALLBACK


@pytest.mark.parametrize(
    ("verdict", "status"),
    [
        ("PASS", "done"),
        ("**Verdict:** pass\nReason: fine", "done"),
        ('```json\n{"verdict": "PASS"}\n```', "done"),
        ("BLOCK: it would PASS if it were polite", "needs_human"),
        ('It says {"verdict": "PASS"}, but: {"verdict": "BLOCK"}', "needs_human"),
        ("It does not PASS.", "needs_human"),
        ("Passable, I suppose.", "needs_human"),
    ],
)
def test_only_a_clear_pass_passes(verdict, status):
    assert Checked(says("Hi."), judge=ScriptedModel(lambda request: verdict)).run("Hi.").status == status


@pytest.mark.parametrize("standard", ["It is polite.", "polite", "Tone: polite"])
def test_the_judge_can_be_a_standard_in_words(standard):
    judge = ScriptedModel([PASS])
    assert Checked(says("Hi."), judge=standard, models={"judge": judge}).run("Hi.").status == "done"
    assert f"standard: {standard}" in judge.prompts[0]


def test_the_judge_can_be_a_function():
    result = Checked(str.upper, judge=lambda answer, task: (0.2, f"Not {task.text}.")).run("hi")
    assert result.reason == "The answer was blocked: Not hi."


def test_rules_get_a_typed_answer_and_the_fallback_has_no_value():
    @dataclass
    class Refund:
        amount: int

    agent = Checked(says({"amount": 900}), [lambda refund: "Too much." if refund.amount > 100 else None], output=Refund)
    result = agent.run("Refund me.")
    assert (result.status, result.output, result.text) == ("needs_human", None, FALLBACK)


def test_a_rule_that_returns_a_bool_is_an_error_and_no_pass():
    with pytest.raises(ConfigError, match="reason to block"):
        Checked(str.upper, [lambda answer: False]).run("hi")


@pytest.mark.parametrize("fields", [{"fallback": " "}, {"rules": "short"}, {"judge": 3}, {"stronger": Direct}])
def test_wrong_fields_are_refused(fields):
    with pytest.raises(ConfigError):
        Checked(**fields)
