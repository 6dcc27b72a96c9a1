"""`patternry runs`, `show`, `send`, `export`, `delete` and `prune`."""

from __future__ import annotations

import asyncio
import re
import shutil
import time
from contextlib import suppress
from typing import Annotated, Literal

import msgspec
from cyclopts import Parameter

from patternry.cli import tree
from patternry.cli.common import (
    DEFAULT_STORE,
    JsonOption,
    StoreOption,
    local_time,
    one_line,
    print_json,
    printable,
    read_task,
    say,
)
from patternry.core.agents import sending
from patternry.core.agents.sessions import Session
from patternry.core.base.errors import ConfigError, RunBusy, RunNotFound, require_count
from patternry.core.base.json_data import plain
from patternry.core.journal.session_log import read_whole
from patternry.core.journal.store import RunSummary, Store
from patternry.core.journal.trace import Trace
from patternry.core.runtime.registry import resolve_store
from patternry.stores.exports import export_lines

Status = Literal["running", "waiting", "done", "limit", "needs_human", "failed", "cancelled"]
RunIds = Annotated[str, Parameter(name="RUN_ID", help="As `patternry runs` lists them.")]
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_OVER = ("done", "limit", "failed", "cancelled")
_ALL = 2**31 - 1


def runs(
    *,
    status: Status | None = None,
    search: str | None = None,
    session: str | None = None,
    limit: int = 50,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """List runs, newest first.

    Args:
        status: Only runs with this status. `running` includes those whose process died.
        search: Only runs with this text in their id, or all these words in their agent or task.
        session: Only the turns of this session.
        limit: At most this many.
    """
    require_count("--limit", limit)

    async def find(opened: Store) -> list[tuple[RunSummary, bool]]:
        if session is None:
            found = await opened.runs(status=status, search=search, limit=min(limit, _ALL))
        else:
            found = [run for run in reversed(await Session(session, opened).aruns()) if status in (None, run.status)]
            if search:
                matching = {run.run_id for run in await opened.runs(search=search, limit=_ALL)}
                found = [run for run in found if run.run_id in matching]
        return [(run, run.status == "running" and await opened.is_owned(run.run_id)) for run in found[:limit]]

    found = asyncio.run(find(resolve_store(store)))
    if as_json:
        print_json([plain(run) | {"usage": run.usage.to_dict(), "active": active} for run, active in found])
    elif found:
        _print_table(found)
    else:
        say("No runs match." if status or search or session else "No runs yet. Start one with `patternry run`.")


def _print_table(found: list[tuple[RunSummary, bool]]) -> None:
    rows = [["RUN", "STATUS", "STARTED", "AGENT", "TOKENS", "SESSION", "TASK"]]
    for run, active in found:
        tokens = f"{run.usage.tokens:,}" if run.status != "running" else ""
        status = tree.describe_status(run.status, active)
        agent, session = one_line(run.agent, 20), printable(run.session or "")
        rows.append([printable(run.run_id), status, local_time(run.started), agent, tokens, session, run.task])
    if not any(run.session for run, _ in found):
        rows = [[*cells, task] for *cells, _, task in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)][:-1]
    room = max(shutil.get_terminal_size((160, 24)).columns - sum(widths) - 2 * len(widths) - 1, 20)
    for *cells, task in rows:
        print(*(cell.ljust(width) for cell, width in zip(cells, widths, strict=True)), one_line(task, room), sep="  ")


def show(
    run_id: str | None = None,
    /,
    *,
    session: str | None = None,
    step: str | None = None,
    full: bool = False,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Show a run's steps, with their inputs, outputs, tokens and time.

    Args:
        run_id: As `patternry runs` lists it.
        session: Show this whole conversation, in place of a run.
        step: Show this step alone and in full: of a model call, every message that it was sent.
        full: Shorten no text.
    """
    if session is not None and run_id is None and step is None:
        return _show_session(Session(session, store), full, as_json)
    if session is not None or run_id is None:
        raise ConfigError("Name a run, or else give --session. `patternry runs` lists both.")
    opened = resolve_store(store)
    trace = Trace(asyncio.run(opened.read(run_id)), run_id)
    active = trace.past.end is None and asyncio.run(opened.is_owned(run_id))
    if step is None and as_json:
        print_json(trace.to_dict() | {"active": active})
    elif step is None:
        tree.print_run(trace, active=active, full=full)
    elif step not in trace.steps:
        raise ConfigError(f"Run {run_id!r} has no step {step!r}. Leave out --step to see its steps.")
    else:
        found = trace.steps[step]
        messages = trace.model_input(step) if found.kind == "model" and found.input is not None else []
        if as_json:
            print_json(found.to_dict() | {"messages": msgspec.to_builtins(messages)})
        else:
            tree.print_step(found, messages)


def _show_session(session: Session, full: bool, as_json: bool) -> None:
    turns, messages = session.runs(), session.messages()
    if not turns and not messages:
        raise RunNotFound(f"There is no session {session.id!r} here.")
    if as_json:
        listed = [plain(turn) | {"usage": turn.usage.to_dict()} for turn in turns]
        print_json({"session": session.id, "runs": listed, "messages": [message.to_dict() for message in messages]})
    else:
        tree.print_session(session.id, turns, messages, full=full)


def send(run_id: str, text: str, /, *, store: StoreOption = DEFAULT_STORE) -> None:
    """Add a message to a run that is running or waiting. Its agent reads it before its next model call.

    Args:
        run_id: As `patternry runs` lists it.
        text: What the agent should know. With -, it is read from standard input.
    """
    sending.send(run_id, read_task(text), store=store)
    say(f"Sent to {run_id}")


def export(*run_ids: RunIds, store: StoreOption = DEFAULT_STORE) -> None:
    """Write runs to standard output as JSON Lines, one record a line."""
    opened = _holding(store, run_ids)
    for run_id in dict.fromkeys(run_ids):
        for line in export_lines(run_id, asyncio.run(read_whole(opened, run_id))):
            print(line)


def delete(*run_ids: RunIds, session: str | None = None, store: StoreOption = DEFAULT_STORE) -> None:
    """Delete runs. The files in their workspaces stay.

    Args:
        session: Delete this whole conversation with its runs. What was remembered from it stays.
    """
    if session is not None:
        if run_ids:
            raise ConfigError("Name runs or give --session, not both.")
        Session(session, store).delete()
        return say(f"Deleted session {session}")
    opened = _holding(store, run_ids)
    for run_id in dict.fromkeys(run_ids):
        turn_of = asyncio.run(opened.summary(run_id)).session
        asyncio.run(opened.delete(run_id))
        say(f"Deleted {run_id}" + (f". Its messages stay in session {turn_of}: see --session." if turn_of else ""))


def _holding(store: str, run_ids: tuple[str, ...]) -> Store:
    """The store, once it is known to hold every run: a mistyped id should leave nothing half done."""
    if not run_ids:
        raise ConfigError("Name at least one run. `patternry runs` lists them.")
    opened = resolve_store(store)
    for run_id in run_ids:
        asyncio.run(opened.summary(run_id))
    return opened


def prune(
    *, older_than: str, status: list[Status] | None = None, dry_run: bool = False, store: StoreOption = DEFAULT_STORE
) -> None:
    """Delete old runs, and print their ids. The files in their workspaces stay.

    Args:
        older_than: How long ago a run last started, resumed or ended, such as 30d, 12h or 90m.
        status: May be repeated. Default: done, limit, failed and cancelled, so no run that a person has yet to see to.
        dry_run: Only list them.
    """
    cutoff = time.time() - _seconds(older_than)
    count = asyncio.run(_prune(resolve_store(store), cutoff, tuple(status or _OVER), dry_run))
    say(f"{'Would delete' if dry_run else 'Deleted'} {count:,} run{'' if count == 1 else 's'}.")


async def _prune(store: Store, cutoff: float, statuses: tuple[str, ...], dry_run: bool) -> int:
    count = 0
    for listed in await store.runs(before=cutoff, limit=_ALL):
        if listed.status not in statuses or listed.updated >= cutoff:
            continue
        with suppress(RunBusy, RunNotFound):
            if await store.summary(listed.run_id) != listed or await store.is_owned(listed.run_id):
                continue  # it was taken up again since it was listed
            if not dry_run:
                await store.delete(listed.run_id)
            print(printable(listed.run_id))
            count += 1
    return count


def _seconds(age: str) -> float:
    if not (match := re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]{1,9})?) ?([smhdw])", age.strip().lower())):
        raise ConfigError(f"--older-than takes a number and a unit (s, m, h, d or w), such as 30d, not {age!r}.")
    return float(match[1]) * _UNITS[match[2]]
