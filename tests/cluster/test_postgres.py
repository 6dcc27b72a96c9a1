import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.cluster.servers import free_port, sql, wait_for
from patternry import ConfigError, Direct, ReAct, RunBusy, StoreError
from patternry.core.journal.store import Record
from patternry.stores import postgres_database
from patternry.stores.postgres import PostgresStore
from patternry.testing import ScriptedModel, StoreContract, call

START = Record(seq=0, kind="start", key="", at=1.0, clock=0.0, data={"agent": "a", "pattern": "p", "title": "t"})


def step(seq, **data):
    return Record(seq=seq, kind="step", key="", at=1.0, clock=0.0, data=data)


@pytest.fixture
def store(url):
    yield (store := PostgresStore(url))
    store.close()


class TestPostgres(StoreContract):
    pass


async def test_a_run_is_free_once_its_owner_dies(url, store):
    script = "import asyncio, sys, patternry.stores.postgres as p; asyncio.run(p.open_store(sys.argv[1]).claim('run'))"
    command = [sys.executable, "-uc", f"{script}; print(); input()", url]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as owner:
        assert owner.stdout.readline()
        with pytest.raises(RunBusy):
            await store.claim("run")
        owner.kill()
    await asyncio.to_thread(wait_for, lambda: not asyncio.run(store.is_owned("run")))
    async with await store.claim("run") as lease:
        await lease.append([START])


@pytest.mark.parametrize("same_process", [False, True])
async def test_an_owner_that_was_taken_over_cannot_write_or_take_the_run_back(url, store, same_process):
    other = store if same_process else PostgresStore(url)
    frozen = await store.claim_for_cluster("run", rank=1)
    await frozen.append([START])
    with pytest.raises(RunBusy):
        await other.claim_for_cluster("run", rank=2)
    async with await other.claim_for_cluster("run", rank=2, take_over=True) as lease:
        with pytest.raises(RunBusy, match="another owner"):
            await frozen.append([step(1, by="frozen")])
        await frozen.release()
        with pytest.raises(RunBusy):
            await store.claim_for_cluster("run", rank=1, take_over=True)
        await lease.append([step(1, by="new")])
    assert await store.read("run") == [START, step(1, by="new")]


async def test_a_queued_run_counts_as_owned(store):
    async with await store.claim_for_cluster("run") as lease:
        await lease.append([START])
    assert await store.is_owned("run")
    for work in (store.claim, store.delete):
        with pytest.raises(RunBusy):
            await work("run")


async def test_concurrent_runs_share_commits_and_connections(url):
    store = PostgresStore(f"{url}?application_name=counted")
    leases = [await store.claim(str(number)) for number in range(100)]
    await asyncio.gather(*(lease.append([START]) for lease in leases))
    await asyncio.gather(*(store.read(str(number)) for number in range(100)))
    [(commits,)] = sql(url, "SELECT count(DISTINCT xmin::text) FROM patternry.batches")
    [(connections,)] = sql(url, "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'counted'")
    await asyncio.gather(*(lease.release() for lease in leases))
    assert commits < 50 and 2 <= connections <= 5


async def test_one_refused_write_does_not_fail_its_group(url, store):
    leases = [await store.claim(str(number)) for number in range(20)]
    sql(url, "ALTER TABLE patternry.runs ADD CHECK (id <> '7' OR summary IS NULL)")
    outcomes = await asyncio.gather(*(lease.append([START]) for lease in leases), return_exceptions=True)
    await asyncio.gather(*(lease.release() for lease in leases))
    assert [number for number, outcome in enumerate(outcomes) if outcome] == [7]


def test_a_run_waits_out_a_restart_and_repeats_nothing(postgres, url):
    calls = []
    with ThreadPoolExecutor() as pool:

        def crash() -> str:
            postgres.stop()
            calls.append(pool.submit(postgres.start))
            return "crashed"

        result = ReAct([crash], model=ScriptedModel([call("crash"), "Done."])).run("Go", store=url)
    assert (result.text, len(calls)) == ("Done.", 1)
    assert asyncio.run(PostgresStore(url).summary(result.run_id)).status == "done"


async def test_a_long_absence_is_a_clear_error_and_loses_nothing(postgres, url):
    store = PostgresStore(url, patience=0.2)
    lease, kept = await store.claim("run"), await store.claim("kept")
    await lease.append([START])
    await store.read("run")
    postgres.stop()
    try:
        with pytest.raises(StoreError, match=r"Cannot reach the database at postgresql://127\.0\.0\.1"):
            await lease.append([step(1)])
        await lease.release()
    finally:
        postgres.start()
    assert await store.read("run") == [START]
    await asyncio.to_thread(wait_for, lambda: asyncio.run(store.is_owned("kept")))
    await asyncio.to_thread(wait_for, lambda: not asyncio.run(store.is_owned("run")))
    await kept.release()


@pytest.mark.parametrize("password", ["hunter2", "a@hunter2", "hunter2/a", "1/hunter2", "%hunter2"])
def test_errors_never_repeat_the_password(password):
    with pytest.raises((StoreError, ConfigError), match=r"Cannot reach|cannot be read") as caught:
        Direct(model=ScriptedModel([])).run("Go", store=f"postgresql://localhost:{password}@127.0.0.1:{free_port()}/a")
    assert "hunter2" not in str(caught.value)


def test_many_processes_may_set_up_and_migrate_at_once(url, monkeypatch):
    def first_use(_):
        return asyncio.run(PostgresStore(url).identity())

    with ThreadPoolExecutor(6) as pool:
        assert len(set(pool.map(first_use, range(6)))) == 1
        old, addition = postgres_database.MIGRATIONS, "ALTER TABLE patternry.runs ADD note text"
        monkeypatch.setattr(postgres_database, "MIGRATIONS", [*old, f"{addition}; SELECT 1 / 0"])
        with pytest.raises(StoreError, match="division by zero"):
            first_use(None)
        monkeypatch.setattr(postgres_database, "MIGRATIONS", [*old, addition])
        list(pool.map(first_use, range(6)))
    monkeypatch.setattr(postgres_database, "MIGRATIONS", old)
    with pytest.raises(StoreError, match="Upgrade Patternry"):
        first_use(None)


async def test_a_user_needs_only_its_own_schema(postgres, url):
    sql(url, "CREATE USER modest")
    store = PostgresStore(postgres.url(user="modest"))
    with pytest.raises(StoreError, match="permission denied"):
        await store.runs()
    sql(url, "CREATE SCHEMA patternry AUTHORIZATION modest")
    assert await store.runs() == []


async def test_damage_is_noticed(url, store):
    async with await store.claim("run") as lease:
        await lease.append([START])
    sql(url, "UPDATE patternry.batches SET records = set_byte(records, 3, 0)")
    with pytest.raises(StoreError, match="damaged"):
        await store.read("run")
