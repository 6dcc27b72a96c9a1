"""One process's writes to Postgres: claims, fenced appends in groups, releases, and changes to entries."""

from __future__ import annotations

import secrets
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from patternry.core.base.errors import StoreError
from patternry.stores import rows
from patternry.stores.entry_rows import Change
from patternry.stores.patience import Patience
from patternry.stores.postgres_database import Connection, Database, ReadOnly, Unreachable, execute
from patternry.stores.writer import Append, RowLease, Writer

# A process holds an advisory lock on its owner number, and the server frees that when the process dies.
_OWNER_LIVES = """(runs.owner IS NOT NULL AND EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory'
    AND (classid::bigint << 32 | objid::bigint) = runs.owner))"""
_QUEUED = "(runs.on_cluster AND runs.status IS NOT DISTINCT FROM 'running')"
IS_OWNED = f"({_OWNER_LIVES} OR {_QUEUED})"

# A conflict locks the row even when it changes nothing. Looking first keeps those who poll from writing to the disk.
_CLAIM = f"""
    INSERT INTO patternry.runs (id, owner, rank, on_cluster)
    SELECT %(id)s::text, %(owner)s::bigint, %(rank)s::float8, %(on_cluster)s WHERE %(take_over)s OR NOT EXISTS (
        SELECT FROM patternry.runs WHERE id = %(id)s AND (owner <> %(owner)s OR %(held)s) AND {_OWNER_LIVES})
    ON CONFLICT (id) DO UPDATE
        SET epoch = runs.epoch + 1, owner = excluded.owner, rank = excluded.rank, on_cluster = excluded.on_cluster
        WHERE (excluded.on_cluster OR NOT {_QUEUED}) AND (
            NOT {_OWNER_LIVES} OR (runs.owner = excluded.owner AND NOT %(held)s)
            OR (%(take_over)s AND runs.rank < excluded.rank))
    RETURNING number, epoch, summary IS NOT NULL"""
_BATCHES = "SELECT seq, checksum, records FROM patternry.batches WHERE run = %(run)s ORDER BY seq"

# The row's lock makes a takeover wait for this write, or this write see the new epoch. The same batch again changes
# nothing, so a write whose answer was lost can be repeated.
_COLUMNS = {"run": "bigint", "epoch": "bigint", "seq": "integer", "checksum": "bigint", "records": "bytea"}
_COLUMNS |= {"status": "text", "started": "float8", "words": "text", "summary": "text"}
_APPEND = f"""
    WITH held AS MATERIALIZED (
        SELECT given.* FROM unnest({", ".join(f"%({name})b::{kind}[]" for name, kind in _COLUMNS.items())})
            AS given({", ".join(_COLUMNS)})
        JOIN patternry.runs ON runs.number = given.run AND runs.epoch = given.epoch
        WHERE runs.number = ANY(%(run)b::bigint[]) ORDER BY runs.number FOR NO KEY UPDATE OF runs
    ), stored AS (
        INSERT INTO patternry.batches SELECT run, seq, checksum, records FROM held
        ON CONFLICT (run, seq) DO UPDATE SET checksum = batches.checksum WHERE batches.checksum = excluded.checksum
        RETURNING run
    ), listed AS (
        UPDATE patternry.runs SET status = held.status, started = held.started, words = held.words,
            summary = held.summary
        FROM held JOIN stored USING (run) WHERE runs.number = held.run AND held.summary IS NOT NULL
    )
    SELECT run FROM stored"""
_RELEASE = """
    WITH empty AS (DELETE FROM patternry.runs WHERE number = %(run)s AND epoch = %(epoch)s AND summary IS NULL)
    UPDATE patternry.runs SET owner = NULL WHERE number = %(run)s AND epoch = %(epoch)s AND summary IS NOT NULL"""
_DELETE = f"DELETE FROM patternry.runs WHERE id = %(id)s AND summary IS NOT NULL AND NOT {IS_OWNED} RETURNING id"
_CHANGE_ENTRIES = """SELECT patternry.change_entries(%(writer)s::bigint, %(serial)s::bigint,
    %(key)b::text[], %(version)b::bigint[], %(checksum)b::bigint[], %(data)b::bytea[])"""


class PostgresWriter(Writer):
    def __init__(self, database: Database, patience: float) -> None:
        super().__init__()
        self._database, self._patience = database, patience

    def _start_afresh(self) -> None:
        super()._start_afresh()
        self._owner = secrets.randbits(62)
        self._changes_sent = 0
        self._connection: Connection | None = None
        self._away_since: float | None = None
        self._unreleased: list[dict[str, Any]] = []

    def take(
        self, lease: RowLease, *, on_cluster: bool = False, rank: float | None = None, take_over: bool = False
    ) -> None:
        claim = {"id": lease.run_id, "owner": self._owner, "held": lease.run_id in self.held}
        won = self._execute(_CLAIM, claim | {"on_cluster": on_cluster, "rank": rank, "take_over": take_over})
        if not won:
            raise rows.busy(lease.run_id)
        [(lease.number, lease.epoch, has_records)] = won
        self.held[lease.run_id] = lease
        if has_records:
            lease.records = rows.unpack(lease.run_id, self._execute(_BATCHES, {"run": lease.number}))

    def commit(self, appends: Sequence[Append]) -> Sequence[Exception | None]:
        current = [append for append in appends if self.held.get(append.lease.run_id) is append.lease]
        try:
            stored = self._append(current) if current else set()
        except StoreError as error:
            if len(appends) == 1 or isinstance(error, Unreachable):
                return [error] * len(appends)
            return [self.commit([append])[0] for append in appends]  # one run's fault must not fail the others
        written = {append.lease for append in current if append.lease.number in stored}
        return [None if append.lease in written else rows.lost(append.lease.run_id) for append in appends]

    def _append(self, appends: Sequence[Append]) -> set[int]:
        table = [(lease.number, lease.epoch, *batch, *(listing or [None] * 4)) for lease, batch, listing in appends]
        columns = dict(zip(_COLUMNS, map(list, zip(*table, strict=True)), strict=True))
        columns["started"] = [started if started is None else float(started) for started in columns["started"]]
        return {number for (number,) in self._execute(_APPEND, columns)}

    def release(self, lease: RowLease) -> None:
        if self.held.get(lease.run_id) is lease:
            del self.held[lease.run_id]
            self._unreleased.append({"run": lease.number, "epoch": lease.epoch})
            with suppress(StoreError):
                self._send_releases()

    def _send_releases(self) -> None:
        while self._unreleased:
            self._execute(_RELEASE, self._unreleased[-1], patient=False)
            self._unreleased.pop()

    def delete(self, run_id: str) -> bool:
        return bool(self._execute(_DELETE, {"id": rows.storable(run_id)}))

    def change_entries(self, changes: Sequence[Change]) -> bool:
        self._changes_sent += 1
        columns = dict(zip(Change._fields, map(list, zip(*changes, strict=True)), strict=True))
        values = {"writer": self._owner, "serial": self._changes_sent, **columns}
        [(is_applied,)] = self._execute(_CHANGE_ENTRIES, values, even_without_runs=True)
        return bool(is_applied)

    def read_patiently(self, query: str, values: Mapping[str, object]) -> list[tuple[Any, ...]]:
        return self._execute(query, values)

    def tend(self) -> None:
        """After the server restarts, this takes the owner's lock again."""
        self._execute("SELECT", {}, patient=False)
        self._send_releases()

    def disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()

    def _execute(
        self, statement: str, values: Mapping[str, object], *, patient: bool = True, even_without_runs: bool = False
    ) -> list[tuple[Any, ...]]:
        """While runs are held it waits out a restart, since giving up would lose the results of their calls."""
        patience = Patience(self._patience, self.is_cancelled, self._away_since if self.held else None)
        while True:
            was_connected = self._connection is not None
            try:
                with self._database.explained():
                    cursor = execute(self._connected(), statement, values)
                    self._away_since = None
                    return cursor.fetchall() if cursor.description else []
            except Unreachable as error:
                self.disconnect()  # after a failover, the address may lead to another server
                self._away_since = self._away_since or time.monotonic()
                if was_connected:
                    continue
                is_awaited = self.held or (even_without_runs and self._database.was_reached)
                may_pass = patient and (is_awaited or isinstance(error, ReadOnly))
                if not (may_pass and patience.pause(0.25, f"The database at {self._database.place} takes no writes")):
                    raise

    def _connected(self) -> Connection:
        if self._connection is None:
            self._connection = self._database.connect(to_write=True)
            self._connection.execute("SELECT pg_advisory_lock_shared(%s)", [self._owner])
        return self._connection
