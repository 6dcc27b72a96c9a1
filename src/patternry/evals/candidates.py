"""The named agents to compare: each pattern, file or agent, on each model, with the tools."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, count
from pathlib import Path
from typing import Any

from patternry.agentfile import origins, references
from patternry.agentfile.catalog import can_use_tools, equip
from patternry.agentfile.files import decoder
from patternry.agentfile.model_entries import read_model
from patternry.agentfile.tool_entries import read_tools
from patternry.core.agents.agent import Agent
from patternry.core.base.errors import ConfigError
from patternry.core.types.model import Model

AgentLike = Agent | str | os.PathLike[str]
"""An agent, a pattern's name, an agent file or file.py:name."""
Candidates = AgentLike | Iterable[AgentLike] | Mapping[str, AgentLike]
Models = Model | str | Sequence[Model | str]


def build_candidates(candidates: Candidates | None, models: Models | None, tools: Any) -> dict[str, Agent]:
    equipment = [tool for entry in listed(tools) for tool in _tools(entry)]
    if candidates is None:
        candidates = ["direct", *(["react"] if equipment else []), "reflection", "vote"]
    if isinstance(candidates, Mapping):
        named = [(str(name), _agent(entry)[1]) for name, entry in candidates.items()]
    else:
        named = [_agent(entry) for entry in listed(candidates)]
    if not named:
        raise ConfigError("There is nothing to compare. Name patterns, such as direct,vote, or agent files.")
    if equipment and not any(can_use_tools(type(agent)) for _, agent in named):
        raise ConfigError("The direct pattern uses no tools. Leave them out, or add react.")
    chosen = [as_model(model) for model in listed(models)]
    built: dict[str, Agent] = {}
    for name, agent in named:
        if equipment and can_use_tools(type(agent)):
            agent = origins.derived(equip(agent, equipment), agent)
        for model in chosen or [agent.model or os.environ.get("PATTERNRY_MODEL") or None]:
            label = f"{name}@{getattr(model, 'name', model)}" if len(chosen) > 1 else name
            spellings = chain([label], (f"{label}-{copy}" for copy in count(2)))
            built[next(free for free in spellings if free not in built)] = (
                agent if model is agent.model else origins.derived(replace(agent, model=model), agent)
            )
    return built


def listed(value: Any) -> list[Any]:
    if isinstance(value, str):
        return list(dict.fromkeys(name.strip() for name in value.split(",") if name.strip()))
    if isinstance(value, dict) or not isinstance(value, Iterable) or hasattr(value, "path_settings"):
        return [] if value is None else [value]
    return list(value)


def _tools(entry: Any) -> Sequence[Any]:
    return read_tools(decoder().at("tools"), entry) if isinstance(entry, str) else [entry]


def as_model(model: object) -> Any:
    if not isinstance(model, Model | str):
        raise ConfigError(f'A model is a name such as "openai:NAME" or a Model, not {model!r}.')
    return read_model(decoder(), model) if isinstance(model, str) else model


def _agent(entry: object) -> tuple[str, Agent]:
    if isinstance(entry, Agent):
        return entry.label, entry
    if not isinstance(entry, str | os.PathLike):
        raise ConfigError(
            f"A candidate is an agent such as Direct(), a pattern's name or an agent file, not {entry!r}."
        )
    text = os.fspath(entry)
    is_reference = references.is_reference(text) and not text.lower().endswith(".toml")
    if isinstance(entry, str) and not is_reference and "." not in text and os.sep not in text:
        agent = decoder().agent({"pattern": text})
        return agent.pattern, agent
    agent = decoder().named_agent(text)
    name = text.rpartition(":")[2] if is_reference else Path(text).stem
    return agent.name or (agent.pattern if name == "agent" else name), agent  # "agent" would tell a reader nothing
