"""What an agent can call, as far as its settings tell."""

from __future__ import annotations

from collections.abc import Iterable

from patternry.agentfile.hints import fields_of
from patternry.core.agents.agent import Agent
from patternry.core.runtime.toolsets import flatten
from patternry.core.types.agent_spec import descendants, settings_of
from patternry.core.types.tool import Tool

_ADD_NO_TOOLS = (
    *("direct", "react", "reflection", "self-discover", "llm-compiler", "plan-and-execute", "dialogue", "group-chat"),
    *("human", "chain", "fan-out", "router", "vote", "cascade", "orchestrator", "checked", "code-act"),
)


def tools_of(agents: Iterable[Agent]) -> tuple[list[Tool], bool]:
    """Their tools, and whether those are all. A server, a function or a pattern may bring more once it runs."""
    parts = [part for agent in agents for part in descendants(agent)]
    items = [item for part in parts for item in flatten(getattr(part, "tools", None) or ())]
    tools = [item for item in items if isinstance(item, Tool)]
    return tools, len(tools) == len(items) and all(map(_adds_no_tools, parts))


def _adds_no_tools(agent: Agent) -> bool:
    is_ours = getattr(type(agent), "without_tools", type(agent)).__module__.startswith("patternry.")
    return is_ours and agent.pattern in _ADD_NO_TOOLS and not has_function_workers(agent)


def has_function_workers(agent: Agent) -> bool:
    hints = fields_of(type(agent))
    for place, value in settings_of(agent).items():
        field = hints.get(place.partition(".")[0])
        takes = [field.hint, field.hint.items, field.hint.values] if field and field.name != "tools" else []
        if callable(value) and not isinstance(value, Agent) and any(hint and hint.takes_agent for hint in takes):
            return True
    return False
