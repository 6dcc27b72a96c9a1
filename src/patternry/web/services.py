"""What the routes work with."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import msgspec
from fastapi import Depends, Request, Response
from fastapi import Path as InPath

from patternry.core.agents.options import RunOptions, check_run_id
from patternry.core.base.json_data import fingerprint
from patternry.core.journal.store import Store
from patternry.core.types.agent_spec import AgentSpec
from patternry.core.types.messages import Task
from patternry.stores.folders import own_workspace
from patternry.web.agui.followers import Followers
from patternry.web.chat.runs import ChatRuns
from patternry.web.evaluating.evaluations import Evaluations
from patternry.web.library import Built, Library
from patternry.web.manager import Manager
from patternry.web.views import Views
from patternry.web.workers import Workers


@dataclass(frozen=True, kw_only=True)
class Services:
    store: Store
    library: Library
    manager: Manager
    views: Views
    chats: ChatRuns
    followers: Followers
    workers: Workers | None
    evaluations: Evaluations
    home: Path
    tickets: dict[str, tuple[float, Path]] = field(default_factory=dict)
    """Each lets a frame load one report, once, until its time."""

    async def start(self, run_id: str, built: Built, task: Task, options: RunOptions, model: str | None = None) -> None:
        """On the workers if there are any, and else here. A session's turns share a workspace."""
        built = self.library.with_model(built, model)
        can_share = not self.workers or self.store.folder  # else each worker has folders of its own
        if (session := options.get("session")) and can_share and not _has_workspace(built.agent):
            name = f"session-{fingerprint(session, options.get('user'))}"
            options = {**options, "workspace": own_workspace(name, self.store.folder)}
        if self.workers:
            await self.workers.start(run_id, built, task, options, model)
        else:
            await self.manager.start(run_id, built, task, options)


def _has_workspace(agent: AgentSpec) -> bool:
    return bool(getattr(agent, "workspace", None)) or any(map(_has_workspace, agent.children().values()))


async def _services(request: Request) -> Services:
    services: Services = request.app.state.services
    services.manager.recover()  # a mounted app is told of no start-up
    services.evaluations.recover()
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
