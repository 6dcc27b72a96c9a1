"""Starting, reading, watching and steering runs.

A run's id may hold a slash, so the routes that end in a fixed word come before the bare one.
"""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, Header, Query, Response

from patternry.core.agents.options import RunOptions, new_run_id
from patternry.core.agents.resume import check_same_owner, check_same_task
from patternry.core.base.errors import RunNotFound, StoreError
from patternry.core.base.text import clean
from patternry.core.journal.posted import posted_requests
from patternry.core.journal.session_log import history_of
from patternry.core.types.result import Pending
from patternry.web import raising, schemas
from patternry.web.chat.turn import turn_of
from patternry.web.feed import KEEP_ALIVE, EventStream, frame, in_portions
from patternry.web.guards import Refusal
from patternry.web.routes.sessions import admit
from patternry.web.services import RunId, Server, Services, json_response
from patternry.web.views import in_brief

router = APIRouter(tags=["runs"])

MAX_INBOX = 200
_POLL_SECONDS = 0.5


async def _overview(
    server: Services, run_id: str, *, steps: bool = False, turn: bool = False, status: int = 200
) -> Response:
    active = await server.manager.is_active(run_id)  # asked first: a run that ends meanwhile must not seem abandoned
    held, view = server.manager.held(run_id), await server.views.open(run_id)
    run = view.overview(active=active and view.trace.past.end is None, held=held)
    run["follow_up"] = None if active else run["follow_up"]  # whoever works on the run has yet to start it
    run["turn"] = await turn_of(view.trace, server.store) if turn else None
    return json_response(run | {"steps": await asyncio.to_thread(lambda: view.rows) if steps else None}, status)


@router.get("/runs", response_model=list[schemas.ListedRun])
async def list_runs(
    server: Server,
    status: schemas.RunStatus | None = None,
    search: Annotated[str, Query(max_length=200, description="An id, or words of the agent or task.")] = "",
    before: Annotated[float | None, Query(allow_inf_nan=False, description="The last page's last `started`.")] = None,
    limit: Annotated[int, Query(ge=1, le=500)] = 50,
) -> Response:
    """Every run in the store, whoever started it, newest first."""
    search = clean(search).replace("\0", "").strip()
    runs = await server.store.runs(status=status, search=search or None, before=before, limit=limit)
    active = {run.run_id for run in runs if run.status == "running" and await server.manager.is_active(run.run_id)}
    return json_response([in_brief(run) | {"active": run.run_id in active} for run in runs])


@router.post("/runs", status_code=201, response_model=schemas.Run)
async def start_run(server: Server, body: schemas.NewRun) -> Response:
    """Answers as soon as the run is stored. A session's turn is stored once the turn before it has stopped."""
    library, task = server.library, await asyncio.to_thread(body.to_task)  # reading a document takes a while
    if body.run_id:
        with suppress(RunNotFound):
            past = (await server.views.open(body.run_id)).trace.past
            check_same_task(body.run_id, past, server.manager.redactions(past).scrub(task))
            check_same_owner(body.run_id, past, body.session, body.user)
            return await _overview(server, body.run_id, status=201)
    built = library.build(body.agent) if isinstance(body.agent, str) else library.define(body.agent)
    run_id, limits = body.run_id or new_run_id(), body.limits.build() if body.limits else None
    options = RunOptions(
        limits=limits, session=body.session, user=body.user, budget=body.budget.build() if body.budget else None
    )
    if body.session:
        await admit(server, body.session, body.user)
    await server.start(run_id, built, task, options, body.model)
    return await _overview(server, run_id, status=201)


@router.get("/inbox", response_model=list[schemas.InboxEntry])
async def list_inbox(server: Server) -> Response:
    """The approvals and questions of the newest 200 waiting runs, and of runs that still work or ask in a terminal."""
    manager = server.manager
    asking = {run_id: list(live.pending.values()) for run_id, live in manager.live.items() if live.pending}

    async def open_in(run_id: str) -> list[Pending]:
        return (await server.views.open(run_id)).trace.result.pending

    asking = await posted_requests(server.store, open_in) | asking
    runs = {run_id: await server.store.summary(run_id) for run_id in asking}
    runs |= {run.run_id: run for run in await server.store.runs(status="waiting", limit=MAX_INBOX)}
    return json_response(
        [
            {"run_id": run.run_id, "task": run.task, "since": run.updated, "pending": pending}
            for run in runs.values()
            for pending in manager.undecided(run.run_id, run.pending or asking.get(run.run_id, []))
        ]
    )


@router.get("/runs/{run_id:path}/events", response_class=Response, responses=EventStream.DOCUMENTED)
async def follow_run(server: Server, run_id: RunId, last_event_id: Annotated[str, Header()] = "") -> Response:
    """Server-sent events, each a JSON object with a `kind`. The last is `result`, once the run has stopped."""
    await server.store.summary(run_id)
    return EventStream(_events(server, run_id, last_event_id))


async def _events(server: Services, run_id: str, last_id: str) -> AsyncIterator[bytes]:
    """Of a run that another process works on, only the journal's growth can be told."""
    followed, told = None, None
    with suppress(StoreError):  # the client reconnects, and is then told what is wrong
        while not server.manager.stopping:
            summary = await server.store.summary(run_id)
            feed = server.manager.feed(run_id, summary.updated)
            if feed and feed is not followed:
                async for frames in feed.follow(last_id):
                    yield frames
                followed, last_id = feed, "stale"
                continue
            active, view = await server.manager.is_active(run_id), await server.views.open(run_id)
            if view.trace.past.end is not None and not (active and summary.session):  # a turn may yet start the next
                for portion in in_portions([view.last_event]):
                    yield portion
                return
            progress = {"kind": "progress", "run_id": run_id, "data": {"records": len(view.records), "active": active}}
            yield KEEP_ALIVE if progress == told else frame(progress)
            told = progress
            await asyncio.sleep(_POLL_SECONDS)


@router.get("/runs/{run_id:path}/steps/{key}", response_model=schemas.Step)
async def get_step(server: Server, run_id: RunId, key: str) -> Response:
    """One step's exact input and output. The root's key is written `root`."""
    view = await server.views.open(run_id)
    past = view.trace.past
    past.history = [message for part in (await history_of(server.store, past)).values() for message in part]
    return json_response(await asyncio.to_thread(view.detail, key))


@router.get("/runs/{run_id:path}/images")
async def get_images(server: Server, run_id: RunId) -> list[str]:
    """The URLs of the task's images."""
    return [image.url for image in (await server.views.open(run_id)).trace.past.task.images]


@router.post("/runs/{run_id:path}/resume", response_model=schemas.Run)
async def resume_run(server: Server, run_id: RunId, body: schemas.Resumption | None = None) -> Response:
    """Go on: with decisions, with higher limits, or after a crash, a failure or a cancel."""
    body = body or schemas.Resumption()
    limits, budget = body.limits.build() if body.limits else None, body.budget.build() if body.budget else None
    before = (await server.views.open(run_id)).trace
    raising.check(before, limits, body.settings, has_other_change=bool(body.agent or budget))
    raises, higher_budget = raising.split(before.past, body.settings)
    budget = budget or higher_budget
    if server.workers:
        server.workers.check_budget(budget)
    await server.manager.resume(run_id, body.to_decisions(), limits, body.agent, budget, raises)
    if limits and before.result.status == "limit" and (await server.views.open(run_id)).trace is before:
        raise Refusal(409, f"That leaves the run where it is. {before.result.reason}")
    return await _overview(server, run_id)


@router.post("/runs/{run_id:path}/send", status_code=202, response_model=schemas.Run)
async def send_to_run(server: Server, run_id: RunId, body: schemas.NewMessage) -> Response:
    """Add a message to a run that is working or waiting. One that no model call follows ends up in `unread`."""
    if body.user is not None and (await server.store.summary(run_id)).user != body.user:
        raise Refusal(403, f"Run {run_id!r} is not this user's, so the message was not sent.")
    await server.manager.send(run_id, body.text)
    return await _overview(server, run_id, status=202)


@router.post("/runs/{run_id:path}/cancel", response_model=schemas.Run)
async def cancel_run(server: Server, run_id: RunId) -> Response:
    """Stop a run that is working or waiting. It can be resumed later."""
    await server.manager.cancel(run_id)
    return await _overview(server, run_id)


@router.post("/runs/{run_id:path}/fork", status_code=201, response_model=schemas.Run)
async def fork_run(server: Server, run_id: RunId, body: schemas.Fork) -> Response:
    """A new run that keeps the steps before `at` and goes on live."""
    new_id = await server.manager.fork(run_id, body.at, body.agent, body.model)
    return await _overview(server, new_id, status=201)


@router.get("/runs/{run_id:path}", response_model=schemas.Run)
async def get_run(
    server: Server,
    run_id: RunId,
    steps: Annotated[bool, Query(description="Add every step, in brief.")] = False,
    turn: Annotated[bool, Query(description="Add what a chat shows of it.")] = False,
) -> Any:
    return await _overview(server, run_id, steps=steps, turn=turn)


@router.delete("/runs/{run_id:path}", status_code=204)
async def delete_run(server: Server, run_id: RunId) -> None:
    """Remove its journal. The files in its workspace stay."""
    await server.manager.delete(run_id)
