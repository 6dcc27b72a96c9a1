"""A store that lasts as long as the process."""

from __future__ import annotations

import threading
from bisect import bisect_left, insort
from collections.abc import Sequence
from itertools import count

import msgspec

from patternry.core.base.errors import RunBusy, RunNotFound
from patternry.core.base.json_data import plain
from patternry.core.journal.recording import searched_text
from patternry.core.journal.store import Entry, Lease, Record, RunSummary, Store, require_next, searchable


class MemoryStore(Store):
    """Keeps journals in memory."""

    def __init__(self) -> None:
        self._records: dict[str, list[Record]] = {}
        self._summaries: dict[str, RunSummary] = {}
        self._owned: set[str] = set()
        self._entries: dict[str, tuple[bytes, int]] = {}
        self._keys: list[str] = []
        self._versions = count(1)
        self._lock = threading.Lock()

    async def claim(self, run_id: str) -> Lease:
        with self._lock:
            self._require_free(run_id)
            self._owned.add(run_id)
            return MemoryLease(self, run_id)

    async def read(self, run_id: str, *, start: int = 0) -> list[Record]:
        await self.summary(run_id)
        return self._records[run_id][start:]

    async def summary(self, run_id: str) -> RunSummary:
        if run_id not in self._summaries:
            raise RunNotFound(f"There is no run {run_id!r} in memory.")
        return self._summaries[run_id]

    async def runs(
        self, *, status: str | None = None, search: str | None = None, before: float | None = None, limit: int = 50
    ) -> list[RunSummary]:
        found = [
            run
            for run in list(self._summaries.values())
            if status in (None, run.status)
            and (before is None or run.started < before)
            and (not search or self._matches(run.run_id, searchable(search)))
        ]
        return sorted(found, key=lambda run: run.started, reverse=True)[: max(limit, 0)]

    def _matches(self, run_id: str, search: str) -> bool:
        text = searched_text(records) if (records := self._records.get(run_id)) else ""
        return search in searchable(run_id) or all(word in text for word in search.split())

    async def delete(self, run_id: str) -> None:
        await self.summary(run_id)
        with self._lock:
            self._require_free(run_id)
            self._forget(run_id)

    async def is_owned(self, run_id: str) -> bool:
        return run_id in self._owned

    async def entries(self, prefix: str, *, start: str = "") -> list[Entry]:
        with self._lock:
            keys = self._keys[bisect_left(self._keys, max(prefix, start)) : bisect_left(self._keys, f"{prefix}\x7f")]
            found = [(key, *self._entries[key]) for key in keys]
        return [Entry(key=key, data=msgspec.json.decode(data), version=version) for key, data, version in found]

    async def change_entries(self, changes: Sequence[Entry]) -> bool:
        encoded = {change.key: msgspec.json.encode(plain(change.data)) for change in changes}
        with self._lock:
            if any(self._entries.get(change.key, (b"", 0))[1] != change.version for change in changes):
                return False
            for change in changes:
                if self._entries.pop(change.key, None):
                    del self._keys[bisect_left(self._keys, change.key)]
                if change.data is not None:
                    self._entries[change.key] = encoded[change.key], next(self._versions)
                    insort(self._keys, change.key)
            return True

    def _require_free(self, run_id: str) -> None:
        if run_id in self._owned:
            raise RunBusy(f"Run {run_id!r} is running. Wait for it to end, or cancel it.")

    def _forget(self, run_id: str) -> None:
        self._records.pop(run_id, None)
        self._summaries.pop(run_id, None)

    def _append(self, run_id: str, records: Sequence[Record]) -> None:
        require_next(run_id, records, len(self._records.get(run_id, ())))
        self._records.setdefault(run_id, []).extend(records)
        self._summaries[run_id] = (self._summaries.get(run_id) or RunSummary(run_id=run_id)).after(records)

    def _release(self, run_id: str) -> None:
        self._owned.discard(run_id)


class RecentRuns(MemoryStore):
    """Serves runs that were given no store. It keeps the latest that could go on, or that the caller named."""

    CAPACITY = 256

    def __init__(self) -> None:
        super().__init__()
        self._kept: set[str] = set()

    def discard(self, run_id: str) -> None:
        """For its owner to call, before letting it go."""
        with self._lock:
            self._forget(run_id)

    def _release(self, run_id: str) -> None:
        with self._lock:
            super()._release(run_id)
            if run_id in self._records:
                self._kept.add(run_id)
            if len(self._kept) > self.CAPACITY and len(self._kept - self._owned) > self.CAPACITY:
                idle = [self._summaries[kept] for kept in self._kept if kept not in self._owned]
                self._forget(min(idle, key=lambda run: (run.status == "waiting", run.updated)).run_id)

    def _forget(self, run_id: str) -> None:
        super()._forget(run_id)
        self._kept.discard(run_id)


class MemoryLease(Lease):
    def __init__(self, store: MemoryStore, run_id: str) -> None:
        self._store, self._run_id, self._held = store, run_id, True
        self.records = list(store._records.get(run_id, ()))

    async def append(self, records: Sequence[Record]) -> None:
        if not self._held:
            raise RunBusy(f"Run {self._run_id!r} was released, so this lease may no longer write to it.")
        if records:
            self._store._append(self._run_id, records)

    async def release(self) -> None:
        if self._held:
            self._held = False
            self._store._release(self._run_id)


RECENT_RUNS = RecentRuns()
