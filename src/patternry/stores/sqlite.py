"""Journals in a SQLite file, shared by any number of processes on one machine."""

from __future__ import annotations

import asyncio
import os
import sqlite3
import threading
import weakref
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, TypeVar

from patternry.core.base.errors import StoreError
from patternry.core.journal.store import Lease, Record, RunSummary, Store
from patternry.stores import rows, sqlite_file
from patternry.stores.owners import OwnerLocks
from patternry.stores.sqlite_file import explained, transaction
from patternry.stores.writer import Append, RowLease, Writer

T = TypeVar("T")
_CONDITIONS = {"status": "status = :status", "words": "instr(words, :words)", "started": "started < :started"}
_BATCHES = """SELECT seq, checksum, records FROM batches WHERE run = :run
    AND seq >= coalesce((SELECT max(seq) FROM batches WHERE run = :run AND seq <= :start), 0) ORDER BY seq"""

_writers: weakref.WeakValueDictionary[Path, _FileWriter] = weakref.WeakValueDictionary()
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
            self._writer = _writers.get(self.path) or _writers.setdefault(self.path, _FileWriter(self.path))

    async def claim(self, run_id: str) -> Lease:
        return await self._writer.claim(run_id, self._writer.take)

    async def read(self, run_id: str, *, start: int = 0) -> list[Record]:
        def read(connection: sqlite3.Connection) -> list[Record] | None:
            connection.execute("BEGIN")
            number = _number_of(connection, run_id)
            return None if number is None else _records(connection, run_id, number, start)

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
        given = rows.filters(status, search, before)
        where = " AND ".join(_CONDITIONS[name] for name in given) or "1"
        return await self._summaries(f"WHERE {where} ORDER BY started DESC LIMIT :n", given | {"n": max(limit, 0)})

    async def delete(self, run_id: str) -> None:
        await self._writer.submit(lambda: self._writer.delete(run_id))

    async def is_owned(self, run_id: str) -> bool:
        return await self._writer.submit(lambda: self._writer.is_owned(run_id))

    def close(self) -> None:
        """Fold the write-ahead log into the file now. That happens anyway, a second after the last run or at exit."""
        self._writer.close()

    async def _summaries(self, clauses: str, values: dict[str, Any]) -> list[RunSummary]:
        def read(connection: sqlite3.Connection) -> list[RunSummary]:
            found = connection.execute(f"SELECT CAST(summary AS BLOB) FROM runs {clauses}", values)
            return [rows.summary_of(summary) for (summary,) in found]

        return await self._query(read) or []

    async def _query(self, read: Callable[[sqlite3.Connection], T]) -> T | None:
        """Each read has a connection of its own, so that it neither waits for the writer nor delays it."""

        def query() -> T | None:
            with explained(self.path):
                if not self.path.exists():
                    return None
                connection, version = sqlite_file.connect_to_read(self.path)
                with closing(connection):
                    if 0 < version < len(sqlite_file.MIGRATIONS):
                        sqlite_file.connect_to_write(self.path).close()
                    return read(connection) if version else None

        return await asyncio.to_thread(query)


class _FileWriter(Writer):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path
        self._owners = OwnerLocks(Path(f"{path}-owners"))
        self._connection: sqlite3.Connection | None = None
        self._inode = 0

    def take(self, lease: RowLease) -> None:
        with explained(self._path):
            if not self.held and not (self._path.exists() and self._path.stat().st_ino == self._inode):
                self.disconnect()  # the file was removed or replaced since the last run
            connection = self._connected()
            if lease.run_id in self.held or not self._owners.take(lease.run_id):
                raise rows.busy(lease.run_id)
            self.held[lease.run_id] = lease
            lease.number = _number_of(connection, lease.run_id)
            if lease.number is not None:
                lease.records = _records(connection, lease.run_id, lease.number, 0)

    def release(self, lease: RowLease) -> None:
        if self.held.get(lease.run_id) is lease:
            del self.held[lease.run_id]
            with suppress(OSError):
                self._owners.give_up(lease.run_id)

    def is_owned(self, run_id: str) -> bool:
        with explained(self._path):
            return run_id in self.held or self._owners.is_taken(run_id)

    def commit(self, appends: Sequence[Append]) -> Sequence[Exception | None]:
        try:
            with explained(self._path):
                connection = self._connected()
                with transaction(connection):
                    numbers = [self._insert(connection, append) for append in appends]
        except StoreError as error:
            if len(appends) == 1 or isinstance(error.__cause__, sqlite3.OperationalError):
                return [error] * len(appends)
            return [self.commit([append])[0] for append in appends]  # one run's fault must not fail the others
        for append, number in zip(appends, numbers, strict=True):
            append.lease.number = number
        return [None] * len(appends)

    def _insert(self, connection: sqlite3.Connection, append: Append) -> int | None:
        lease, batch, listing = append
        number = lease.number
        if self.held.get(lease.run_id) is not lease:
            raise rows.lost(lease.run_id)
        if listing and number is None:
            number = connection.execute(
                "INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?)", (lease.run_id, *listing)
            ).lastrowid
        elif listing:
            change = "UPDATE runs SET status = ?, started = ?, words = ?, summary = ? WHERE number = ?"
            connection.execute(change, (*listing, number))
        connection.execute("INSERT INTO batches VALUES (?, ?, ?, ?)", (number, *batch))
        return number

    def delete(self, run_id: str) -> None:
        with explained(self._path):
            if not self._path.exists():
                raise rows.not_found(run_id, self._path)
            connection = self._connected()
            if run_id in self.held or not self._owners.take(run_id):
                raise rows.busy(run_id)
            try:
                with transaction(connection):
                    if (number := _number_of(connection, run_id)) is None:
                        raise rows.not_found(run_id, self._path)
                    connection.execute("DELETE FROM batches WHERE run = ?", (number,))
                    connection.execute("DELETE FROM runs WHERE number = ?", (number,))
            finally:
                self._owners.give_up(run_id)

    def disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()
        if not self.held:
            self._owners.close()

    def _connected(self) -> sqlite3.Connection:
        if self._connection is None:
            self._connection = sqlite_file.connect_to_write(self._path)
            self._inode = self._path.stat().st_ino
        return self._connection


def _number_of(connection: sqlite3.Connection, run_id: str) -> int | None:
    found = connection.execute("SELECT number FROM runs WHERE id = ?", (rows.storable(run_id),)).fetchall()
    return found[0][0] if found else None


def _records(connection: sqlite3.Connection, run_id: str, number: int, start: int) -> list[Record]:
    batches = connection.execute(_BATCHES, {"run": number, "start": start}).fetchall()
    if not batches:
        raise StoreError(f"Run {run_id!r} is damaged: its records are gone. Restore it from a backup.")
    return rows.unpack(run_id, batches, start)
