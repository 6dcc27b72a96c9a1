import asyncio

import pytest

from benchmarks.cluster.servers import sql
from patternry import Direct, Entry, StoreError
from patternry.stores import postgres_database, postgres_writer
from patternry.stores.postgres import PostgresStore
from patternry.testing import EntriesContract, ScriptedModel
from tests.cluster.test_postgres import START
from tests.durable.across_processes import AcrossProcesses


@pytest.fixture
def address(url):
    return url


@pytest.fixture
def store(url):
    yield (store := PostgresStore(url))
    store.close()


@pytest.fixture
async def released(url, monkeypatch):
    """A database in format 1, with one run."""
    with monkeypatch.context() as patch:
        patch.setattr(postgres_database, "MIGRATIONS", postgres_database.MIGRATIONS[:1])
        async with await (store := PostgresStore(url)).claim("run") as lease:
            await lease.append([START])
        store.close()


class TestEntries(EntriesContract, AcrossProcesses):
    def sql(self, address, statement):
        return sql(address, statement.format("patternry."))

    def trace_of_writes(self, address):
        return sql(address, "SELECT xmin::text, xmax::text FROM patternry.runs")


async def test_reading_entries_makes_no_store(url, store):
    assert await store.entries("") == []
    assert sql(url, "SELECT nspname FROM pg_namespace WHERE nspname = 'patternry'") == []


async def test_a_released_database_is_migrated_whole(url, store, released):
    assert await store.change_entries([Entry(key="key", data={})])
    assert sql(url, "SELECT version FROM patternry.store") == [(2,)]
    assert await store.read("run") == [START] and len(await store.runs()) == 1


async def test_a_user_who_may_not_migrate_is_told_what_to_do(postgres, url, store, released):
    grant = "GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA patternry TO clerk"
    for statement in ("CREATE USER clerk", "GRANT USAGE ON SCHEMA patternry TO clerk", grant):
        sql(url, statement)
    clerks = PostgresStore(postgres.url(user="clerk"))
    with pytest.raises(StoreError, match=r"format 1, and this user may not upgrade .* as the owner"):
        await Direct(model=ScriptedModel([])).arun("Go", store=clerks)
    await store.runs()
    sql(url, grant)
    assert await clerks.change_entries([Entry(key="key", data={})])
    clerks.close()


@pytest.mark.parametrize("meanwhile", ["SELECT 1", "DELETE FROM patternry.entries"])
async def test_a_change_whose_answer_is_lost_is_made_once(url, store, monkeypatch, meanwhile):
    execute, first = postgres_writer.execute, []

    def lose_the_answer(connection, statement, values):
        execute(connection, statement, values)
        monkeypatch.setattr(postgres_writer, "execute", execute)
        sql(url, meanwhile)
        first.append(sql(url, "SELECT key, version FROM patternry.entries"))
        connection.execute("SELECT pg_terminate_backend(pg_backend_pid())")

    monkeypatch.setattr(postgres_writer, "execute", lose_the_answer)
    assert await store.change_entries([Entry(key="key", data={})]) is True
    assert first == [[(entry.key, entry.version) for entry in await store.entries("")]]


async def test_changes_and_a_runs_reads_wait_out_a_restart(postgres, url, store):
    await (runless := PostgresStore(url)).runs()
    async with await store.claim("run"):
        postgres.stop()
        waiting = asyncio.gather(store.entries("inbox/"), runless.change_entries([Entry(key="key", data={})]))
        await asyncio.wait([waiting], timeout=0.3)
        await asyncio.to_thread(postgres.start)
        assert await waiting == [[], True]
    runless.close()


async def test_any_data_is_kept_in_a_latin_1_database(postgres):
    sql(postgres.url(), "CREATE DATABASE latin ENCODING LATIN1 TEMPLATE template0")
    store, data = PostgresStore(postgres.url().removesuffix("postgres") + "latin"), {"链\0": "Café цепь 🚲 \0"}
    assert await store.change_entries([Entry(key="key", data=data)])
    assert [entry.data for entry in await store.entries("k")] == [data]
    store.close()
