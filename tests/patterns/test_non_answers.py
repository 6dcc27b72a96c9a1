from dataclasses import dataclass

import pytest

from patternry import Direct, LLMCompiler, ReAct, ReWOO
from patternry.testing import ScriptedModel


def refund(cents: int) -> str:
    return "Refunded."


def balance(who: str) -> str:
    return f"{who} has 5."


@pytest.mark.parametrize(
    ("agent", "replies"),
    [
        (lambda model: ReAct([refund], model=model), ['Thought: pay\nAction: refund\nAction Input: {"cents": 5}']),
        (lambda model: ReWOO([refund], model=model), ["#E1 = refund(cents=1)", "Plan: more\n#E2 = refund(cents=5)"]),
        (lambda model: LLMCompiler([refund], model=model), ["1. refund(cents=1)", "2. refund(cents=5)\n3. join()"]),
        (lambda model: LLMCompiler([refund], 0, model=model), ["1. refund(cents=1)", "Replan: one more refund"]),
    ],
)
def test_a_request_for_more_calls_is_asked_for_again(agent, replies):
    answer = "1. refund(cents=1) was made.\nAction: none is needed."
    assert agent(ScriptedModel([*replies, answer])).run("Refund").text == answer


def test_a_plan_line_with_too_many_values_does_not_run_with_all_of_them_as_one():
    model = ScriptedModel(
        ['#E1 = balance("ada", 3)', '#E1 = balance("ada")', lambda request: request.messages[-1].text]
    )
    assert "Result: ada has 5." in ReWOO([balance], model=model).run("Look").text


@dataclass
class Refund:
    cents: int


@pytest.mark.parametrize(
    "reply", ['Example {"cents": 0}. Real: {"cents": "9,700"}', '{"cents": 0}\nCorrection: {"cents": 97']
)
def test_an_example_does_not_win_over_a_value_that_cannot_be_read(reply):
    assert Direct(output=Refund, model=ScriptedModel([reply, '{"cents": 9700}'])).run("Refund").output == Refund(9700)
