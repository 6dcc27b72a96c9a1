"""Journals in a SQLite file, shared by any number of processes on one machine."""

from __future__ import annotations

import asyncio
import os
import sqlite3
import threading
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

from patternry.core.base.errors import StoreError
from patternry.core.journal.store import Entry, Lease, Record, RunSummary, Store
from patternry.core.journal.store_files import IN_USE
from patternry.stores import entry_rows, rows, sqlite_entries, sqlite_file
from patternry.stores.sqlite_file import explained, patiently
from patternry.stores.sqlite_writer import FileWriter, number_of, records_of

T = TypeVar("T")

_opening = threading.Lock()


def open_store(path: str | os.PathLike[str]) -> SQLiteStore:
    return SQLiteStore(path)


class SQLiteStore(Store):
    """The file is made by the first run. Reading a store that does not exist finds no runs, and makes nothing."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        if os.fspath(path) == ":memory:":
            raise StoreError("For a store in memory, pass patternry.MemoryStore().")
        self.path = Path(os.path.realpath(os.path.expanduser(path)))
        self.folder = self.path.parent
        with _opening:
            self._writer = cast(
                "FileWriter", IN_USE.get(self.path) or IN_USE.setdefault(self.path, FileWriter(self.path))
            )

    async def claim(self, run_id: str) -> Lease:
        return await self._writer.claim(run_id, self._writer.take)

    async def read(self, run_id: str, *, start: int = 0) -> list[Record]:
        def read(connection: sqlite3.Connection) -> list[Record] | None:
            connection.execute("BEGIN")
            number = number_of(connection, run_id)
            return None if number is None else records_of(connection, run_id, number, start)

        if (records := await self._query(read)) is None:
            raise rows.not_found(run_id, self.path)
        return records

    async def summary(self, run_id: str) -> RunSummary:
        if not (found := await self._summaries("WHERE id = :id", {"id": rows.storable(run_id)})):
            raise rows.not_found(run_id, self.path)
        return found[0]

    async def runs(
        self, *, status: str | None = None, search: str | None = None, before: float | None = None, limit: int = 50
    ) -> list[RunSummary]:
        conditions, given = rows.filters(status, search, before, marker=":{}", find="instr")
        where = " AND ".join(conditions) or "1"
        return await self._summaries(f"WHERE {where} ORDER BY started DESC LIMIT :n", given | {"n": max(limit, 0)})

    async def delete(self, run_id: str) -> None:
        await self._writer.submit(lambda: self._writer.delete(run_id))

    async def is_owned(self, run_id: str) -> bool:
        return await self._writer.submit(lambda: self._writer.is_owned(run_id))

    async def entries(self, prefix: str, *, start: str = "") -> list[Entry]:
        read = partial(sqlite_entries.read, entry_rows.key_range(prefix, start))
        return await self._query(read, since=sqlite_entries.FIRST_FORMAT, is_frequent=True) or []

    async def change_entries(self, changes: Sequence[Entry]) -> bool:
        packed = entry_rows.pack(changes)
        return not packed or await self._writer.submit(lambda: self._writer.change_entries(packed))

    def close(self) -> None:
        """Fold the write-ahead log into the file now. That happens anyway, a second after the last run or at exit."""
        self._writer.close()

    async def _summaries(self, clauses: str, values: dict[str, Any]) -> list[RunSummary]:
        def read(connection: sqlite3.Connection) -> list[RunSummary]:
            found = connection.execute(f"SELECT CAST(summary AS BLOB) FROM runs {clauses}", values)
            return [rows.summary_of(summary) for (summary,) in found]

        return await self._query(read) or []

    async def _query(
        self, read: Callable[[sqlite3.Connection], T], *, since: int = 1, is_frequent: bool = False
    ) -> T | None:
        """No read uses the writer's connection, so none waits for it or delays it. None before the format `since`."""

        def query() -> T | None:
            if is_frequent:
                with self._writer.kept_reader() as kept:
                    if kept:
                        return read(kept)
            if not self.path.exists():
                return None
            connection, version = sqlite_file.connect_to_read(self.path)
            with closing(connection):
                return read(connection) if version >= since else None

        left = threading.Event()
        try:
            with explained(self.path):
                return await asyncio.to_thread(patiently, query, self.path, left.is_set)
        finally:
            left.set()
