"""The model, tools and prices that a comparison asks a cluster's worker to give its agent, for one run."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import msgspec

from patternry.agentfile.catalog import can_use_tools, equip
from patternry.core.agents.agent import Agent
from patternry.core.base.errors import ConfigError
from patternry.core.runtime.registry import resolve_model
from patternry.core.types.usage import Price
from patternry.evals.pricing import priced
from patternry.evals.remodelling import without_fallbacks
from patternry.tools.naming import named

_ASKED, _APPLIED = "compare_variant", "compare_variant_applied"
# Whoever may submit a task must not gain a worker's files, its network or the right to run code there.
_TOOLS = ("calculator", "clock", "think")


class Variant(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    model: str | None = None
    tools: tuple[str, ...] = ()
    prices: dict[str, Price] = {}
    fallbacks: bool = True

    def __post_init__(self) -> None:
        for tool in self.tools:
            if tool not in _TOOLS:
                raise ConfigError(
                    f"A worker accepts only the tools {', '.join(_TOOLS)} from others, not {tool!r}. "
                    "Put it in the worker's agent file."
                )
        if not isinstance(self.model, str | None) or (self.model or "").startswith("local:"):
            raise ConfigError(
                "A worker accepts a model only as provider:NAME. Put any other in the worker's agent file."
            )

    def metadata(self) -> dict[str, Any]:
        return {} if self == Variant() else {_ASKED: msgspec.to_builtins(self)}


def as_asked(agent: Agent, metadata: Mapping[str, Any]) -> tuple[Agent, Mapping[str, Any] | None]:
    """The agent for a run with this metadata, and the metadata to record if that is a variant."""
    if _ASKED not in metadata:
        return agent, None
    try:
        variant = msgspec.convert(metadata[_ASKED], Variant)
    except msgspec.ValidationError as error:
        raise ConfigError(f"This worker cannot read the changes that the run asks for: {error}.") from None
    if variant.tools and can_use_tools(type(agent)):
        agent = equip(agent, [named(tool) for tool in variant.tools])
    if variant.model:
        resolve_model(variant.model)  # refuses an unknown provider
        agent = replace(agent, model=variant.model)
    if not variant.fallbacks:
        agent = without_fallbacks(agent)
    return priced(agent, variant.prices), {**metadata, _APPLIED: True}


def was_ignored(metadata: Mapping[str, Any]) -> bool:
    return _ASKED in metadata and _APPLIED not in metadata
