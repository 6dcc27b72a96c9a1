"""Executes a run's top agent, and records how the run ended, whatever ends it."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from patternry.core.agents import resume
from patternry.core.agents.context import solve_in
from patternry.core.agents.solving import describe_ending, result_of
from patternry.core.base.errors import Diverged, PatternryError, StoreError
from patternry.core.base.json_data import plain
from patternry.core.budget.shared import SharedBudget
from patternry.core.budget.tree import BudgetNode
from patternry.core.journal.recording import place_in_tree
from patternry.core.journal.turns import work_of
from patternry.core.runtime.frame import Frame
from patternry.core.runtime.run import Run
from patternry.core.steps.steering import collect_unread
from patternry.core.types.agent_spec import AgentSpec
from patternry.core.types.budget import budget_from
from patternry.core.types.limits import NO_LIMITS
from patternry.core.types.messages import Task, assistant
from patternry.core.types.result import Result
from patternry.core.types.signals import Abandoned, Paused


def root_frame(
    run: Run, agent: AgentSpec, task: Task, settings: Mapping[str, Any], above: BudgetNode | None = None
) -> Frame:
    past = run.journal.past
    run.workspace, run.decisions = settings["workspace"], past.decisions
    limits = (agent.limits or NO_LIMITS)._overridden_by(resume.limits_in(settings))
    budget = BudgetNode(limits, above, run.journal.clock, past.charges.get("", ()))
    if run.store:
        shared = (budget_from(settings[name]) for name in ("budget", "batch") if name in settings)
        run.shared = [SharedBudget(each, run.store, run.id, budget) for each in shared if each.limits != NO_LIMITS]
    run.sent = dict(past.sent)
    return Frame(run, agent, task, budget, model=agent.model)


async def drive(frame: Frame) -> Result:
    """Execute the root agent, and record the ending whatever it is."""
    run, journal = frame.run, frame.journal
    run.untrusted = [*dict.fromkeys([*(journal.fact("turn") or {}).get("untrusted", ()), *journal.past.untrusted])]
    try:
        async with run:
            try:
                result = await solve_in(frame)
            except Paused as pause:
                result = result_of(frame, *describe_ending(pause))
            except Abandoned as abandoned:
                raise journal.diverge(abandoned.step, "it is needed now, but its branch was cancelled") from None
        if journal.broken:
            raise journal.broken
        if run.pending and result.status != "waiting":  # the pattern swallowed a pause
            result = result_of(frame, *describe_ending(Paused()))
    except BaseException as error:
        if journal.is_handing_over(error):
            await journal.sync()
            raise
        result = _completed(frame, result_of(frame, *describe_ending(error)))
        with suppress(StoreError):
            result = await _record_end(frame, result, error)
        vars(error)["result" if isinstance(error, PatternryError) else "_result"] = result
        raise
    result = _completed(frame, result)
    try:
        result = await _record_end(frame, result, None)
    except StoreError as error:
        error.result = result
        raise
    if result.text and run.last_streamed != result.text and result.status != "waiting":
        run.emit("text", "", frame.label, result.text)
    return result


def result_behind(error: BaseException) -> Result | None:
    """The work so far of the run that `error` ended."""
    return vars(error).get("result" if isinstance(error, PatternryError) else "_result")


def _completed(frame: Frame, result: Result) -> Result:
    run = frame.run
    # Its workers made the calls. Beside an answer that was held back, their results are held back too.
    if frame.transcript is None and result.status == "done" and (result.usage.tool_calls or run.sent):
        ids = [message.call_id for message in frame.task.history]
        work, answer = work_of(run.journal.reread(), ids=ids), [assistant(result.text)] if result.text else []
        result = dataclasses.replace(
            result, messages=[*result.messages[: len(result.messages) - len(answer)], *work, *answer]
        )
    pending = sorted(run.pending.values(), key=lambda request: place_in_tree(request.step))
    workspace = run.used_workspace or run.workspace or (run.journal.past.fact("end") or {}).get("workspace")
    if not pending and workspace is None:
        return result
    return dataclasses.replace(result, pending=pending if result.status == "waiting" else [], workspace=workspace)


async def _record_end(frame: Frame, result: Result, error: BaseException | None) -> Result:
    run, journal = frame.run, frame.journal
    if isinstance(journal.broken, Diverged) and not journal.offline:
        # The changed code was at fault, not the run. Nothing that it wrote binds the right code.
        journal.write("supersede", "", {"from": len(journal.past.records)})
        journal.visited.update(journal.past.standing)
        if journal.past.records:
            journal.write("metadata", "", {"metadata": journal.past.metadata})
        if journal.ended:
            # A person decided on the tool as it was, so they may decide again.
            stands = run.decisions.keys() - run.outdated_requests
            for request in run.outdated_requests & run.decisions.keys():
                journal.write("decision", request, {"withdrawn": True})
            undecided = [request for request in journal.ended["pending"] if request["id"] not in stands]
            journal.write("end", "", journal.ended | {"pending": undecided})
            await journal.sync()
            return result
    if not journal.offline:
        learnt = {"carried": plain(run.carried), "window": frame.smallest_window} if run.session else {}
        resume.write_end(journal, result, retry_from=_retry_from(error), **learnt)
        await journal.sync()
    if result.status == "waiting" or not (unread := await collect_unread(run)):
        return result
    if not run.session or error:
        frame.warn("A message came after the last model call, so it was not read. It is in Result.unread.")
    return dataclasses.replace(result, unread=unread)


def _retry_from(error: BaseException | None) -> int | None:
    """The earliest record that `error`, or an error that it was raised from, is to blame for."""
    chain: list[BaseException] = []
    while error is not None and error not in chain:
        chain.append(error)
        error = error.__cause__ or error.__context__
    return min((vars(link)["_retry_from"] for link in chain if "_retry_from" in vars(link)), default=None)
