"""Connections to a Postgres database, its tables, and its errors in plain words."""

from __future__ import annotations

import codecs
import json
import os
import threading
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, TypeAlias

import psycopg
from psycopg.conninfo import conninfo_to_dict

from patternry.core.base.errors import ConfigError, StoreError
from patternry.stores import rows

Connection: TypeAlias = psycopg.Connection[tuple[Any, ...]]

MIGRATIONS = [
    """
    CREATE TABLE patternry.store (version integer NOT NULL, id text NOT NULL);
    INSERT INTO patternry.store VALUES (0, left(md5(gen_random_uuid()::text), 12));
    CREATE TABLE patternry.runs (
        number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        id text NOT NULL UNIQUE,
        epoch bigint NOT NULL DEFAULT 1,
        owner bigint,
        rank float8,
        on_cluster boolean NOT NULL,
        status text, started float8, words text, summary text  -- null until the run has records
    );
    CREATE INDEX ON patternry.runs (started);
    CREATE INDEX ON patternry.runs (status, started);
    CREATE TABLE patternry.batches (
        run bigint REFERENCES patternry.runs ON DELETE CASCADE,
        seq integer,
        checksum bigint NOT NULL,
        records bytea NOT NULL,
        PRIMARY KEY (run, seq)
    );
    """,
    """
    CREATE TABLE patternry.entries (
        key text COLLATE "C" PRIMARY KEY,
        version bigint GENERATED ALWAYS AS IDENTITY,
        checksum bigint NOT NULL,
        data bytea NOT NULL
    );
    -- Each writer's latest change, so that one whose answer was lost can be sent again.
    CREATE TABLE patternry.receipts (
        writer bigint PRIMARY KEY, serial bigint NOT NULL, applied boolean NOT NULL, at timestamptz NOT NULL
    );
    -- One call, so that a frozen process holds no lock.
    CREATE FUNCTION patternry.change_entries(
        sender bigint, number bigint, keys text[], versions bigint[], checksums bigint[], bodies bytea[]
    ) RETURNS boolean LANGUAGE plpgsql AS $$
    DECLARE
        stripe integer;
        outcome boolean;
    BEGIN
        -- A key that does not exist has no row to lock. Stripes bound the number of locks; order rules out deadlock.
        FOR stripe IN SELECT DISTINCT get_byte(decode(md5(key), 'hex'), 0) & 63 FROM unnest(keys) key ORDER BY 1 LOOP
            PERFORM pg_advisory_xact_lock(1885434996, stripe);
        END LOOP;
        SELECT applied INTO outcome FROM patternry.receipts WHERE writer = sender AND serial >= number;
        IF FOUND THEN
            RETURN outcome;
        END IF;
        outcome := NOT EXISTS (
            SELECT FROM unnest(keys, versions) given(key, version) WHERE given.version <> coalesce(
                (SELECT version FROM patternry.entries WHERE entries.key = given.key COLLATE "C"), 0));
        IF outcome THEN
            WITH latest AS (
                SELECT DISTINCT ON (key) key, checksum, data
                FROM unnest(keys, checksums, bodies) WITH ORDINALITY given(key, checksum, data, place)
                ORDER BY key, place DESC
            ), removed AS (
                DELETE FROM patternry.entries WHERE key = ANY(ARRAY(SELECT key FROM latest WHERE data IS NULL))
            )
            INSERT INTO patternry.entries (key, checksum, data) SELECT * FROM latest WHERE data IS NOT NULL
            ON CONFLICT (key) DO UPDATE SET version = DEFAULT, checksum = excluded.checksum, data = excluded.data;
        ELSE
            SET LOCAL synchronous_commit = off;  -- a refusal need not outlast a crash, and others wait for the locks
        END IF;
        INSERT INTO patternry.receipts VALUES (sender, number, outcome, now()) ON CONFLICT (writer) DO UPDATE
            SET serial = number, applied = outcome, at = now() WHERE receipts.serial < number;
        IF number = 1 THEN
            DELETE FROM patternry.receipts WHERE writer IN (
                SELECT writer FROM patternry.receipts WHERE at < now() - interval '7 days' FOR UPDATE SKIP LOCKED);
        END IF;
        RETURN outcome;
    END $$;
    """,
]
_MIGRATION_LOCK = 0x7061_7474_6572_6E
_READERS = 4
# With these, each side notices within half a minute that the other's machine has gone.
_DEFAULTS = {"connect_timeout": 10, "keepalives_idle": 10, "keepalives_interval": 5, "tcp_user_timeout": 30_000}
_SESSION = """SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 4;
    SET idle_in_transaction_session_timeout = '30s'; SET default_transaction_isolation = 'read committed';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"""


class Unreachable(StoreError):
    """The connection was lost or could not be made. Trying again may help."""


class ReadOnly(Unreachable):
    """The server takes no writes, as for a while during a failover."""


class _NoStore(Exception):
    """The database has none of our tables, and was to be left so."""


class Database:
    def __init__(self, url: str) -> None:
        given = _parse(url)
        self._settings: dict[str, Any] = {
            **_DEFAULTS,
            "application_name": "patternry",
            **given,
            "client_encoding": "utf8",
        }
        port = f":{given['port']}" if given.get("port") else ""
        self.place = f"postgresql://{given.get('host', '')}{port}/{given.get('dbname', '')}"
        """The address without its secrets."""
        self.was_reached = False
        self._idle: dict[int, list[Connection]] = {}  # by process: a fork must not use its parent's
        self._readers = threading.Semaphore(_READERS)
        weakref.finalize(self, _close_idle, self._idle)

    def connect(self, *, to_write: bool = False, create: bool = True) -> Connection:
        """Statements commit one by one, so that a frozen process holds no row's lock."""
        has_choice = to_write and "," in self._settings.get("host", "")
        preference: dict[str, Any] = {"target_session_attrs": "read-write"} if has_choice else {}
        connection = psycopg.connect(autocommit=True, **(preference | self._settings))
        try:
            connection.execute(_SESSION)
            self.was_reached = True
            if not (version := self._version(connection)) and not create:
                raise _NoStore
            if version < len(MIGRATIONS):
                with self._right_to_migrate(version):
                    self._migrate(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    def read(
        self, query: str, values: Mapping[str, object] | None = None, *, create: bool = True
    ) -> list[tuple[Any, ...]]:
        """On a pooled connection, or on a new one if the server has dropped that."""
        idle = self._idle.setdefault(os.getpid(), [])
        with self._readers, self.explained():
            while True:
                try:
                    connection, is_new = idle.pop(), False
                except IndexError:
                    try:
                        connection, is_new = self.connect(create=create), True
                    except _NoStore:
                        return []
                try:
                    return execute(connection, query, values or {}).fetchall()
                except psycopg.Error:
                    if is_new or not connection.closed:
                        raise
                finally:
                    if not connection.closed:
                        idle.append(connection)

    def close(self) -> None:
        _close_idle(self._idle)

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            cause = " ".join(str(error).partition("\n")[0].split()).rstrip(".")
            if isinstance(error, psycopg.OperationalError) and (error.sqlstate or "08").startswith(("08", "57P")):
                advice = "Check that Postgres is running, and the store's address, user and password"
                raise Unreachable(f"Cannot reach the database at {self.place}: {cause}. {advice}.") from None
            if isinstance(error, psycopg.errors.ReadOnlySqlTransaction):
                raise ReadOnly(f"The database at {self.place} is read-only. Use the primary server.") from None
            raise StoreError(f"The database at {self.place} refused: {cause}.") from error

    def _version(self, connection: Connection) -> int:
        tables = "SELECT FROM pg_tables WHERE schemaname = 'patternry' AND tablename = 'store'"
        if not connection.execute(tables).rowcount:
            return 0
        [(version,)] = connection.execute("SELECT version FROM patternry.store")
        rows.check_version(version, len(MIGRATIONS), self.place)
        return int(version)

    @contextmanager
    def _right_to_migrate(self, version: int) -> Iterator[None]:
        try:
            yield
        except psycopg.errors.InsufficientPrivilege as error:
            if not version:
                raise
            raise StoreError(
                f"The store at {self.place} is in format {version}, and this user may not upgrade it to format "
                f"{len(MIGRATIONS)}: {error.diag.message_primary}. Open it once as the owner of the schema patternry, "
                "such as with `patternry runs`, then grant this user the new tables."
            ) from error

    def _migrate(self, connection: Connection) -> None:
        """All or nothing, and one process at a time."""
        with connection.transaction():
            connection.execute("SELECT pg_advisory_xact_lock(%s)", [_MIGRATION_LOCK])
            # IF NOT EXISTS would still need the right to create schemas.
            if not connection.execute("SELECT FROM pg_namespace WHERE nspname = 'patternry'").rowcount:
                connection.execute("CREATE SCHEMA patternry")
            for migration in MIGRATIONS[self._version(connection) :]:
                connection.execute(migration)
            connection.execute("UPDATE patternry.store SET version = %s", [len(MIGRATIONS)])


def execute(connection: Connection, statement: str, values: Mapping[str, object]) -> psycopg.Cursor[tuple[Any, ...]]:
    """Characters that the database's encoding lacks are spelt as in JSON, alike in ids, summaries and searches."""
    encoding = connection.info.parameter_status("server_encoding") or "UTF8"
    if encoding not in ("UTF8", "SQL_ASCII"):
        values = {name: _spelt(value, _codec(encoding)) for name, value in values.items()}
    return connection.execute(statement, values, binary=True)


def _codec(encoding: str) -> str:
    try:
        return codecs.lookup(encoding.replace("WIN", "cp").replace("KOI8", "koi8_")).name
    except LookupError:
        return "ascii"


def _spelt(value: object, codec: str) -> object:
    if isinstance(value, list):
        return [_spelt(item, codec) for item in value]
    if isinstance(value, str):
        return "".join(letter if letter.encode(codec, "ignore") else json.dumps(letter)[1:-1] for letter in value)
    return value


def _parse(url: str) -> dict[str, Any]:
    """A password with a bare @ or / spills into the host or the port, and libpq's errors would repeat it."""
    with suppress(psycopg.Error, UnicodeError):
        given = conninfo_to_dict(url)
        spilt = "@" in f"{given.get('host')}{given.get('dbname')}" or str(given.get("port", "")).strip("0123456789,")
        if not spilt:
            return dict(given)
    form = "postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with any @, / or % in the password percent-encoded"
    raise ConfigError(f"The store's address cannot be read. Write it as {form}.")


def _close_idle(idle: dict[int, list[Connection]]) -> None:
    for connection in idle.pop(os.getpid(), ()):
        connection.close()
