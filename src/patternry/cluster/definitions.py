"""Runs that bring their agent with them: those of agents that were defined in a server's page or over its API."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from patternry.agentfile.policy import Policy, allowed
from patternry.agentfile.source import AgentSource
from patternry.core.agents.agent import Agent

QUEUE = "(defined over HTTP)"


def is_defined(metadata: Mapping[str, Any]) -> bool:
    return bool((metadata.get("web") or {}).get("restricted"))


def agent_for(served: Agent | Policy, metadata: Mapping[str, Any]) -> Agent:
    """A worker's own agent, or the run's under the worker's policy, whatever the server allowed."""
    if not isinstance(served, Policy):
        return served
    agent, chosen = AgentSource.from_metadata(metadata).build(served), (metadata.get("web") or {}).get("model")
    return replace(agent, model=allowed("model", chosen, served.models)) if chosen else agent
