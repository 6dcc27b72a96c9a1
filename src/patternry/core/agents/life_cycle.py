"""A whole run: claims its journal, starts or resumes it, and records how it ended."""

from __future__ import annotations

import dataclasses
import threading
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from typing import Any

from patternry.core.agents import resume
from patternry.core.agents.context import solve_in
from patternry.core.agents.options import RunOptions, check_options, new_run_id
from patternry.core.agents.solving import describe_ending, result_of
from patternry.core.base.errors import ConfigError, Diverged, PatternryError, StoreError
from patternry.core.budget.tree import BudgetNode
from patternry.core.journal.memory_store import RecentRuns
from patternry.core.journal.recording import NO_PAST, place_in_tree
from patternry.core.journal.store import Lease
from patternry.core.journal.writer import Journal
from patternry.core.runtime import registry
from patternry.core.runtime.frame import Frame
from patternry.core.runtime.run import Run
from patternry.core.steps.approval import require_no_deps, take_decisions
from patternry.core.types.agent_spec import AgentSpec
from patternry.core.types.events import Listener
from patternry.core.types.limits import NO_LIMITS
from patternry.core.types.messages import Task
from patternry.core.types.result import Decision, Result
from patternry.core.types.signals import Abandoned, Paused

RECENT_RUNS = RecentRuns()


@dataclasses.dataclass(frozen=True, kw_only=True)
class Host:
    """What a program that runs agents for others, such as a server or a worker, adds to the user's options."""

    listener: Listener | None = None
    handover: threading.Event | None = None
    """Setting it leaves the run unfinished in the store, for another process: calls in flight finish, and the next
    step raises `Suspended`. Cancelling after that cuts them short, and records no ending either."""
    lease: Lease | None = None
    """The run, if the host has claimed it. Then a failure that could not be stored raises the store's error."""
    budget: BudgetNode | None = None
    """Limits above the run's own, shared with other runs."""
    warned: set[str] | None = None
    """Shared by runs that should give each warning once among them."""


_NO_HOST = Host()


async def launch(
    agent: AgentSpec,
    task: str | Task | None,
    run_id: str | None,
    decisions: Mapping[str, Decision] | None,
    options: RunOptions,
    host: Host = _NO_HOST,
) -> Result:
    """Start a run, or go on with the one that has this id. Without a `task` it has to exist."""
    check_options(task, run_id, options)
    if not isinstance(decisions, Mapping | None):
        raise ConfigError("decisions maps the id of each pending request to its decision.")
    is_named, run_id = run_id is not None, run_id or new_run_id()
    store = RECENT_RUNS if (given := options.get("store")) is None else registry.resolve_store(given)
    if task is None and store is not RECENT_RUNS and not host.lease:
        await store.summary(run_id)  # so that a mistyped path makes no new store
    async with nullcontext(host.lease) if host.lease else await store.claim(run_id) as lease:
        task = None if task is None else Task.of(task)
        journal, task, settings = await _open_journal(agent, task, run_id, lease, decisions or {}, options)
        run = Run(
            id=run_id,
            journal=journal,
            deps=options.get("deps"),
            approve=None if journal.offline else options.get("approve"),
            folder=store.folder,
            listeners=[*filter(None, (host.listener, None if journal.offline else registry.tracer(journal)))],
            streams_text=host.listener is not None,
            warned=set() if host.warned is None else host.warned,
        )
        journal.handover = host.handover
        if run.deps is not None:
            run.pin("deps", "", dict)
        try:
            result = await drive(root_frame(run, agent, task, settings, host.budget))
        except Exception:
            if host.lease and isinstance(journal.broken, StoreError):
                raise journal.broken from None
            raise
        if store is RECENT_RUNS and not is_named and result.status == "done":
            RECENT_RUNS.discard(run_id)  # nobody can have a use for it
        return result


async def _open_journal(
    agent: AgentSpec,
    task: Task | None,
    run_id: str,
    lease: Lease,
    decisions: Mapping[str, Decision],
    options: RunOptions,
) -> tuple[Journal, Task, Mapping[str, Any]]:
    if task is not None and not lease.records:
        journal, settings = Journal(NO_PAST, lease), resume.settings_for(NO_PAST, options)
        take_decisions(journal, decisions)  # a new run has nothing to decide: this refuses any
        await resume.begin(journal, agent, task, settings, options.get("metadata"))
        return journal, task, settings
    past = resume.existing(run_id, lease)
    resume.check_same_task(run_id, past, task)
    if options.get("deps") is None:
        require_no_deps(past, decisions)
    journal = await resume.reopen(agent, past, lease, decisions, resume.settings_for(past, options))
    resume.keep_metadata(journal, options.get("metadata"))
    return journal, past.task, journal.past.settings


def root_frame(
    run: Run, agent: AgentSpec, task: Task, settings: Mapping[str, Any], above: BudgetNode | None = None
) -> Frame:
    past = run.journal.past
    run.workspace, run.decisions = settings["workspace"], past.decisions
    limits = (agent.limits or NO_LIMITS)._overridden_by(resume.limits_in(settings))
    budget = BudgetNode(limits, above, run.journal.clock, past.charges.get("", ()))
    return Frame(run, agent, task, budget, model=agent.model)


async def drive(frame: Frame) -> Result:
    """Execute the root agent, and record the ending whatever it is."""
    run, journal = frame.run, frame.journal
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
        result = _completed(run, result_of(frame, *describe_ending(error)))
        vars(error)["result" if isinstance(error, PatternryError) else "_result"] = result
        with suppress(StoreError):
            await _record_end(journal, result, error)
        raise
    result = _completed(run, result)
    try:
        await _record_end(journal, result, None)
    except StoreError as error:
        error.result = result
        raise
    if result.text and run.last_streamed != result.text and result.status != "waiting":
        run.emit("text", "", frame.label, result.text)
    return result


def result_behind(error: BaseException) -> Result | None:
    """The work so far of the run that `error` ended."""
    return vars(error).get("result" if isinstance(error, PatternryError) else "_result")


def _completed(run: Run, result: Result) -> Result:
    pending = sorted(run.pending.values(), key=lambda request: place_in_tree(request.step))
    workspace = run.used_workspace or run.workspace or (run.journal.past.fact("end") or {}).get("workspace")
    if not pending and workspace is None:
        return result
    return dataclasses.replace(result, pending=pending if result.status == "waiting" else [], workspace=workspace)


async def _record_end(journal: Journal, result: Result, error: BaseException | None) -> None:
    if journal.offline:
        return
    if isinstance(journal.broken, Diverged):
        # The changed code was at fault, not the run. Nothing that it wrote binds the right code.
        journal.write("supersede", "", {"from": len(journal.past.records)})
        journal.visited.update(journal.past.standing)
        if journal.past.records:
            journal.write("metadata", "", {"metadata": journal.past.metadata})
    if isinstance(journal.broken, Diverged) and journal.ended:
        undecided = [request for request in journal.ended["pending"] if request["id"] not in journal.past.decisions]
        journal.write("end", "", journal.ended | {"pending": undecided})
    else:
        resume.write_end(journal, result, retry_from=_retry_from(error))
    await journal.sync()


def _retry_from(error: BaseException | None) -> int | None:
    """The earliest record that `error`, or an error that it was raised from, is to blame for."""
    chain: list[BaseException] = []
    while error is not None and error not in chain:
        chain.append(error)
        error = error.__cause__ or error.__context__
    return min((vars(link)["_retry_from"] for link in chain if "_retry_from" in vars(link)), default=None)
