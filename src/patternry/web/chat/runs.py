"""Which run answers a chat request, and what becomes of it when its client hangs up.

OpenAI's clients retry by themselves and send no key, only a count of their attempts. So a run's id begins with a hash
of its request, by which a retry finds it in the store.
"""

from __future__ import annotations

import asyncio
import time
from collections import Counter, deque
from contextlib import suppress
from dataclasses import dataclass

from patternry.core.agents.options import new_run_id
from patternry.core.base.errors import PatternryError, RunBusy, RunNotFound
from patternry.core.base.json_data import fingerprint
from patternry.core.journal.store import RunSummary
from patternry.web.chat.draft import Draft
from patternry.web.chat.request import ChatRequest
from patternry.web.chat.wishes import Wishes
from patternry.web.guards import Refusal
from patternry.web.library import Library
from patternry.web.locks import Locks
from patternry.web.manager import Manager
from patternry.web.views import View, Views

GRACE_SECONDS = 10.0  # OpenAI's clients pause for at most 8 before a retry
_UNFINISHED = 424
_POLL_SECONDS = 0.5
_REMEMBERED = 10_000


@dataclass(frozen=True, kw_only=True)
class Attempt:
    """What a request's headers say about its being sent again."""

    key: str | None
    retries: int | None
    """None if the client does not count them."""
    timeout: float

    @property
    def may_return(self) -> bool:
        return bool(self.key) or self.retries is not None


class ChatRuns:
    def __init__(self, manager: Manager, library: Library, views: Views) -> None:
        self._manager, self._store, self._library, self._views = manager, manager.store, library, views
        self._locks = Locks()
        self._clients: Counter[str] = Counter()
        self._expiries: dict[str, asyncio.Task[None]] = {}
        self._answered: deque[str] = deque(maxlen=_REMEMBERED)
        self._turned_away: deque[tuple[str, float]] = deque(maxlen=_REMEMBERED)

    async def join(self, body: ChatRequest, attempt: Attempt) -> str:
        """The id of the request's run, which is started unless an earlier attempt did that. `leave` must follow."""
        wishes = body.to_wishes()
        stem = fingerprint("chat", attempt.key) if attempt.key else wishes.request[:12]
        async with self._locks[stem]:
            run_id = await (self._keyed(stem, wishes) if attempt.key else self._retried(stem, attempt))
            if run_id is None:
                run_id = stem if attempt.key else f"{stem}-{new_run_id()[:10]}"
                try:
                    await self._start(run_id, body, wishes)
                except Refusal as refusal:
                    if "retry-after" in refusal.headers and attempt.may_return:
                        self._turned_away.append((stem, time.monotonic()))
                    raise
            self._clients[run_id] += 1
            if expiry := self._expiries.pop(run_id, None):
                expiry.cancel()
            return run_id

    def leave(self, run_id: str, attempt: Attempt, ending: asyncio.Task[View]) -> None:
        """The client has its answer, or an error, or has hung up before `ending` was done."""
        error = ending.exception() if ending.done() else None
        answered = ending.done() and (error is None or (isinstance(error, Refusal) and error.status == _UNFINISHED))
        ending.cancel()
        self._clients -= Counter([run_id])
        if answered:
            self._answered.append(run_id)
        if answered or attempt.key or run_id in self._clients or self._manager.stopping:
            return
        live = self._manager.live.get(run_id)
        if attempt.may_return:
            if live:  # a call that was cut off would be made again for the retry, so those in flight may finish
                live.handover.set()
            self._expiries[run_id] = asyncio.create_task(self._expire(run_id))
        elif live:
            live.task.cancel()

    def draft(self, run_id: str) -> Draft:
        live = self._manager.live.get(run_id)
        return live.watcher if live and isinstance(live.watcher, Draft) else Draft()

    async def ending(self, run_id: str, attempt: Attempt) -> View:
        """The run once it has stopped, wherever it works. A failure is an error, never an answer."""
        manager = self._manager
        while True:
            if live := manager.live.get(run_id):
                await asyncio.wait([live.task])
                if live.error and not isinstance(live.error, RunBusy):
                    raise _unfinished(run_id, str(live.error))
            is_active, run = await manager.is_active(run_id), await self._store.summary(run_id)
            if run.status in ("failed", "cancelled"):
                raise _unfinished(run_id, run.reason)
            if run.status != "running":
                return await self._views.open(run_id)
            if manager.stopping and attempt.may_return:
                raise Refusal(503, f"The server is stopping. Run {run_id} goes on when it is back.", retry_after="5")
            if manager.stopping:
                raise _unfinished(run_id, "It was stopped.")
            if is_active:
                await asyncio.sleep(_POLL_SECONDS)
            else:
                with suppress(RunBusy):
                    await manager.resume(run_id, {})

    async def _start(self, run_id: str, body: ChatRequest, wishes: Wishes) -> None:
        built = wishes.applied_to(self._library.build(body.model))
        await self._manager.start(run_id, built, body.to_task(), watcher=Draft())

    async def _keyed(self, run_id: str, wishes: Wishes) -> str | None:
        try:
            past = (await self._views.open(run_id)).trace.past
        except RunNotFound:
            return None
        if Wishes.of_run(past.metadata).request != wishes.request:
            raise Refusal(422, f"This Idempotency-Key began run {run_id} with another request. Use a new key.")
        return run_id

    async def _retried(self, stem: str, attempt: Attempt) -> str | None:
        """Identical requests cannot be told apart, so a retry takes the newest run that lacks a client."""
        if not attempt.retries:
            return None
        since = time.time() - attempt.retries * (attempt.timeout + GRACE_SECONDS) - GRACE_SECONDS
        found = await self._store.runs(search=f"{stem}-", limit=self._manager.max_runs + 50)
        alike = [run.run_id for run in found if run.run_id.startswith(stem) and _is_recent(run, since)]
        for run_id in alike:
            if run_id not in self._clients and run_id not in self._answered:
                return run_id
        for entry in self._turned_away:
            if entry[0] == stem and time.monotonic() - entry[1] < GRACE_SECONDS:
                self._turned_away.remove(entry)
                return None
        return next(iter(alike), None)  # its answer, or its hanging up, may have been lost on the way

    async def _expire(self, run_id: str) -> None:
        await asyncio.sleep(GRACE_SECONDS)
        del self._expiries[run_id]
        with suppress(PatternryError):  # it was deleted, or its retry went to another server
            if not self._manager.stopping and (await self._store.summary(run_id)).status == "running":
                self._answered.append(run_id)  # no retry is expected for it any more
                await self._manager.cancel(run_id)


def _is_recent(run: RunSummary, since: float) -> bool:
    return run.status == "running" or run.updated >= since


def _unfinished(run_id: str, reason: str) -> Refusal:
    return Refusal(
        _UNFINISHED,
        f"Run {run_id} did not finish, and its tools may have acted: resume it rather than ask again. {reason}",
        x_should_retry="false",
    )
