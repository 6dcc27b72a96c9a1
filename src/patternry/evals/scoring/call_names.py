"""A forbidden call with a misspelt name would never be seen, so the names are checked against the tools."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from patternry.core.agents.agent import Agent
from patternry.core.base.errors import ConfigError, unknown_name
from patternry.core.base.text import shorten
from patternry.core.types.messages import ToolCall
from patternry.core.types.tool import Tool
from patternry.evals.data.cases import Case
from patternry.evals.equipment import tools_of
from patternry.evals.scoring.base import Scorer
from patternry.evals.scoring.calls import Expecting, Forbidding, spelling
from patternry.evals.scoring.panel import members_of


def check_call_names(scorer: Scorer, cases: Sequence[Case], agents: Iterable[Agent]) -> str:
    """Refuses a tool or an argument that no agent has. Where that is not sure, it returns a caveat."""
    calls = {
        (member.name, call.name, *call.arguments): call
        for member in members_of(scorer)
        if isinstance(member, Expecting | Forbidding)
        for case in cases
        for call in member.listed(case) or ()
    }
    if not calls:
        return ""
    tools, are_all = tools_of(agents)
    if not tools and are_all:
        return "No candidate has a tool, so the names of the expected and forbidden calls could not be checked."
    faults = dict.fromkeys(f"In {key[0]}: {fault}" for key, call in calls.items() for fault in _faults(call, tools))
    if faults and are_all:
        raise ConfigError(next(iter(faults)))
    caveat = "Some calls' names could not be checked, since a candidate may get more tools as it runs."
    return f"{caveat} {shorten(' '.join(faults), 1000)}" if faults else ""


def _faults(call: ToolCall, tools: Sequence[Tool]) -> Iterator[str]:
    schemas = [tool.parameters for tool in tools if spelling(tool.name) == spelling(call.name)]
    if not schemas:
        yield unknown_name("tool", call.name, dict.fromkeys(tool.name for tool in tools))
    elif all("properties" in schema and not schema.get("additionalProperties") for schema in schemas):
        known = dict.fromkeys(name for schema in schemas for name in schema["properties"])
        yield from (unknown_name(f"{call.name} argument", name, known) for name in call.arguments if name not in known)
