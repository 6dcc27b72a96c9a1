"""A call that timed out may have taken effect, so an identical one is a second try at it."""

import asyncio

import pytest

from patternry import Chain, ToolContext, replay, tool
from patternry.testing import call
from tests.patterns.callers import CALLERS, caller

PAY = call("pay", cents=5)


class Bank:
    """It answers too late, the first `slow` times."""

    def __init__(self, slow=1):
        self.keys, self.slow = [], slow

    async def pay(self, cents: int, context: ToolContext, note: str = "") -> str:
        self.keys.append(context.idempotency_key)
        if len(self.keys) <= self.slow:
            await asyncio.Event().wait()
        return "Paid."

    def tools(self, **options):
        return [tool(self.pay, timeout=0.02, **{"read_only": False, **options})]


@pytest.mark.parametrize("pattern", CALLERS)
def test_a_retry_keeps_the_key_and_a_later_payment_does_not(pattern):
    bank = Bank(slow=2)
    result = caller(pattern, bank.tools(), [[PAY]] * 4).run("Pay")
    assert result.text.count("outcome is unknown") == 2
    assert len(set(bank.keys[:3])) == 1 and bank.keys[3] != bank.keys[0]


def test_a_retry_is_known_by_its_values_not_by_their_spelling():
    bank = Bank()
    turns = [[PAY], [call("pay", cents=6)], [call("pay", note="", cents="5")]]
    caller("react", bank.tools(read_only=None), turns).run("Pay")
    assert bank.keys[0] == bank.keys[2] != bank.keys[1]


def test_another_agent_of_the_run_keeps_the_key():
    bank = Bank()
    Chain([caller("react", bank.tools(), [[PAY]]), caller("rewoo", bank.tools(), [[PAY]])]).run("Pay")
    assert len(bank.keys) == 2 and bank.keys[0] == bank.keys[1]


@pytest.mark.parametrize("pattern", CALLERS)
@pytest.mark.parametrize("guard", [{"once": True}, {"approval": lambda cents: "allow"}])
@pytest.mark.parametrize("decision", [True, False])
def test_a_guarded_retry_goes_to_a_person(pattern, guard, decision, tmp_path):
    bank, store = Bank(), tmp_path / "runs.db"
    agent = caller(pattern, bank.tools(**guard), [[PAY], [PAY]])
    [request] = agent.run("Pay", store=store, run_id="run").pending
    assert request.interrupted and len(bank.keys) == 1

    result = agent.resume("run", store=store, decisions={request.id: decision})
    assert bank.keys == bank.keys[:1] * (1 + decision)
    assert ("may or may not have taken effect" in result.text) is not decision
    assert replay(agent, "run", store=store).text == result.text


def test_a_read_that_timed_out_is_simply_tried_again():
    bank = Bank()
    result = caller("react", bank.tools(read_only=True, once=True), [[PAY], [PAY]]).run("Look")
    assert result.status == "done" and "timed out" in result.text and "unknown" not in result.text
