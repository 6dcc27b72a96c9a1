"""One agent's run, from its task to its result."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from patternry.core import branches
from patternry.core.entries import AgentInput
from patternry.core.errors import Escalation, Interrupt, LimitReached, Paused, ReplyError, Stop
from patternry.core.messages import Task, assistant
from patternry.core.plain import as_text, clean, plain
from patternry.core.recording import state_change
from patternry.core.result import Result, Status
from patternry.core.scope import SCOPE, Scope
from patternry.core.shapes import read_value
from patternry.core.store import Record

if TYPE_CHECKING:
    from patternry.core.context import Context


async def execute(ctx: Context) -> Result:
    journal = ctx._run.journal
    record = _begin(ctx)
    replayed = record is not None

    outer = SCOPE.get() if ctx._parent else None
    token = SCOPE.set(Scope(ctx._key, outer.closing if outer else None))
    try:
        result = await _conclude(ctx, record.clock if record else journal.clock.now())
        if ctx._parent is None:
            journal.require_all_taken()
    except BaseException as error:
        _finish(ctx, result_of(ctx, *describe_ending(error)), replayed, final=not journal.is_handing_over(error))
        raise
    finally:
        SCOPE.reset(token)
    _finish(ctx, result, replayed)
    return result


def _begin(ctx: Context) -> Record | None:
    """The record of this agent's start, if it has started before."""
    journal, record = ctx._run.journal, None
    start = AgentInput(ctx._key, ctx._label, ctx.agent.pattern, [*ctx.task.messages])
    journal.latest_thread = start.task
    if journal.past.records or journal.broken:
        record = journal.recall(ctx._key, start.identity(journal)["digest"], f"running agent {start.name!r}")
    if record is None:
        journal.enter(start)
    ctx._run.emit("agent_start", ctx._key, start.name, ctx.task.text, record is not None, pattern=start.pattern)
    return record


def describe_ending(error: BaseException) -> tuple[Status, str]:
    if isinstance(error, Paused):
        return "waiting", "A person has to decide or answer."
    if isinstance(error, LimitReached):
        return "limit", error.reason
    if isinstance(error, Exception):
        return "failed", str(error) or type(error).__name__
    return "cancelled", "The run was cancelled."


async def _conclude(ctx: Context, started: float) -> Result:
    try:
        if ctx._budget.limits.seconds is None:
            return await _solve(ctx)
        return await _solve_in_time(ctx, started + ctx._budget.limits.seconds)
    except Stop as stop:
        return result_of(ctx, stop.status, stop.reason, stop.text)
    except LimitReached as limit:
        if limit.depth < ctx._budget.depth:
            raise
        return result_of(ctx, "limit", limit.reason)
    except Escalation as escalation:
        child = escalation.child
        return result_of(ctx, child.status, child.reason, child.text if ctx._draft is None and child.text else None)
    except ReplyError as error:
        return result_of(ctx, "failed", str(error))


async def _solve(ctx: Context) -> Result:
    """Run `solve`, and leave none of its branches behind."""
    try:
        try:
            answer = await ctx.agent.solve(ctx.task, ctx)
        except Interrupt as interrupt:
            raise await branches.run_on(ctx._spawned, interrupt) from None
        except (Exception, Stop) as error:
            ctx._run.journal.blame(error)
            _give_up_branches(ctx)
            raise
        _give_up_branches(ctx)
    finally:
        if ctx._spawned:
            await branches.wind_up(ctx._spawned)
    return await _typed(ctx, answer.text if isinstance(answer, Result) else answer)


def _give_up_branches(ctx: Context) -> None:
    for handle in ctx._spawned:
        handle.cancel()


async def _solve_in_time(ctx: Context, deadline: float) -> Result:
    journal, budget = ctx._run.journal, ctx._budget
    if journal.past.fact("timeout", ctx._key) is not None:
        deadline = 0.0
    elif journal.offline:
        return await _solve(ctx)
    budget.deadline = deadline
    timer = asyncio.timeout(None)
    try:
        if journal.clock.now() >= deadline:
            return await _solve(ctx)  # recorded steps still replay, and the first live one is refused
        async with timer:
            stop_watching = _watch(timer, lambda: deadline - journal.clock.now())
            try:
                return await _solve(ctx)
            finally:
                stop_watching()
    except TimeoutError:
        if not timer.expired():
            raise
        ctx._run.withdraw_requests(ctx._key)
        journal.given_up.add(ctx._key)
        raise budget.reached("seconds") from None
    finally:
        if deadline and journal.clock.now() >= deadline:
            journal.write("timeout", ctx._key, {})


def _watch(timer: asyncio.Timeout, remaining: Callable[[], float]) -> Callable[[], None]:
    """Fire `timer` when no time remains. The run's clock can stand still, so the first alarm may come early."""
    loop = asyncio.get_running_loop()
    alarm: asyncio.TimerHandle

    def check() -> None:
        nonlocal alarm
        if (left := remaining()) > 0:
            alarm = loop.call_later(max(left, 0.01), check)
        else:
            timer.reschedule(loop.time())

    alarm = loop.call_later(remaining(), check)
    return lambda: alarm.cancel()


async def _typed(ctx: Context, answer: object) -> Result:
    text = "" if answer is None else as_text(answer)
    ctx.draft(text)
    if ctx.agent.output is not None:
        try:
            read_value(text, ctx.agent.output)
        except ValueError as problem:
            repair = Task(ctx.prompt("output_repair", task=ctx.task.text, answer=text, problem=str(problem)))
            ctx.draft((await ctx.ask(repair, output=ctx.agent.output, quiet=True)).text)
    return result_of(ctx, "done")


def result_of(ctx: Context, status: Status, reason: str = "", text: str | None = None) -> Result:
    if text is not None:
        ctx.draft(text)
    text = ctx._best_text
    output: Any = text
    if ctx.agent.output is not None:
        try:
            output = read_value(text, ctx.agent.output)
        except ValueError:
            output = None
    turns = [turn for turn in ctx.transcript or ctx.task.messages if turn.role != "system"]
    if text and (turns[-1].role != "assistant" or turns[-1].calls):
        turns.append(assistant(text))
    return Result(
        text=text,
        output=output,
        status=status,
        reason=clean(reason),
        usage=ctx._budget.usage(),
        run_id=ctx.run_id,
        messages=turns,
        state={name: plain(value) for name, value in ctx._state.items()},
    )


def _finish(ctx: Context, result: Result, was_recorded: bool, *, final: bool = True) -> None:
    run = ctx._run
    is_discarded = run.journal.holds_back and ctx._parent is None and result.status == "done" and not run.pending
    replayed = not is_discarded and _record_result(ctx, result, was_recorded, final=final)
    if run.listeners:
        ending = {"status": result.status, "reason": result.reason, "usage": result.usage}
        run.emit("agent_end", ctx._key, ctx._label, result.text, replayed, **ending)


def _record_result(ctx: Context, result: Result, was_recorded: bool, *, final: bool) -> bool:
    """Returns whether the journal had this very result already."""
    journal, past = ctx._run.journal, ctx._run.journal.past
    data = {"status": result.status, "reason": result.reason, "answer": journal.keep_message(assistant(result.text))}
    journal.drop_thread_owner(ctx._key)
    earlier, before = past.result_of(ctx._key) if was_recorded else None, past.states.get(ctx._key, {})
    replayed = earlier is not None and data.items() <= earlier.data.items() and before == result.state
    if final and not replayed and not journal.broken:
        journal.write("result", ctx._key, data | state_change(before, plain(result.state)))
    return replayed
