"""What a store that keeps entries must do, as tests."""

from __future__ import annotations

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from patternry.core.journal.store import Entry, Store, read_entry
from patternry.testing.store_contract import AWKWARD, blocking


async def _add(store: Store, *keys: str) -> None:
    assert await store.change_entries([Entry(key=key, data={"was": key}) for key in keys]) is True


async def _keys(store: Store, prefix: str, start: str = "") -> list[str]:
    return [entry.key for entry in await store.entries(prefix, start=start)]


class EntriesContract:
    """Subclass it beside `StoreContract` if your store has `entries` and `change_entries`."""

    @blocking
    async def test_entries_come_back_exactly(self, store: Store) -> None:
        data: dict[str, Any]
        data = {"z": AWKWARD, AWKWARD: [None, True, 2**70, 0.1, {"": {}}], "long": "x" * 2_000_000}
        assert await store.change_entries([Entry(key="full", data=data), Entry(key="empty", data={})])
        empty, full = await store.entries("")
        assert (empty.data, full.data) == ({}, data)
        assert list(full.data or ()) == list(data), "the order of keys is kept"
        assert await store.runs() == []

    @blocking
    async def test_entries_are_found_by_prefix_in_byte_order(self, store: Store) -> None:
        assert await store.entries("") == []
        keys = ["a", "a ", "a%", "a/", "a/10", "a/9", "a/B", "a/_", "a/a", "a/~~", "a0", "a\\", "A/1", "b'; --"]
        await _add(store, *reversed(keys))
        for prefix in ("", "a", "a/", "a%", "a_", "a\\", "A", "a/~", "c", "a\0", "é"):
            for start in ("", "a/9", "a/9\0", "a/é", "z"):
                expected = sorted(key for key in keys if key.startswith(prefix) and key >= start)
                assert await _keys(store, prefix, start) == expected, (prefix, start)

    @blocking
    async def test_a_change_is_made_whole_or_not_at_all(self, store: Store) -> None:
        await _add(store, "a", "b", "c")
        a, b, c = before = await store.entries("")
        sound = [Entry(key="a", data={"n": 1}, version=a.version), Entry(key="b", data=None, version=b.version)]
        sound.append(Entry(key="new", data={}))
        for key, version in [("c", 0), ("c", c.version + 1), ("absent", c.version)]:
            for data in ({"n": 2}, None):
                assert await store.change_entries([*sound, Entry(key=key, data=data, version=version)]) is False
                assert await store.entries("") == before
        assert await store.change_entries(sound) is True
        after = {entry.key: entry.data for entry in await store.entries("")}
        assert after == {"a": {"n": 1}, "c": c.data, "new": {}}
        assert await read_entry(store, "c") == c

    @blocking
    async def test_changing_nothing_succeeds(self, store: Store) -> None:
        assert await store.change_entries([]) is True
        assert await store.change_entries([Entry(key="absent", data=None)]) is True
        assert await store.entries("") == []

    @blocking
    async def test_a_key_never_has_the_same_version_twice(self, store: Store) -> None:
        versions = [0]
        for _ in range(3):
            await _add(store, "key")
            for data in ({"was": "key"}, None):
                versions.append((await read_entry(store, "key")).version)
                assert await store.change_entries([Entry(key="key", data=data, version=versions[-1])])
        assert len(set(versions)) == 7

    @blocking
    async def test_a_change_is_seen_at_once_while_a_run_is_held(self, store: Store) -> None:
        async with await store.claim("run"):
            assert await _keys(store, "") == []
            await _add(store, "key")
            assert await _keys(store, "") == ["key"]

    def test_contending_threads_lose_no_change(self, store: Store) -> None:
        async def count(keys: str) -> None:
            for _ in range(10):
                while True:
                    seen = [await read_entry(store, key) for key in keys]
                    more = [
                        Entry(key=e.key, data={"n": (e.data or {"n": 0})["n"] + 1}, version=e.version) for e in seen
                    ]
                    if await store.change_entries(more):
                        break

        with ThreadPoolExecutor(4) as threads:
            list(threads.map(lambda keys: asyncio.run(count(keys)), ["ab", "ba", "ab", "ba"]))
        assert [entry.data for entry in asyncio.run(store.entries(""))] == [{"n": 40}] * 2
