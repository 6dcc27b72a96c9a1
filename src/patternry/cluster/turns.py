"""The line in which a session's turns wait for a worker, and the turn that a late message starts."""

from __future__ import annotations

from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from patternry.core.agents.life_cycle import follow_up_id
from patternry.core.agents.options import RunOptions
from patternry.core.agents.resume import limits_in
from patternry.core.agents.sessions import require_owner
from patternry.core.journal.recording import Recording
from patternry.core.journal.session_log import SessionLog
from patternry.core.journal.store import Entry, Store, read_entry
from patternry.core.types.budget import budget_from


class _Waiting(msgspec.Struct, kw_only=True):
    user: str | None = None
    turns: int = 0
    runs: list[str] = []


class Line:
    """A turn keeps its place until it ends or needs a person, so none gets in while it moves to another worker."""

    def __init__(self, session: str, store: Store) -> None:
        self.log, self._store = SessionLog(session, store), store

    async def _read(self) -> tuple[Entry, _Waiting]:
        entry = await read_entry(self._store, self.log.key("line"))
        return entry, msgspec.convert(entry.data or {}, _Waiting)

    async def _save(self, entry: Entry, waiting: _Waiting, *more: Entry) -> bool:
        return await self._store.change_entries([replace(entry, data=msgspec.to_builtins(waiting)), *more])

    async def admit(self, user: str | None) -> None:
        """Refuse anyone but the session's user, also while its first turn is only queued."""
        await self._admit(user, *await self._read())

    async def _admit(self, user: str | None, entry: Entry, waiting: _Waiting) -> None:
        await self.log.read_head()
        require_owner(self.log, user, queued_by=[waiting.user] if entry.data else [])

    async def join(self, run_id: str, user: str | None) -> None:
        while True:
            entry, waiting = await self._read()
            await self._admit(user, entry, waiting)
            if run_id in waiting.runs:
                return
            turn, new = await read_entry(self._store, self.log.key("run", run_id)), []
            if turn.data is None:  # from now on it is listed and deleted with its session
                waiting.turns = max(waiting.turns, self.log.head.turns) + 1
                new = [replace(turn, data={"id": run_id, "turn": waiting.turns})]
            if await self._save(entry, replace(waiting, user=user, runs=[*waiting.runs, run_id]), *new):
                return

    async def first(self, *, without: str = "") -> str | None:
        """Whose turn it is. Those at the front that are neither queued nor at work lose their place."""
        while True:
            entry, waiting = await self._read()
            runs = [run_id for run_id in waiting.runs if run_id != without]
            while runs and not await self._store.is_owned(runs[0]):
                del runs[0]
            if runs == waiting.runs or await self._save(entry, replace(waiting, runs=runs)):
                return next(iter(runs), None)


class FollowUp(NamedTuple):
    run_id: str
    text: str
    options: RunOptions


def follow_up_of(run_id: str, past: Recording) -> FollowUp | None:
    """The turn that a session's run calls for, if it ended with messages unread. It has that run's settings."""
    unread, settings = past.fact("unread"), past.settings
    if not (past.session and unread and past.end) or past.end["status"] in ("waiting", "failed", "cancelled"):
        return None
    options = RunOptions(
        session=past.session,
        user=past.start.get("user"),
        limits=limits_in(settings),
        workspace=settings["workspace"],
        budget=budget_from(settings["budget"]) if "budget" in settings else None,
        metadata=past.metadata,
    )
    return FollowUp(follow_up_id(run_id), "\n\n".join(unread["texts"]), options)
