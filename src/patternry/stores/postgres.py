"""Journals in Postgres, shared by any number of machines."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from patternry.core.base.errors import MissingExtra
from patternry.core.journal.store import Entry, Lease, Record, RunSummary, Store
from patternry.stores import entry_rows, rows

_THE_RUN = "id = %(id)s AND summary IS NOT NULL"
_BATCHES = f"""SELECT seq, checksum, records FROM patternry.runs JOIN patternry.batches ON run = number WHERE {_THE_RUN}
    AND seq >= coalesce((SELECT max(seq) FROM patternry.batches WHERE run = number AND seq <= %(start)s), 0)
    ORDER BY seq"""
_ENTRIES = """SELECT key, version, checksum, data FROM patternry.entries
    WHERE key >= %(low)s AND key < %(high)s ORDER BY key"""


@lru_cache(maxsize=32)
def open_store(url: str) -> PostgresStore:
    """The same address gives the same store, so that its runs share connections and commits."""
    return PostgresStore(url)


class PostgresStore(Store):
    """It makes its tables on first use, in the schema `patternry`.

    Args:
        folder: Where runs get their workspaces. It defaults to `PATTERNRY_FOLDER`, else the temporary folder.
        patience: For how many seconds a run in progress waits for a database that has gone away or is read-only.
    """

    def __init__(self, url: str, *, folder: str | os.PathLike[str] | None = None, patience: float = 30) -> None:
        try:
            from patternry.stores.postgres_database import Database
            from patternry.stores.postgres_writer import PostgresWriter
        except ImportError as error:
            raise MissingExtra("The Postgres store", "cluster") from error
        folder = folder or os.environ.get("PATTERNRY_FOLDER")
        self.folder = Path(folder).expanduser().absolute() if folder else None
        self._url, self._database = url, Database(url)
        self._writer = PostgresWriter(self._database, patience)

    def __repr__(self) -> str:
        return f"PostgresStore({self._database.place!r})"

    async def claim(self, run_id: str) -> Lease:
        return await self._writer.claim(run_id, self._writer.take)

    async def claim_for_cluster(self, run_id: str, *, rank: float | None = None, take_over: bool = False) -> Lease:
        """Until it ends, such a run counts as owned even while it is only queued.

        With `take_over`, it is taken from a live owner of a lower `rank`, whose later writes then fail.
        """
        take = partial(self._writer.take, on_cluster=True, rank=rank, take_over=take_over)
        return await self._writer.claim(run_id, take)

    async def read(self, run_id: str, *, start: int = 0) -> list[Record]:
        return rows.unpack(run_id, await self._rows_of(run_id, _BATCHES, start=start), start)

    async def summary(self, run_id: str) -> RunSummary:
        [(summary,)] = await self._rows_of(run_id, f"SELECT summary FROM patternry.runs WHERE {_THE_RUN}")
        return rows.summary_of(summary)

    async def runs(
        self, *, status: str | None = None, search: str | None = None, before: float | None = None, limit: int = 50
    ) -> list[RunSummary]:
        conditions, given = rows.filters(status, search, before, marker="%({})s", find="strpos")
        where = " AND ".join(["started IS NOT NULL", *conditions])
        query = f"SELECT summary FROM patternry.runs WHERE {where} ORDER BY started DESC LIMIT %(n)s"
        return [rows.summary_of(summary) for (summary,) in await self._read(query, **given, n=max(limit, 0))]

    async def delete(self, run_id: str) -> None:
        if not await self._writer.submit(lambda: self._writer.delete(run_id)):
            await self.summary(run_id)
            raise rows.busy(run_id)

    async def is_owned(self, run_id: str) -> bool:
        from patternry.stores.postgres_writer import IS_OWNED

        query = f"SELECT id FROM patternry.runs WHERE id = %(id)s AND {IS_OWNED}"
        return bool(await self._read(query, id=rows.storable(run_id)))

    async def entries(self, prefix: str, *, start: str = "") -> list[Entry]:
        from patternry.stores.postgres_database import Unreachable

        keys = entry_rows.key_range(prefix, start)
        try:
            found = await asyncio.to_thread(self._database.read, _ENTRIES, keys, create=False)
        except Unreachable:
            if not self._writer.held:
                raise
            # Runs read entries between their steps, and must outlast a restart there too.
            found = await self._writer.submit(lambda: self._writer.read_patiently(_ENTRIES, keys))
        return entry_rows.unpack(found)

    async def change_entries(self, changes: Sequence[Entry]) -> bool:
        packed = entry_rows.pack(changes)
        return not packed or await self._writer.submit(lambda: self._writer.change_entries(packed))

    async def identity(self) -> str:
        """Tells this database from others, by whatever address it is reached."""
        [(name,)] = await self._read("SELECT id FROM patternry.store")
        return str(name)

    def close(self) -> None:
        """Close the connections now. The next use opens others."""
        self._writer.close()
        self._database.close()

    async def _rows_of(self, run_id: str, query: str, **values: object) -> list[tuple[Any, ...]]:
        if not (found := await self._read(query, id=rows.storable(run_id), **values)):
            raise rows.not_found(run_id, self._database.place)
        return found

    async def _read(self, query: str, **values: object) -> list[tuple[Any, ...]]:
        return await asyncio.to_thread(self._database.read, query, values)
