"""A stretch of a run on a worker: from where its journal ends until it stops, waits or is handed over."""

from __future__ import annotations

import asyncio
import logging
import threading
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from typing import Any

from temporalio import activity
from temporalio.exceptions import ApplicationError

from patternry.cluster.decisions import unpacked
from patternry.cluster.heartbeats import attend
from patternry.cluster.turns import Line, follow_up_of
from patternry.cluster.workflow import IN_LINE, STRETCH, Job
from patternry.core.agents.agent import Agent
from patternry.core.agents.life_cycle import Host, launch
from patternry.core.agents.options import RunOptions
from patternry.core.agents.resume import mark_ended, queue_resume
from patternry.core.base.errors import ConfigError, PatternryError, RunBusy, RunNotFound, StoreError
from patternry.core.journal.recording import Recording
from patternry.core.journal.store import Lease
from patternry.core.types.messages import Task
from patternry.core.types.result import Decision
from patternry.core.types.signals import Suspended
from patternry.evals.variants import as_asked
from patternry.stores.postgres import PostgresStore

log = logging.getLogger("patternry.cluster")

_COURTESY_SECONDS = 2.0
_MAX_FRUITLESS = 10
_PROGRESS = frozenset({"model", "tool", "step", "decision", "end"})


class Stretches:
    def __init__(
        self,
        agent_for: Callable[[Mapping[str, Any]], Agent],
        store: PostgresStore,
        deps: Any,
        drain_seconds: float,
        enqueue: Callable[[Agent, Task, str, RunOptions], Awaitable[None]],
        wake: Callable[[str], Awaitable[None]],
    ) -> None:
        self._enqueue, self._wake = enqueue, wake
        self._agent_for, self._store, self._deps, self._drain_seconds = agent_for, store, deps, drain_seconds
        self._handovers: set[threading.Event] = set()
        self._draining = False

    def drain(self) -> None:
        """Calls in flight finish, and no other starts."""
        self._draining = True
        for handover in self._handovers:
            handover.set()

    @activity.defn(name=STRETCH)
    async def stretch(self, job: Job) -> str:
        """Gives the run's status afterwards: `running` if it was handed over, `deleted` if there is no such run."""
        if self._draining:
            return "running"
        handover = threading.Event()
        self._handovers.add(handover)
        work = asyncio.create_task(self._work(job, handover))
        try:
            await attend(work, job, self._store)
        except asyncio.CancelledError:
            handover.set()
            why = activity.cancellation_details()
            if why and not why.cancel_requested and not why.worker_shutdown:
                # Only Temporal has lost sight of us, so the calls in flight may yet be recorded.
                await asyncio.wait([work], timeout=self._drain_seconds)
            work.cancel()
            await asyncio.wait([work])
            if why and why.cancel_requested:
                raise
        finally:
            self._handovers.discard(handover)
            error = None if work.cancelled() or not work.done() else work.exception()
        if isinstance(error, StoreError):
            log.warning("Run %r will be tried again: %s", job.run_id, error)
            raise ApplicationError(str(error))
        return "running" if work.cancelled() else work.result()

    async def _work(self, job: Job, handover: threading.Event) -> str:
        async with await self._claim(job.run_id) as lease:
            if not lease.records:
                return "deleted"
            past = Recording(lease.records)
            status: str = past.end["status"] if past.end else "running"
            asked = {request.id for request in past.open_requests} if status in ("running", "waiting") else ()
            decisions = unpacked({name: value for name, value in job.decisions.items() if name in asked})
            if status == "running" or decisions:
                go_on = self._take_turn if past.session else self._go_on
                status = await go_on(job.run_id, past, decisions, Host(lease=lease, handover=handover))
            if past.session and status not in ("running", IN_LINE):
                await self._make_way(job.run_id, past.session)
            return status

    async def _take_turn(self, run_id: str, past: Recording, decisions: Mapping[str, Decision], host: Host) -> str:
        """A turn that has to wait gives its place on this worker back."""
        assert past.session and host.lease
        line, lock = Line(past.session, self._store), None
        try:
            await line.join(run_id, past.start.get("user"))
        except ConfigError as error:
            await mark_ended(run_id, host.lease, "failed", str(error))
            return "failed"
        if await line.first() == run_id:
            with suppress(RunBusy):  # a frozen worker's lock is taken over, and that of any other process is not
                lock = await self._store.claim_for_cluster(line.log.lock_id, rank=_rank(), take_over=True)
        if lock is None:
            if decisions:
                await queue_resume(run_id, host.lease, decisions, {})
            return IN_LINE
        async with lock:
            return await self._go_on(run_id, past, decisions, replace(host, holds_session=True))

    async def _make_way(self, run_id: str, session: str) -> None:
        """If this is cut off, Temporal has it done again."""
        if following := follow_up_of(run_id, past := Recording(await self._store.read(run_id))):
            try:
                await self._enqueue(
                    self._agent_for(past.metadata), Task(following.text), following.run_id, following.options
                )
            except ConfigError as error:
                log.warning("The messages that run %r left unread start no turn: %r", run_id, str(error))
        if next_id := await Line(session, self._store).first(without=run_id):
            with suppress(RunNotFound):  # it is being submitted, and wakes by itself
                await self._wake(next_id)

    async def _claim(self, run_id: str) -> Lease:
        """A live owner gets a moment to let go. Temporal's clock ranks attempts, so a stale one takes nothing."""
        rank, began = _rank(), time.monotonic()
        while (waited := time.monotonic() - began) < _COURTESY_SECONDS:
            with suppress(RunBusy):
                return await self._store.claim_for_cluster(run_id, rank=rank)
            await asyncio.sleep(0.02 + waited / 2)
        return await self._store.claim_for_cluster(run_id, rank=rank, take_over=True)

    async def _go_on(self, run_id: str, past: Recording, decisions: Mapping[str, Decision], host: Host) -> str:
        assert host.lease
        if _fruitless_stretches(past) >= _MAX_FRUITLESS:
            reason = f"The run was cut off {_MAX_FRUITLESS} times at the same step. It may be killing its workers."
            await mark_ended(run_id, host.lease, "failed", reason)
            return "failed"
        try:
            agent, metadata = as_asked(self._agent_for(past.metadata), past.metadata)
        except ConfigError as error:
            await mark_ended(run_id, host.lease, "failed", str(error))
            return "failed"
        options = RunOptions(store=self._store, deps=self._deps, metadata=metadata)
        try:
            status: str = (await launch(agent, None, run_id, decisions, options, host)).status
        except Suspended:
            status = "running"
        except StoreError:
            raise
        except Exception as error:
            log.warning("Run %r failed: %r", run_id, str(error), exc_info=not isinstance(error, PatternryError))
            return "failed"
        log.info("Run %r: %s", run_id, "handed over" if status == "running" else status)
        return status


def _rank() -> float:
    return activity.info().started_time.timestamp()


def _fruitless_stretches(past: Recording) -> int:
    since_progress = takewhile(lambda record: record.kind not in _PROGRESS, reversed(past.records))
    return sum(record.kind == "resume" for record in since_progress)
