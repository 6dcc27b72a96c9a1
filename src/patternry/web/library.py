"""The agents that the server can run: files saved over HTTP, and those that it was started with."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from patternry.agentfile.decoding import field_name, read_toml
from patternry.agentfile.policy import Policy, allowed
from patternry.agentfile.source import AgentSource
from patternry.core.agents.agent import Agent
from patternry.core.base.errors import ConfigError, unknown_name
from patternry.core.journal.recording import Recording
from patternry.core.runtime.toolsets import flatten
from patternry.core.types.tool import Tool
from patternry.web.agent_folder import AgentFolder, Saving
from patternry.web.guards import Refusal
from patternry.web.inflight import write_whole

_STARTERS = Path(__file__).with_name("starters")


@dataclass(frozen=True)
class Built:
    """An agent, and what its run must keep so that it can be built again."""

    agent: Agent
    metadata: dict[str, Any]


class Library:
    """Files in `folder` are read under the policy every time, whoever wrote them. `fixed` agents are trusted."""

    def __init__(self, folder: Path, policy: Policy, fixed: Mapping[str, Agent | AgentSource]) -> None:
        self.policy = policy
        self.default_model = next(iter(policy.models))
        self._folder = AgentFolder(folder, policy)
        self._fixed = {name: self._trusted(name, given) for name, given in fixed.items()}

    def _trusted(self, name: str, given: Agent | AgentSource) -> Built:
        if not isinstance(given, Agent | AgentSource):
            raise ConfigError(f"agents maps a name to an Agent, and {name!r} is a {type(given).__name__}.")
        agent, kept = (given, {}) if isinstance(given, Agent) else (given.build(), given.metadata())
        built = Built(agent, kept | {"web": {"agent": name}})
        return self.with_model(built, None if agent.model else self.default_model)

    def add_starters(self) -> None:
        """Only in a new folder, so that a starter that was deleted stays deleted."""
        if self._folder.path.exists():
            return
        for path in sorted(_STARTERS.glob("*.toml")):
            try:
                self.define(read_toml(path))
            except ConfigError:
                continue  # it needs a tool that this server lacks
            write_whole(self._folder.path / path.name, path.read_bytes())

    def names(self) -> list[str]:
        return sorted({*self._folder.files(), *self._fixed}, key=lambda name: (name.casefold(), name))

    def describe(self, name: str) -> dict[str, Any]:
        """A file that cannot be used is described with its `problem`, so that it can be repaired."""
        entry: dict[str, Any] = {"name": name, "editable": name not in self._fixed}
        try:
            if entry["editable"]:
                entry["definition"] = read_toml(self._saved(name))
            agent = self.build(name).agent
        except ConfigError as error:
            return entry | {"problem": str(error)}
        tools = [item.name for item in flatten(getattr(agent, "tools", ())) if isinstance(item, Tool)]
        return entry | {
            "label": agent.label,
            "pattern": agent.pattern,
            "description": agent.description,
            "tools": tools,
        }

    def opened(self, name: str) -> dict[str, Any]:
        """The description, with the file's text, version and mistakes."""
        return self.describe(name) | ({} if name in self._fixed else self._folder.opened(self._saved(name)))

    def build(self, name: str) -> Built:
        if name in self._fixed:
            return self._fixed[name]
        definition = read_toml(self._saved(name))
        built = self.define(definition if _given(definition, "name") is not None else {"name": name} | definition)
        return Built(built.agent, built.metadata | {"web": built.metadata["web"] | {"agent": name}})

    def define(self, definition: Mapping[str, Any]) -> Built:
        """The one way from a client's data to an agent."""
        model = None if _given(definition, "model") else self.default_model
        source = AgentSource(data=definition, model=model, default_model=None)
        return Built(source.build(self.policy), source.metadata() | {"web": {"restricted": True}})

    def with_model(self, built: Built, name: str | None) -> Built:
        if name is None:
            return built
        model = allowed("model", name, self.policy.models)
        metadata = built.metadata | {"web": built.metadata.get("web", {}) | {"model": name}}
        if "agent_source" in metadata and model == name:  # so that the command line resumes with it too
            metadata |= replace(AgentSource.from_metadata(metadata), model=name).metadata()
        return Built(replace(built.agent, model=model), metadata)

    def rebuild(self, past: Recording, instead: str | None = None) -> Built:
        """The agent of a stored run, or the one named `instead`. Either way, with the model chosen for the run."""
        metadata = dict(past.metadata)
        ours = metadata.get("web") or {}
        if instead:
            return self.with_model(self.build(instead), ours.get("model"))
        if "agent_source" in metadata:
            agent = AgentSource.from_metadata(metadata).build(self.policy if ours.get("restricted") else None)
        elif ours.get("agent") in self._fixed:
            agent = self._fixed[ours["agent"]].agent
        else:
            agent = self._lookalike(past.start)
        return self.with_model(Built(agent, metadata), ours.get("model"))

    def _lookalike(self, start: Mapping[str, Any]) -> Agent:
        for built in self._fixed.values():
            if (built.agent.label, built.agent.pattern) == (start["agent"], start["pattern"]):
                return built.agent
        advice = "Start the server with --agent file.py:name, or go on from Python."
        raise Refusal(
            409, f"This run was started from Python, and the server has no agent {start['agent']!r}. {advice}"
        )

    def has_run(self, name: str, past: Recording) -> bool:
        """Whether a run is this agent's. Its label does not tell: any other agent may have the same."""
        ours, source = past.metadata.get("web") or {}, past.metadata.get("agent_source") or {}
        if "agent" in ours:
            return bool(ours["agent"] == name)
        if source.get("file"):
            return Path(source["folder"], source["file"]).resolve() == (self._folder.path / f"{name}.toml").resolve()
        if not ours.get("restricted"):
            return False
        # It was sent as a definition, as the page does when a goal serves as the task.
        own = self.describe(name).get("definition") or {}
        return past.start["agent"] == name or _but_goals(source.get("data") or {}) == _but_goals(own)

    def save(self, name: str, content: Mapping[str, Any] | str, saving: Saving) -> None:
        self._require_editable(name)
        self._folder.save(name, content, saving)

    def content(self, name: str) -> bytes:
        self._require_editable(name)
        return self._saved(name).read_bytes()

    def delete(self, name: str) -> None:
        self._require_editable(name)
        self._folder.delete(self._saved(name))

    def _require_editable(self, name: str) -> None:
        if name in self._fixed:
            raise Refusal(409, f"The server was started with {name!r}, so it has no file here to change.")

    def _saved(self, name: str) -> Path:
        if path := self._folder.files(name).get(name):
            return path
        raise Refusal(404, unknown_name("agent", name[:100], self.names()))


def _but_goals(definition: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in definition.items() if field_name(key) != "goals"}


def _given(definition: Mapping[str, Any], name: str) -> Any:
    return next((value for key, value in definition.items() if field_name(key) == name), None)
