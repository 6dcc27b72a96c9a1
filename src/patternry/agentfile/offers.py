"""The models and tools that a server or a worker offers to agents that others define."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from patternry.agentfile.policy import Policy
from patternry.core.base.errors import ConfigError
from patternry.core.runtime import registry
from patternry.core.runtime.toolsets import check_tools
from patternry.core.types.model import Model
from patternry.core.types.tool import ToolLike

DEFAULT_TOOLS = ("calculator", "clock", "files", "think")


def offer(models: Sequence[str] | Mapping[str, Model | str], tools: Sequence[str] | Mapping[str, ToolLike]) -> Policy:
    def by_name(given: Any) -> dict[str, Any]:
        entries = [given] if isinstance(given, str) else given
        if not all(isinstance(name, str) for name in entries):
            raise ConfigError('Give models and tools as names, or as a dict with a name for each: {"orders": order}.')
        return dict(entries) if isinstance(entries, Mapping) else {name: name for name in entries}

    offered_models, offered_tools = by_name(models or os.environ.get("PATTERNRY_MODEL") or "local"), by_name(tools)
    for model in offered_models.values():
        registry.resolve_model(model)
    for entry in offered_tools.values():
        check_tools(entry)
    return Policy(models=offered_models, tools=offered_tools)
