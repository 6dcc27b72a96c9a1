"""What every store must do, as tests."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from functools import wraps
from typing import Any

from patternry.core.agents.replay import afork, areplay
from patternry.core.base.errors import RunBusy, RunNotFound, StoreError
from patternry.core.journal.store import Record, Store
from patternry.core.types.tool import tool
from patternry.patterns.reasoning.react import ReAct
from patternry.testing.scripted import ScriptedModel, call

AWKWARD = "Ünï 🚲 \0 \x1b[31m '; DROP TABLE runs; -- \\u0000 % _ \r\n"


def blocking(test: Callable[[Any, Store], Coroutine[Any, Any, None]]) -> Callable[[Any, Store], None]:
    """So that the tests need no pytest plugin."""

    @wraps(test)
    def run(self: Any, store: Store) -> None:
        asyncio.run(test(self, store))

    return run


def _record(seq: int, kind: str = "step", at: float = 1.0, **data: Any) -> Record:
    return Record(seq=seq, kind=kind, key="", at=at, clock=seq / 8, data=data)


def _start(at: float = 1.0, task: str = "Count", agent: str = "clerk") -> Record:
    return _record(0, "start", at, agent=agent, pattern="react", title=task)


def _end(seq: int, status: str, at: float = 2.0, pending: tuple[dict[str, Any], ...] = ()) -> Record:
    return _record(seq, "end", at, status=status, reason="why", usage={"model_calls": 2}, pending=list(pending))


async def _put(store: Store, run_id: str, *records: Record) -> None:
    async with await store.claim(run_id) as lease:
        await lease.append(records)


async def _listed(store: Store, **filters: Any) -> list[str]:
    return [run.run_id for run in await store.runs(**filters)]


async def _refused(error: type[Exception], work: Awaitable[object]) -> None:
    try:
        await work
    except error:
        return
    raise AssertionError(f"{error.__name__} was not raised")


class StoreContract:
    """Subclass it as `TestMyStore`, with a pytest fixture `store` that gives an empty store."""

    @blocking
    async def test_records_come_back_exactly(self, store: Store) -> None:
        data: dict[str, Any]
        data = {"z": AWKWARD, "a": [None, True, 2**70, 0.1, {"": {}}], "long": "x" * 2_000_000}
        records = [_start(at=1700000000.123456, task=AWKWARD), _record(1, value=data)]
        await _put(store, "run", *records)
        assert await store.read("run") == records
        assert list((await store.read("run"))[1].data["value"]) == list(data), "the order of keys is kept"
        assert (await store.summary("run")).task == AWKWARD

    @blocking
    async def test_reading_starts_at_any_record(self, store: Store) -> None:
        records = [_start(), *(_record(seq) for seq in range(1, 6))]
        async with await store.claim("run") as lease:
            for batch in (records[:3], [], records[3:4], records[4:]):
                await lease.append(batch)
            for start in range(8):
                assert await store.read("run", start=start) == records[start:]

    @blocking
    async def test_the_next_owner_gets_the_records_and_goes_on(self, store: Store) -> None:
        await _put(store, "run", _start(), _record(1))
        async with await store.claim("run") as lease:
            assert lease.records == [_start(), _record(1)]
            await lease.append([_record(2)])
            assert len(lease.records) == 2
        assert len(await store.read("run")) == 3

    @blocking
    async def test_a_run_without_records_does_not_exist(self, store: Store) -> None:
        for _ in ("before any claim", "after one"):
            for work in (store.read, store.summary, store.delete):
                await _refused(RunNotFound, work("run"))
            assert await _listed(store) == []
            await _put(store, "run")

    @blocking
    async def test_ids_are_exact(self, store: Store) -> None:
        names = ["run", "RUN", "run ", "../run", "r%n", "'; --", "🚲" * 200]
        for name in names:
            await _put(store, name, _start(task=name))
        assert [(await store.summary(name)).task for name in names] == names
        await _refused(RunNotFound, store.read("run\0\udcff"))

    @blocking
    async def test_one_run_has_one_owner(self, store: Store) -> None:
        claims = await asyncio.gather(*(store.claim("run") for _ in range(5)), return_exceptions=True)
        [lease] = [claim for claim in claims if not isinstance(claim, BaseException)]
        assert sum(isinstance(claim, RunBusy) for claim in claims) == 4
        await lease.append([_start()])
        assert (await store.is_owned("run"), await store.is_owned("other")) == (True, False)
        await _refused(RunBusy, store.delete("run"))
        await lease.release()
        assert not await store.is_owned("run")

    @blocking
    async def test_an_earlier_owner_can_neither_write_nor_free_the_run(self, store: Store) -> None:
        async with await store.claim("run") as earlier:
            await earlier.append([_start()])
        async with await store.claim("run") as later:
            await _refused(RunBusy, earlier.append([_record(1, by="earlier")]))
            await earlier.release()
            await _refused(RunBusy, store.claim("run"))
            await later.append([_record(1, by="later")])
        assert await store.read("run", start=1) == [_record(1, by="later")]

    @blocking
    async def test_an_append_leaves_no_gap_and_replaces_nothing(self, store: Store) -> None:
        async with await store.claim("run") as lease:
            await lease.append([_start(), _record(1)])
            await _refused(StoreError, lease.append([_record(1, again=True), _record(2)]))
            await _refused(StoreError, lease.append([_record(3)]))
        assert await store.read("run") == [_start(), _record(1)]

    @blocking
    async def test_a_cancelled_claim_holds_nothing(self, store: Store) -> None:
        claiming = asyncio.ensure_future(store.claim("run"))
        await asyncio.sleep(0)
        claiming.cancel()
        [outcome] = await asyncio.gather(claiming, return_exceptions=True)
        if not isinstance(outcome, BaseException):
            await outcome.release()
        await _put(store, "run", _start())

    @blocking
    async def test_the_summary_follows_the_records(self, store: Store) -> None:
        await _put(store, "run", _start(), _end(1, "waiting", pending=({"id": "p", "question": "Which?"},)))
        run = await store.summary("run")
        assert (run.agent, run.pattern, run.task, run.started, run.updated) == ("clerk", "react", "Count", 1.0, 2.0)
        assert (run.status, run.reason, run.usage.model_calls, run.pending[0].id) == ("waiting", "why", 2, "p")
        assert await store.runs() == [run]
        await _put(store, "run", _record(2, "resume", 3.0))
        run = await store.summary("run")
        assert (run.status, run.pending, run.started, run.updated) == ("running", [], 1.0, 3.0)

    @blocking
    async def test_runs_are_listed_newest_first_and_filtered(self, store: Store) -> None:
        await _put(store, "b", _start(2.0, "100% STRASSE"), _end(1, "done"))
        await _put(store, "c", _start(3.0, agent="Écrivain"))
        await _put(store, "a-1", _start(1.0), _end(1, "done"))
        assert await _listed(store) == ["c", "b", "a-1"]
        assert (await _listed(store, limit=2), await _listed(store, limit=0)) == (["c", "b"], [])
        assert await _listed(store, status="done") == await _listed(store, before=3.0) == ["b", "a-1"]
        assert await _listed(store, status="done", before=2.0, search="count") == ["a-1"]
        for search, found in {"straße": ["b"], "%": ["b"], "_": [], "éCRI": ["c"], "A-1": ["a-1"], "\0": []}.items():
            assert await _listed(store, search=search) == found, search

    @blocking
    async def test_a_deleted_run_leaves_nothing_behind(self, store: Store) -> None:
        await _put(store, "kept", _start())
        await _put(store, "run", _start(), _record(1))
        await store.delete("run")
        assert await _listed(store) == ["kept"]
        await _put(store, "run", _start(task="Anew"))
        assert await store.read("run") == [_start(task="Anew")]

    def test_many_threads_and_event_loops_share_it(self, store: Store) -> None:
        async def write(run_id: str) -> None:
            async with await store.claim(run_id) as lease:
                for record in [_start(), *(_record(seq, run=run_id) for seq in range(1, 4))]:
                    await lease.append([record])
            assert [record.data["run"] for record in await store.read(run_id, start=1)] == [run_id] * 3

        async def write_many(thread: int) -> None:
            await asyncio.gather(*(write(f"{thread}-{number}") for number in range(10)))

        with ThreadPoolExecutor(4) as threads:
            list(threads.map(lambda thread: asyncio.run(write_many(thread)), range(4)))
        assert len(asyncio.run(store.runs(limit=100))) == 40

    @blocking
    async def test_an_agent_waits_resumes_replays_and_forks(self, store: Store) -> None:
        orders: list[str] = []

        def order(part: str) -> str:
            orders.append(part)
            return AWKWARD

        model = ScriptedModel([call("order", part="chain"), "Ordered.", "Forked."])
        agent = ReAct([tool(order, approval=True)], model=model)
        waiting = await agent.arun("Order a chain", run_id="run", store=store)
        assert (await store.summary("run")).pending == waiting.pending
        assert (await agent.aresume("run", store=store, decisions={waiting.pending[0].id: True})).text == "Ordered."
        assert (await areplay(agent, "run", store=store)).text == "Ordered."
        assert (await afork(agent, "run", at="3", store=store)).text == "Forked."
        assert orders == ["chain"]
