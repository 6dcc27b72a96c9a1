"""Works on runs in the background: starts, resumes, cancels and recovers them."""

from __future__ import annotations

import asyncio
import logging
import threading
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec

from patternry.cluster import Cluster
from patternry.cluster.decisions import packed, redactions_of, unpacked
from patternry.cluster.turns import FollowUp, follow_up_of
from patternry.core.agents.life_cycle import Host, launch
from patternry.core.agents.options import RunOptions
from patternry.core.agents.replay import copy_until
from patternry.core.agents.resume import mark_ended, record_decisions
from patternry.core.agents.sending import deliver, stored_redactions
from patternry.core.base.errors import ConfigError, PatternryError, RunBusy, RunNotFound, StoreError
from patternry.core.journal.recording import Recording
from patternry.core.journal.store import Store
from patternry.core.journal.trace import usage_under
from patternry.core.journal.writer import Journal
from patternry.core.runtime.hooks import Hooks
from patternry.core.steps.approval import decision_data, is_same_decision, pass_on, take_decisions
from patternry.core.types.budget import Budget, budget_from
from patternry.core.types.events import Event, Listener
from patternry.core.types.limits import Limits
from patternry.core.types.messages import Task
from patternry.core.types.result import Decision, Pending, Result
from patternry.core.types.signals import Suspended
from patternry.web.chat.wishes import Wishes
from patternry.web.feed import MAX_BYTES, Feed
from patternry.web.guards import Refusal
from patternry.web.inflight import Note, Notes
from patternry.web.library import Built, Library
from patternry.web.locks import Locks
from patternry.web.own_folder import OwnFolder

log = logging.getLogger("patternry")
_KEPT_FEEDS = 100
_DRAIN_SECONDS = 3
_RETRY_SECONDS = 1
_STOPPED = {"cancelled": "was cancelled", "failed": "has failed"}


@dataclass
class Live:
    """A run that this server is working on."""

    note: Note
    session: str | None = None
    after: str | None = None
    """The run whose unread messages started this one. Its note is kept until this one needs it no more."""
    replaces: Note | None = None
    """The note that the run had before. It is put back if this attempt to go on is refused."""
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
        return unpacked(self.note.decisions).get(pending.id)


def _are_denials(past: Recording, decisions: Mapping[str, Decision]) -> bool:
    calls = {request.id for request in past.open_requests if request.question is None}
    return all(name in calls and decision_data(each)["value"] is not True for name, each in decisions.items())


def _check_for_cluster(past: Recording, limits: Limits | None, *, changes_agent: bool) -> None:
    if changes_agent:
        raise Refusal(409, "A cluster's run goes on with its workers' agent. To use another, fork it.")
    is_new = limits and limits.usd is not None and past.settings["limits"].get("usd") is None
    if is_new and usage_under(past, "").unpriced_calls:  # only the workers have the models to ask
        raise ConfigError("A dollar limit needs prices, and some of this run's calls had none. Limit tokens instead.")


class Manager:
    def __init__(
        self,
        store: Store,
        library: Library,
        folder: Path,
        max_runs: int,
        deps: Any = None,
        budget: Budget | None = None,
    ) -> None:
        self.store, self.max_runs = store, max_runs
        self.live: dict[str, Live] = {}
        self._library, self._deps, self._budget = library, deps, budget
        self._sessions, self._runs = Locks(), Locks()
        self.stopping = False
        self._notes = Notes(folder)
        self._finished: dict[str, tuple[float, Feed]] = {}
        self._has_recovered = False
        self._recoveries: set[asyncio.Task[None]] = set()

    def feed(self, run_id: str, updated: float) -> Feed | None:
        """The events of the run's latest stretch, if this server worked on it. `updated` is the store's time."""
        if run_id in self.live:
            return self.live[run_id].feed
        ended, feed = self._finished.get(run_id, (0.0, None))
        return feed if updated <= ended else None

    async def is_active(self, run_id: str) -> bool:
        return run_id in self.live or await self.store.is_owned(run_id)

    def held(self, run_id: str) -> dict[str, Decision]:
        return unpacked(self.live[run_id].note.decisions) if run_id in self.live else {}

    def undecided(self, run_id: str, requests: Sequence[Pending]) -> list[Pending]:
        held = self.held(run_id)
        return [pending for pending in requests if pending.id not in held]

    def require_room(self) -> None:
        if self.stopping:
            raise Refusal(503, "The server is stopping.", retry_after="5")
        if len(self.live) >= self.max_runs:
            message = f"{self.max_runs} runs are in progress, the most that --max-runs allows. Try again shortly."
            raise Refusal(429, message, retry_after="2")

    async def start(
        self, run_id: str, built: Built, task: Task, options: RunOptions | None = None, watcher: Listener | None = None
    ) -> Live:
        """Returns once the run is in the store."""
        options = options or {}
        self._check_budget(options.get("budget"))
        async with self._in_turn(options.get("session")):
            live = self._spawn(Note(run_id), built, task, options)
        live.watcher = watcher
        return await self._begun(live)

    async def resume(
        self,
        run_id: str,
        decisions: Mapping[str, Decision],
        limits: Limits | None = None,
        agent: str | None = None,
        budget: Budget | None = None,
        raises: Mapping[str, float] | None = None,
    ) -> None:
        """Decisions for a run that is working are held until it asks, so nobody waits for its other branches."""
        self._check_budget(budget)
        session = (await self.store.summary(run_id)).session
        is_only_deciding = bool(decisions) and limits is None and agent is None and budget is None and not raises
        async with self._in_turn(None if run_id in self.live else session), self._runs[run_id]:
            past = Recording(await self.store.read(run_id))
            if decisions and past.end and past.end["status"] in _STOPPED:
                raise Refusal(409, f"This run {_STOPPED[past.end['status']]}, so it asks nothing. Resume it first.")
            if cluster := Cluster._of_run(self.store, past.metadata):
                _check_for_cluster(past, limits, changes_agent=bool(agent or raises))
                await cluster.aresume(run_id, decisions=decisions, limits=limits, budget=budget)
                return
            if is_only_deciding and await self._pass_to_terminal(run_id, past, decisions):
                return
            budget = budget or (budget_from(past.settings["budget"]) if "budget" in past.settings else None)
            options = RunOptions(limits=limits, session=past.session, budget=budget)
            try:
                built = (None if agent else OwnFolder.of(past.metadata)) or self.rebuild(past, agent)
                given = packed(decisions, self._redactions_with(past, built)) if decisions else {}
                take_decisions(Journal(past, None), unpacked(given))  # refuses a wrong one, and writes nothing
                if is_only_deciding and (live := self.live.get(run_id)):
                    self._hold(live.note, given)
                else:
                    await self._begun(self._spawn(Note(run_id, given), built, None, options, raises))
            except (Refusal, ConfigError) as obstacle:
                if not is_only_deciding or run_id in self.live or not _are_denials(past, decisions):
                    raise
                await self._deny(run_id, packed(decisions, redactions_of(past, None)), obstacle)

    async def _pass_to_terminal(self, run_id: str, past: Recording, decisions: Mapping[str, Decision]) -> bool:
        if run_id in self.live or not await self.store.is_owned(run_id):
            return False
        return await pass_on(self.store, run_id, unpacked(packed(decisions, self.redactions(past))))

    async def _deny(self, run_id: str, given: dict[str, Any], obstacle: Exception) -> None:
        """Saying no takes neither the run's agent nor room for it. If only room is lacking, the run goes on later."""
        async with await self.store.claim(run_id) as lease:
            await record_decisions(run_id, lease, unpacked(given))
        if isinstance(obstacle, Refusal) and "retry-after" in obstacle.headers:
            self._notes.keep(note := Note(run_id, given))
            self._take_up_later([note])

    def _redactions_with(self, past: Recording, built: Built | OwnFolder) -> Hooks:
        return redactions_of(past, built.agent) if isinstance(built, Built) else self.redactions(past)

    def _hold(self, note: Note, given: dict[str, Any]) -> None:
        held = unpacked(note.decisions)
        for name, decision in unpacked(given).items():
            if not is_same_decision(decision_data(held.get(name, decision)), decision_data(decision)):
                raise Refusal(409, f"Request {name} was already decided.")
        note.decisions = given | note.decisions
        self._notes.keep(note)

    async def send(self, run_id: str, text: str) -> None:
        await deliver(run_id, text, self.store, self.redactions)

    def redactions(self, past: Recording) -> Hooks:
        return stored_redactions(past) or redactions_of(past, self.rebuild(past, None).agent)

    def _check_budget(self, budget: Budget | None) -> None:
        if budget and self._budget and budget.name == self._budget.name:
            raise Refusal(422, f"{budget.name!r} is the server's budget, which every run counts against. Name another.")

    @asynccontextmanager
    async def _in_turn(self, session: str | None) -> AsyncIterator[None]:
        """Turns start in the order in which they came, and take no room from other runs until then."""
        async with self._sessions[session] if session else nullcontext():
            while earlier := [live.task for live in self.live.values() if session and live.session == session]:
                await asyncio.wait(earlier)
            yield

    async def stored(self, run_id: str) -> None:
        """A late message's turn is announced by its predecessor, a moment before it is in the store."""
        if (live := self.live.get(run_id)) and live.after:
            await live.begun.wait()

    def rebuild(self, past: Recording, agent: str | None, model: str | None = None) -> Built:
        built = self._library.with_model(self._library.rebuild(past, agent), model)
        return Wishes.of_run(past.metadata).applied_to(built)

    async def fork(self, run_id: str, at: str, agent: str | None, model: str | None) -> str:
        past = Recording(await self.store.read(run_id))
        away = None if agent else OwnFolder.of(past.metadata)
        built = away.with_model(model, self._library.policy.models) if away else self.rebuild(past, agent, model)
        self.require_room()
        metadata = {name: value for name, value in built.metadata.items() if name != "cluster"}  # a fork runs here
        one_model = bool(model) or past.has_one_model
        new_id = await copy_until(self.store, run_id, at, metadata=metadata, one_model=one_model)
        await self.resume(new_id, {})
        return new_id

    async def cancel(self, run_id: str) -> None:
        async with self._runs[run_id]:  # a decision comes before it or is refused
            await self._cancel(run_id)

    async def _cancel(self, run_id: str) -> None:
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
        self.forget(run_id)

    def forget(self, run_id: str) -> None:
        self._finished.pop(run_id, None)
        self._notes.drop(run_id)

    def recover(self) -> None:
        """Go on with the runs that were in flight when the server last stopped. Only the first call acts."""
        if not self._has_recovered:
            self._has_recovered = True
            self._take_up_later(self._notes.all())

    def _take_up_later(self, notes: list[Note]) -> None:
        if not self.stopping:
            self._recoveries.add(task := asyncio.create_task(self._recover(notes)))
            task.add_done_callback(self._recoveries.discard)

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
                past = Recording(await self.store.read(note.run_id))
                following = await self._unstarted_follow_up(note.run_id, past)
                if following and len(self.live) >= self.max_runs:
                    return False
                if following:
                    self._follow_up(note.run_id, OwnFolder.of(past.metadata) or self.rebuild(past, None), following)
                else:
                    self._notes.drop(note.run_id)
            elif len(self.live) >= self.max_runs or await self.store.is_owned(note.run_id):
                return False
            else:
                await self.resume(note.run_id, unpacked(note.decisions))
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
        for recovery in self._recoveries:
            recovery.cancel()
        tasks = [live.task for live in self.live.values()]
        if tasks:
            await asyncio.wait(tasks, timeout=_DRAIN_SECONDS)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _spawn(
        self,
        note: Note,
        built: Built | OwnFolder,
        task: Task | None,
        options: RunOptions,
        raises: Mapping[str, float] | None = None,
    ) -> Live:
        if note.run_id in self.live:
            raise RunBusy(f"Run {note.run_id!r} is running. Wait for it to stop, or cancel it.")
        self.require_room()
        earlier = self._notes.get(note.run_id)
        self._notes.keep(note)
        live = self.live[note.run_id] = Live(note, options.get("session"), replaces=earlier)
        options = {
            **options,
            "store": self.store,
            "metadata": built.metadata,
            "approve": live.answer,
            "deps": self._deps,
        }
        host = Host(listener=live.hear, handover=live.handover, follows_up=False, raises=raises or {})
        if self._budget and (own := options.get("budget")) and own.name != self._budget.name:
            host = replace(host, batch=self._budget)  # a client's budget comes on top of the server's
        elif self._budget:
            options["budget"] = self._budget
        live.task = asyncio.create_task(self._work(live, built, task, options, host))
        return live

    async def _unstarted_follow_up(self, run_id: str, past: Recording) -> FollowUp | None:
        if following := follow_up_of(run_id, past):
            try:
                await self.store.summary(following.run_id)
            except RunNotFound:
                return following
        return None

    def _follow_up(self, run_id: str, built: Built | OwnFolder, turn: FollowUp) -> None:
        try:
            self._spawn(Note(turn.run_id), built, Task(turn.text), turn.options).after = run_id
        except (PatternryError, Refusal) as error:
            log.warning("The turn after run %r starts when the server next does: %r", run_id, str(error))

    async def _begun(self, live: Live) -> Live:
        await live.begun.wait()
        if live.error and not live.feed.size:
            raise live.error
        return live

    async def _work(
        self, live: Live, built: Built | OwnFolder, task: Task | None, options: RunOptions, host: Host
    ) -> None:
        run_id, decisions = live.note.run_id, dict(live.note.decisions)
        is_left, following = False, None
        try:
            while True:
                result = await self._launch(built, task, run_id, decisions, options, host)
                asked = {pending.id for pending in result.pending}
                decisions = {name: value for name, value in live.note.decisions.items() if name in asked}
                if not decisions:
                    break
                live.feed.add({"kind": "reset"})  # the steps so far are about to be told again
            if result.unread or (live.session and task is None):  # it may have left some when it was stopped
                following = await self._unstarted_follow_up(run_id, Recording(await self.store.read(run_id)))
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
            if live.error and not live.feed.size and live.replaces and isinstance(live.error, StoreError):
                self._notes.keep(live.replaces)
            elif live.error and not live.feed.size and not live.after:  # it was refused, and must not happen later
                self._notes.drop(run_id)
            elif not (self.stopping or is_left or isinstance(live.error, RunBusy)):
                self._keep_feed(run_id, live.feed)
                if live.after:
                    self._notes.drop(live.after)
                if following:
                    self._follow_up(run_id, built, following)
                else:
                    self._notes.drop(run_id)

    async def _launch(
        self,
        built: Built | OwnFolder,
        task: Task | None,
        run_id: str,
        given: dict[str, Any],
        options: RunOptions,
        host: Host,
    ) -> Result:
        if isinstance(built, OwnFolder):
            return await built.launch(self.store, task, run_id, given, options, host)
        return await launch(built.agent, task, run_id, unpacked(given), options, host)

    def _keep_feed(self, run_id: str, feed: Feed) -> None:
        """A short run may be over before its first watcher connects."""
        kept = self._finished
        kept.pop(run_id, None)
        kept[run_id] = (time.time(), feed)
        while len(kept) > _KEPT_FEEDS or sum(feed.size for _, feed in kept.values()) > 2 * MAX_BYTES:
            del kept[next(iter(kept))]
