"""Copies of an agent whose models have other settings."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from patternry.agentfile import origins
from patternry.core.agents.agent import Agent
from patternry.core.runtime.registry import resolve_model
from patternry.core.types.agent_spec import with_children
from patternry.core.types.model import Model
from patternry.evals.identity import models_of

Change = Callable[[Model | str], Model | str]


def with_models(agent: Agent, change: Change) -> Agent:
    """Every model in its tree is changed, the default one too."""

    def changed(member: Agent, model: Model | str | None) -> Agent:
        children = {place: changed(child, child.model) for place, child in member.children().items()}
        roles = {role: own and change(own) for role, own in member.models.items()}
        return replace(with_children(member, children), model=model and change(model), models=roles)

    return changed(agent, agent.model or os.environ.get("PATTERNRY_MODEL") or "local")


def with_settings(model: Model | str, **settings: Any) -> Model:
    """A copy, which an agent file spells as it did the original, with these settings added."""
    changed = copy.copy(resolve_model(model))
    vars(changed).update(settings)  # a model may be frozen, and of any class
    spelling = {"name": model} if isinstance(model, str) else origins.recall(model)
    if spelling and settings.keys() <= getattr(changed, "__dataclass_fields__", {}).keys():
        origins.remember(changed, spelling | settings)
    return changed


def has_fallbacks(agent: Agent) -> bool:
    return any(model.fallback for model in models_of(agent))


def without_fallbacks(agent: Agent) -> Agent:
    """A fallback's answer says nothing about the model that it stood in for. Without one, an outage shows as such."""
    if not has_fallbacks(agent):
        return agent
    return with_models(agent, lambda one: with_settings(one, fallback=None) if resolve_model(one).fallback else one)
