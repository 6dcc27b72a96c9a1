"""Where an agent came from, in a form that a run can keep and another process can rebuild it from."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from patternry.agentfile import references
from patternry.agentfile.catalog import equip
from patternry.agentfile.decoding import read_toml
from patternry.agentfile.files import decoder
from patternry.agentfile.model_entries import read_model
from patternry.agentfile.policy import Policy
from patternry.agentfile.tool_entries import read_tools
from patternry.core.agents.agent import Agent
from patternry.core.base.errors import ConfigError
from patternry.core.base.json_data import plain

_KEY = "agent_source"
_MAY_BE_SECRET = frozenset({"api_key", "args", "command", "env", "headers", "patterns", "proxy", "url"})


@dataclass(frozen=True)
class AgentSource:
    """A pattern's name, a file or a file's data, with a model and tools to give it. With none of them it is `react`."""

    pattern: str | None = None
    file: str | os.PathLike[str] | None = None
    model: str | None = None
    tools: Sequence[str] = ()
    data: Mapping[str, Any] | None = None
    """A file's content. Beside a `file`, it is used only once that file is gone."""
    folder: str = field(default_factory=os.getcwd)
    default_model: str | None = field(default_factory=lambda: os.environ.get("PATTERNRY_MODEL") or None)
    """The model of an agent that names none. It is kept because the next process may have another environment."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Keys of an agent file, laid over the agent's own."""

    def __post_init__(self) -> None:
        if self.pattern and (self.file or self.data is not None):
            raise ConfigError("Give a pattern or an agent file, not both.")
        entries = [self.tools] if isinstance(self.tools, str) else self.tools
        names = [name.strip() for entry in entries for name in entry.split(",") if name.strip()]
        object.__setattr__(self, "tools", tuple(dict.fromkeys(names)))

    def build(self, policy: Policy | None = None) -> Agent:
        reader = decoder(self.folder, policy)
        path = self._toml
        if self.data is not None and not (path and path.exists()):
            agent = decoder(path.parent if path else self.folder, policy).document(self.data)
        elif self.file:
            agent = reader.named_agent(os.fspath(self.file))
        else:
            agent = reader.agent({"pattern": self.pattern or "react"})
        agent = reader.changed(agent, self.settings)
        if self.tools:
            agent = equip(agent, list(read_tools(reader.at("tools"), self.tools)))
        if self.model:
            return replace(agent, model=read_model(reader, self.model))
        return replace(agent, model=self.default_model) if self.default_model and agent.model is None else agent

    @property
    def _toml(self) -> Path | None:
        name = os.fspath(self.file or "")
        is_toml = name.lower().endswith(".toml") or (name and not references.is_reference(name))
        return references.locate(name, Path(self.folder)) if is_toml else None

    def metadata(self) -> dict[str, Any]:
        """What to pass as a run's `metadata`. It holds a copy of the file, unless that might hold a secret."""
        path = self._toml
        data = read_toml(path) if path and path.is_file() else self.data
        if path and _may_hold_secret(data):
            data = None
        return {_KEY: plain(vars(self) | {"data": data})}

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, Any] | None) -> AgentSource:
        kept = (metadata or {}).get(_KEY)
        if not isinstance(kept, Mapping):
            raise ConfigError("This run was started from Python, so it names no agent. Give one: --agent file.py:name.")
        return cls(**{name: value for name, value in kept.items() if name in cls.__dataclass_fields__})


def _may_hold_secret(data: object) -> bool:
    if isinstance(data, Mapping):
        return bool(_MAY_BE_SECRET & data.keys()) or any(map(_may_hold_secret, data.values()))
    return isinstance(data, list) and any(map(_may_hold_secret, data))
