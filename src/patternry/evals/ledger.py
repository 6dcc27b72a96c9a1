"""Finished runs, in SQLite. Each is committed as it ends, so that a kill loses none, and memory holds none."""

from __future__ import annotations

import sqlite3
import weakref
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from patternry.core.base.errors import StoreError
from patternry.evals.outcomes import Outcome

FILE = "ledger.db"

_decoder = msgspec.json.Decoder(Outcome)


class Ledger:
    def __init__(self, folder: Path | None) -> None:
        self._place = str(folder / FILE) if folder else ":memory:"
        with self._explained():
            if folder:
                folder.mkdir(parents=True, exist_ok=True)
            self._db = sqlite3.connect(self._place, timeout=60, isolation_level=None, check_same_thread=False)
            weakref.finalize(self, self._db.close)
            self._db.execute("PRAGMA journal_mode = WAL")
            self._db.execute("PRAGMA synchronous = NORMAL")
            self._db.execute("CREATE TABLE IF NOT EXISTS outcomes (agent, run, outcome, PRIMARY KEY (agent, run))")

    def get(self, agent: str, run: str) -> Outcome | None:
        with self._explained():
            row = self._db.execute("SELECT outcome FROM outcomes WHERE agent = ? AND run = ?", (agent, run)).fetchone()
            return _decoder.decode(zlib.decompress(row[0])) if row else None

    def put(self, agent: str, run: str, outcome: Outcome) -> None:
        packed = zlib.compress(msgspec.json.encode(outcome), 1)
        with self._explained():
            self._db.execute("INSERT OR REPLACE INTO outcomes VALUES (?, ?, ?)", (agent, run, packed))

    def clear(self) -> None:
        with self._explained():
            self._db.execute("DELETE FROM outcomes")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error, zlib.error, msgspec.DecodeError) as error:
            raise StoreError(f"Cannot keep runs in {self._place}: {error}. Choose another folder with --out.") from None


def inherit(folder: Path, former: Path) -> None:
    """Start a new folder with the runs that another holds."""
    if (former / FILE).is_file() and not (folder / FILE).exists():
        source, target = Ledger(former), Ledger(folder)
        with target._explained():
            source._db.backup(target._db)
