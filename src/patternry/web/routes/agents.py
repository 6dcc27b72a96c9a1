"""Patterns, tools and models on offer, and saved agents."""

from __future__ import annotations

from typing import Annotated, Any

from fastapi import APIRouter, Body, Header, Path, Response

from patternry.web import forms
from patternry.web.guards import MAX_BODY
from patternry.web.library import NAME
from patternry.web.schemas import AgentEntry, Catalog
from patternry.web.services import Server

router = APIRouter(tags=["agents"])

_EXAMPLE = {"pattern": "react", "instructions": "Answer briefly.", "tools": ["calculator"], "max_steps": 4}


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


@router.get("/agents/{name}", response_model=AgentEntry)
def get_agent(server: Server, name: str) -> Any:
    return server.library.describe(name)


@router.get("/agents/{name}/file", response_class=Response, responses={200: {"content": {"application/toml": {}}}})
def get_agent_file(server: Server, name: str) -> Response:
    """The agent as a file for `patternry run --agent`."""
    return Response(server.library.content(name), media_type="application/toml")


@router.put("/agents/{name}", response_model=AgentEntry)
def save_agent(
    server: Server,
    name: Annotated[str, Path(pattern=f"^{NAME}$")],
    definition: Annotated[dict[str, Any], Body(examples=[_EXAMPLE])],
    if_none_match: Annotated[str | None, Header(description="`*` refuses to replace an agent.")] = None,
) -> Any:
    """Create or replace an agent. The body has the keys of an agent file."""
    server.library.save(name, definition, overwrite=if_none_match != "*")
    return server.library.describe(name)


@router.delete("/agents/{name}", status_code=204)
def delete_agent(server: Server, name: str) -> None:
    """Its runs stay, and can still be resumed."""
    server.library.delete(name)
