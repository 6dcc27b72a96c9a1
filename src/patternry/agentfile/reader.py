"""A place in an agent file, and what may be read there."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from patternry.agentfile import references
from patternry.agentfile.policy import NotAllowed, Policy
from patternry.core.agents.agent import Agent
from patternry.core.base.errors import ConfigError

MAX_DEPTH = 150  # of keys; a run allows 50 levels of agents, and each takes up to three


class AgentFileError(ConfigError):
    """A mistake whose message already says where it is."""

    keys: tuple[str | int, ...] = ()
    reason: ConfigError | None = None
    """The same without its place."""


@dataclass(frozen=True, kw_only=True)
class Reader(ABC):
    """Reads the value at `keys` of one file. Tools and models hold agents and settings, which `Decoder` reads."""

    folder: Path
    policy: Policy | None = None
    files: tuple[Path, ...] = ()
    """The file that is being read, after those that include it."""
    keys: tuple[str | int, ...] = ()
    opened: list[Path]

    def at(self, key: str | int) -> Self:
        if len(self.keys) >= MAX_DEPTH:
            raise ConfigError("Agents are nested too deeply.")
        return replace(self, keys=(*self.keys, key))

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Say where a mistake is."""
        try:
            yield
        except AgentFileError:
            raise
        except ConfigError as error:
            key = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in self.keys).removeprefix(".")
            parts = [str(self.files[-1]) if self.files else "", key, str(error)]
            placed = AgentFileError(": ".join(filter(None, parts)))
            placed.keys, placed.reason = self.keys, error
            raise placed from error.__cause__

    def each(self, entries: Sequence[Any], read: Callable[[Self, Any], Any]) -> list[Any]:
        """The entries of a list of tools or hooks."""
        return [read(self.at(index), entry) for index, entry in enumerate(entries)]

    def require_trust(self, what: str) -> None:
        if self.policy is not None:
            raise NotAllowed(f"Not allowed here: {what}.")

    def python(self, reference: object) -> Any:
        self.require_trust("Python imports")
        if not isinstance(reference, str):
            raise ConfigError(f"Expected file.py:name, not {reference!r}.")
        return references.resolve(reference, self.folder)

    def path(self, path: object) -> Path:
        self.require_trust("file paths")
        if not isinstance(path, str) or not path or "\0" in path:
            raise ConfigError(f"Expected a path, not {path!r}.")
        return references.locate(path, self.folder)

    @abstractmethod
    def file(self, name: str) -> Agent: ...

    @abstractmethod
    def agent(self, table: Mapping[str, Any]) -> Agent: ...

    @abstractmethod
    def settings(self, kind: type, table: Mapping[str, Any]) -> dict[str, Any]: ...
