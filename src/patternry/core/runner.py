"""A whole run: claims its journal, starts or resumes it, and records how it ended."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypedDict

import msgspec

from patternry.core import registry
from patternry.core.context import Context
from patternry.core.errors import (
    Abandoned,
    ConfigError,
    Diverged,
    PatternryError,
    Paused,
    RunNotFound,
    StoreError,
    unknown_name,
)
from patternry.core.events import Listener
from patternry.core.execution import describe_ending, execute, result_of
from patternry.core.journal import Journal
from patternry.core.limits import NO_LIMITS, Limits
from patternry.core.memory_store import RecentRuns
from patternry.core.messages import Task, assistant
from patternry.core.people import take_decisions
from patternry.core.plain import plain
from patternry.core.recording import Recording
from patternry.core.result import Result
from patternry.core.run import Approver, Decision, Run
from patternry.core.store import FORMAT, Lease, Store

if TYPE_CHECKING:
    from patternry.core.agent import Agent

StoreLike = Store | str | os.PathLike[str]
RECENT_RUNS = RecentRuns()
_SETTLED = ("done", "limit", "needs_human")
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
    """Plain data to keep with a new run."""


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
) -> Result:
    """Start a run, or go on with the one that has this id. Without a `task` it has to exist."""
    _check(task, run_id, options)
    is_named, run_id = run_id is not None, run_id or new_run_id()
    store = RECENT_RUNS if (given := options.get("store")) is None else registry.resolve_store(given)
    lease = await store.claim(run_id)
    try:
        if task is None and not lease.records:
            raise RunNotFound(f"There is no run {run_id!r} here. Check the id, and pass the store that it ran with.")
        ctx = await _prepare(agent, None if task is None else Task.of(task), run_id, lease, decisions or {}, options)
        ctx._run.folder = store.folder
        ctx._run.listeners += filter(None, (listener, registry.tracer()))
        ctx._run.streams_text = listener is not None
        result = await drive(ctx)
        if store is RECENT_RUNS and result.status == "done" and not is_named:
            RECENT_RUNS.forget(run_id)
        return result
    finally:
        await lease.release()


def _check(task: str | Task | None, run_id: str | None, options: RunOptions) -> None:
    for name in options.keys() - RunOptions.__annotations__.keys():
        raise ConfigError(unknown_name("run option", name, [*RunOptions.__annotations__, "run_id"]))
    if task is not None and not (task := Task.of(task)).text.strip() and not task.images:
        raise ConfigError("The task is empty. Say what the agent should do.")
    if task is None and run_id is None:
        raise ConfigError("Give a task to start a run, or a run_id to resume one.")
    if run_id is not None:
        check_run_id(run_id)
    if not isinstance(options.get("limits"), Limits | None):
        raise ConfigError("limits must be a Limits, such as Limits(model_calls=10).")
    if options.get("approve") is not None and not callable(options["approve"]):
        raise ConfigError("approve must be a function that takes the pending request and returns a decision.")


async def _prepare(
    agent: Agent, task: Task | None, run_id: str, lease: Lease, decisions: Mapping[str, Decision], options: RunOptions
) -> Context:
    past = Recording(lease.records)
    if past.records:
        if task is not None and task != past.task:
            raise ConfigError(f"Run {run_id!r} already exists, with another task. Use a new id.")
        task = past.task
    assert task is not None
    earlier = recorded_settings(past)
    limits = Limits(**earlier.get("limits", {})).overridden_by(options.get("limits"))
    workspace = os.path.abspath(given) if (given := options.get("workspace")) else earlier.get("workspace")
    settings = {"limits": plain(limits), "workspace": workspace}
    allowances = dict(_allowances(agent, ""), run=settings["limits"])

    journal = Journal(past, lease)
    if past.records and (since := _supersede_from(past, allowances)) is not None:
        verdict = journal.write("supersede", "", {"from": since, "allowances": allowances})
        await journal.sync()
        journal = Journal(Recording([*past.records, verdict]), lease)
    decided = take_decisions(journal, decisions)
    if not past.records:
        data = {"format": FORMAT, "agent": agent.label, "pattern": agent.pattern, "title": task.text[:300]}
        data |= settings | {"allowances": allowances, "metadata": plain(dict(options.get("metadata") or {}))}
        start = journal.write("start", "", data)
        start.data["task"] = journal.keep_thread(task.messages, "task")
    elif decisions or not _has_settled(journal.past) or settings != {name: earlier[name] for name in settings}:
        journal.write("resume", "", settings)
    await journal.sync()
    run = Run(
        id=run_id,
        journal=journal,
        deps=options.get("deps"),
        approve=options.get("approve"),
        workspace=workspace,
        decisions=decided,
    )
    return root_context(run, agent, task, limits)


def root_context(run: Run, agent: Agent, task: Task, limits: Limits) -> Context:
    return Context(run, agent, task, limits=(agent.limits or NO_LIMITS).overridden_by(limits), model=agent.model)


def recorded_settings(past: Recording) -> dict[str, Any]:
    """The limits and workspace that the run last had."""
    return past.fact("resume") or past.fact("start") or {}


def _has_settled(past: Recording) -> bool:
    """Whether running it again will only repeat its result, so that there is nothing to record."""
    return past.end is not None and past.records[-1].kind == "end" and past.end["status"] in _SETTLED


def _supersede_from(past: Recording, allowances: dict[str, Any]) -> int | None:
    """Where verdicts stop binding: at the failure that ended the run, or at a limit that has changed since."""
    end = past.end or {}
    if end.get("status") == "done":
        return None
    places = [end.get("retry_from")]
    if allowances != (past.fact("supersede") or past.start)["allowances"]:
        places.append(past.first_verdict())
    return min((place for place in places if place is not None), default=None)


def _allowances(value: object, path: str) -> Iterator[tuple[str, object]]:
    """Every number among the settings of a tree of agents: `max_steps`, `rounds`, their limits and so on."""
    if type(value) in (int, float):
        yield path, plain(value)
    elif isinstance(value, Limits) or (hasattr(value, "solve") and dataclasses.is_dataclass(value)):
        for field in dataclasses.fields(value):
            yield from _allowances(getattr(value, field.name), f"{path}.{field.name}")
    elif isinstance(value, list | tuple | dict):
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _allowances(item, f"{path}.{name}")
    elif hasattr(agent := getattr(value, "agent", None), "solve"):
        yield from _allowances(agent, path)


async def drive(ctx: Context) -> Result:
    """Execute the root agent, and record the ending whatever it is."""
    run, journal = ctx._run, ctx._run.journal
    try:
        async with run.resources:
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
        result = _completed(run, result)
        await _record_end(journal, result, None)
    except BaseException as error:
        result = _completed(run, result_of(ctx, *describe_ending(error)))
        if isinstance(error, PatternryError):
            error.result = result
        with suppress(StoreError):
            await _record_end(journal, result, error)
        raise
    if result.text and run.last_streamed != result.text and result.status != "waiting":
        run.emit("text", "", ctx.agent.label, result.text)
    return result


def _completed(run: Run, result: Result) -> Result:
    pending = sorted(run.pending.values(), key=lambda request: place_in_tree(request.step))
    waiting = pending if result.status == "waiting" else []
    return dataclasses.replace(result, pending=waiting, workspace=run.used_workspace or run.workspace)


def place_in_tree(key: str) -> list[int]:
    return [int(part) for part in key.split(".") if part]


async def _record_end(journal: Journal, result: Result, error: BaseException | None) -> None:
    past = journal.past
    if isinstance(error, Diverged) and past.end is not None:
        # The changed code was at fault, not the run: it stays as it was, for the right code to resume.
        journal.write("end", "", past.end)
        await journal.sync()
        return
    if journal.offline or (journal.next_seq == len(past.records) and _has_settled(past)):
        return
    data = {
        "status": result.status,
        "reason": result.reason,
        "answer": journal.keep_message(assistant(result.text)),
        "messages": journal.keep_thread(result.messages, ""),
        "usage": msgspec.to_builtins(result.usage),
        "pending": msgspec.to_builtins(result.pending),
        "output": plain(result.output) if result.output != result.text else None,
        "workspace": result.workspace or (past.fact("end") or {}).get("workspace"),
        "retry_from": vars(error).get("_retry_from") if error else None,
    }
    journal.write("end", "", data)
    await journal.sync()
