import lzma
import sqlite3
from pathlib import Path

import pytest

from patternry import Entry
from patternry.stores.sqlite import SQLiteStore
from patternry.testing import FakeProvider, call
from tests.durable.across_processes import AcrossProcesses
from tests.durable.helpers import python
from tests.durable.test_sqlite import sql
from tests.support import patternry, program

HERE = Path(__file__).parent
RELEASED = {
    "format_1": lambda: (HERE / "format_1" / "runs.db").read_bytes(),
    "release_1": lambda: lzma.decompress((HERE / "release_1" / "runs.db.xz").read_bytes()),
}


@pytest.fixture
def address(tmp_path):
    return tmp_path / "runs.db"


@pytest.fixture
def store(address):
    return SQLiteStore(address)


class TestProcesses(AcrossProcesses):
    def sql(self, address, statement):
        return sql(address, statement.format(""))

    def trace_of_writes(self, address):
        return Path(f"{address}-wal").stat().st_size


async def test_reading_entries_makes_no_store(store, tmp_path):
    assert await store.entries("") == []
    assert list(tmp_path.iterdir()) == []


async def test_reads_share_a_connection_while_a_run_is_held(store, monkeypatch):
    opened, connect = [], sqlite3.connect
    async with await store.claim("run"):
        monkeypatch.setattr(sqlite3, "connect", lambda *a, **k: opened.append(a) or connect(*a, **k))
        for _ in range(20):
            assert await store.entries("inbox/") == []
    assert len(opened) == 1


async def test_a_deleted_store_has_no_entries(store, tmp_path):
    await store.change_entries([Entry(key="key", data={})])
    assert await store.entries("")
    for file in tmp_path.iterdir():
        file.unlink()
    assert await store.entries("") == []
    assert await store.change_entries([Entry(key="key", data={})])


@pytest.mark.parametrize("repeats", [1, 5000])
async def test_removed_data_is_in_none_of_the_files(store, tmp_path, repeats):
    def is_on_disk():
        return any(b"private" in file.read_bytes() for file in tmp_path.iterdir())

    async with await store.claim("run"):
        await store.change_entries([Entry(key="private", data={"text": "private" * repeats}), Entry(key="z", data={})])
        [entry] = await store.entries("private")
        assert is_on_disk()
        await store.change_entries([Entry(key=entry.key, data=None, version=entry.version)])
        assert not is_on_disk()


@pytest.mark.parametrize("fixture", RELEASED)
async def test_a_released_file_is_migrated_whole_by_the_first_write(store, address, fixture):
    async def contents():
        return [(run, await store.read(run.run_id)) for run in await store.runs(limit=1000)]

    address.write_bytes(RELEASED[fixture]())
    before = await contents()
    assert before and await store.entries("") == []
    assert sql(address, "PRAGMA user_version") == [(1,)]
    assert await store.change_entries([Entry(key="key", data={})])
    assert sql(address, "PRAGMA user_version") == [(2,)]
    assert await contents() == before and len(await store.entries("")) == 1


READS = """
import asyncio, resource, sys
from patternry import Entry, StoreError, open_store
store = open_store(sys.argv[1])
if sys.argv[2] == "full":
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, -1))
try:
    asyncio.run(store.change_entries([Entry(key="key", data={})]))
except StoreError:
    print(len(asyncio.run(store.runs())), asyncio.run(store.read("done"))[-1].kind, asyncio.run(store.entries("")))
"""


@pytest.mark.parametrize("disk", ["full", "read-only"])
def test_a_released_file_that_cannot_be_migrated_is_still_read(address, tmp_path, disk):
    address.write_bytes(RELEASED["format_1"]())
    wrapper = [program("bwrap"), "--dev-bind", "/", "/", "--ro-bind", tmp_path, tmp_path] if disk == "read-only" else []
    with python(READS, address, disk, wrapper=wrapper) as process:
        assert process.stdout.read() == "6 end []\n"


def test_the_command_line_does_not_say_that_a_deleted_store_kept_the_work(address, tmp_path):
    def delete_the_store(_):
        address.unlink()
        return "391"

    with FakeProvider([call("calculator", expression="17 * 23"), delete_the_store]) as provider:
        env = {"OPENAI_BASE_URL": provider.url, "PATTERNRY_MODEL": "openai:fake"}
        done = patternry("run", "Go", "--tools", "calculator", "--store", str(address), cwd=tmp_path, env=env)
    assert "was deleted" in done.stderr and "is kept" not in done.stderr
