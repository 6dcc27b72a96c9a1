"""The statements that read and change entries in a SQLite file."""

from __future__ import annotations

import sqlite3
from collections.abc import Mapping, Sequence

from patternry.core.journal.store import Entry
from patternry.stores.entry_rows import Change, unpack

FIRST_FORMAT = 2
"""Older files have no table of entries."""
_RANGE = "SELECT key, version, checksum, data FROM entries WHERE key >= :low AND key < :high ORDER BY key"


def read(keys: Mapping[str, str], connection: sqlite3.Connection) -> list[Entry]:
    return unpack(connection.execute(_RANGE, keys).fetchall())


def change(changes: Sequence[Change], connection: sqlite3.Connection) -> bool:
    """Call it inside a transaction."""
    if any(_version(connection, change.key) != change.version for change in changes):
        return False
    for key, _, checksum, data in changes:
        connection.execute("DELETE FROM entries WHERE key = ?", (key,))
        if data is not None:
            connection.execute("INSERT INTO entries VALUES (NULL, ?, ?, ?)", (key, checksum, data))
    return True


def _version(connection: sqlite3.Connection, key: str) -> int:
    found = connection.execute("SELECT version FROM entries WHERE key = ?", (key,)).fetchall()
    return found[0][0] if found else 0
