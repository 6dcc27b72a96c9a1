"""Patterns, tools and models on offer, and saved agents."""

from __future__ import annotations

from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, Header, Query, Response
from pydantic import BaseModel, Field

from patternry.core.base.errors import RunNotFound
from patternry.core.journal.recording import Recording
from patternry.web import forms, schemas
from patternry.web.agent_folder import Saving
from patternry.web.guards import MAX_BODY
from patternry.web.schemas import AgentEntry, Catalog, RunSummary
from patternry.web.services import Server, json_response
from patternry.web.views import in_brief

router = APIRouter(tags=["agents"])

_EXAMPLE = {"pattern": "react", "instructions": "Answer briefly.", "tools": ["calculator"], "max_steps": 4}
_LATEST_RUNS = 5
_SEARCHED_RUNS = 500


class Mistake(BaseModel):
    keys: list[str | int]
    message: str


class OpenedAgent(AgentEntry):
    text: str | None = None
    version: str | None = Field(None, description="Send it as `If-Match`, so as not to save over a newer file.")
    mistakes: list[Mistake] = []


class AgentText(schemas.Body):
    text: str


def _saving(
    if_none_match: Annotated[str | None, Header(description="`*` refuses to replace an agent.")] = None,
    if_match: Annotated[str | None, Header(description="The `version` that was read. Any other is refused.")] = None,
    source: Annotated[str | None, Query(description="The agent that this is a copy of. It replaces none.")] = None,
    move: Annotated[bool, Query(description="Removes `source`, and so renames it.")] = False,
) -> Saving:
    version = None if if_match in (None, "*") else str(if_match).strip('"')
    return Saving(overwrite=if_none_match != "*", source=source, move=move, version=version)


@router.get("/catalog", response_model=Catalog)
def get_catalog(server: Server) -> Any:
    """What an agent defined here may use, and the server's limits."""
    policy = server.library.policy
    return {
        "patterns": forms.describe_patterns(policy),
        "tools": forms.describe_tools(policy),
        "models": list(policy.models),
        "max_runs": server.manager.max_runs,
        "max_request_bytes": MAX_BODY,
    }


@router.get("/agents", response_model=list[AgentEntry])
def list_agents(server: Server) -> Any:
    return [server.library.describe(name) for name in server.library.names()]


@router.get("/agents/{name}", response_model=OpenedAgent)
def get_agent(server: Server, name: str) -> Any:
    return server.library.opened(name)


@router.get("/agents/{name}/runs", response_model=list[RunSummary])
async def list_agent_runs(server: Server, name: str) -> Response:
    """Its five latest runs."""
    label, latest = server.library.describe(name).get("label", name), []
    for run in await server.store.runs(search=label, limit=_SEARCHED_RUNS):
        with suppress(RunNotFound):  # deleted meanwhile
            if run.agent == label and server.library.has_run(name, Recording(await server.store.read(run.run_id))):
                latest.append(in_brief(run))
        if len(latest) == _LATEST_RUNS:
            break
    return json_response(latest)


@router.get("/agents/{name}/file", response_class=Response, responses={200: {"content": {"application/toml": {}}}})
def get_agent_file(server: Server, name: str) -> Response:
    """The agent as a file for `patternry run --agent`."""
    return Response(server.library.content(name), media_type="application/toml")


@router.put("/agents/{name}", response_model=OpenedAgent)
def save_agent(
    server: Server,
    name: str,
    definition: Annotated[dict[str, Any], Body(examples=[_EXAMPLE])],
    saving: Annotated[Saving, Depends(_saving)],
) -> Any:
    """Create or replace an agent. The body has the keys of an agent file."""
    server.library.save(name, definition, saving)
    return server.library.opened(name)


@router.put("/agents/{name}/file", response_model=OpenedAgent)
def save_agent_file(server: Server, name: str, body: AgentText, saving: Annotated[Saving, Depends(_saving)]) -> Any:
    """The same, from the text of an agent file."""
    server.library.save(name, body.text, saving)
    return server.library.opened(name)


@router.delete("/agents/{name}", status_code=204)
def delete_agent(server: Server, name: str) -> None:
    """Its runs stay, and can still be resumed."""
    server.library.delete(name)
