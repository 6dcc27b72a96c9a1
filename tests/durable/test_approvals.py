import asyncio
from dataclasses import dataclass, replace

import pytest

from patternry import Agent, ConfigError, Diverged, Limits, ReAct, ToolCall, ToolContext, fork, replay, tool
from patternry.testing import ScriptedModel, call
from tests.durable.helpers import trace_of


def calling(*calls):
    """A model that makes these calls at once, and then repeats their results."""

    def respond(request):
        results = [message.text for message in request.messages if message.role == "tool"]
        return " | ".join(results) if results else list(calls)

    return ScriptedModel(respond)


@pytest.fixture
def done():
    return []


@pytest.fixture
def refund(done):
    @tool(approval=True)
    def refund(amount: int) -> str:
        done.append(amount)
        return f"refunded {amount}"

    return refund


def test_a_free_call_beside_a_gated_one_runs_once(store, done, refund):
    def send_mail() -> str:
        done.append("mail")
        return "sent"

    def agent():
        return ReAct([send_mail, refund], model=calling(call("send_mail"), call("refund", amount=5)))

    waiting = agent().run("Refund", store=store)
    [request] = waiting.pending
    assert (waiting.status, request.tool, request.arguments, done) == ("waiting", "refund", {"amount": 5}, ["mail"])
    assert agent().resume(waiting.run_id, store=store).pending == [request]
    for _ in range(2):
        assert agent().resume(waiting.run_id, store=store, decisions={request.id: True}).text == "sent | refunded 5"
    assert done == ["mail", 5]


def test_parallel_requests_surface_together_and_are_decided_one_by_one(store, done, refund):
    agent = ReAct([refund], model=calling(*(call("refund", amount=amount) for amount in (1, 2, 3))))
    first, second, third = agent.run("Refund", store=store, run_id="run").pending
    assert len({first.id, second.id, third.id}) == 3
    waiting = agent.resume("run", store=store, decisions={first.id: True, second.id: "Too late."})
    assert (waiting.pending, done) == ([third], [1])
    assert agent.resume("run", store=store, decisions={third.id: False}).text.split(" | ") == [
        "refunded 1",
        "A person denied this call, so it did not run. Reason: Too late.",
        "A person denied this call, so it did not run.",
    ]
    assert done == [1]


def test_calls_that_share_a_providers_id_or_their_arguments_need_an_approval_each(store, done, refund):
    twins = [ToolCall(id="dup", name="refund", arguments={"amount": amount}) for amount in (1, 1, 900)]
    agent = ReAct([refund], model=calling(*twins))
    first, *others = agent.run("Refund", store=store, run_id="run").pending
    assert agent.resume("run", store=store, decisions={first.id: True}).pending == others
    assert (done, others[-1].arguments) == ([1], {"amount": 900})


def test_a_request_from_nested_agents_of_one_name_surfaces_at_the_top(store, done, refund):
    lowest = ReAct([refund], name="worker", model=calling(call("refund", amount=7)))
    middle = ReAct([lowest], name="worker", model=calling(call("worker", task="Refund")))
    top = ReAct([middle], model=calling(call("worker", task="Refund")))
    [request] = top.run("Refund", store=store, run_id="run").pending
    assert trace_of(store, "run").steps[request.step].name == "refund"
    assert (top.resume("run", store=store, decisions={request.id: True}).text, done) == ("refunded 7", [7])


def test_a_rule_allows_denies_or_asks(done):
    @tool(approval=lambda amount: "allow" if amount < 10 else "ask" if amount < 100 else "deny")
    def refund(amount: int, note: str = "") -> str:
        done.append(amount)
        return "refunded"

    agent = ReAct([refund], model=calling(*(call("refund", amount=amount) for amount in (5, 50, 500))))
    waiting = agent.run("Refund")
    assert ([request.arguments for request in waiting.pending], done) == ([{"amount": 50}], [5])
    result = agent.resume(waiting.run_id, approve=lambda request: True)
    assert done == [5, 50] and "not allowed by the rules" in result.text


@pytest.mark.parametrize("rule", [lambda amount: 1 / 0, lambda amount: None, lambda amount: "yes"])
def test_a_broken_rule_runs_nothing(done, refund, rule):
    with pytest.raises(ConfigError, match="approval rule"):
        ReAct([tool(refund.function, approval=rule)], model=calling(call("refund", amount=1))).run("Refund")
    assert done == []


def test_a_callback_decides_or_leaves_a_request_waiting(done, refund):
    async def approve(request):
        return {1: True, 2: "No."}.get(request.arguments["amount"])

    agent = ReAct([refund], model=calling(*(call("refund", amount=amount) for amount in (1, 2, 3))))
    assert [request.arguments for request in agent.run("Refund", approve=approve).pending] == [{"amount": 3}]
    assert done == [1]


@pytest.mark.parametrize("callback", [lambda request: 1, lambda request: 1 / 0])
def test_a_broken_callback_runs_nothing_and_the_request_stays_open(store, done, refund, callback):
    agent = ReAct([refund], model=calling(call("refund", amount=1)))
    with pytest.raises((ConfigError, ZeroDivisionError)):
        agent.run("Refund", store=store, run_id="run", approve=callback)
    assert done == []
    [request] = agent.resume("run", store=store).pending
    assert agent.resume("run", store=store, decisions={request.id: True}).text == "refunded 1"


def test_wrong_decisions_are_refused_and_none_of_them_is_kept(store, done, refund):
    agent = ReAct([refund], model=calling(call("refund", amount=1), call("refund", amount=2)))
    first, second = agent.run("Refund", store=store, run_id="run").pending
    of_another_run = agent.run("Refund", store=store).pending[0].id
    for wrong, advice in [({of_another_run: True}, "Unknown pending request"), ({second.id: 1}, "True, False")]:
        with pytest.raises(ConfigError, match=advice):
            agent.resume("run", store=store, decisions={first.id: True, **wrong})
    assert agent.resume("run", store=store, decisions={first.id: False}).pending == [second]
    with pytest.raises(ConfigError, match="already decided"):
        agent.resume("run", store=store, decisions={first.id: True})
    assert done == []


@dataclass(frozen=True)
class Clerk(Agent):
    refund: object = None
    amount: int = 5

    async def solve(self, task, ctx):
        try:
            return (await ctx.call(self.refund, {"amount": self.amount})).value
        except Exception:
            return "swallowed"


def test_an_approval_does_not_cover_other_arguments(store, done, refund):
    [request] = Clerk(refund).run("Refund", store=store, run_id="run").pending
    with pytest.raises(Diverged, match="Step 1 "):
        Clerk(refund, amount=500).resume("run", store=store, decisions={request.id: True})
    assert done == []
    assert (Clerk(refund).resume("run", store=store).text, done) == ("refunded 5", [5])


def test_a_fork_asks_again(store, done, refund):
    agent = ReAct([refund], model=calling(call("refund", amount=1)))
    agent.run("Refund", store=store, run_id="run", approve=lambda request: True)
    [step] = [step.key for step in trace_of(store, "run").steps.values() if step.kind == "tool"]
    assert (fork(agent, "run", at=step, store=store).status, done) == ("waiting", [1])


def test_removing_the_gate_does_not_release_a_waiting_call(store, done, refund):
    agent = ReAct([refund], model=calling(call("refund", amount=1)))
    agent.run("Refund", store=store, run_id="run")
    assert (replace(agent, tools=[refund.function]).resume("run", store=store).status, done) == ("waiting", [])


@pytest.mark.parametrize("marking", [{"approval": True}, {"once": True}])
@pytest.mark.parametrize("again", [True, False])
async def test_a_person_decides_whether_a_cut_off_call_runs_again(store, marking, again):
    keys, started = [], asyncio.Event()

    async def pay(ctx: ToolContext) -> str:
        keys.append(ctx.idempotency_key)
        if not started.is_set():
            started.set()
            await asyncio.Event().wait()
        return "paid"

    agent = ReAct([tool(pay, **marking)], model=calling(call("pay")))
    running = asyncio.create_task(agent.arun("Pay", store=store, run_id="run", approve=lambda request: True))
    await started.wait()
    running.cancel()
    await asyncio.wait([running])
    [request] = (await agent.aresume("run", store=store)).pending
    assert request.interrupted and len(keys) == 1
    result = await agent.aresume("run", store=store, decisions={request.id: again})
    assert keys == [keys[0]] * (1 + again)
    assert result.text == "paid" if again else "may or may not have taken effect" in result.text


@dataclass(frozen=True)
class Painter(Agent):
    async def solve(self, task, ctx):
        colour = await ctx.ask_human("Which colour?")
        return colour if await ctx.approve("paint", {"colour": colour}) else "unpainted"


def test_questions_work_as_approvals_do(store):
    [question] = Painter().run("Paint", store=store, run_id="run").pending
    assert (question.question, question.tool) == ("Which colour?", None)
    with pytest.raises(ConfigError, match="must be text"):
        Painter().resume("run", store=store, decisions={question.id: True})
    [request] = Painter().resume("run", store=store, decisions={question.id: "green"}).pending
    assert (request.tool, request.arguments) == ("paint", {"colour": "green"})
    assert Painter().resume("run", store=store, decisions={request.id: True}).text == "green"
    assert replay(Painter(), "run", store=store).text == "green"
    assert Painter().run("Paint", approve=lambda request: "red" if request.question else "No.").text == "unpainted"


def test_the_wait_for_a_person_is_not_working_time(refund, monkeypatch):
    now = [0.0]
    monkeypatch.setattr("patternry.core.journal.clock.time", _Frozen(now))

    def approve_tomorrow(request):
        now[0] += 86_400
        return True

    agent = ReAct([refund], model=calling(call("refund", amount=1)))
    assert agent.run("Refund", approve=approve_tomorrow, limits=Limits(seconds=60)).status == "done"


@dataclass
class _Frozen:
    now: list

    def time(self):
        return self.now[0]

    monotonic = time
