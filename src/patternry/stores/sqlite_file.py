"""A SQLite file of runs: opening it, its schema, and its errors in plain words."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from patternry.core.base.errors import StoreError
from patternry.core.journal.store_files import APPLICATION_ID
from patternry.stores.patience import Patience
from patternry.stores.rows import check_version

T = TypeVar("T")
PATIENCE = 30.0
"""Seconds to wait for another process's transaction."""
_APPLICATION_ID = int.from_bytes(APPLICATION_ID)
_ONE_TRY = 0.1  # seconds; nothing can interrupt a wait inside SQLite

MIGRATIONS: list[list[str]] = [
    [
        """CREATE TABLE runs (
            number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE,
            status TEXT NOT NULL, started REAL NOT NULL, words TEXT NOT NULL, summary TEXT NOT NULL)""",
        "CREATE INDEX runs_by_time ON runs (started)",
        "CREATE INDEX runs_by_status ON runs (status, started)",
        """CREATE TABLE batches (
            run INTEGER NOT NULL, seq INTEGER NOT NULL, checksum INTEGER NOT NULL, records BLOB NOT NULL,
            UNIQUE (run, seq))""",
    ],
    [
        # AUTOINCREMENT never gives a number twice, even after its row has gone.
        """CREATE TABLE entries (
            version INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT NOT NULL UNIQUE,
            checksum INTEGER NOT NULL, data BLOB NOT NULL)""",
    ],
]
"""Entry N takes a file from format N to N + 1. Add entries; never change one that was released.

Only writing migrates a file, so readers must understand every format.
"""


@contextmanager
def explained(path: Path, then: str = "try again") -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        raise StoreError(_explain(path, error, then)) from error


def patiently(work: Callable[[], T], path: Path, is_cancelled: Callable[[], bool]) -> T:
    """Repeat `work` while another process has the file locked."""
    patience = Patience(PATIENCE, is_cancelled)
    while True:
        try:
            return work()
        except (BlockingIOError, sqlite3.OperationalError) as error:
            if _code(error) != sqlite3.SQLITE_BUSY or not patience.pause(0.002, f"{path} is locked by another program"):
                raise


def is_full(error: Exception) -> bool:
    return _code(error) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)


def _code(error: BaseException) -> int:
    code = sqlite3.SQLITE_BUSY if isinstance(error, BlockingIOError) else getattr(error, "sqlite_errorcode", 0)
    return sqlite3.SQLITE_CORRUPT if code == sqlite3.SQLITE_IOERR_SHORT_READ else code & 0xFF  # a page past the end


def _explain(path: Path, error: Exception, then: str) -> str:
    match _code(error):
        case sqlite3.SQLITE_BUSY | sqlite3.SQLITE_LOCKED:
            return f"{path} is locked by another program. Close that program, then {then}."
        case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR:
            return f"The disk that holds {path} is full or failing ({error}). Free some space, then {then}."
        case sqlite3.SQLITE_CORRUPT:
            return f"{path} is damaged. Restore a backup, or salvage it with the sqlite3 command `.recover`."
        case sqlite3.SQLITE_NOTADB:
            return f"{path} is not a SQLite database, or its start is damaged. Name another file, or restore a backup."
        case sqlite3.SQLITE_CONSTRAINT:
            return f"Another process has written to this run in {path}, so this one stopped."
        case sqlite3.SQLITE_READONLY | sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_PERM:
            return f"Cannot open {path} ({error}). Check that you may write to it and to its folder."
    return f"Cannot use {path} as a store: {getattr(error, 'strerror', None) or error}."


def create(path: Path) -> None:
    """Make the file private before SQLite sees it. SQLite gives its side files the same permissions."""
    if not path.exists():  # opening a file that is in use, only to close it, would drop SQLite's locks on it
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600))


def connect_to_write(path: Path) -> sqlite3.Connection:
    create(path)
    connection = _connect(path, "mode=rw")
    try:
        is_empty = not version_of(connection, path)
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA fullfsync = ON")  # without it, macOS leaves a commit in the drive's cache
        connection.execute("PRAGMA secure_delete = ON")
        if is_empty:  # it can only be chosen for an empty file
            connection.execute("PRAGMA auto_vacuum = FULL")  # deleting runs shrinks the file
        connection.execute("PRAGMA journal_mode = WAL")
        if version_of(connection, path) < len(MIGRATIONS):  # this read opens the log
            _migrate(connection, path)
            connection.execute("PRAGMA wal_checkpoint")  # tools know a store by its header
    except BaseException:
        connection.close()
        raise
    return connection


def connect_to_read(path: Path) -> tuple[sqlite3.Connection, int]:
    """With the file's format. WAL needs side files, so a full or read-only disk takes other ways in."""
    ways = [("mode=rw", "NORMAL"), ("mode=rw", "EXCLUSIVE")]
    if not Path(f"{path}-wal").exists():
        ways.append(("immutable=1", "NORMAL"))
    while True:
        options, locking = ways.pop(0)
        connection = _connect(path, options)
        try:
            connection.execute(f"PRAGMA locking_mode = {locking}")
            return connection, version_of(connection, path)
        except BaseException as error:
            connection.close()
            unwritable = (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_FULL, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY)
            if not ways or _code(error) not in unwritable:
                raise


def _connect(path: Path, options: str) -> sqlite3.Connection:
    if path.is_dir():
        raise StoreError(f"{path} is a folder. Name a file, such as {path / 'runs.db'}.")
    address = f"{path.as_uri()}?{options}"
    return sqlite3.connect(address, uri=True, timeout=_ONE_TRY, isolation_level=None, check_same_thread=False)


def version_of(connection: sqlite3.Connection, path: Path) -> int:
    application, version, tables = connection.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if application != _APPLICATION_ID and (application or version or tables):
        raise StoreError(f"{path} is another program's database. Name another file.")
    check_version(version, len(MIGRATIONS), path)
    return int(version)


def _migrate(connection: sqlite3.Connection, path: Path) -> None:
    with transaction(connection):
        for migration in MIGRATIONS[version_of(connection, path) :]:  # asked again: another process may have done it
            for statement in migration:
                connection.execute(statement)
        connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")


@contextmanager
def transaction(connection: sqlite3.Connection) -> Iterator[None]:
    connection.execute("BEGIN IMMEDIATE")
    with connection:
        yield
