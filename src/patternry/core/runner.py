"""A whole run: claims its journal, starts or resumes it, and records how it ended."""

from __future__ import annotations

import dataclasses
import os
import re
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypedDict

from patternry.core import registry, reopening
from patternry.core.context import Context
from patternry.core.errors import Abandoned, ConfigError, Diverged, PatternryError, Paused, StoreError, unknown_name
from patternry.core.events import Listener
from patternry.core.execution import describe_ending, execute, result_of
from patternry.core.journal import Journal
from patternry.core.limits import NO_LIMITS, Limits
from patternry.core.memory_store import RecentRuns
from patternry.core.messages import Task
from patternry.core.people import take_decisions
from patternry.core.plain import plain
from patternry.core.recording import NO_PAST, place_in_tree
from patternry.core.result import Result
from patternry.core.run import Approver, Decision, Run
from patternry.core.store import Lease, Store

if TYPE_CHECKING:
    from patternry.core.agent import Agent

StoreLike = Store | str | os.PathLike[str]
RECENT_RUNS = RecentRuns()
_RUN_ID = re.compile(r"[^\x00-\x1f\x7f-\x9f\ud800-\udfff]{1,200}")


class RunOptions(TypedDict, total=False):
    limits: Limits | None
    """Each limit that it sets replaces the agent's own. A resumed run keeps those it had."""
    store: StoreLike | None
    approve: Approver | None
    """Gets each `Pending` and returns a decision, or None to leave it waiting."""
    workspace: str | os.PathLike[str] | None
    deps: Any
    metadata: Mapping[str, Any] | None
    """Plain data to keep with the run. Given on a resume, it replaces what the run had."""


def new_run_id() -> str:
    return os.urandom(8).hex()


def check_run_id(run_id: object) -> None:
    if not isinstance(run_id, str) or not _RUN_ID.fullmatch(run_id):
        raise ConfigError(f"A run id is text of 1 to 200 printable characters, not {run_id!r}.")


async def launch(
    agent: Agent,
    task: str | Task | None,
    run_id: str | None,
    decisions: Mapping[str, Decision] | None,
    options: RunOptions,
    listener: Listener | None = None,
    *,
    handover: threading.Event | None = None,
) -> Result:
    """Start a run, or go on with the one that has this id. Without a `task` it has to exist.

    Setting `handover` leaves the run unfinished in the store, for another process: calls in flight finish, and the
    next step raises `Suspended`. Cancelling after that cuts them short, and records no ending either.
    """
    check_options(task, run_id, options)
    if not isinstance(decisions, Mapping | None):
        raise ConfigError("decisions maps the id of each pending request to its decision.")
    is_named, run_id = run_id is not None, run_id or new_run_id()
    store = RECENT_RUNS if (given := options.get("store")) is None else registry.resolve_store(given)
    if task is None and store is not RECENT_RUNS:
        await store.summary(run_id)  # so that a mistyped path makes no new store
    # Nobody can ask for such a run before it ends, nor needs to if it is done. So it is kept only if it stops short.
    holds_back = store is RECENT_RUNS and not is_named
    async with await store.claim(run_id) as lease:
        task = None if task is None else Task.of(task)
        ctx = await prepare(agent, task, run_id, lease, decisions or {}, options, holds_back=holds_back)
        run, is_done = ctx._run, False
        run.folder, run.journal.handover, run.streams_text = store.folder, handover, listener is not None
        run.listeners += filter(None, (listener, None if run.journal.offline else registry.tracer(run.journal)))
        try:
            result = await drive(ctx)
            is_done = result.status == "done"
            return result
        finally:
            if holds_back and not is_done:
                run.journal.holds_back = False
                await run.journal.sync()


def check_options(task: str | Task | None, run_id: str | None, options: RunOptions) -> None:
    for name in options.keys() - RunOptions.__annotations__.keys():
        raise ConfigError(unknown_name("run option", name, [*RunOptions.__annotations__, "run_id"]))
    if task is not None:
        (task := Task.of(task))._check_size()
        if not task.text.strip() and not task.images:
            raise ConfigError("The task is empty. Say what the agent should do.")
    if task is None and run_id is None:
        raise ConfigError("Give a task to start a run, or a run_id to resume one.")
    if run_id is not None:
        check_run_id(run_id)
    if not isinstance(options.get("limits"), Limits | None):
        raise ConfigError("limits must be a Limits, such as Limits(model_calls=10).")
    if not isinstance(options.get("workspace") or "", (str, os.PathLike)):
        raise ConfigError(f"workspace is the path of a folder, not {options['workspace']!r}.")
    if (metadata := options.get("metadata")) is not None and not (
        isinstance(metadata, Mapping) and isinstance(plain(dict(metadata)), dict)
    ):
        raise ConfigError("metadata must be a dict of plain data.")
    if options.get("approve") is not None and not callable(options["approve"]):
        raise ConfigError("approve must be a function that takes the pending request and returns a decision.")


async def prepare(
    agent: Agent,
    task: Task | None,
    run_id: str,
    lease: Lease,
    decisions: Mapping[str, Decision],
    options: RunOptions,
    *,
    holds_back: bool = False,
) -> Context:
    if task is not None and not lease.records:
        journal, settings = Journal(NO_PAST, lease), reopening.settings_for(NO_PAST, options)
        take_decisions(journal, decisions)  # a new run has nothing to decide: this refuses any
        journal.holds_back = holds_back
        await reopening.begin(journal, agent, task, settings, options.get("metadata"))
    else:
        past = reopening.existing(run_id, lease)
        reopening.check_same_task(run_id, past, task)
        task, settings = past.task, reopening.settings_for(past, options)
        journal = await reopening.reopen(agent, past, lease, decisions, settings)
        reopening.keep_metadata(journal, options.get("metadata"))
        settings = journal.past.settings
    approve = None if journal.offline else options.get("approve")
    run = Run(id=run_id, journal=journal, deps=options.get("deps"), approve=approve)
    return root_context(run, agent, task, settings)


def root_context(run: Run, agent: Agent, task: Task, settings: Mapping[str, Any]) -> Context:
    run.workspace, run.decisions = settings["workspace"], run.journal.past.decisions
    limits = (agent.limits or NO_LIMITS)._overridden_by(reopening.limits_in(settings))
    return Context(run, agent, task, limits=limits, model=agent.model)


async def drive(ctx: Context) -> Result:
    """Execute the root agent, and record the ending whatever it is."""
    run, journal = ctx._run, ctx._run.journal
    try:
        async with run:
            try:
                result = await execute(ctx)
            except Paused as pause:
                result = result_of(ctx, *describe_ending(pause))
            except Abandoned as abandoned:
                raise journal.diverge(abandoned.step, "it is needed now, but its branch was cancelled") from None
        if journal.broken:
            raise journal.broken
        if run.pending and result.status != "waiting":  # the pattern swallowed a pause
            result = result_of(ctx, *describe_ending(Paused()))
    except BaseException as error:
        if journal.is_handing_over(error):
            await journal.sync()
            raise
        result = _completed(run, result_of(ctx, *describe_ending(error)))
        if isinstance(error, PatternryError):
            error.result = result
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
        run.emit("text", "", ctx.agent.label, result.text)
    return result


def _completed(run: Run, result: Result) -> Result:
    pending = sorted(run.pending.values(), key=lambda request: place_in_tree(request.step))
    workspace = run.used_workspace or run.workspace or (run.journal.past.fact("end") or {}).get("workspace")
    if not pending and workspace is None:
        return result
    return dataclasses.replace(result, pending=pending if result.status == "waiting" else [], workspace=workspace)


async def _record_end(journal: Journal, result: Result, error: BaseException | None) -> None:
    if journal.offline or (journal.holds_back and result.status == "done"):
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
        reopening.write_end(journal, result, retry_from=_retry_from(error))
    await journal.sync()


def _retry_from(error: BaseException | None) -> int | None:
    """The earliest record that `error`, or an error that it was raised from, is to blame for."""
    chain: list[BaseException] = []
    while error is not None and error not in chain:
        chain.append(error)
        error = error.__cause__ or error.__context__
    return min((vars(link)["_retry_from"] for link in chain if "_retry_from" in vars(link)), default=None)
