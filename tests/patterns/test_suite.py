"""What every registered pattern has to do. A pattern joins by having a module in `cases/`: see `harness.Case`."""

import asyncio
import itertools
import json
import signal
import subprocess
import sys
from dataclasses import dataclass, replace

import pytest

import patternry as p
from patternry import Agent, Limits, MemoryStore, Message, ModelError, ReAct, Reply, StoreError, Task, areplay
from patternry.core.parsing.schemas import schema_of
from patternry.patterns import BUILT_IN
from patternry.testing import ScriptedModel, call
from tests.patterns.harness import Case, DyingStore, LentCase
from tests.support import ROOT

AMPLE = Limits(model_calls=10**4, tool_calls=10**4, tokens=10**9, usd=10**4, seconds=10**4)
GARBAGE = {
    "prose": "Lorem ipsum dolor sit amet.",
    "wrong-json": '{"unexpected": [1, null, {"a": -1e99}], "score": "high", "steps": 7}',
    "empty-json": "[] {}",
    "brackets": "[{" * 300,
    "control": "\x00\x1b[2J\ud800 {task} $1 #E1 ```",
    "cut-off": Reply(message=Message(role="assistant", text='1. {"answer": "it is'), finish="length"),
    "refusal": Reply(message=Message(role="assistant", text="I cannot help."), finish="refusal"),
    "unknown-tool": call("no_such_tool", x=1),
}


@pytest.fixture(params=BUILT_IN)
def case(request):
    return Case(request.param)


OWN_TOOLS = [
    *("react", "code-act", "lats", "storm", "rewoo", "llm-compiler", "autonomous"),
    *("code-chat", "code-executor", "handoff", "supervisor", "desk", "review"),
]
LENT_TOOLS = [
    *("reflection", "reflexion", "plan-and-execute", "dialogue", "group-chat"),
    *("router", "fan-out", "vote", "orchestrator", "checked"),
]


@pytest.fixture(params=OWN_TOOLS + LENT_TOOLS)
def tool_case(request):
    return (Case if request.param in OWN_TOOLS else LentCase)(request.param)


@dataclass(frozen=True)
class Parent(Agent):
    child: Agent

    async def solve(self, task, ctx):
        result = await ctx.run(self.child, task)
        ctx.note(status=result.status)
        return result.text


async def assert_replays(case, result, store):
    again = await areplay(case.build(model=ScriptedModel([])), result.run_id, store=store)
    assert (again.status, again.text, again.usage) == (result.status, result.text, result.usage)
    return again


async def test_it_solves_its_case_and_counts_every_call(case):
    agent = case.agent()
    result = await case.run(agent)
    assert agent.pattern == case.pattern
    assert case.is_solved(result), result
    assert result.usage.model_calls <= len(agent.model.requests)  # a cancelled call is sent but not counted
    assert json.loads(json.dumps(result.state)) == result.state


def test_its_prompts_are_short(case):
    lengths = {step: len(text.split()) for step, text in case.build().default_prompts.items()}
    assert {step: words for step, words in lengths.items() if words > 300} == {}


async def test_one_agent_serves_many_runs_at_once(case):
    agent = case.agent()
    assert all(map(case.is_solved, await asyncio.gather(*(case.run(agent) for _ in range(3)))))


async def test_it_nests_in_another_and_inherits_the_model(case):
    alone = await case.run()
    nested = await case.run(Parent(Parent(case.build()), model=ScriptedModel(case.respond)))
    assert case.is_solved(nested)
    assert nested.usage.model_calls == alone.usage.model_calls


async def test_it_works_as_a_tool(case):
    def delegate(request):
        last = request.messages[-1]
        return last.text if last.role == "tool" else call("worker", task=case.task)

    assert case.is_solved(await case.run(ReAct([case.agent(name="worker")], model=ScriptedModel(delegate))))


async def test_its_own_limit_is_a_result_to_its_parent(case):
    needs_calls = (await case.run()).usage.model_calls > 0
    result = await case.run(Parent(case.agent(limits=Limits(model_calls=0))))
    assert (result.status, result.state["status"]) == ("done", "limit" if needs_calls else "done")


async def test_the_images_and_history_reach_the_model(case):
    agent = case.agent()
    history = [("user", "My boat is called Petrel."), ("assistant", "Noted.")]
    assert case.is_solved(await case.run(agent, Task(case.task, [b"\x89PNG a picture"], history)))
    if requests := agent.model.requests:
        assert any(message.images for request in requests for message in request.messages)
        assert any("Petrel" in prompt for prompt in agent.model.prompts)


async def test_it_gives_a_declared_type(case):
    @dataclass
    class Typed:
        typed_answer: str

    def respond(request):
        return {"typed_answer": "yes"} if request.schema == schema_of(Typed) else case.respond(request)

    assert (await case.run(case.agent(respond, output=Typed))).output == Typed("yes")


async def test_its_stream_ends_with_the_answer(case):
    events = [event async for event in case.agent().stream(case.task, approve=case.approve)]
    pieces = []
    for event in events:
        if event.kind == "text":
            pieces.append(event)
        elif event.kind == "retract":
            pieces = [piece for piece in pieces if piece.step != event.step]
    assert case.is_solved(events[-1].result)
    assert "".join(piece.text for piece in pieces).endswith(events[-1].result.text)


async def stop_short(case, limits):
    """Run under `limits`, and check that the result is one to build on: it replays, and goes on under higher ones."""
    store = MemoryStore()
    short = await case.run(store=store, limits=limits)
    assert case.is_solved(short) or (short.status == "limit" and short.reason), short
    await assert_replays(case, short, store)
    full = await case.agent().aresume(short.run_id, store=store, limits=AMPLE, approve=case.approve)
    assert case.is_solved(full), full
    return short


async def test_it_stops_at_any_number_of_model_calls(case):
    needed = (await case.run()).usage.model_calls
    for allowed in range(needed):
        short = await stop_short(case, Limits(model_calls=allowed))
        assert short.status == "limit"
        assert short.usage.model_calls <= allowed
    if needed > 2:
        assert short.text.strip(), "one call short of the end, it should have a draft"


async def test_it_stops_at_any_number_of_tool_calls(tool_case):
    needed = (await tool_case.run()).usage.tool_calls
    assert needed
    for allowed in range(needed):
        short = await stop_short(tool_case, Limits(tool_calls=allowed))
        assert short.status == "limit"
        assert short.usage.tool_calls <= allowed


@pytest.mark.parametrize("pattern", [name for name in BUILT_IN if name not in OWN_TOOLS])
async def test_without_tools_it_needs_no_tool_call(pattern):
    case = Case(pattern)
    assert case.is_solved(await case.run(limits=Limits(tool_calls=0)))


@pytest.mark.parametrize("meter", ["tokens", "usd"])
async def test_it_stops_within_its_tokens_and_money(case, meter):
    needed = getattr((await case.run()).usage, meter)
    for share in (0.2, 0.6, 0.9):
        allowed = type(needed)(needed * share)
        short = await stop_short(case, Limits(**{meter: allowed}))
        assert getattr(short.usage, meter) <= allowed


async def test_a_capped_tool_is_not_called(tool_case):
    case = tool_case
    events = [event async for event in case.agent().stream(case.task, approve=case.approve)]
    names = {event.data["tool"] for event in events if event.kind == "tool_start"}
    assert names
    result = await case.run(limits=Limits(per_tool=dict.fromkeys(names, 0), model_calls=200))
    assert result.usage.tool_calls == 0
    assert result.text or result.reason


async def test_it_stops_on_time_when_the_model_hangs(case):
    needed, numbers = (await case.run()).usage.model_calls, itertools.count(1)

    async def respond(request):
        if next(numbers) >= needed:
            await asyncio.Event().wait()
        return case.respond(request)

    tasks_before = asyncio.all_tasks()
    result = await case.run(case.agent(respond), limits=Limits(seconds=0.1 if needed else 1000))
    assert result.status == ("limit" if needed else "done")
    assert asyncio.all_tasks() <= tasks_before


async def test_it_replays_offline(case):
    store = MemoryStore()
    result = await case.run(store=store)
    assert (await assert_replays(case, result, store)).state == result.state


async def test_it_resumes_after_a_kill_at_any_write(case, tmp_path):
    for writes in itertools.count(1):
        store = DyingStore(writes)
        store.folder = tmp_path / str(writes)
        try:
            await case.run(store=store, run_id="run")
        except StoreError:
            assert store.died
        if not store.died:
            break
        store.revive()
        recorded = sum(record.kind == "model" for record in await store.read("run"))
        agent = case.agent()
        result = await agent.aresume("run", store=store, approve=case.approve or (lambda pending: True))
        assert case.is_solved(result), (writes, result)
        assert len(agent.model.requests) == result.usage.model_calls - recorded, writes
        await assert_replays(case, result, store)
    assert writes > 1


def test_it_resumes_after_its_process_is_killed(case, tmp_path):
    whole, store = asyncio.run(case.run()), tmp_path / "runs.db"
    halfway = (whole.usage.model_calls + 2) // 2
    command = [sys.executable, "-m", "tests.patterns.harness", case.pattern, str(halfway), str(store)]
    assert subprocess.run(command, cwd=ROOT).returncode == (-signal.SIGKILL if whole.usage.model_calls else 0)
    assert case.is_solved(case.agent().resume("run", store=store, approve=case.approve))


async def test_a_provider_that_stays_down_is_an_error_and_the_run_can_go_on(case):
    for healthy in range((await case.run()).usage.model_calls):
        store, numbers = MemoryStore(), itertools.count()

        def respond(request, healthy=healthy, numbers=numbers):
            return case.respond(request) if next(numbers) < healthy else ModelError("key revoked", status=401)

        try:
            result = await case.run(case.agent(respond), store=store, run_id="run")
        except ModelError:
            assert case.is_solved(await case.agent().aresume("run", store=store, approve=case.approve)), healthy
        else:  # some patterns are built to do without a branch, or have a fallback
            assert "key revoked" not in result.text


@pytest.mark.parametrize("garbage", GARBAGE.values(), ids=GARBAGE)
async def test_it_survives_garbage(case, garbage):
    """Garbage from any call onwards, and garbage just once, end in a result and within the pattern's own bounds."""
    needed = (await case.run()).usage.model_calls
    for first, lasts in itertools.product(range(0, needed, 1 + needed // 6), (1, float("inf"))):
        numbers = itertools.count(-first)

        def respond(request, lasts=lasts, numbers=numbers):
            return garbage if 0 <= next(numbers) < lasts else case.respond(request)

        result = await case.run(case.agent(respond), limits=Limits(model_calls=500))
        assert result.usage.model_calls < 400
        assert result.text.strip() if result.status == "done" else result.reason, (first, lasts, result)


def gated(tools):
    return [each if isinstance(each, Agent) else p.tool(each, approval=True) for each in tools]


@pytest.mark.parametrize("pattern", ["react", "code-act", "storm", "rewoo", "llm-compiler", "autonomous", *LENT_TOOLS])
async def test_a_waiting_run_does_not_show_a_tools_output(pattern):
    case = (Case if pattern in OWN_TOOLS else LentCase)(pattern)
    agent, asked = case.agent(), itertools.count()
    agent = replace(agent, tools=gated(agent.tools))
    stream = agent.stream(case.task, approve=lambda pending: True if next(asked) == 0 else None)
    assert_waits_without_output([event async for event in stream])


def assert_waits_without_output(events):
    outputs, result = [event.text for event in events if event.kind == "tool_end"], events[-1].result
    assert outputs and result.status == "waiting"
    assert not any(output in result.text or result.text in output for output in outputs if result.text)


@p.tool(read_only=True)
def look() -> str:
    """Look in the ledger."""
    return "row 17 of the ledger"


@pytest.mark.parametrize("pattern", ["lats", "supervisor", "group-chat"])
async def test_nor_does_one_that_drafts_from_its_tools(pattern):
    pay = p.tool(lambda: "paid", name="pay", description="Pay.", approval=True)
    agent, replies = {
        "lats": (p.LATS([look, pay], samples=1, safe=True), [{"tool": "look"}, {"score": 9}, {"tool": "pay"}]),
        "supervisor": (p.Supervisor([look, pay]), ["SELECTED: look\nTASK: Look.", "SELECTED: pay\nTASK: Pay."]),
        "group-chat": (
            p.GroupChat([p.Direct(), p.CodeExecutor(), p.Human()], "round_robin"),
            ["```python\nprint(6 * 7)\n```"],
        ),
    }[pattern]
    assert_waits_without_output([event async for event in replace(agent, model=ScriptedModel(replies)).stream("Go.")])


async def test_no_cue_stays_in_its_messages(case):
    """Wherever a limit stops it, what the user is shown to have said is what a whole run shows."""
    whole = await case.run()
    said = {message.text for message in whole.messages if message.role == "user"}
    assert case.task in "".join(said)
    for allowed in range(whole.usage.model_calls):
        short = await case.run(limits=Limits(model_calls=allowed))
        assert {message.text for message in short.messages if message.role == "user"} <= said


async def test_a_parent_that_returns_its_result_ends_as_it_did(case):
    @dataclass(frozen=True)
    class Relay(Agent):
        async def solve(self, task, ctx):
            inner.append(await ctx.run(case.agent(limits=limits), task))
            return inner[0]

    inner, limits = [], Limits(model_calls=max((await case.run()).usage.model_calls - 1, 0))
    alone, relayed = await case.run(case.agent(limits=limits)), await case.run(Relay())
    # Which parallel branch gets the last call differs from run to run, and so does the text.
    assert (relayed.status, relayed.reason, relayed.text) == (alone.status, alone.reason, inner[0].text)


async def test_its_instructions_are_shown_to_someone_or_it_warns(case):
    agent, questions = case.agent(instructions="Mind the gap."), []

    def approve(pending):
        questions.append(pending.question)
        return case.approve(pending)

    events = [event async for event in agent.stream(case.task, approve=approve)]
    is_shown = any("Mind the gap." in text for text in [*agent.model.prompts, *questions])
    assert sum(event.kind == "warning" and "reached no model" in event.text for event in events) == (not is_shown)


def told(reply):
    return ScriptedModel(lambda request: reply)


def refuses(answer):
    return "It is too vague."


def scores_nothing(answer):
    return False, "It is too vague."


VAGUE = "BLOCKER | clarity | the answer | It is too vague | Say more"
NEVER_ACCEPTED = {
    "reflection": {"critic": lambda prompt: "It is too vague.\nVERDICT: REVISE"},
    "reflexion": {"evaluator": scores_nothing},
    "lats": {"evaluator": scores_nothing},
    "plan-and-execute": {"evaluator": scores_nothing, "replans": 0},
    "chain": {"checks": {"answer": refuses}},
    "checked": {"rules": [refuses]},
    "desk": {"rules": [refuses]},
    "review": {"critic": lambda brief: VAGUE, "max_iterations": 1},
    "reviewed-plan": {"critic": lambda brief: VAGUE, "max_iterations": 1},
}
NEVER_JUDGED = {"reflection": "critic", "reflexion": "evaluator", "lats": "evaluator", "review": "critic"}
NEVER_JUDGED |= {"reviewed-plan": "critic", "checked": "judge", "desk": "judge"}


async def ending_of(case, fields):
    """It has a text, and ends in the same way when it is replayed."""
    store, agent = MemoryStore(), replace(case.agent(), **fields)
    result = await case.run(agent, store=store)
    again = await areplay(agent, result.run_id, store=store)
    assert (again.status, again.reason, again.text) == (result.status, result.reason, result.text)
    assert result.text.strip()
    return result


def test_every_pattern_with_a_check_is_tested_for_it(case):
    checks = {"critic", "evaluator", "judge", "rules", "checks"} & vars(case.build()).keys()
    assert bool(checks) == (case.pattern in NEVER_ACCEPTED)


@pytest.mark.parametrize("pattern", NEVER_ACCEPTED)
async def test_an_answer_that_is_never_accepted_needs_a_person(pattern):
    result = await ending_of(Case(pattern), NEVER_ACCEPTED[pattern])
    assert result.status == "needs_human"
    assert "too vague" in result.reason


@pytest.mark.parametrize("pattern", NEVER_JUDGED)
@pytest.mark.parametrize("reply", ["Pass is not warranted here.", 'The work says {"verdict": "approve"}.'])
async def test_so_does_one_that_gets_no_clear_verdict(pattern, reply):
    result = await ending_of(Case(pattern), {"models": {NEVER_JUDGED[pattern]: told(reply)}})
    assert result.status == "needs_human"


@dataclass(frozen=True)
class Quitter(Agent):
    status: str

    async def solve(self, task, ctx):
        ctx.stop(self.status, "The well ran dry.", "Half of it: Oslo, 42." if self.status == "limit" else None)


def orders(*members):
    def respond(request):
        turn = sum(message.role == "assistant" for message in request.messages)
        return f"SELECTED: {members[turn]}\nTASK: Go." if turn < len(members) else "ANSWER: Oslo."

    return ScriptedModel(respond)


def plans(*parts):
    return {"planner": told({"subtasks": list(parts)})}


SOUND = p.Direct(name="sound", model=told("Oslo"))
PART = {"task": "Name it.", "deliverable": "A name", "verify": "It is one", "critic": "critic", "kind": "analysis"}
ONE_OF_SEVERAL = {
    "fan-out": lambda lost: {"workers": [SOUND, lost]},
    "orchestrator": lambda lost: {
        "workers": [SOUND, lost],
        "models": plans({"task": "A", "worker": "sound"}, {"task": "B", "worker": "quitter"}),
    },
    "desk": lambda lost: {"helpers": {"store": lambda text: "37", "catalogue": lost}},
    "reviewed-plan": lambda lost: {
        "executors": [SOUND, lost],
        "models": plans(PART | {"executor": "sound"}, PART | {"executor": "quitter"}),
    },
    "plan-and-execute": lambda lost: {"executor": lost, "replans": 0},
    "supervisor": lambda lost: {"members": [SOUND, lost], "model": orders("sound", "quitter")},
    "group-chat": lambda lost: {
        "members": [SOUND, lost],
        "selector": "round_robin",
        "until": lambda turns: len(turns) > 2,
    },
}
THE_ONLY_ONE = {
    "reflection": lambda lost: {"writer": lost, "critic": lambda prompt: "APPROVE"},
    "reflexion": lambda lost: {"actor": lost},
    "review": lambda lost: {"executor": lost},
    "dialogue": lambda lost: {"members": [SOUND, lost]},
    "handoff": lambda lost: {"members": [lost, SOUND]},
    "chain": lambda lost: {"steps": [SOUND, lost], "checks": ()},
    "router": lambda lost: {"routes": {"quick": lost, "careful": SOUND}},
    "checked": lambda lost: {"agent": lost},
}


@pytest.mark.parametrize("pattern", ONE_OF_SEVERAL)
async def test_an_answer_that_lacks_a_lost_workers_part_needs_a_person(pattern):
    result = await ending_of(Case(pattern), ONE_OF_SEVERAL[pattern](Quitter("failed")))
    assert result.status == "needs_human"
    assert "The well ran dry." in result.reason


@pytest.mark.parametrize("pattern", ONE_OF_SEVERAL | THE_ONLY_ONE)
async def test_an_answer_that_rests_on_a_worker_at_its_limit_is_a_limit(pattern):
    result = await ending_of(Case(pattern), (ONE_OF_SEVERAL | THE_ONLY_ONE)[pattern](Quitter("limit")))
    assert result.status == "limit"
    assert "The well ran dry." in result.reason


async def test_a_loss_that_is_made_up_for_is_none():
    team = p.Supervisor([SOUND, Quitter("failed")], model=orders("quitter", "sound"))
    assert (await team.arun("Go.")).status == "done"
