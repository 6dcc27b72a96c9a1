"""Prompts by name: `instructions`, a step such as `critique`, or a worker's, such as `writer.instructions`."""

from __future__ import annotations

from dataclasses import replace

from patternry.core.agents.agent import Agent
from patternry.core.types.agent_spec import with_children

INSTRUCTIONS = "instructions"


def prompts_of(agent: Agent) -> dict[str, str]:
    """Instructions that are a function are code, not a prompt."""
    found = {INSTRUCTIONS: agent.instructions} if isinstance(agent.instructions, str) else {}
    found |= {**agent.default_prompts, **agent.prompts}
    for place, worker in agent.children().items():
        found |= {f"{place}.{name}": text for name, text in prompts_of(worker).items()}
    return found


def with_prompt(agent: Agent, name: str, text: str) -> Agent:
    for place, worker in agent.children().items():
        inner = name.removeprefix(f"{place}.")
        if inner != name and inner in prompts_of(worker):
            return with_children(agent, {place: with_prompt(worker, inner, text)})
    if name == INSTRUCTIONS:
        return replace(agent, instructions=text)
    return replace(agent, prompts={**agent.prompts, name: text})


def is_template(name: str) -> bool:
    return name.rpartition(".")[2] != INSTRUCTIONS
