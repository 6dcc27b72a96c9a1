"""Listing, reading and deleting sessions. A turn is started like any run."""

from __future__ import annotations

from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from msgspec.structs import replace

from patternry.cluster.turns import Line
from patternry.core.agents.sessions import Session
from patternry.core.base.errors import ConfigError, RunNotFound
from patternry.core.journal.session_log import SessionLog
from patternry.core.journal.store import RunSummary
from patternry.core.types.usage import Usage
from patternry.web import schemas
from patternry.web.guards import Refusal
from patternry.web.services import Server, Services, json_response
from patternry.web.views import in_brief

router = APIRouter(tags=["sessions"])

_PAGE = 1000
User = Annotated[schemas.Name | None, Query(description="If given, only what is this user's.")]


async def admit(server: Services, session: str, user: str | None) -> None:
    try:
        await Line(session, server.store).admit(user)
    except ConfigError as error:
        raise Refusal(403, str(error)) from None


async def _open(server: Services, session_id: str, user: str | None) -> Session:
    session = Session(session_id, server.store)
    if user is not None:
        await admit(server, session_id, user)
    return session


@router.get("/sessions", response_model=list[schemas.SessionEntry])
async def list_sessions(server: Server, user: User = None, limit: Annotated[int, Query(ge=1, le=500)] = 50) -> Response:
    """Each with its latest turn, newest first."""
    latest: dict[str, RunSummary] = {}
    before = None
    while len(latest) < limit and (runs := await server.store.runs(before=before, limit=_PAGE)):
        for run in runs:
            if run.session and user in (None, run.user):
                latest.setdefault(run.session, run)
        before = runs[-1].started
    newest = [*latest.values()][:limit]
    return json_response([await _entry(server, run) for run in newest])


async def _entry(server: Services, latest: RunSummary) -> dict[str, Any]:
    first = latest
    for run_id in await SessionLog(str(latest.session), server.store).run_ids():
        with suppress(RunNotFound):
            first = await server.store.summary(run_id)
            break
    return {"session": latest.session, "user": latest.user, "title": first.task, "latest": in_brief(latest)}


@router.get("/sessions/{session_id:path}", response_model=schemas.Session)
async def get_session(
    server: Server,
    session_id: str,
    user: User = None,
    messages: Annotated[bool, Query(description="False leaves them out.")] = True,
) -> Response:
    """Its turns, and the messages of those that have stopped."""
    session = await _open(server, session_id, user)
    runs = await session.aruns()
    said = await session.amessages() if messages or not runs else []
    if not runs and not said:
        raise Refusal(404, f"There is no session {session_id!r} here.")
    return json_response(
        {
            "session": session_id,
            "user": runs[0].user if runs else user,
            "messages": [replace(message, opaque=None).to_dict() for message in said if messages],
            "runs": [in_brief(run) for run in runs],
            "usage": sum((run.usage for run in runs), Usage()).to_dict(),
        }
    )


@router.delete("/sessions/{session_id:path}", status_code=204)
async def delete_session(server: Server, session_id: str, user: User = None) -> None:
    """Remove it with all its runs. It is refused while a turn is running."""
    session = await _open(server, session_id, user)
    runs = await session.aruns()
    await session.adelete()
    for run in runs:
        server.manager.forget(run.run_id)
