import asyncio
import random
import threading
from dataclasses import dataclass, replace

import pytest

from patternry import (
    Agent,
    ConfigError,
    Direct,
    Diverged,
    Limits,
    MemoryStore,
    Message,
    ModelError,
    ReAct,
    StepError,
    Task,
    ToolCall,
    replay,
    tool,
)
from patternry.core.agents.life_cycle import Host, launch
from patternry.core.agents.resume import mark_ended, queue_resume
from patternry.core.types.signals import Suspended
from patternry.stores.exports import export_lines
from patternry.stores.sqlite import SQLiteStore
from patternry.testing import ScriptedModel, call
from tests.durable import workshop
from tests.durable.helpers import counter, trace_of


@tool(approval=True)
def order(part: str) -> str:
    return f"ordered {part}"


def yes(request):
    return True


def test_the_same_id_twice_is_one_run(store):
    log = []
    first, again = (counter(2, log).run("Count", store=store, run_id="run") for _ in range(2))
    assert (again, log) == (first, [1, 2])
    with pytest.raises(ConfigError, match="another task"):
        counter(2).run("Count again", store=store, run_id="run")


def test_what_was_spent_before_a_failure_still_counts(store):
    log, limits = [], Limits(model_calls=4)
    breaks = ScriptedModel([call("count", number=1), call("count", number=2), ModelError("down")])
    with pytest.raises(ModelError):
        counter(9, log, model=breaks).run("Count", store=store, run_id="run", limits=limits)
    result = counter(9, log).resume("run", store=store)
    assert (result.status, result.usage.model_calls, log) == ("limit", 4, [1, 2, 3])


def test_opaque_reasoning_and_images_go_back_unchanged_after_a_resume(store):
    blocks = {"anthropic": [{"thinking": "b", "signature": "2"}, {"data": "x"}, {"thinking": "a", "signature": "1"}]}
    asks = Message(
        role="assistant", calls=(ToolCall(id="toolu_1", name="order", arguments={"part": "chain"}),), opaque=blocks
    )
    task = Task("Order this", images=[b"\x89PNG-chain"], history=[("user", "Hello"), ("assistant", "Hi")])
    ReAct([order], model=ScriptedModel([asks])).run(task, store=store, run_id="run")
    later = ScriptedModel(["Done."])
    ReAct([order], model=later).resume("run", store=store, approve=yes)
    assert [message for message in later.requests[0].messages if message.role != "system"][:4] == [*task.messages, asks]


def greeter(wording, number=1):
    @dataclass(frozen=True)
    class Greeter(Agent):
        default_prompts = {"greet": wording}
        version = number

        async def solve(self, task, ctx):
            if ctx.version > 1:
                await ctx.ask("A step that is new")
            before = await ctx.ask(ctx.prompt("greet"))
            await ctx.approve("go on")
            return f"{before.text} {(await ctx.ask(ctx.prompt('greet'))).text}"

    return Greeter(model=ScriptedModel(lambda request: request.messages[-1].text))


def test_a_waiting_run_keeps_its_default_prompts_and_its_patterns_version(store):
    greeter("Hello").run("Greet", store=store, run_id="run")
    assert greeter("Hi", 2).resume("run", store=store, approve=yes).text == "Hello Hello"
    assert greeter("Hi", 2).run("Greet", approve=yes).text == "Hi Hi"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda a: Direct(model=a.model), "Step start .*now running agent 'direct', but was running agent 'react'"),
    ],
)
def test_changed_code_is_named_and_the_run_waits_on_for_the_right_code(store, change, words):
    agent = ReAct([order], instructions="Be kind.", model=ScriptedModel([call("order", part="chain"), "Done."]))
    waiting = agent.run("Order", store=store, run_id="run", metadata={"release": 1})
    with pytest.raises(Diverged, match=words):
        change(agent).resume("run", store=store, metadata={"release": 2})
    stored = trace_of(store, "run")
    assert (stored.result.status, stored.result.pending, stored.metadata) == (
        "waiting",
        waiting.pending,
        {"release": 1},
    )
    assert agent.resume("run", store=store, decisions={waiting.pending[0].id: True}).text == "Done."
    assert replay(agent, "run", store=store).text == "Done."


def test_a_step_that_raised_is_tried_again_and_one_that_returned_is_not(store):
    outcomes = [4, OSError("no paper"), 6]

    def draw():
        if isinstance(outcome := outcomes.pop(0), Exception):
            raise outcome
        return outcome

    @dataclass(frozen=True)
    class Draws(Agent):
        async def solve(self, task, ctx):
            return [await ctx.step(draw), await ctx.step(draw)]

    with pytest.raises(StepError, match="no paper"):
        Draws().run("Draw", store=store, run_id="run")
    assert replay(Draws(), "run", store=store).status == "failed"
    assert Draws().resume("run", store=store).text == "[4,6]"


@pytest.mark.parametrize("seed", range(25))
def test_a_tree_that_stops_at_limits_again_and_again_repeats_no_tool(seed, tmp_path, monkeypatch):
    monkeypatch.setenv("WORKSHOP_LOG", str(tmp_path / "undisturbed"))
    expected = workshop.agent.run("Rebuild", approve=workshop.person)
    monkeypatch.setenv("WORKSHOP_LOG", str(log := tmp_path / "log"))
    chance, store = random.Random(seed), MemoryStore()
    meter, stride = chance.choice([("model_calls", 3), ("tool_calls", 4), ("tokens", 500)])
    allowed, result = 0, None
    while result is None or result.status != "done":
        allowed += chance.randint(1, stride)
        assert allowed < 40 * stride
        options = {"store": store, "limits": Limits(**{meter: allowed})}
        if result and result.pending:
            decisions = {request.id: workshop.person(request) for request in result.pending}
            result = workshop.agent.resume("run", decisions=decisions, **options)
        else:
            result = workshop.agent.run(
                "Rebuild", run_id="run", approve=chance.choice([workshop.person, None]), **options
            )
        assert getattr(result.usage, meter) <= allowed
        assert replay(workshop.agent, "run", store=store).text == result.text
        assert trace_of(store, "run").result == result
    started = [line for line in log.read_text().splitlines() if line.startswith('["start"') and '"model' not in line]
    assert len(started) == len(set(started))
    assert (result.text, result.usage.tool_calls) == (expected.text, expected.usage.tool_calls)


@pytest.mark.parametrize("cut_short", [False, True])
async def test_a_run_that_is_handed_over_stays_unfinished_and_goes_on_elsewhere(store, cut_short):
    handover, log = threading.Event(), []

    async def pack() -> str:
        log.append("packed")
        if not handover.is_set():
            handover.set()
            if cut_short:
                running.cancel()
            await asyncio.sleep(0)
        return "packed"

    agent = ReAct([pack], model=ScriptedModel([call("pack"), "Done."]))
    running = asyncio.create_task(launch(agent, "Pack", "run", None, {"store": store}, Host(handover=handover)))
    with pytest.raises(asyncio.CancelledError if cut_short else Suspended):
        await running
    assert (await SQLiteStore(store).summary("run")).status == "running"
    assert ((await agent.aresume("run", store=store)).text, len(log)) == ("Done.", 1 + cut_short)


async def test_a_run_is_decided_or_cancelled_by_a_process_that_lacks_its_agent():
    store, agent = MemoryStore(), ReAct([order], model=ScriptedModel([call("order", part="chain"), "Done."]))
    [request] = (await agent.arun("Order", store=store, run_id="run")).pending
    async with await store.claim("run") as lease:
        await mark_ended("run", lease)
    assert (await store.summary("run")).status == "cancelled"
    async with await store.claim("run") as lease:
        assert await queue_resume("run", lease, {request.id: True}, {})
    assert (await store.summary("run")).status == "running"
    assert (await agent.aresume("run", store=store)).text == "Done."


async def test_a_reply_is_stored_even_if_its_calls_are_never_made(store):
    @dataclass(frozen=True)
    class Dawdles(Agent):
        async def solve(self, task, ctx):
            await ctx.ask(task, tools=await ctx.tools([order]))
            while "model" not in [record.kind for record in await SQLiteStore(store).read(ctx.run_id)]:
                await asyncio.sleep(0.01)
            return "stored"

    assert (await Dawdles(model=ScriptedModel([call("order", part="chain")])).arun("Go", store=store)).text == "stored"


def test_a_run_that_ran_out_of_time_goes_on_with_more(store):
    async def slow() -> str:
        if not resumed:
            await asyncio.Event().wait()
        return "finished"

    def respond(request):
        return request.messages[-1].text if request.messages[-1].role == "tool" else call("slow")

    agent, resumed = ReAct([slow], model=ScriptedModel(respond)), False
    assert agent.run("Go", store=store, run_id="run", limits=Limits(seconds=0.2)).status == "limit"
    resumed = True
    assert agent.resume("run", store=store).status == "limit"
    assert agent.resume("run", store=store, limits=Limits(seconds=600)).text == "finished"
    assert replay(agent, "run", store=store).text == "finished"


def test_a_run_that_waits_at_every_step_still_takes_linear_space():
    def size(steps):
        store, free = MemoryStore(), counter(steps, padding=300)
        agent = replace(free, tools=[tool(free.tools[0], approval=True)])
        result = agent.run("Count", store=store, run_id="run")
        while result.pending:
            result = agent.resume("run", store=store, decisions={result.pending[0].id: True})
        assert result.text == f"done {steps}"
        return sum(map(len, export_lines("run", asyncio.run(store.read("run")))))

    assert size(40) < 4.2 * size(10)
