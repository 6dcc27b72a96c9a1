"""What both SQL stores must do for several processes. A subclass gives the fixtures `store` and `address`."""

import asyncio
from contextlib import ExitStack

import pytest

from benchmarks.cluster.servers import wait_for
from patternry import Entry, RunBusy, StoreError
from tests.durable.helpers import python

LOCK = "\x1fsession/ann"
COUNTS = """
import asyncio, sys
from patternry import Entry, open_store

async def count(store, keys):
    done = 0
    while done < 25:
        seen = {entry.key: entry for entry in await store.entries("")}
        old = [seen.get(key, Entry(key=key, data={"n": 0})) for key in keys]
        more = [Entry(key=e.key, data={"n": e.data["n"] + 1}, version=e.version) for e in old]
        done += await store.change_entries(more)

store = open_store(sys.argv[1])
print("ready"), input()
asyncio.run(count(store, sys.argv[2]))
"""
HOLDS = f"""
import asyncio, sys
from patternry import open_store
store = open_store(sys.argv[1])
asyncio.run(store.claim({LOCK!r}))
print("held"), input()
"""


class AcrossProcesses:
    async def test_processes_share_a_counter(self, store, address):
        with ExitStack() as stack:
            processes = [stack.enter_context(python(COUNTS, address, keys)) for keys in ("abc", "cba", "bca")]
            assert [process.stdout.readline() for process in processes] == ["ready\n"] * 3
            for process in processes:
                print(file=process.stdin, flush=True)
            assert [process.wait() for process in processes] == [0] * 3
        assert [entry.data for entry in await store.entries("")] == [{"n": 75}] * 3

    async def test_a_claim_without_records_is_a_lock(self, store, address):
        with python(HOLDS, address) as holder:
            assert holder.stdout.readline() == "held\n"
            before = self.trace_of_writes(address)
            for _ in range(20):
                with pytest.raises(RunBusy):
                    await store.claim(LOCK)
            assert self.trace_of_writes(address) == before
            assert await store.runs() == []
        await asyncio.to_thread(wait_for, lambda: not asyncio.run(store.is_owned(LOCK)))
        async with await store.claim(LOCK):
            with pytest.raises(RunBusy):
                await store.claim(LOCK)
        assert self.sql(address, "SELECT id FROM {}runs") == []

    @pytest.mark.parametrize("key", ["é", "a\0", "k" * 2601], ids=["accent", "nul", "long"])
    async def test_a_bad_key_is_refused_with_its_whole_change(self, store, key):
        with pytest.raises(StoreError, match="printable ASCII"):
            await store.change_entries([Entry(key="good", data={}), Entry(key=key, data={})])
        assert await store.entries("") == []

    async def test_a_damaged_entry_is_refused(self, store, address):
        await store.change_entries([Entry(key="key", data={})])
        self.sql(address, "UPDATE {}entries SET checksum = 1 RETURNING key")
        with pytest.raises(StoreError, match="'key' is damaged"):
            await store.entries("")
