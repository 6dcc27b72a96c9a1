import asyncio
from dataclasses import dataclass, replace

import pytest

from patternry import Agent, Direct, Diverged, Limits, MemoryStore, ModelError, ReAct, fork, replay, tool
from patternry.testing import ScriptedModel, call


def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b


def counts_to(target):
    def respond(request):
        done = sum(message.role == "tool" for message in request.messages)
        return call("add", a=done, b=1) if request.tools and done < target else f"done {done}"

    return ScriptedModel(respond)


def test_a_gated_call_waits_and_then_runs_once():
    orders = []

    @tool(approval=True)
    def order(part: str) -> str:
        orders.append(part)
        return "ordered"

    with ScriptedModel([[call("order", part="chain"), call("add", a=1, b=2)], "Done."]) as model:
        agent = ReAct([order, add], model=model)
        waiting = agent.run("Order a chain")
        assert (waiting.status, orders) == ("waiting", [])
        result = agent.resume(waiting.run_id, decisions={waiting.pending[0].id: True})
    assert (result.text, orders, result.usage.tool_calls, result.usage.model_calls) == ("Done.", ["chain"], 2, 2)


@pytest.mark.parametrize("limits", [Limits(model_calls=3), Limits(tool_calls=2), Limits(tokens=900)])
def test_a_run_goes_on_under_a_higher_limit(limits):
    store, agent = MemoryStore(), ReAct([add], model=counts_to(6))
    short = agent.run("Count", store=store, limits=limits)
    assert short.status == "limit"
    assert short.text.startswith("done")
    assert replay(agent, short.run_id, store=store).text == short.text
    assert agent.resume(short.run_id, store=store).usage == short.usage
    full = agent.resume(short.run_id, store=store, limits=Limits(model_calls=20, tool_calls=20, tokens=10**5))
    assert (full.status, full.text, full.usage.tool_calls) == ("done", "done 6", 6)
    assert replay(agent, short.run_id, store=store).text == "done 6"


def test_a_run_goes_on_with_more_steps():
    store, agent = MemoryStore(), ReAct([add], max_steps=2, model=counts_to(4))
    short = agent.run("Count", store=store)
    assert (short.status, short.text, short.usage.model_calls) == ("limit", "done 2", 3)
    full = replace(agent, max_steps=9).resume(short.run_id, store=store)
    assert (full.text, full.usage.model_calls) == ("done 4", 6)


def test_a_failed_run_tries_the_failed_call_again():
    store, agent = MemoryStore(), ReAct([add], model=ScriptedModel([call("add", a=1, b=1), ModelError("down"), "2"]))
    with pytest.raises(ModelError) as failure:
        agent.run("Add", store=store)
    assert agent.resume(failure.value.result.run_id, store=store).text == "2"


def test_changed_code_is_named_and_a_fork_accepts_it():
    store, agent = MemoryStore(), ReAct([add], model=counts_to(3))
    first = agent.run("Count", store=store)
    changed = replace(agent, instructions="Be brief.", model=ScriptedModel(["forked"]))
    with pytest.raises(Diverged, match="Step 1 "):
        replay(changed, first.run_id, store=store)
    assert fork(changed, first.run_id, at="3", store=store).text == "forked"


@dataclass(frozen=True)
class Race(Agent):
    async def solve(self, task, ctx):
        async for handle in ctx.as_completed(ctx.run(Direct(), word) for word in ("slow", "fast", "slow")):
            return (await handle).text
        return None


def test_a_race_replays_with_the_same_winner_and_no_call_for_the_losers():
    async def respond(request):
        if request.messages[-1].text == "slow":
            await asyncio.Event().wait()
        return "fast won"

    store = MemoryStore()
    first = Race(model=ScriptedModel(respond)).run("Go", store=store)
    assert replay(Race(model=ScriptedModel([])), first.run_id, store=store).text == first.text == "fast won"


def test_a_timed_out_run_replays_to_the_same_draft():
    async def hang() -> str:
        await asyncio.Event().wait()

    store = MemoryStore()
    agent = ReAct([add, hang], model=ScriptedModel([call("add", a=1, b=1), call("hang")]))
    first = agent.run("Go", store=store, limits=Limits(seconds=0.3))
    assert (first.status, first.text) == ("limit", "2")
    assert replay(agent, first.run_id, store=store).text == "2"


def test_a_stream_carries_the_answer_once():
    events = list(ReAct([add], model=counts_to(1)).stream("Count"))
    assert "".join(event.text for event in events if event.kind == "text") == events[-1].result.text == "done 1"
