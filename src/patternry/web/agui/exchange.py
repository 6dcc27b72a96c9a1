"""One AG-UI request: starts or resumes the runs that it speaks of, and follows each until it stops."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from patternry.core.base.errors import ConfigError, PatternryError, RunBusy
from patternry.core.journal.trace import Trace
from patternry.core.journal.writer import Journal
from patternry.core.steps.approval import take_decisions
from patternry.core.types.result import Decision, Pending
from patternry.web.agui.ending import ending, refusal
from patternry.web.agui.mirror import Mirror
from patternry.web.agui.request import Resumed, ThreadRun
from patternry.web.feed import KEEP_ALIVE, frame, in_portions
from patternry.web.guards import Refusal
from patternry.web.services import Services

Start = Callable[[], Awaitable[None]]
_POLL_SECONDS = 0.5


class Exchange:
    def __init__(self, server: Services, body: ThreadRun, turns: Collection[str], start: Start | None) -> None:
        """`turns` are the session's runs, and `start` begins the next one, if the request has a new message."""
        self._server, self._body, self._turns, self._start = server, body, turns, start
        self._mirror = Mirror(body.messages)
        self._following: str | None = None

    async def frames(self) -> AsyncIterator[bytes]:
        body, mirror, traces = self._body, self._mirror, []
        names = {"threadId": body.thread_id, "runId": body.run_id}
        yield frame({"type": "RUN_STARTED", "protocolVersion": "1.0", **names})
        try:
            for run_id, answers in self._runs().items():
                self._following = run_id
                await self._server.followers.join(run_id)
                await (self._start() if self._start and run_id == body.turn else self._go_on(run_id, answers))
                async for portion in self._follow(run_id):
                    yield portion
                self.leave(hung_up=False)
                traces.append(trace := await self._trace(run_id))
                answer = "" if trace.result.status in ("waiting", "failed", "cancelled") else trace.result.text
                for portion in _portions(mirror.catch_up(trace), mirror.conclude(run_id, answer)):
                    yield portion
            last = ending(traces, names)
        except (Refusal, PatternryError) as error:
            self.leave(hung_up=False)
            last = refusal(error)
        for portion in _portions(mirror.withdraw_draft(), [last]):
            yield portion

    def leave(self, *, hung_up: bool = True) -> None:
        if self._following:
            self._server.followers.leave(self._following, hung_up=hung_up)
        self._following = None

    def _runs(self) -> dict[str, list[Resumed]]:
        """Those whose interrupts are answered, and then the one for the user's last message."""
        body, runs = self._body, dict[str, list[Resumed]]()
        for entry in body.resume or ():
            if (run_id := entry.interrupt_id.rpartition(":")[0]) not in self._turns:
                raise _unknown(entry)
            runs.setdefault(run_id, []).append(entry)
        if body.turn and (not runs or body.messages[-1].role == "user"):
            runs.setdefault(body.turn, [])
        return runs

    async def _trace(self, run_id: str) -> Trace:
        return (await self._server.views.open(run_id)).trace

    async def _go_on(self, run_id: str, answers: Sequence[Resumed] = ()) -> None:
        """A request that is sent again takes its run up where it stopped, so no finished call is repeated."""
        manager = self._server.manager
        is_active, trace = await manager.is_active(run_id), await self._trace(run_id)
        decisions, status = _decisions(trace, answers), trace.result.status
        given = {name: decision for name, decision in decisions.items() if decision is not None}
        if not decisions.keys() - trace.past.decisions.keys():
            take_decisions(Journal(trace.past, None), given, manager.redactions(trace.past))  # refuses one that lost
            if not is_active and status in ("running", "failed", "cancelled"):
                with suppress(RunBusy):
                    await manager.resume(run_id, {})
        elif given != decisions:
            await manager.cancel(run_id)
        elif status != "cancelled":
            await manager.resume(run_id, given)

    async def _follow(self, run_id: str) -> AsyncIterator[bytes]:
        manager, mirror = self._server.manager, self._mirror
        for portion in _portions(mirror.rejoin(run_id)):
            yield portion
        while True:
            if live := manager.live.get(run_id):
                async for event in live.feed.events():
                    for portion in _portions(mirror.hear(event)) if event else [KEEP_ALIVE]:
                        yield portion
            is_active, trace = await manager.is_active(run_id), await self._trace(run_id)
            if trace.past.end is not None:
                return
            if manager.stopping:
                message = f"The server is stopping. Run {run_id} goes on when it is back: send this request again."
                raise Refusal(503, message, retry_after="5")
            if live and live.error and not isinstance(live.error, RunBusy):  # it could not even record its failure
                raise Refusal(503, str(live.error), retry_after="5")
            if not is_active:
                await self._go_on(run_id)
            for portion in [*_portions(mirror.catch_up(trace))] or [KEEP_ALIVE]:
                yield portion
            if run_id not in manager.live:
                await asyncio.sleep(_POLL_SECONDS)


def _portions(*events: Iterable[dict[str, Any]]) -> Iterator[bytes]:
    return in_portions(frame(event) for some in events for event in some)


def _unknown(entry: Resumed) -> ConfigError:
    return ConfigError(f"This thread has no interrupt {entry.interrupt_id!r}.")


def _decisions(trace: Trace, answers: Sequence[Resumed]) -> dict[str, Decision | None]:
    asked = {r.data["pending"]["id"]: r.data["pending"] for r in trace.past.records if r.kind == "question"}
    decisions = {}
    for answer in answers:
        if (name := answer.interrupt_id.rpartition(":")[2]) not in asked:
            raise _unknown(answer)
        decisions[name] = answer.to_decision(msgspec.convert(asked[name], Pending))
    return decisions
