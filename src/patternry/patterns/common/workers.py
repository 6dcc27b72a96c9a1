"""A pattern's workers: naming, listing and changing them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from patternry.core.agents.agent import Agent
from patternry.core.base.errors import ConfigError
from patternry.core.types.agent_spec import with_children
from patternry.patterns.common.checks import Check
from patternry.patterns.common.function import Worker, as_agent

Workers = Sequence[Worker] | Mapping[str, Worker]


def named(field: str, workers: Workers) -> dict[str, Agent]:
    """Workers by name, in order. In a list, the second of one name is `name-2`."""
    if isinstance(workers, Mapping):
        if not all(isinstance(name, str) and name.strip() for name in workers):
            raise ConfigError(f"The names in {field} must be text, not {list(workers)!r}.")
        agents = {name: as_agent(worker) for name, worker in workers.items()}
        return {name: agent if agent.name else replace(agent, name=name) for name, agent in agents.items()}
    if not isinstance(workers, list | tuple):
        raise ConfigError(f"{field} is a list of agents or functions, or a dict of them by name, not {workers!r}.")
    agents, copies = {}, Counter[str]()
    for agent in map(as_agent, workers):
        name = label = agent.label
        while name in agents:
            copies[label] += 1
            name = f"{label}-{copies[label] + 1}"
        agents[name] = agent
    return agents


def rule_list(field: str, rules: Check | Sequence[Check]) -> list[Check]:
    listed = list(rules) if isinstance(rules, list | tuple) else [rules]
    if not all(map(callable, listed)):
        raise ConfigError(f"{field} holds functions that return a reason to block an answer or None, not {rules!r}.")
    return listed  # type: ignore[return-value]


def roster(agents: Mapping[str, Agent]) -> str:
    return "\n".join(f"- {name}: {agent.description}".removesuffix(": ") for name, agent in agents.items())


def bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def rebuilt(agent: Agent, change: Callable[[Agent], Agent]) -> Agent:
    """`agent` with `change` applied to it and to every agent below it."""
    return change(with_children(agent, {place: rebuilt(child, change) for place, child in agent.children().items()}))
