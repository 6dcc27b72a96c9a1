"""A call that the model makes really runs, in its place among the calls of its turn."""

import asyncio
import re
from dataclasses import dataclass

import pytest

from patternry import Agent, Limits, LLMCompiler, MemoryStore, ReAct, replay, tool
from patternry.testing import ScriptedModel, call
from patternry.tools import files
from tests.patterns.callers import CALLERS, caller

BALANCE, REFUND = call("balance"), call("refund", cents=10)
LOOPS = ["react", "autonomous", "llm-compiler"]


class Account:
    def __init__(self):
        self.cents, self.reads = 100, 0

    async def balance(self) -> str:
        self.reads += 1
        return f"<{self.cents}>"

    async def refund(self, cents: int) -> str:
        await asyncio.sleep(0.01)
        self.cents -= cents
        return "Refunded."


def shown(result):
    return [int(cents) for cents in re.findall(r"<(\d+)>", result.text)]


@pytest.mark.parametrize("pattern", LOOPS)
def test_an_unmarked_tool_gives_no_old_result(pattern):
    account, store = Account(), MemoryStore()
    agent = caller(pattern, [account.balance, account.refund], [[BALANCE], [REFUND], [BALANCE]])
    result = agent.run("Refund", store=store)
    assert shown(result) == [100, 90] and "exact call" not in result.text
    assert replay(agent, result.run_id, store=store).text == result.text


@pytest.mark.parametrize("pattern", CALLERS)
def test_a_second_identical_write_runs(pattern):
    account = Account()
    caller(pattern, [tool(account.refund, read_only=False)], [[REFUND], [REFUND]]).run("Refund twice")
    assert account.cents == 80


@pytest.mark.parametrize("pattern", ["react", "autonomous"])
def test_a_cached_tool_runs_once_until_something_may_have_changed(pattern):
    account = Account()
    turns = [[BALANCE], [BALANCE], [REFUND], [BALANCE], [BALANCE]]
    result = caller(pattern, [tool(account.balance, cache=True), account.refund], turns).run("Refund")
    assert (shown(result), account.reads) == ([100, 100, 90, 90], 2)


def test_a_cached_read_behind_a_write_in_one_turn_runs():
    account = Account()
    tools = [tool(account.balance, cache=True), tool(account.refund, read_only=False)]
    result = caller("react", tools, [[BALANCE], [BALANCE, REFUND, BALANCE], [REFUND], [BALANCE]]).run("Refund")
    assert shown(result) == [100, 100, 90, 80]


@pytest.mark.parametrize(("between", "reads"), [("", 1), ("2. refund(cents=10)\n", 2)])
def test_a_new_plan_reuses_a_cached_result_that_still_holds(between, reads):
    account = Account()
    model = ScriptedModel([f"1. balance()\n{between}", "Replan: again", "3. balance()", "Done."])
    LLMCompiler([tool(account.balance, cache=True), account.refund], model=model).run("Refund")
    assert account.reads == reads


@pytest.mark.parametrize("again", ["1. refund(cents=10)\n2. balance()", "3. refund(cents=10)\n4. balance()"])
def test_a_plan_that_is_written_again_to_mend_it_pays_once(again):
    account = Account()
    model = ScriptedModel(["1. refund(cents=10)\n2. balance(x=$9)", again, lambda request: request.messages[-1].text])
    tools = [account.balance, tool(account.refund, read_only=False)]
    assert shown(LLMCompiler(tools, model=model).run("Refund"))[-1:] == [90]
    assert account.cents == 90


def test_polling_is_no_loop():
    states = iter(["queued", "running", "packing", "shipping", "done"])
    model = ScriptedModel([*[call("status")] * 5, "It is done."])
    result = ReAct([tool(lambda: next(states), name="status")], model=model, max_repeats=1).run("Wait for it")
    assert (result.status, result.usage.tool_calls) == ("done", 5) and "Answer now" not in model.prompts[-1]


@pytest.mark.parametrize(("poll", "status"), [(False, "limit"), (True, "done")])
def test_the_same_result_again_is_a_loop_unless_the_tool_polls(poll, status):
    model = ScriptedModel(lambda request: call("status") if request.tools and len(request.messages) < 12 else "Busy.")
    result = ReAct([tool(lambda: "running", name="status", poll=poll)], model=model).run("Wait for it")
    assert (result.status, "Answer now" in model.prompts[2], "Answer now" in model.prompts[1]) == (
        status,
        not poll,
        False,
    )


@pytest.mark.parametrize("pattern", CALLERS)
def test_a_write_keeps_its_place_in_its_turn(pattern):
    account = Account()
    tools = [account.balance, tool(account.refund, read_only=False)]
    turn = [BALANCE, REFUND, BALANCE, call("refund", cents=5), BALANCE]
    assert shown(caller(pattern, tools, [turn]).run("Refund")) == [100, 90, 85]


def test_a_file_that_is_written_and_read_in_one_turn_is_new(tmp_path):
    (tmp_path / "a.txt").write_text("<1>")
    turn = [call("write_file", path="a.txt", content="<2>" + " " * 500_000), call("read_file", path="a.txt")]
    assert shown(caller("react", [files], [turn]).run("Edit", workspace=tmp_path)) == [2]


def test_a_read_waits_for_a_write_that_waits_for_its_input():
    account = Account()

    async def fee() -> int:
        await asyncio.sleep(0.01)
        return 7

    model = ScriptedModel(["1. fee()\n2. refund(cents=$1)\n3. balance()", lambda request: request.messages[-1].text])
    tools = [fee, account.balance, tool(account.refund, read_only=False)]
    assert shown(LLMCompiler(tools, model=model).run("Refund the fee")) == [93]


def test_a_pattern_of_ones_own_gets_the_order_too():
    account = Account()

    @dataclass(frozen=True)
    class Own(Agent):
        async def solve(self, task, ctx):
            tools = await ctx.tools([account.balance, tool(account.refund, read_only=False)])
            return (await ctx.gather(ctx.call(REFUND, tools), ctx.call(BALANCE, tools)))[1].text

    assert shown(Own().run("Refund")) == [90]


@pytest.mark.parametrize("pattern", ["react", "rewoo", "llm-compiler"])
def test_reads_between_writes_still_run_together(pattern):
    both = asyncio.Barrier(2)

    async def look(side: str) -> str:
        await both.wait()
        return "<1>"

    turn = [REFUND, call("look", side="left"), call("look", side="right"), call("refund", cents=1)]
    tools = [tool(look, timeout=20), tool(Account().refund, read_only=False)]
    assert shown(caller(pattern, tools, [turn]).run("Look")) == [1, 1]


@pytest.mark.parametrize("pattern", ["react", "rewoo", "llm-compiler"])
def test_gated_writes_surface_together_and_run_in_order(pattern):
    account, store = Account(), MemoryStore()
    tools = [account.balance, tool(account.refund, read_only=False, approval=True)]
    agent = caller(pattern, tools, [[BALANCE, REFUND, BALANCE, call("refund", cents=5), BALANCE]])
    waiting = agent.run("Refund", store=store, run_id="run")
    first, second = waiting.pending
    assert (account.reads, waiting.text) == (1, "")

    assert agent.resume("run", store=store, decisions={second.id: True}).pending == [first]
    assert account.cents == 100
    result = agent.resume("run", store=store, decisions={first.id: True})
    assert shown(result) == [100, 90, 85] and replay(agent, "run", store=store).text == result.text


def test_calls_behind_a_write_that_a_limit_refused_run_once_it_is_raised():
    account, store = Account(), MemoryStore()
    agent = caller("react", [account.balance, tool(account.refund, read_only=False)], [[BALANCE, REFUND, BALANCE]])
    stopped = agent.run("Refund", store=store, run_id="run", limits=Limits(tool_calls=1))
    assert (stopped.status, shown(stopped)) == ("limit", [100])
    assert not any("No more tools" in message.text for message in stopped.messages if message.role == "user")
    assert replay(agent, "run", store=store).text == stopped.text
    assert shown(agent.resume("run", store=store, limits=Limits(tool_calls=9))) == [100, 90]
