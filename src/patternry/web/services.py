"""What the routes work with."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import msgspec
from fastapi import Depends, Request, Response
from fastapi import Path as InPath

from patternry.core.agents.options import check_run_id
from patternry.core.journal.store import Store
from patternry.web.chat.runs import ChatRuns
from patternry.web.library import Library
from patternry.web.manager import Manager
from patternry.web.views import Views


@dataclass(frozen=True, kw_only=True)
class Services:
    store: Store
    library: Library
    manager: Manager
    views: Views
    chats: ChatRuns
    reports: Path
    tickets: dict[str, tuple[float, Path]] = field(default_factory=dict)
    """Each lets a frame load one report, once, until its time."""


async def _services(request: Request) -> Services:
    services: Services = request.app.state.services
    services.manager.recover()  # a mounted app is told of no start-up
    return services


async def _run_id(request: Request, run_id: Annotated[str, InPath()]) -> str:
    check_run_id(run_id)
    await request.app.state.services.manager.stored(run_id)
    return run_id


Server = Annotated[Services, Depends(_services)]
RunId = Annotated[str, Depends(_run_id)]


def json_response(data: Any, status: int = 200) -> Response:
    """Several times as fast as FastAPI's own encoding, which shows on a run of 10,000 steps."""
    return Response(msgspec.json.encode(data), status, media_type="application/json")
