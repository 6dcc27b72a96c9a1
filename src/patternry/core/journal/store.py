"""The store protocol: where journals are kept."""

from __future__ import annotations

import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import msgspec

from patternry.core.base.errors import RunBusy, StoreError
from patternry.core.base.json_data import fingerprint
from patternry.core.base.text import clean
from patternry.core.types.result import Pending
from patternry.core.types.usage import Usage

FORMAT = 1
"""The version of the records' contents, written into each run's first record."""
EDITION = 2
"""The version of the runtime's and the built-in patterns' behaviour, written whenever a run starts or resumes."""


class Record(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """One journal entry. `seq` counts from 0, `at` is Unix time, and `clock` the seconds that the run has worked."""

    seq: int
    kind: str
    key: str
    at: float
    clock: float
    data: dict[str, Any]


class Entry(msgspec.Struct, frozen=True, kw_only=True):
    """Plain data that outlasts a run, such as a session's turn or a budget. `key` is printable ASCII."""

    key: str
    data: dict[str, Any] | None
    version: int = 0
    """The store gives it a new one at each change. 0 stands for an entry that does not exist."""


class RunSummary(msgspec.Struct, frozen=True, kw_only=True):
    """A run in brief. Its status is `running` until it ends, and stays so if its process died.

    `updated` and `usage` are as of its latest start, resume or end.
    """

    run_id: str
    agent: str = ""
    pattern: str = ""
    task: str = ""
    status: str = "running"
    reason: str = ""
    started: float = 0.0
    updated: float = 0.0
    usage: Usage = msgspec.field(default_factory=Usage)
    pending: list[Pending] = []
    session: str | None = None
    user: str | None = None

    def after(self, records: Sequence[Record]) -> RunSummary:
        """The summary once `records` are appended: the same object if they change nothing."""
        summary = self
        for record in records:
            data = record.data
            if record.kind == "start":
                change = {"agent": data["agent"], "pattern": data["pattern"], "task": data["title"]}
                change |= {"started": record.at, "session": data.get("session"), "user": data.get("user")}
            elif record.kind in ("resume", "fork"):
                change = {"status": "running", "reason": "", "pending": []}
                change |= {"started": record.at, "session": None} if record.kind == "fork" else {}
            elif record.kind == "end":
                change = {"status": data["status"], "reason": data["reason"]}
                change["usage"] = msgspec.convert(data["usage"], Usage)
                change["pending"] = msgspec.convert(data["pending"], list[Pending])
            else:
                continue
            summary = msgspec.structs.replace(summary, updated=record.at, **change)
        return summary


class Lease(ABC):
    """The sole right to append to one run. `async with` releases it."""

    records: list[Record]
    """What the run held when it was claimed."""

    @abstractmethod
    async def append(self, records: Sequence[Record]) -> None:
        """Store all of `records` durably, or none and raise `StoreError`. Calls never overlap.

        The write is conditional: on this lease being the run's latest (else `RunBusy`), and on the first record's
        `seq` being the run's next.
        """

    @abstractmethod
    async def release(self) -> None:
        """Give the run up. It never raises, and never frees the run from a later owner."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.release()


def require_next(run_id: str, records: Sequence[Record], stored: int) -> None:
    if records[0].seq != stored:
        raise StoreError(f"Run {run_id!r} has {stored} records, so record {records[0].seq} cannot come next.")


class Store(ABC):
    """Keeps journals. One store object serves any number of threads and event loops."""

    folder: Path | None = None
    """Where runs that need a workspace get one. None means the system's temporary folder."""

    @abstractmethod
    async def claim(self, run_id: str) -> Lease:
        """Own a run, or raise `RunBusy` if its owner lives. A new id has no records, and is listed once it has."""

    @abstractmethod
    async def read(self, run_id: str, *, start: int = 0) -> list[Record]:
        """The records from `seq == start` on, or `RunNotFound`."""

    @abstractmethod
    async def summary(self, run_id: str) -> RunSummary:
        """One run in brief, or `RunNotFound`."""

    @abstractmethod
    async def runs(
        self, *, status: str | None = None, search: str | None = None, before: float | None = None, limit: int = 50
    ) -> list[RunSummary]:
        """Newest first. `before` bounds `started`.

        `search` is text in the id, or words that are all in the agent's name or the task, in any order and case.
        """

    @abstractmethod
    async def delete(self, run_id: str) -> None:
        """Remove a run, or raise `RunNotFound` or `RunBusy`."""

    async def is_owned(self, run_id: str) -> bool:
        """Whether a live process holds the run. Override it if that can be told without claiming it for a moment."""
        try:
            lease = await self.claim(run_id)
        except RunBusy:
            return True
        await lease.release()
        return False

    async def entries(self, prefix: str, *, start: str = "") -> list[Entry]:
        """Those whose keys begin with `prefix` and do not come before `start`, in the byte order of their keys."""
        return []

    async def change_entries(self, changes: Sequence[Entry]) -> bool:
        """Durably give each key its `data`, or remove it for None: all, if each has its `version`, or none."""
        raise StoreError(
            f"{type(self).__name__} keeps only runs. Sessions, memory, budgets and send need a store that has "
            "`entries` and `change_entries`."
        )


def searchable(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


def entry_key(*parts: str) -> str:
    """Any text can be a part. An empty last part makes a prefix."""
    quoted = (quote(clean(part), safe="") for part in parts)
    return "/".join(part if len(part) <= 600 else f"+{fingerprint(part)}" for part in quoted)  # indexes limit a key


async def read_entry(store: Store, key: str) -> Entry:
    return next((entry for entry in await store.entries(key) if entry.key == key), Entry(key=key, data=None))
