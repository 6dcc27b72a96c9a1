"""One process's writes to a SQLite file: claims, appends in groups, deletions, and changes to entries."""

from __future__ import annotations

import os
import sqlite3
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import TypeVar

from patternry.core.base.errors import StoreError
from patternry.core.journal.store import Record
from patternry.stores import log_guard, rows, sqlite_entries, sqlite_file
from patternry.stores.entry_rows import Change
from patternry.stores.log_guard import Identity, identity
from patternry.stores.owners import OwnerLocks
from patternry.stores.sqlite_file import explained, patiently, transaction
from patternry.stores.writer import Append, RowLease, Writer

T = TypeVar("T")
_BATCHES = """SELECT seq, checksum, records FROM batches WHERE run = :run
    AND seq >= coalesce((SELECT max(seq) FROM batches WHERE run = :run AND seq <= :start), 0) ORDER BY seq"""
_DELETE_FIRST = "DELETE FROM batches WHERE rowid IN (SELECT rowid FROM batches WHERE run = ? ORDER BY seq LIMIT ?)"
_ALL = 2**62
_LOG = ("-wal", "-shm")


class FileWriter(Writer):
    def __init__(self, path: Path) -> None:
        self._path = path
        self._owners = OwnerLocks(Path(f"{path}-owners"))
        self._connection: sqlite3.Connection | None = None
        self._closing = ExitStack()
        self._stranded: weakref.WeakKeyDictionary[RowLease, str] = weakref.WeakKeyDictionary()
        """Runs whose store has gone, with what to tell them."""
        super().__init__()

    def _start_afresh(self) -> None:
        super()._start_afresh()
        self._owners.close()  # or a forked child would keep its parent's runs after the parent's death
        self._files: dict[str, Identity | None] = {}
        """Those that are open, by the suffix of their names."""
        self._reader: sqlite3.Connection | None = None
        self._reading = threading.Lock()

    def take(self, lease: RowLease) -> None:
        def load() -> None:
            connection = self._connected()
            lease.number = number_of(connection, lease.run_id)
            if lease.number is not None:
                lease.records = records_of(connection, lease.run_id, lease.number, 0)

        with explained(self._path):
            self._open_current_files()
            if lease.run_id in self.held or not self._owners.take(lease.run_id):
                raise rows.busy(lease.run_id)
            self.held[lease.run_id] = lease
            self._owners.reserve_room()
            self._patiently(load)

    def _open_current_files(self) -> None:
        self._notice_loss()
        if self._connection is None and not self.held:
            self._owners.close()  # it may have been replaced since `is_owned` opened it
        self._patiently(self._connected)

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
            with explained(self._path, "resume the run"):
                if self._connection is None:
                    self._notice_loss()
                for append in appends:
                    self._require_held(append.lease)
                numbers = self._write(lambda connection: [_insert(connection, append) for append in appends])
                self._notice_loss()  # afterwards, so that a moved file still gets what the run has just done
        except StoreError as error:
            if len(appends) == 1 or isinstance(error.__cause__, sqlite3.OperationalError | OSError):
                return [error] * len(appends)
            return [self.commit([append])[0] for append in appends]  # one run's fault must not fail the others
        for append, number in zip(appends, numbers, strict=True):
            append.lease.number = number
        losses = (self._stranded.get(append.lease) for append in appends)
        return [StoreError(loss) if loss else None for loss in losses]

    def change_entries(self, changes: Sequence[Change]) -> bool:
        with explained(self._path):
            self._open_current_files()
            is_applied = self._write(partial(sqlite_entries.change, changes))
        if is_applied and any(change.version and change.data is None for change in changes):
            with suppress(OSError, sqlite3.Error):  # the change stands, and closing empties the log too
                self._patiently(self._empty_log)  # it still holds what was removed
        return is_applied

    @contextmanager
    def kept_reader(self) -> Iterator[sqlite3.Connection | None]:
        """A second connection, for any one thread at a time. There is one only while the writer's is open."""
        with self._reading:
            if self._connection is None or self._gone():
                yield None
            else:
                self._reader = self._reader or sqlite_file.connect_to_read(self._path)[0]
                yield self._reader

    def _gone(self) -> list[str]:
        return [suffix for suffix, known in self._files.items() if identity(f"{self._path}{suffix}") != known]

    def _require_held(self, lease: RowLease) -> None:
        if self.held.get(lease.run_id) is not lease:
            raise StoreError(self._stranded[lease]) if lease in self._stranded else rows.lost(lease.run_id)

    def _notice_loss(self) -> None:
        """Writes to a file that was deleted, moved or replaced still succeed, and nobody would find them."""
        if not (gone := self._gone()):
            return
        advice = "If the store still exists, resume the run from where it is now."
        loss = f"{self._path}{gone[0]} was deleted, moved or replaced, so the run stopped. {advice}"
        self._stranded.update(dict.fromkeys(self.held.values(), loss))
        self.held.clear()
        if self._connection:
            with suppress(sqlite3.Error):  # the log does not follow a file that is moved
                self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        self.disconnect()

    def delete(self, run_id: str) -> None:
        with explained(self._path, "delete the run again"):
            self._notice_loss()
            if not self._path.exists():
                raise rows.not_found(run_id, self._path)
            if not Path(f"{self._path}-owners").exists():
                self._patiently(self._connected)  # what is no store gets no side file
            if run_id in self.held or not self._owners.take(run_id):
                raise rows.busy(run_id)
            try:
                self._write(partial(self._delete_first, run_id, _ALL))
            except sqlite3.OperationalError as error:
                if not sqlite_file.is_full(error):
                    raise
                self._delete_in_parts(run_id)
            finally:
                self._owners.give_up(run_id)

    def _delete_in_parts(self, run_id: str) -> None:
        """Each part makes room for the next. The start goes first, so what a crash leaves can never be resumed."""
        self._owners.free_room()
        for size in count(1):
            self._patiently(self._empty_log)
            if self._write(partial(self._delete_first, run_id, size)):
                break
        self._patiently(self._empty_log)

    def _delete_first(self, run_id: str, batches: int, connection: sqlite3.Connection) -> bool:
        """Whether that was all of the run."""
        if (number := number_of(connection, run_id)) is None:
            raise rows.not_found(run_id, self._path)
        if connection.execute(_DELETE_FIRST, (number, batches)).rowcount == batches:
            return False
        connection.execute("DELETE FROM runs WHERE number = ?", (number,))
        return True

    def _empty_log(self) -> None:
        with self._owners.turn_to_write():
            self._connected().execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def _write(self, change: Callable[[sqlite3.Connection], T]) -> T:
        def attempt() -> T:
            connection = self._connected()
            with self._owners.turn_to_write(), transaction(connection):
                return change(connection)

        return self._patiently(attempt)

    def _patiently(self, work: Callable[[], T]) -> T:
        return patiently(work, self._path, self.is_cancelled)

    def disconnect(self) -> None:
        with self._reading:
            if self._reader:
                self._reader.close()
            self._connection = self._reader = None
        self._files = {suffix: known for suffix, known in self._files.items() if self.held and suffix not in _LOG}
        self._closing.close()
        if not self.held:
            self._owners.close()

    def _connected(self) -> sqlite3.Connection:
        if self._connection is None:
            connection = sqlite_file.connect_to_write(self._path)
            self._closing = log_guard.guard(connection, self._path)
            owners = os.fstat(self._owners.open())
            self._files = {suffix: identity(f"{self._path}{suffix}") for suffix in ("", *_LOG)}
            self._files["-owners"] = owners.st_dev, owners.st_ino
            self._connection = connection
        return self._connection


def _insert(connection: sqlite3.Connection, append: Append) -> int | None:
    lease, batch, listing = append
    number = lease.number
    if listing and number is None:
        number = connection.execute("INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?)", (lease.run_id, *listing)).lastrowid
    elif listing:
        change = "UPDATE runs SET status = ?, started = ?, words = ?, summary = ? WHERE number = ?"
        connection.execute(change, (*listing, number))
    connection.execute("INSERT INTO batches VALUES (?, ?, ?, ?)", (number, *batch))
    return number


def number_of(connection: sqlite3.Connection, run_id: str) -> int | None:
    found = connection.execute("SELECT number FROM runs WHERE id = ?", (rows.storable(run_id),)).fetchall()
    return found[0][0] if found else None


def records_of(connection: sqlite3.Connection, run_id: str, number: int, start: int) -> list[Record]:
    batches = connection.execute(_BATCHES, {"run": number, "start": start}).fetchall()
    if not batches:
        raise StoreError(f"Run {run_id!r} is damaged: its records are gone. Restore it from a backup.")
    return rows.unpack(run_id, batches, start)
