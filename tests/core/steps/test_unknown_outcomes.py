"""A call that timed out may have taken effect, so an identical one is a second try at it."""

import asyncio
from dataclasses import dataclass, replace

import pytest

from patternry import Agent, Chain, Limits, StoreError, ToolContext, replay, tool
from patternry.testing import call
from tests.patterns.callers import CALLERS, caller
from tests.patterns.harness import DyingStore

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


class ReadTimeout(Exception):
    """As HTTP clients have."""


@pytest.mark.parametrize(
    ("error", "is_unknown"),
    [(TimeoutError, True), (ReadTimeout, True), (ConnectionResetError, True), (ValueError, False)],
)
def test_a_timeout_of_the_tools_own_counts_too(error, is_unknown):
    def pay(cents: int) -> str:
        raise error

    assert bool(caller("react", [tool(pay, once=True)], [[PAY], [PAY]]).run("Pay").pending) is is_unknown


def test_so_does_a_call_that_a_time_limit_cut_off(tmp_path):
    bank, store = Bank(), tmp_path / "runs.db"
    payer = caller("react", [tool(bank.pay, once=True)], [[PAY]])

    @dataclass(frozen=True)
    class Twice(Agent):
        async def solve(self, task, ctx):
            await ctx.run(replace(payer, limits=Limits(seconds=1)), task)
            await ctx.approve("go on")
            return await ctx.run(payer, task)

    [first] = Twice().run("Pay", store=store, run_id="run").pending
    [second] = Twice().resume("run", store=store, decisions={first.id: True}).pending
    Twice().resume("run", store=store, decisions={second.id: True})
    assert second.interrupted and bank.keys == bank.keys[:1] * 2


@pytest.mark.parametrize("pattern", ["react", "autonomous", "llm-compiler"])
def test_a_call_that_a_person_would_not_repeat_after_a_crash_is_not_repeated_by_the_model(pattern):
    bank, store = Bank(slow=0), DyingStore(99)

    async def pay(cents: int, context: ToolContext) -> str:
        store.writes_left = 99 if bank.keys else 0
        return await bank.pay(cents, context)

    agent = caller(pattern, [tool(pay, once=True, read_only=False)], [[PAY], [PAY]])
    with pytest.raises(StoreError):
        agent.run("Pay", store=store, run_id="run")
    store.revive()
    [request] = agent.resume("run", store=store).pending
    [again] = agent.resume("run", store=store, decisions={request.id: False}).pending
    assert again.interrupted and len(bank.keys) == 1
    agent.resume("run", store=store, decisions={again.id: True})
    assert bank.keys == bank.keys[:1] * 2
