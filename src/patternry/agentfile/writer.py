"""What writing a tool or a model needs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from patternry.agentfile import references
from patternry.core.agents.agent import Agent
from patternry.core.base.errors import ConfigError


@dataclass(frozen=True, kw_only=True)
class Writer(ABC):
    """Writes values for a file in `folder`. Tools and models hold agents and settings, which `Encoder` writes."""

    folder: Path | None = None

    def reference(self, value: object) -> str:
        if reference := references.reference_to(value, self.folder):
            return reference
        what = getattr(value, "__qualname__", None) or f"This {type(value).__name__}"
        raise ConfigError(f"{what} cannot be written to a file. Give it a name at the top level of a Python file.")

    @abstractmethod
    def agent(self, agent: Agent) -> dict[str, Any]: ...

    @abstractmethod
    def settings(self, kind: type, values: Mapping[str, Any]) -> dict[str, Any]: ...
