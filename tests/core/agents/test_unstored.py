"""A run with no store and no id is kept in memory if it stops short, with the records of any other run."""

import asyncio
import json
import time

import pytest

from patternry import Agent, Chain, Direct, Limits, MemoryStore, ModelError, PatternryError, ReAct, ToolCall, tool
from patternry.core.journal.memory_store import RECENT_RUNS
from patternry.testing import ScriptedModel, call


async def add(a: int, b: int) -> dict:
    """Add two integers."""
    return {"sum": [a + b]}


def adder(then, *, calls=1, after=3):
    def respond(request):
        done = sum(message.role == "tool" for message in request.messages)
        if not request.tools:
            return "So far, so good."
        return [call("add", a=done, b=place) for place in range(calls)] if done < after else then()

    return ScriptedModel(respond)


def refuse():
    raise ModelError("No.")


class Reuser(Agent):
    """Changes what it has passed in and what it got back."""

    async def solve(self, task, ctx):
        tools, arguments, schema = await ctx.tools([add]), {"a": 0, "b": 0}, {"type": "string"}
        for arguments["a"] in range(3):
            (await ctx.call(ToolCall(name="add", arguments=arguments), tools)).value["sum"].clear()
        (await ctx.ask("Add", tools=tools)).calls[0].arguments["a"] += 100
        task.messages.append(task.messages[0])
        for schema["title"] in "ab":
            await ctx.ask("Say something", schema=schema)
        return await ctx.ask_human("Enough?")


AGENTS = {
    "step limit": lambda: ReAct([add], model=adder(None, after=99), max_steps=3),
    "long": lambda: ReAct([add], model=adder(None, after=999), max_steps=400),
    "call limit": lambda: ReAct([add], model=adder(None, after=99), limits=Limits(tool_calls=2)),
    "token limit": lambda: ReAct([add], model=adder(None, after=99), limits=Limits(tokens=1500)),
    "failure": lambda: ReAct([add], model=adder(refuse, calls=3)),
    "approval": lambda: ReAct([add, tool(add, name="pay", approval=True)], model=adder(lambda: call("pay", a=1, b=2))),
    "wrong calls": lambda: ReAct([add], model=adder(lambda: call("subtract")), max_steps=5),
    "nested": lambda: Chain([Direct(), ReAct([add])], model=adder(refuse)),
    "reused values": lambda: Reuser(model=adder(None)),
}


async def records_of(agent, store=None):
    try:
        result = await agent.arun("Count", store=store)
    except PatternryError as error:
        result = error.result
    assert result.status != "done"
    return await (store or RECENT_RUNS).read(result.run_id)


def timeless(record):
    return record.seq, record.kind, record.key, record.data | {"seconds": None, "pending": None}


@pytest.mark.parametrize("name", AGENTS)
async def test_its_records_are_those_of_a_stored_run(name):
    stored, unstored = await records_of(AGENTS[name](), MemoryStore()), await records_of(AGENTS[name]())
    assert {"model", "intent", "tool"} <= {record.kind for record in stored}
    assert list(map(timeless, unstored)) == list(map(timeless, stored))


async def test_its_records_keep_the_times_of_their_steps():
    times = []

    async def add(a: int, b: int) -> None:
        times.append(time.time())
        await asyncio.sleep(0.01)

    records = await records_of(ReAct([add], model=adder(refuse)))
    intents, results = ([record for record in records if record.kind == kind] for kind in ("intent", "tool"))
    assert len(times) == 3
    for intent, ran, result in zip(intents, times, results, strict=True):
        assert intent.at <= ran < result.at and intent.clock < result.clock


async def test_a_finished_one_is_not_kept():
    result = await ReAct([add], model=adder(lambda: "Done.")).arun("Count")
    assert result.status == "done" and not await RECENT_RUNS.runs(search=result.run_id)


@pytest.mark.parametrize("store", [None, MemoryStore()])
def test_a_tool_that_changes_its_arguments_does_not_change_the_history(store):
    def drain(queues: dict) -> str:
        return queues["first"].pop()

    agent = ReAct([drain], model=ScriptedModel([call("drain", queues={"first": ["job"]}), "Done."]))
    result = agent.run("Drain it", store=store)
    assert result.messages[1].calls[0].arguments == {"queues": {"first": ["job"]}}
    assert result.messages[2].text == "job"


async def test_runs_that_are_being_resumed_push_out_no_waiting_one():
    resumed, go = asyncio.Semaphore(0), asyncio.Event()

    class Patient(Agent):
        async def solve(self, task, ctx):
            await ctx.approve("start")
            resumed.release()
            await go.wait()

    def approve(result):
        return Patient().aresume(result.run_id, decisions={result.pending[0].id: True})

    for run in await RECENT_RUNS.runs(limit=1000):
        await RECENT_RUNS.delete(run.run_id)
    working = asyncio.gather(*[approve(await Patient().arun("Wait")) for _ in range(200)])
    for _ in range(200):
        await resumed.acquire()
    waiting = [await Patient().arun("Wait") for _ in range(100)]
    assert len(await RECENT_RUNS.runs(status="waiting", limit=1000)) == len(waiting)
    go.set()
    await working


def test_a_deeply_nested_result_is_recorded():
    def nest() -> list:
        return json.loads("[" * 600 + "]" * 600)

    assert ReAct([nest], model=ScriptedModel([call("nest"), "Done."])).run("Nest").text == "Done."
