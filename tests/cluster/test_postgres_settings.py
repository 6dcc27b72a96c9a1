import asyncio
import threading

import pytest

from benchmarks.cluster.servers import sql
from patternry import Direct, ReAct, StoreError, open_store
from patternry.stores.postgres import PostgresStore
from patternry.testing import ScriptedModel, call


@pytest.fixture
def database(postgres):
    """Makes another database on the server, and gives its address."""

    def make(options=""):
        sql(postgres.url(), f"CREATE DATABASE other {options}")
        return address

    address = postgres.url().removesuffix("postgres") + "other"
    yield make
    open_store(address).close()
    sql(postgres.url(), "DROP DATABASE other WITH (FORCE)")


def set_read_only(postgres, value):
    sql(postgres.url(), f"ALTER DATABASE other SET default_transaction_read_only = {value}")
    sql(postgres.url(), "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = 'other'")


@pytest.mark.parametrize("when", ["before the run", "in a tool"])
def test_a_run_waits_while_the_database_is_read_only(postgres, database, when):
    url, calls = database(), []
    asyncio.run(open_store(url).runs())
    promotion = threading.Timer(0.6, set_read_only, [postgres, "off"])

    def fail_over():
        set_read_only(postgres, "on")
        promotion.start()

    def pay() -> str:
        calls.append(when == "in a tool" and fail_over())
        return "paid"

    if when == "before the run":
        fail_over()
    try:
        result = ReAct([pay], model=ScriptedModel([call("pay"), "Done."])).run("Go", store=url)
    finally:
        promotion.join()
    assert (result.text, len(calls)) == ("Done.", 1)


def test_a_database_that_stays_read_only_can_be_read_and_says_why_it_refuses(postgres, database):
    store, agent = PostgresStore(database(), patience=0.2), Direct(model=ScriptedModel(lambda _: "Done."))
    agent.run("Go", store=store)
    set_read_only(postgres, "on")
    with pytest.raises(StoreError, match="is read-only"):
        agent.run("Go", store=store)
    assert len(asyncio.run(store.runs())) == 1
    store.close()


@pytest.mark.parametrize(("setting", "used"), [("off", "on"), ("remote_apply", "remote_apply")])
def test_commits_are_synchronous_whatever_the_database_says(postgres, database, setting, used):
    url = database()
    sql(postgres.url(), f"ALTER DATABASE other SET synchronous_commit = {setting}")
    asyncio.run(open_store(url).runs())
    sql(url, "ALTER TABLE patternry.batches ADD setting text DEFAULT current_setting('synchronous_commit')")
    Direct(model=ScriptedModel(["Done."])).run("Go", store=url)
    assert sql(url, "SELECT DISTINCT setting FROM patternry.batches") == [(used,)]


@pytest.mark.parametrize("encoding", ["LATIN1", "WIN1251", "SQL_ASCII"])
def test_any_text_is_kept_whatever_the_databases_encoding(database, encoding):
    url, text = database(f"ENCODING {encoding} TEMPLATE template0"), "Café 链条 цепь 🚲"
    agent = Direct(model=ScriptedModel([text]))
    agent.run(text, store=url, run_id=text)
    [found] = asyncio.run(open_store(url).runs(search="链条"))
    assert (found.run_id, found.task, agent.resume(text, store=url).text) == (text, text, text)
