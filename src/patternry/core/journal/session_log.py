"""A session as its store keeps it: a head, and a log that only grows, in which each turn's messages stand once."""

from __future__ import annotations

import asyncio
import random
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from patternry.core.base.errors import RunBusy, RunNotFound
from patternry.core.base.json_data import plain
from patternry.core.base.text import shorten
from patternry.core.journal.recording import Recording
from patternry.core.journal.store import Entry, Record, Store, entry_key, read_entry
from patternry.core.journal.turns import finished_steps, work_of
from patternry.core.types.messages import Message, Task, assistant, user

_ENDINGS = {
    "waiting": "(This is waiting for a person's decision.)",
    "running": "(This was cut off before it was finished.)",
    "cancelled": "(This was stopped before it was finished.)",
    "failed": "(This failed before it was finished.)",
}
_DELETED = [user("(What was waiting for a person's decision has been withdrawn.)"), assistant("(It will not run.)")]


class Head(msgspec.Struct, kw_only=True):
    user: str | None = None
    turns: int = 0
    size: int = 0
    """Of the log."""
    first: int = 0
    """What lies before this place in the log has been summarised."""
    open: list[str] = []
    """Runs that are under way or waiting, so that the log may be behind them."""
    untrusted: list[str] = []
    carried: dict[str, Any] = {}
    """What agents hand from one turn to the next."""
    window: int | None = None
    """The context window that an overflow has shown."""


class _Told(msgspec.Struct, kw_only=True):
    """How much of one run the log holds."""

    turn: int
    records: int = 0
    place: int | None = None
    status: str = ""
    is_whole: bool = True
    steps: list[str] = []
    heard: int = 0
    """How many sent messages."""


class SessionLog:
    """Change it only within `locked`."""

    def __init__(self, session: str, store: Store) -> None:
        self.id, self.store = session, store
        self.head = Head()
        self._version = 0

    def key(self, *parts: str | int) -> str:
        return entry_key("session", self.id, *(f"{part:09}" if isinstance(part, int) else part for part in parts))

    @property
    def exists(self) -> bool:
        return self._version != 0

    @property
    def lock_id(self) -> str:
        return f"\x1f{self.key()}"

    @asynccontextmanager
    async def locked(self, *, wait: bool = True) -> AsyncIterator[None]:
        """The lock is a run without records, so the store frees it if its holder dies."""
        pause = 0.002
        while True:
            try:
                lease = await self.store.claim(self.lock_id)
                break
            except RunBusy:
                if not wait:
                    raise RunBusy(f"A turn of session {self.id!r} is running. Wait for it to end.") from None
                await asyncio.sleep(pause * random.uniform(0.5, 1))
                pause = min(2 * pause, 0.1)
        async with lease:
            await self.read_head()
            yield

    async def read_head(self) -> None:
        entry = await read_entry(self.store, self.key("head"))
        self.head, self._version = msgspec.convert(entry.data or {}, Head), entry.version

    async def _save(self, *entries: Entry) -> None:
        head = Entry(key=self.key("head"), data=msgspec.to_builtins(self.head), version=self._version)
        if not await self.store.change_entries([head, *entries]):
            raise RunBusy(f"Another process has changed session {self.id!r}, so this one stopped.")
        await self.read_head()

    async def parts(self, first: int = 0, upto: int | None = None) -> dict[int, list[Message]]:
        """The log's messages by place, without the turns that a later place has told again in full."""
        found: dict[int, list[Message]] = {}
        for entry in await self.store.entries(self.key("log", ""), start=self.key("log", first)):
            place, data = int(entry.key.rpartition("/")[2]), entry.data or {}
            if upto is None or place < upto:
                found.pop(data["replaces"], None)
                found[place] = msgspec.convert(data["messages"], list[Message])
        return found

    async def history(self, turn: Mapping[str, Any]) -> dict[int, list[Message]]:
        """What a turn was given. The summary is at place -1."""
        summary = (await read_entry(self.store, self.key("summary", turn["first"]))).data if turn["first"] else None
        return ({-1: [user(summary["text"])]} if summary else {}) | await self.parts(turn["first"], turn["upto"])

    async def run_ids(self) -> list[str]:
        told = [entry.data for entry in await self.store.entries(self.key("run", "")) if entry.data]
        return [data["id"] for data in sorted(told, key=lambda data: data["turn"])]

    async def begin(self, run_id: str, user: str | None) -> None:
        """Note the run before it does anything, so that the next turn finds it if its process dies."""
        entry = await read_entry(self.store, self.key("run", run_id))
        self.head.user, self.head.open = user, [*{*self.head.open, run_id}]
        told = entry.data or {"id": run_id, "turn": self.head.turns + 1}
        self.head.turns = max(self.head.turns, told["turn"])
        await self._save(replace(entry, data=told))

    async def catch_up(self, *, but: str = "") -> None:
        """Take in the open runs that were killed, or ended from outside."""
        for run_id in [run_id for run_id in self.head.open if run_id != but]:
            told = (await read_entry(self.store, self.key("run", run_id))).data or {}
            try:
                if not told.get("status") == (await self.store.summary(run_id)).status == "waiting":
                    await self.take_in(run_id, Recording(await self.store.read(run_id)))
            except RunNotFound:
                self.head.open.remove(run_id)
                await self._save(*([self._next_part(run_id, _DELETED)] if told.get("status") == "waiting" else []))

    def _next_part(self, run_id: str, messages: Sequence[Message], replaces: int | None = None) -> Entry:
        data = {"run": run_id, "messages": msgspec.to_builtins(messages), "replaces": replaces}
        self.head.size += 1
        return Entry(key=self.key("log", self.head.size - 1), data=data)

    async def take_in(self, run_id: str, past: Recording) -> None:
        """Add what the log lacks of a run."""
        head, entry = self.head, await read_entry(self.store, self.key("run", run_id))
        told, status = msgspec.convert(entry.data, _Told), (past.end or {}).get("status", "running")
        if told.records == len(past.records) and (status == "waiting" or run_id not in head.open):
            return
        head.open = [other for other in head.open if other != run_id or status == "waiting"]
        head.untrusted = [*dict.fromkeys([*head.untrusted, *past.untrusted])]
        changes = self._summary_of(past)
        steps = finished_steps(past)
        has_acted = any(r.kind == "intent" for r in past.records[told.records :])
        is_news = (
            has_acted if status == "running" else (status, steps) != (told.status, told.steps) or status != "waiting"
        )
        if is_news:
            # A turn that nothing has followed, or that was only cut off, is told again. Others get an update.
            is_again = told.is_whole and (told.status == "running" or told.place == head.size - 1 >= head.first)
            is_whole = told.place is None or is_again
            replaces = told.place if is_again else None
            messages = await self._messages_of(past, None if is_whole else told, replaces, status)
            told = replace(told, place=head.size, status=status, steps=steps, heard=len(past.sent), is_whole=is_whole)
            changes.append(self._next_part(run_id, messages, replaces))
            head.carried |= (past.end or {}).get("carried", {})
            head.window = (past.end or {}).get("window") or head.window
        told.records = len(past.records)
        await self._save(replace(entry, data={"id": run_id, **msgspec.to_builtins(told)}), *changes)

    def _summary_of(self, past: Recording) -> list[Entry]:
        turn, folded = past.fact("turn") or {}, past.fact("folded")
        if not folded or turn["first"] != self.head.first:
            return []
        self.head.first = turn["fold"]
        return [Entry(key=self.key("summary", turn["fold"]), data=folded)]

    async def _messages_of(
        self, past: Recording, told: _Told | None, replaces: int | None, status: str
    ) -> list[Message]:
        since = await self.parts(self.head.first) if any("tool" in r.data for r in past.steps.values()) else {}
        ids = {message.call_id for place, part in since.items() if place != replaces for message in part}
        is_blocked = "blocked" in (past.fact("hook", "/before_run") or {})
        task = Task("(This message was blocked.)") if is_blocked else past.hooked_task
        if told is None:
            opening, work = task.messages, work_of(past, ids=ids)
        else:
            opening = [user(f"(An update on my earlier message: {shorten(task.text, 200)})")]
            work = work_of(past, leaving_out=[*told.steps, ""], heard=told.heard, ids=ids)
        answer = past.message(past.end["answer"]).text if past.end and status not in _ENDINGS else ""
        questions = [request.question for request in past.open_requests if request.question and status == "waiting"]
        note = "\n".join([*questions, _ENDINGS.get(status, "(There was no answer.)")])
        return [*opening, *work, assistant(answer if answer.strip() else note)]

    async def delete(self) -> None:
        """The runs go first, so that a deletion that was cut off can be repeated."""
        for run_id in reversed(await self.run_ids()):  # a queued turn refuses before any that has ended is lost
            with suppress(RunNotFound):
                await self.store.delete(run_id)
        await self.store.change_entries([replace(entry, data=None) for entry in await self.store.entries(self.key(""))])


async def history_of(store: Store, past: Recording) -> dict[int, list[Message]]:
    """The earlier turns that a run's records refer to."""
    turn = None if past.fact("history") else past.fact("turn")
    return await SessionLog(past.start["session"], store).history(turn) if turn else inline_history(past)


def inline_history(past: Recording) -> dict[int, list[Message]]:
    return {
        place: msgspec.convert(part, list[Message]) for place, part in (past.fact("history") or {}).get("parts", ())
    }


async def read_whole(store: Store, run_id: str) -> list[Record]:
    """A run's records, and then one that holds its session's earlier turns, so that they stand without the store."""
    records = await store.read(run_id)
    past = Recording(records)
    if past.fact("history") or not past.fact("turn"):
        return records
    parts = plain([*(await history_of(store, past)).items()])
    return [*records, replace(records[-1], seq=len(records), kind="history", key="", data={"parts": parts})]
