"""Puts the application together."""

from __future__ import annotations

import mimetypes
import os
import re
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response, Security
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from patternry import __version__
from patternry.agentfile.offers import DEFAULT_TOOLS, offer
from patternry.agentfile.source import AgentSource
from patternry.core.agents.agent import Agent
from patternry.core.agents.options import StoreLike
from patternry.core.base.errors import ConfigError, PatternryError, RunBusy, RunNotFound, StoreError, require_count
from patternry.core.runtime import registry
from patternry.core.types.budget import Budget
from patternry.core.types.model import Model
from patternry.core.types.tool import ToolLike
from patternry.web.agui.followers import Followers
from patternry.web.chat.runs import ChatRuns
from patternry.web.evaluating.evaluations import Evaluations
from patternry.web.guards import Guards, Refusal, host_name
from patternry.web.library import Library
from patternry.web.manager import Manager
from patternry.web.routes import agents as agent_routes
from patternry.web.routes import agui, chat, files, reports, runs, sessions
from patternry.web.schemas import Problem
from patternry.web.services import Services
from patternry.web.views import Views
from patternry.web.workers import Workers

_STATIC = Path(__file__).with_name("static")
_STATUSES = {RunNotFound: 404, RunBusy: 409, StoreError: 503, ConfigError: 422, PatternryError: 409}


def create_app(
    *,
    token: str | None = None,
    store: StoreLike = ".patternry/runs.db",
    models: Sequence[str] | Mapping[str, Model | str] = (),
    tools: Sequence[str] | Mapping[str, ToolLike] = DEFAULT_TOOLS,
    agents: Mapping[str, Agent | AgentSource] | None = None,
    folder: str | os.PathLike[str] | None = None,
    hosts: Iterable[str] = (),
    max_runs: int = 16,
    deps: Any = None,
    budget: Budget | None = None,
    temporal: str | None = None,
) -> FastAPI:
    """The web UI, `/api`, `/v1` and `/ag-ui`, to serve or to mount.

    Args:
        token: What clients send as a bearer token. Default: `PATTERNRY_TOKEN`.
        models: Those that clients may choose from, the default first. Default: `PATTERNRY_MODEL`, else `local`.
        tools: Those that clients may give an agent: toolbox names, or a name for each of your own.
        agents: Your own, by name. Clients can run them, and cannot change them.
        folder: Holds `agents/`, `compare/`, `data/` and `in-flight/`. Default: the store's folder, else `.patternry`.
        hosts: The names by which the server is reached, besides the loopback ones.
        max_runs: How many runs it works on at once. It refuses more.
        deps: Given to every run.
        budget: Shared by every run that the server works on, besides any that a client names.
        temporal: HOST:PORT. New runs then go to that cluster's workers, but for forks and those of `/v1`.
    """
    token, hosts = _checked_token(token), _checked_hosts(hosts)
    require_count("max_runs", max_runs)
    if not isinstance(budget, Budget | None):
        raise ConfigError('budget must be a Budget, such as Budget("acme", Limits(usd=5), per="day").')
    opened = registry.resolve_store(store)
    workers = Workers(opened, temporal, budget) if temporal else None
    home = Path(folder or opened.folder or ".patternry").absolute()
    library = Library(home / "agents", offer(models, tools), agents or {})
    library.add_starters()
    manager = Manager(opened, library, home / "in-flight", max_runs, deps, budget)
    evaluations = Evaluations(home, opened, library, max_runs, deps, budget)

    @asynccontextmanager
    async def lifespan(_: object) -> AsyncIterator[None]:
        manager.recover()
        evaluations.recover()
        try:
            yield
        finally:
            await evaluations.stop()
            await manager.stop()

    app = FastAPI(
        title="Patternry",
        version=__version__,
        lifespan=lifespan,
        docs_url=None,  # both pages would load from a CDN
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=dict.fromkeys((Refusal, PatternryError, HTTPException, RequestValidationError), _explain),
    )
    views = Views(opened)
    chats = ChatRuns(manager, library, views)
    app.state.services = Services(
        store=opened,
        library=library,
        manager=manager,
        views=views,
        chats=chats,
        followers=Followers(manager),
        workers=workers,
        evaluations=evaluations,
        home=home,
    )
    app.add_middleware(Guards, token=token, hosts=hosts)
    _add_routes(app)
    return app


def _checked_token(token: str | None) -> str:
    token = (os.environ.get("PATTERNRY_TOKEN", "") if token is None else token).strip()
    if not re.fullmatch(r"[!-~]+", token):
        raise ConfigError("Pass token=, or set PATTERNRY_TOKEN, to a long random text of ASCII with no spaces.")
    return token


def _checked_hosts(hosts: Iterable[str]) -> list[str]:
    names = [hosts] if isinstance(hosts, str) else list(hosts)
    for name in names:
        if host_name(name) is None:
            raise ConfigError(f"{name!r} is no host name. Write it without a scheme or a wildcard: agents.example.com.")
    return names


def _add_routes(app: FastAPI) -> None:
    shared: dict[str, Any] = {
        "dependencies": [Security(HTTPBearer(auto_error=False))],  # for OpenAPI: Guards does the checking
        "responses": {"4XX": {"model": Problem, "description": "Refused, with what to do about it."}},
    }
    for router in (agent_routes.router, files.router, runs.router, sessions.router, reports.router):
        app.include_router(router, prefix="/api", **shared)
    app.include_router(chat.router, prefix="/v1", **shared)
    app.include_router(agui.router, prefix="/ag-ui", **shared)
    app.include_router(reports.frames)
    mimetypes.add_type("text/javascript", ".js")  # Windows' registry may say otherwise, and browsers then refuse it
    app.mount("/static", StaticFiles(directory=_STATIC))

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(_STATIC / "index.html")

    @app.get("/healthz", include_in_schema=False)
    async def health() -> Response:
        return Response("ok", media_type="text/plain")


async def _explain(_: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        problems = [f"{'.'.join(map(str, each['loc']))}: {each['msg']}." for each in error.errors()[:5]]
        error = Refusal(422, " ".join(problems))
    elif isinstance(error, HTTPException):
        error = Refusal(error.status_code, error.detail, **(error.headers or {}))
    elif not isinstance(error, Refusal):
        error = Refusal(next(status for kind, status in _STATUSES.items() if isinstance(error, kind)), str(error))
    return error.response()
