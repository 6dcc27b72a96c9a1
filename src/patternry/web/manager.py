"""Works on runs in the background: starts, resumes, cancels and recovers them."""

from __future__ import annotations

import asyncio
import logging
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from patternry.cluster import Cluster
from patternry.core.agents.life_cycle import Host, launch
from patternry.core.agents.options import RunOptions
from patternry.core.agents.resume import mark_ended
from patternry.core.base.errors import PatternryError, RunBusy, RunNotFound, StoreError
from patternry.core.journal.recording import Recording
from patternry.core.journal.store import Store
from patternry.core.journal.writer import Journal
from patternry.core.steps.approval import take_decisions
from patternry.core.types.events import Event, Listener
from patternry.core.types.limits import Limits
from patternry.core.types.messages import Task
from patternry.core.types.result import Decision, Pending
from patternry.core.types.signals import Suspended
from patternry.web.chat.wishes import Wishes
from patternry.web.feed import MAX_BYTES, Feed
from patternry.web.guards import Refusal
from patternry.web.inflight import Note, Notes
from patternry.web.library import Built, Library

log = logging.getLogger("patternry")
_KEPT_FEEDS = 100
_DRAIN_SECONDS = 3
_RETRY_SECONDS = 1


@dataclass
class Live:
    """A run that this server is working on."""

    note: Note
    feed: Feed = field(default_factory=Feed)
    begun: asyncio.Event = field(default_factory=asyncio.Event)
    """Set once the run is in the store, or has failed to get there."""
    pending: dict[str, Pending] = field(default_factory=dict)
    watcher: Listener | None = None
    handover: threading.Event = field(default_factory=threading.Event)
    """Once it is set, calls in flight finish, and the run is left unfinished in the store."""
    error: Exception | None = None
    task: asyncio.Task[None] = field(init=False)

    def hear(self, event: Event) -> None:
        self.begun.set()
        if event.kind == "waiting":
            self.pending[event.data["pending"].id] = event.data["pending"]
        self.feed.add(msgspec.structs.asdict(event) | {"at": time.time()})
        if self.watcher:
            self.watcher(event)

    def answer(self, pending: Pending) -> Decision | None:
        return self.note.decisions.get(pending.id)


class Manager:
    def __init__(self, store: Store, library: Library, folder: Path, max_runs: int, deps: Any = None) -> None:
        self.store, self.max_runs = store, max_runs
        self.live: dict[str, Live] = {}
        self._library, self._deps = library, deps
        self.stopping = False
        self._notes = Notes(folder)
        self._finished: dict[str, tuple[float, Feed]] = {}
        self._recovery: asyncio.Task[None] | None = None

    def feed(self, run_id: str, updated: float) -> Feed | None:
        """The events of the run's latest stretch, if this server worked on it. `updated` is the store's time."""
        if run_id in self.live:
            return self.live[run_id].feed
        ended, feed = self._finished.get(run_id, (0.0, None))
        return feed if updated <= ended else None

    async def is_active(self, run_id: str) -> bool:
        return run_id in self.live or await self.store.is_owned(run_id)

    def undecided(self, run_id: str, requests: Sequence[Pending]) -> list[Pending]:
        held = self.live[run_id].note.decisions if run_id in self.live else {}
        return [pending for pending in requests if pending.id not in held]

    def require_room(self) -> None:
        if self.stopping:
            raise Refusal(503, "The server is stopping.", retry_after="5")
        if len(self.live) >= self.max_runs:
            message = f"{self.max_runs} runs are in progress, the most that --max-runs allows. Try again shortly."
            raise Refusal(429, message, retry_after="2")

    async def start(
        self,
        run_id: str,
        built: Built,
        task: Task,
        limits: Limits | None = None,
        watcher: Listener | None = None,
    ) -> Live:
        """Returns once the run is in the store."""
        live = self._spawn(Note(run_id), built, task, limits)
        live.watcher = watcher
        return await self._begun(live)

    async def resume(
        self, run_id: str, decisions: Mapping[str, bool | str], limits: Limits | None = None, agent: str | None = None
    ) -> None:
        """Decisions for a run that is working are held until it asks, so nobody waits for its other branches."""
        past = Recording(await self.store.read(run_id))
        if cluster := Cluster._of_run(self.store, past.metadata):
            if agent:
                raise Refusal(409, "A cluster's run goes on with its workers' agent. To use another, fork it.")
            await cluster.aresume(run_id, decisions=decisions, limits=limits)
            return
        take_decisions(Journal(past, None), decisions)  # refuses a wrong one, and writes nothing
        if (live := self.live.get(run_id)) and decisions and limits is None and agent is None:
            for name, decision in decisions.items():
                if live.note.decisions.get(name, decision) != decision:
                    raise Refusal(409, f"Request {name} was already decided.")
            live.note.decisions.update(decisions)
            self._notes.keep(live.note)
            return
        await self._begun(self._spawn(Note(run_id, dict(decisions)), self.rebuild(past, agent), None, limits))

    def rebuild(self, past: Recording, agent: str | None, model: str | None = None) -> Built:
        built = self._library.with_model(self._library.rebuild(past, agent), model)
        return Wishes.of_run(past.metadata).applied_to(built)

    async def cancel(self, run_id: str) -> None:
        if live := self.live.get(run_id):
            await live.begun.wait()
            live.handover.clear()  # so that it records its own ending
            live.task.cancel()
            await asyncio.wait([live.task])
        if cluster := Cluster._of_run(self.store, Recording(await self.store.read(run_id)).metadata):
            await cluster.acancel(run_id)
            return
        async with await self.store.claim(run_id) as lease:
            await mark_ended(run_id, lease)
        self._notes.drop(run_id)

    async def delete(self, run_id: str) -> None:
        await self.store.delete(run_id)
        self._finished.pop(run_id, None)
        self._notes.drop(run_id)

    def recover(self) -> None:
        """Go on with the runs that were in flight when the server last stopped. Only the first call acts."""
        self._recovery = self._recovery or asyncio.create_task(self._recover(self._notes.all()))

    async def _recover(self, notes: list[Note]) -> None:
        while notes := [note for note in notes if not await self._take_up(note)]:
            await asyncio.sleep(_RETRY_SECONDS)

    async def _take_up(self, note: Note) -> bool:
        """False if it is too early: the store is away, there is no room, or the last process still holds the run."""
        if note.run_id in self.live:
            return True
        try:
            status = (await self.store.summary(note.run_id)).status
            if status != "running" and not (status == "waiting" and note.decisions):
                self._notes.drop(note.run_id)
            elif len(self.live) >= self.max_runs or await self.store.is_owned(note.run_id):
                return False
            else:
                await self.resume(note.run_id, note.decisions)
        except RunNotFound:
            pass  # it is in the store of another server that shares this folder
        except StoreError:
            return False
        except (PatternryError, Refusal) as error:
            log.warning("Run %r could not go on: %r", note.run_id, str(error))
        return True

    async def stop(self) -> None:
        """Leave every run unfinished in the store, for `recover`. Calls in flight get a moment to finish."""
        self.stopping = True
        for live in self.live.values():
            live.handover.set()
        if self._recovery:
            self._recovery.cancel()
        tasks = [live.task for live in self.live.values()]
        if tasks:
            await asyncio.wait(tasks, timeout=_DRAIN_SECONDS)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _spawn(self, note: Note, built: Built, task: Task | None, limits: Limits | None) -> Live:
        if note.run_id in self.live:
            raise RunBusy(f"Run {note.run_id!r} is running. Wait for it to stop, or cancel it.")
        self.require_room()
        self._notes.keep(note)
        live = self.live[note.run_id] = Live(note)
        options = RunOptions(
            store=self.store, limits=limits, metadata=built.metadata, approve=live.answer, deps=self._deps
        )
        live.task = asyncio.create_task(self._work(live, built, task, options))
        return live

    async def _begun(self, live: Live) -> Live:
        await live.begun.wait()
        if live.error and not live.feed.size:
            raise live.error
        return live

    async def _work(self, live: Live, built: Built, task: Task | None, options: RunOptions) -> None:
        run_id, decisions = live.note.run_id, dict(live.note.decisions)
        host = Host(listener=live.hear, handover=live.handover)
        is_left = False
        try:
            while True:
                result = await launch(built.agent, task, run_id, decisions, options, host)
                asked = {pending.id for pending in result.pending}
                decisions = {name: value for name, value in live.note.decisions.items() if name in asked}
                if not decisions:
                    break
                live.feed.add({"kind": "reset"})  # the steps so far are about to be told again
        except Suspended:
            is_left = True
        except Exception as error:
            live.error = error
            if live.begun.is_set() and not self.stopping:
                log.warning("Run %r failed: %r", run_id, str(error), exc_info=not isinstance(error, PatternryError))
        finally:
            del self.live[run_id]
            live.begun.set()
            live.feed.close()
            if not (self.stopping or is_left or isinstance(live.error, RunBusy)):
                self._notes.drop(run_id)
                self._keep_feed(run_id, live.feed)

    def _keep_feed(self, run_id: str, feed: Feed) -> None:
        """A short run may be over before its first watcher connects."""
        kept = self._finished
        kept.pop(run_id, None)
        kept[run_id] = (time.time(), feed)
        while len(kept) > _KEPT_FEEDS or sum(feed.size for _, feed in kept.values()) > 2 * MAX_BYTES:
            del kept[next(iter(kept))]
