"""Prompts by name: `instructions`, a step such as `critique`, or a worker's, such as `writer.instructions`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import fields, replace
from typing import Any

from patternry.core.agent import Agent

INSTRUCTIONS = "instructions"


def prompts_of(agent: Agent) -> dict[str, str]:
    found = {INSTRUCTIONS: agent.instructions, **agent.default_prompts, **agent.prompts}
    for path, worker in _workers(agent):
        found |= {f"{'.'.join(map(str, path))}.{name}": text for name, text in prompts_of(worker).items()}
    return found


def _workers(agent: Agent) -> Iterator[tuple[tuple[Any, ...], Agent]]:
    for field in fields(agent):
        value = getattr(agent, field.name)
        if isinstance(value, Agent):
            yield (field.name,), value
        elif isinstance(value, Mapping | list | tuple):
            items = value.items() if isinstance(value, Mapping) else enumerate(value)
            yield from (((field.name, key), item) for key, item in items if isinstance(item, Agent))


def with_prompt(agent: Agent, name: str, text: str) -> Agent:
    for (field, *keys), worker in _workers(agent):
        inner = name.removeprefix(f"{'.'.join(map(str, (field, *keys)))}.")
        if inner != name and inner in prompts_of(worker):
            changed: Any = with_prompt(worker, inner, text)
            if keys:
                group = getattr(agent, field)
                group = dict(group) if isinstance(group, Mapping) else list(group)
                group[keys[0]] = changed
                changed = group
            return replace(agent, **{field: changed})
    if name == INSTRUCTIONS:
        return replace(agent, instructions=text)
    return replace(agent, prompts={**agent.prompts, name: text})


def is_template(name: str) -> bool:
    return name.rpartition(".")[2] != INSTRUCTIONS
