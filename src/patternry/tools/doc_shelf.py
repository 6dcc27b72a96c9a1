"""A folder's passages and their vectors on disk, in a SQLite file that any number of processes share.

Passages are kept under their file's version and vectors under their text's hash, so a race costs work and no more.
"""

from __future__ import annotations

import logging
import os
import shutil
import sqlite3
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import msgspec

from patternry.core.base.cache import cache_folder
from patternry.core.base.imports import load
from patternry.core.base.json_data import fingerprint
from patternry.tools.passages import Passage

Version = tuple[int, ...]
Statement = tuple[str, Sequence[Sequence[Any]]]

_TABLES = """
CREATE TABLE IF NOT EXISTS files (name BLOB PRIMARY KEY, version TEXT, passages BLOB);
CREATE TABLE IF NOT EXISTS vectors (name BLOB, digest TEXT, vector BLOB, PRIMARY KEY (name, digest));
PRAGMA secure_delete = ON;
"""
_ABANDONED_SECONDS = 7 * 86_400

log = logging.getLogger("patternry")


class Shelf:
    """It is only a cache: a damaged one starts again, and one that cannot be written is done without."""

    def __init__(self, root: Path, model: str) -> None:
        self._root, self._home = root, cache_folder() / "docs" / fingerprint(os.fsencode(root).hex())
        self._path = self._home / f"{fingerprint(model)}.db"
        self._has_warned = False

    def passages(self, versions: Mapping[str, Version]) -> dict[str, list[Passage]]:
        """Of those files that are kept in just these versions. One that gave none is worth another try."""
        keys = [(os.fsencode(name), _stamp(version)) for name, version in versions.items()]
        rows = self._run(("SELECT name, passages FROM files WHERE name = ? AND version = ?", keys))
        found = {os.fsdecode(name): msgspec.msgpack.decode(kept, type=list[Passage]) for name, kept in rows}
        return {name: passages for name, passages in found.items() if passages}

    def keep_passages(self, files: Mapping[str, tuple[Version, list[Passage]]]) -> None:
        """The vectors of a file's other passages go."""
        rows, current = [], []
        for name, (version, passages) in files.items():
            rows.append((os.fsencode(name), _stamp(version), msgspec.msgpack.encode(passages)))
            current.append((os.fsencode(name), msgspec.json.encode([each.digest for each in passages]).decode()))
        self._run(
            ("REPLACE INTO files VALUES (?, ?, ?)", rows),
            ("DELETE FROM vectors WHERE name = ? AND digest NOT IN (SELECT value FROM json_each(?))", current),
        )

    def keep_only(self, names: Collection[str]) -> None:
        gone = [row for row in self._run(("SELECT name FROM files", [()])) if os.fsdecode(row[0]) not in names]
        self._run(("DELETE FROM files WHERE name = ?", gone), ("DELETE FROM vectors WHERE name = ?", gone))

    def vectors(self, wanted: Iterable[tuple[str, Passage]]) -> dict[str, bytes]:
        """Those that are kept, by digest."""
        keys = [(os.fsencode(name), passage.digest) for name, passage in wanted]
        return dict(self._run(("SELECT digest, vector FROM vectors WHERE name = ? AND digest = ?", keys)))

    def keep_vectors(self, made: Iterable[tuple[str, Passage]], vectors: Mapping[str, bytes]) -> None:
        rows = [(os.fsencode(name), passage.digest, vectors[passage.digest]) for name, passage in made]
        self._run(("REPLACE INTO vectors VALUES (?, ?, ?)", rows))

    def _run(self, *statements: Statement) -> list[Any]:
        """Each statement with each of its rows, in one transaction."""
        if not any(rows for _, rows in statements):
            return []
        try:
            self._make_home()
            with closing(sqlite3.connect(self._path, timeout=60)) as database, database:
                database.executescript(_TABLES)
                return [found for sql, rows in statements for row in rows for found in database.execute(sql, row)]
        except (OSError, sqlite3.OperationalError) as error:
            if not self._has_warned:
                log.warning(
                    "The index cannot be kept in %s: %s. PATTERNRY_CACHE names another folder.", self._home, error
                )
            self._has_warned = True
        except sqlite3.DatabaseError:
            with suppress(OSError):
                self._path.unlink()
        return []

    def _make_home(self) -> None:
        if not self._home.is_dir():
            self._home.mkdir(0o700, parents=True, exist_ok=True)  # it holds the documents' text
            (self._home / "folder").write_bytes(os.fsencode(self._root))
            _remove_abandoned(self._home.parent)


def _stamp(version: Version) -> str:
    """Another release may read the same file differently."""
    return f"{load('patternry:__version__')} {version}"


def _remove_abandoned(shelves: Path) -> None:
    """Runs' own workspaces come and go. A folder that is missing only for now may be on a disk that will return."""
    for label in shelves.glob("*/folder"):
        with suppress(OSError):
            is_old = label.parent.stat().st_mtime < time.time() - _ABANDONED_SECONDS
            if is_old and not os.path.isdir(label.read_bytes()):
                shutil.rmtree(label.parent)
