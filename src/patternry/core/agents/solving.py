"""One agent's run, from its task to its result."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Any

from patternry.core.agents.instructions import idle_instructions
from patternry.core.base.errors import HookError, ReplyError
from patternry.core.base.json_data import as_text, fingerprint, plain
from patternry.core.base.text import clean
from patternry.core.journal.recording import state_change
from patternry.core.journal.store import Record
from patternry.core.parsing.edition import FIRST_EDITION_SCHEMAS
from patternry.core.parsing.schemas import read_value
from patternry.core.runtime import branches
from patternry.core.runtime.frame import Frame
from patternry.core.runtime.scope import SCOPE, Scope
from patternry.core.steps.final_answer import check_answer, ended_first_edition, settle_answer
from patternry.core.steps.found_tools import found_in_earlier_turns
from patternry.core.steps.history import give_history
from patternry.core.steps.hooked import after_run, before_run, settle_instructions
from patternry.core.types.agent_spec import output_type
from patternry.core.types.messages import assistant
from patternry.core.types.result import Escalation, Result, Status
from patternry.core.types.signals import Halted, Interrupt, LimitReached, Paused, Stop
from patternry.core.types.transfer import Transferred

Solve = Callable[[], Awaitable[object]]


async def execute(frame: Frame, solve: Solve) -> Result:
    journal = frame.journal
    refusal: BaseException | None = None
    try:
        frame.task = await before_run(frame) if frame.hooks.all or journal.past.facts else frame.task
    except (Halted, HookError) as error:
        refusal = error  # raised in the agent's stead, so that its start and its end are recorded as usual
    record = _begin(frame)
    replayed = record is not None

    outer = SCOPE.get() if frame.parent else None
    found = outer.found if outer else found_in_earlier_turns(frame)
    token = SCOPE.set(scope := Scope(frame.key, outer.closing if outer else None, found=found))
    schemas = FIRST_EDITION_SCHEMAS.set(journal.past.first_edition > 0)
    try:
        result = await _guarded(
            frame, partial(_prepared, frame, solve, refusal), record.clock if record else journal.clock.now()
        )
        ending = journal.past.inherited_ending(frame.key)
        if ending and ending["answer"] == assistant(result.text).digest:  # statuses were given by other rules then
            result = replace(result, status=ending["status"], reason=ending["reason"])
        if frame.parent is None:
            journal.require_all_taken()
    except BaseException as error:
        if isinstance(error, Paused | Transferred):
            frame.pause()
        if frame.guards_answer or isinstance(error, Halted):
            frame.withhold()
        _finish(frame, result_of(frame, *describe_ending(error)), replayed, final=not journal.is_handing_over(error))
        raise
    finally:
        SCOPE.reset(token)
        FIRST_EDITION_SCHEMAS.reset(schemas)
        if outer:
            outer.found = scope.found
    _finish(frame, result, replayed)
    return result


def _begin(frame: Frame) -> Record | None:
    """The record of this agent's start, if it has started before."""
    journal, pattern = frame.journal, frame.agent.pattern
    journal.latest_thread = frame.task.messages
    thread = journal.keep_thread(frame.task.messages, "task")
    digest = fingerprint("agent", pattern, thread)
    record = journal.recall(frame.key, digest, f"running agent {frame.label!r}", partial(_is_alike, frame))
    if record is None:
        journal.write("agent", frame.key, {"digest": digest, "name": frame.label, "pattern": pattern, "task": thread})
    frame.run.emit("agent_start", frame.key, frame.label, frame.task.text, record is not None, pattern=pattern)
    return record


def _is_alike(frame: Frame, record: Record) -> bool:
    """A built-in pattern may have put its reworded instructions, prompts or tools in this agent's task."""
    is_same_agent = (record.data.get("name"), record.data.get("pattern")) == (frame.label, frame.agent.pattern)
    return is_same_agent and (frame.parent.is_built_in if frame.parent else bool(frame.hooks.redactions))


async def _prepared(frame: Frame, solve: Solve, refusal: BaseException | None) -> object:
    if refusal:
        raise refusal
    await settle_instructions(frame)
    await give_history(frame)
    return await solve()


async def _guarded(frame: Frame, solve: Solve, started: float) -> Result:
    """The result, as the agent's hooks let it out."""
    try:
        result = await _conclude(frame, solve, started)
        if frame.parent is None and frame.run.answer_checks:
            check_answer(frame, result.text)
        if not result.text or (text := await after_run(frame, result.text)) == result.text:
            return result
    except Halted as halted:
        if frame.parent:
            raise
        frame.withhold()
        return result_of(frame, "needs_human", str(halted))
    frame.transcript = result.messages[:-1] if result.messages[-1].role == "assistant" else result.messages
    changed = result_of(frame, result.status, result.reason, text)
    if result.status == "done" and changed.output is None and result.output is not None:
        return replace(changed, status="failed", reason="A hook changed the answer, and it no longer has its type.")
    return changed


def describe_ending(error: BaseException) -> tuple[Status, str]:
    if isinstance(error, Paused):
        return "waiting", "A person has to decide or answer."
    if isinstance(error, LimitReached):
        return "limit", error.reason
    if isinstance(error, Transferred):
        return "done", f"It passed the conversation to {error.transfer.to}."
    if isinstance(error, Halted):
        return "needs_human", str(error)
    if isinstance(error, Exception):
        return "failed", str(error) or type(error).__name__
    return "cancelled", "The run was cancelled."


async def _conclude(frame: Frame, solve: Solve, started: float) -> Result:
    try:
        if frame.budget.limits.seconds is None:
            return await _solve(frame, solve)
        return await _solve_in_time(frame, solve, started + frame.budget.limits.seconds)
    except Stop as stop:
        return result_of(frame, stop.status, stop.reason, stop.text)
    except LimitReached as limit:
        if limit.depth < frame.budget.depth:
            raise
        return result_of(frame, "limit", limit.reason)
    except Escalation as escalation:
        child = escalation.child
        return result_of(frame, child.status, child.reason, child.text if frame.draft is None and child.text else None)
    except ReplyError as error:
        return result_of(frame, "failed", str(error))


async def _solve(frame: Frame, solve: Solve) -> Result:
    """Run `solve`, and leave none of its branches behind."""
    try:
        try:
            answer = await solve()
        except Interrupt as interrupt:
            raise await branches.run_on(frame.spawned, interrupt) from None
        except (Exception, Stop, Halted) as error:
            frame.journal.blame(error)
            _give_up_branches(frame)
            raise
        _give_up_branches(frame)
    finally:
        if frame.spawned:
            await branches.wind_up(frame.spawned)
    if isinstance(answer, Result):
        if answer.status != "done" and not frame.retraces_first_edition():
            raise Stop(answer.status, answer.reason, answer.text or None)
        answer = answer.text
    await settle_answer(frame, answer)
    return result_of(frame, "done")


def _give_up_branches(frame: Frame) -> None:
    for handle in frame.spawned:
        handle.cancel()


async def _solve_in_time(frame: Frame, solve: Solve, deadline: float) -> Result:
    journal, budget = frame.journal, frame.budget
    if journal.past.fact("timeout", frame.key) is not None:
        deadline = 0.0
    elif journal.offline:
        return await _solve(frame, solve)
    budget.deadline = deadline
    timer = asyncio.timeout(None)
    try:
        if journal.clock.now() >= deadline:
            return await _solve(frame, solve)  # recorded steps still replay, and the first live one is refused
        async with timer:
            stop_watching = _watch(timer, lambda: deadline - journal.clock.now())
            try:
                return await _solve(frame, solve)
            finally:
                stop_watching()
    except TimeoutError:
        if not timer.expired():
            raise
        frame.run.withdraw_requests(frame.key)
        journal.given_up.add(frame.key)
        raise budget.reached("seconds") from None
    finally:
        if deadline and journal.clock.now() >= deadline:
            journal.write("timeout", frame.key, {})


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


def result_of(frame: Frame, status: Status, reason: str = "", text: str | None = None) -> Result:
    if text is not None:
        frame.draft = as_text(text)
    scrub = frame.hooks.scrub
    text = scrub(frame.best_text)
    output: Any = text
    is_old = ended_first_edition(frame, text) if (kind := output_type(frame.agent)) is not None else False
    if is_old and frame.parent:  # the first release passed on no inner agent's type, and the parent went on with text
        kind = frame.agent.output
    if kind is not None:
        try:
            output = read_value(text, kind, first_edition=is_old)
        except ValueError:
            output = None
    turns = scrub([turn for turn in frame.transcript or frame.task.messages if turn.role != "system"])
    if text and (turns[-1].role != "assistant" or turns[-1].calls):
        turns.append(assistant(text))
    return Result(
        text=text,
        output=output,
        status=status,
        reason=scrub(clean(reason)),
        usage=frame.budget.usage(),
        run_id=frame.run.id,
        messages=turns,
        state=scrub({name: plain(value) for name, value in frame.state.items()}),
    )


def _finish(frame: Frame, result: Result, was_recorded: bool, *, final: bool = True) -> None:
    if warning := idle_instructions(frame, result):
        frame.warn(warning)
    replayed = _record_result(frame, result, warning, was_recorded, final=final)
    ending = {"status": result.status, "reason": result.reason, "usage": result.usage}
    frame.run.emit("agent_end", frame.key, frame.label, result.text, replayed, **ending)


def _record_result(frame: Frame, result: Result, warning: str, was_recorded: bool, *, final: bool) -> bool:
    """Returns whether the journal had this very result already."""
    journal, past = frame.journal, frame.journal.past
    data = {"status": result.status, "reason": result.reason, "answer": journal.keep_message(assistant(result.text))}
    journal.drop_thread_owner(frame.key)
    earlier, before = past.result_of(frame.key) if was_recorded else None, past.states.get(frame.key, {})
    replayed = earlier is not None and data.items() <= earlier.data.items() and before == result.state
    if final and not replayed and not journal.broken:
        data |= state_change(before, plain(result.state))
        journal.write("result", frame.key, (data | {"warning": warning}) if warning else data)
    return replayed
