"""AG-UI, with an endpoint for each agent."""

from __future__ import annotations

import asyncio
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Response

from patternry.core.agents.options import RunOptions
from patternry.core.agents.sessions import Session
from patternry.core.base.errors import ConfigError
from patternry.web import schemas
from patternry.web.agui.exchange import Exchange
from patternry.web.agui.request import ThreadRun
from patternry.web.feed import EventStream
from patternry.web.routes.sessions import admit
from patternry.web.services import Server

router = APIRouter(tags=["ag-ui"])


@router.post("/{name}", response_class=Response, responses=EventStream.DOCUMENTED)
async def run_thread(
    server: Server,
    name: str,
    body: ThreadRun,
    user: Annotated[schemas.Name | None, Query(description="Whose thread it is.")] = None,
) -> Response:
    """Answer the thread's last message, or go on from its interrupts. The same message twice is one run."""
    built, start = server.library.build(name), None
    await admit(server, body.thread_id, user)
    turns = {run.run_id for run in await Session(body.thread_id, server.store).aruns()}
    if body.turn and body.turn not in turns:
        task = await asyncio.to_thread(body.to_task, turns)
        start = partial(server.start, body.turn, built, task, RunOptions(session=body.thread_id, user=user))
    elif not (body.turn or body.resume):
        raise ConfigError("The thread has no message from the user.")
    exchange = Exchange(server, body, turns, start)
    return EventStream(exchange.frames(), on_close=exchange.leave)
