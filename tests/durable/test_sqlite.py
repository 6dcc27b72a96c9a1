import asyncio
import os
import signal
import sqlite3
import stat
from contextlib import ExitStack, closing

import pytest

from patternry import ReAct, RunBusy, RunNotFound, StoreError, open_store, replay
from patternry.stores import sqlite_file
from patternry.stores.sqlite import SQLiteStore
from patternry.testing import ScriptedModel, call
from tests.durable.helpers import counter, python, trace_of
from tests.support import program


def listed(store):
    return {run.run_id: run.status for run in asyncio.run(open_store(store).runs(limit=1000))}


def size_of(store):
    SQLiteStore(store).close()
    return store.stat().st_size


def sql(store, statement, *values):
    with closing(sqlite3.connect(store, isolation_level=None)) as connection:
        return connection.execute(statement, values).fetchall()


def test_only_its_owner_can_read_the_store(tmp_path):
    store, modes = tmp_path / "new" / "runs.db", {}

    def look() -> str:
        modes.update({path.name: stat.S_IMODE(path.stat().st_mode) for path in [store.parent, *store.parent.iterdir()]})
        return ""

    before = os.umask(0)
    try:
        ReAct([look], model=ScriptedModel([call("look"), "Seen."])).run("Look", store=store)
    finally:
        os.umask(before)
    assert modes == {"new": 0o700} | {f"runs.db{suffix}": 0o600 for suffix in ("", "-wal", "-shm", "-owners")}


def test_commits_are_fully_synced_to_a_write_ahead_log(store):
    with closing(sqlite_file.connect_to_write(store)) as connection:
        settings = [connection.execute(f"PRAGMA {name}").fetchone()[0] for name in ("journal_mode", "synchronous")]
    assert settings == ["wal", 2]


async def test_concurrent_runs_share_commits(store, monkeypatch):
    statements, connect = [], sqlite_file.connect_to_write

    def traced(path):
        (connection := connect(path)).set_trace_callback(statements.append)
        return connection

    monkeypatch.setattr(sqlite_file, "connect_to_write", traced)
    results = await asyncio.gather(*(counter(3).arun("Count", store=store) for _ in range(100)))
    assert {result.text for result in results} == {"done 3"}
    assert 0 < statements.count("COMMIT") < sum("INTO batches" in statement for statement in statements) / 3


async def test_the_event_loop_runs_on_while_the_store_waits_for_a_lock(store):
    await counter(0).arun("Count", store=store)
    with closing(sqlite3.connect(store, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        blocked = asyncio.create_task(counter(1).arun("Count", store=store))
        assert (await counter(20).arun("Count")).text == "done 20"
        assert len(await SQLiteStore(store).runs()) == 1
        assert not blocked.done()
    assert (await blocked).text == "done 1"


def test_several_processes_write_to_one_new_file(store):
    code = """
import sys
from tests.durable.helpers import counter
print("ready"), input()
for number in range(10):
    counter(3).run("Count", store=sys.argv[1], run_id=f"{sys.argv[2]}-{number}")
"""
    with ExitStack() as stack:
        processes = [stack.enter_context(python(code, store, name)) for name in "abc"]
        assert [process.stdout.readline() for process in processes] == ["ready\n"] * 3
        for process in processes:
            print(file=process.stdin, flush=True)
        assert [process.wait() for process in processes] == [0] * 3
    assert listed(store) == {f"{name}-{number}": "done" for name in "abc" for number in range(10)}


HANGS = """
import sys, time
from patternry import ReAct
from patternry.testing import ScriptedModel, call

def wait() -> str:
    print("waiting")
    time.sleep(600)

try:
    ReAct([wait], model=ScriptedModel([call("wait")])).run("Wait", store=sys.argv[1], run_id="run")
except KeyboardInterrupt:
    print("interrupted")
"""


@pytest.mark.parametrize(("blow", "status"), [(signal.SIGKILL, "running"), (signal.SIGINT, "cancelled")])
def test_a_live_owner_keeps_its_run_and_a_dead_one_loses_it_at_once(store, blow, status):
    def wait() -> str:
        return "waited"

    agent = ReAct([wait], model=ScriptedModel([lambda request: request.messages[-1].text]))
    with python(f"import signal; signal.signal(2, signal.default_int_handler){HANGS}", store) as owner:
        assert owner.stdout.readline() == "waiting\n"
        with pytest.raises(RunBusy, match="is running"):
            agent.resume("run", store=store)
        with pytest.raises(RunBusy):
            asyncio.run(SQLiteStore(store).delete("run"))
        assert asyncio.run(SQLiteStore(store).is_owned("run"))
        owner.send_signal(blow)
        owner.wait()
    assert listed(store) == {"run": status}
    result = agent.resume("run", store=store)
    assert (result.text, result.usage.model_calls, result.usage.tool_calls) == ("waited", 2, 1)


def test_a_forked_child_uses_the_store_beside_its_parent(store):
    code = """
import os, sys
from tests.durable.helpers import counter
counter(1).run("Count", store=sys.argv[1], run_id="before")
child = os.fork()
counter(5).run("Count", store=sys.argv[1], run_id="parent" if child else "child")
child and os.waitpid(child, 0)
"""
    with python(code, store) as process:
        assert process.wait() == 0
    assert listed(store) == dict.fromkeys(["before", "parent", "child"], "done")


def test_twice_the_steps_take_twice_the_space_and_deleting_gives_it_back(tmp_path):
    short, long = tmp_path / "short.db", tmp_path / "long.db"
    counter(100, padding=1000).run("Count", store=short)
    counter(200, padding=1000).run("Count", store=long, run_id="run")
    assert 1.7 < size_of(long) / size_of(short) < 2.1
    asyncio.run(SQLiteStore(long).delete("run"))
    assert size_of(long) < 50_000
    assert b"....." not in long.read_bytes()


FILLS_THE_DISK = """
import asyncio, os, resource, shutil, sys
from patternry import StoreError
from patternry.stores.sqlite import SQLiteStore
from tests.durable.helpers import counter, trace_of

store, filler, log = f"{sys.argv[1]}/runs.db", f"{sys.argv[1]}/filler", []
counter(1).run("Count", store=store, run_id="earlier")
SQLiteStore(store).close()
if sys.argv[2] == "quota":
    resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, -1))
else:
    with open(filler, "wb") as file:
        file.write(bytes(shutil.disk_usage(sys.argv[1]).free - 360_000))
agent = counter(40, log, padding=3000)
try:
    agent.run("Count", store=store, run_id="run")
except StoreError as error:
    print(error)
    assert error.result.status == "failed" and 0 < len(log) < 40
SQLiteStore(store).close()
assert trace_of(store, "earlier").result.text == "done 1"
assert trace_of(store, "run").result.usage.tool_calls == len(log)
resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1)) if sys.argv[2] == "quota" else os.remove(filler)
print(agent.resume("run", store=store).text)
assert set(log) == set(range(1, 41)) and len(log) <= 41
"""


@pytest.mark.parametrize("cause", ["quota", "small disk"])
def test_a_full_disk_stops_the_run_and_loses_nothing(tmp_path, cause):
    disk = ["--dev-bind", "/", "/", "--size", "8000000", "--tmpfs", tmp_path]
    wrapper = [program("bwrap"), *disk] if cause == "small disk" else []
    with python(FILLS_THE_DISK, tmp_path, cause, wrapper=wrapper) as process:
        error, answer = process.stdout.read().splitlines()
        assert process.wait() == 0
    assert "runs.db is full" in error and "Free some space, then resume" in error
    assert answer == "done 40"


def test_a_locked_file_stops_the_run_and_stays_readable(store, monkeypatch):
    monkeypatch.setattr(sqlite_file, "PATIENCE", 0.05)
    other = []

    def lock() -> str:
        if not other:
            other.append(sqlite3.connect(store, isolation_level=None, check_same_thread=False))
            other[0].execute("BEGIN IMMEDIATE")
        return "locked"

    agent = ReAct([lock], model=ScriptedModel([call("lock"), "Done."]))
    with pytest.raises(StoreError, match="locked by another program"):
        agent.run("Lock it", store=store, run_id="run")
    assert trace_of(store, "run").result.usage.model_calls == 1
    other[0].close()
    assert agent.resume("run", store=store).text == "Done."


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE batches SET records = CAST(replace(records, 'done 2', 'done 3') AS BLOB) WHERE run = 1",
        "DELETE FROM batches WHERE rowid = 3",
        "DELETE FROM batches WHERE run = 1",
    ],
)
def test_a_damaged_run_is_refused_and_the_others_are_not(store, damage):
    for name in ("damaged", "sound"):
        counter(2).run("Count", store=store, run_id=name)
    sql(store, damage)
    for use in (lambda: trace_of(store, "damaged"), lambda: counter(2).run("Count", run_id="damaged", store=store)):
        with pytest.raises(StoreError, match="'damaged' is damaged"):
            use()
    assert replay(counter(2), "sound", store=store).text == "done 2"
    asyncio.run(SQLiteStore(store).delete("damaged"))
    assert listed(store) == {"sound": "done"}


def test_damage_to_any_page_gives_a_clear_error_or_the_right_run(store, tmp_path):
    counter(8, padding=500).run("Count", store=store, run_id="run")
    whole, sound, refused = size_of(store), trace_of(store, "run").to_dict(), 0
    data = store.read_bytes()
    copies = [data[:at] + b"\xa5" * 300 + data[at + 300 :] for at in range(0, whole - 300, 2048)]
    for number, damaged in enumerate([*copies, data[: whole // 2], data[:-100]]):
        (copy := tmp_path / f"{number}.db").write_bytes(damaged)
        try:
            assert trace_of(copy, "run").to_dict() == sound
        except StoreError as error:
            refused += 1
            assert "damaged" in str(error)
        assert copy.read_bytes() == damaged
    assert refused > 10


def test_a_file_that_is_no_store_is_refused_and_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("Buy chain oil.\n" * 50)
    sql(tmp_path / "shop.db", "CREATE TABLE runs (miles)")
    (tmp_path / "folder").mkdir()
    before = {path: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()}
    advice = {
        "notes.txt": "is not a SQLite database",
        "shop.db": "another program's database",
        "folder": "is a folder",
        "notes.txt/runs.db": "Cannot use",
    }
    for name, words in advice.items():
        with pytest.raises(StoreError, match=words):
            counter(1).run("Count", store=tmp_path / name)
    assert {path: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()} == before


def test_a_mistyped_path_makes_no_store(store):
    with pytest.raises(RunNotFound, match=r"runs\.db"):
        counter(1).resume("run", store=store)
    assert listed(store) == {}
    assert list(store.parent.iterdir()) == []


def test_a_newer_format_is_refused(store):
    counter(1).run("Count", store=store, run_id="run")
    before = size_of(store)
    sql(store, "PRAGMA user_version = 99")
    for use in (lambda: listed(store), lambda: counter(1).run("Count", store=store)):
        with pytest.raises(StoreError, match=r"format 99, newer than .* Upgrade"):
            use()
    assert (size_of(store), sql(store, "PRAGMA user_version")) == (before, [(99,)])


def test_a_run_in_a_newer_format_is_refused(store, monkeypatch):
    monkeypatch.setattr("patternry.core.agents.resume.FORMAT", 99)
    counter(1).run("Count", store=store, run_id="run")
    with pytest.raises(StoreError, match="format 99"):
        counter(1).resume("run", store=store)


def test_an_older_file_is_migrated_whole_or_not_at_all(store, monkeypatch):
    counter(1).run("Count", store=store, run_id="run")
    SQLiteStore(store).close()
    released, change = sqlite_file.MIGRATIONS, "CREATE TABLE later (x)"
    monkeypatch.setattr(sqlite_file, "MIGRATIONS", [*released, [change, "nonsense"]])
    with pytest.raises(StoreError):
        counter(1).run("Count", store=store)
    monkeypatch.setattr(sqlite_file, "MIGRATIONS", [*released, [change]])
    assert counter(1).run("Count", store=store).text == counter(1).resume("run", store=store).text == "done 1"
    assert sql(store, "PRAGMA user_version") == [(len(released) + 1,)]
    assert sql(store, "SELECT * FROM later") == []
