"""Reading and writing agent files."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from patternry.agentfile import origins
from patternry.agentfile.decoding import FORMAT, Decoder, read_text
from patternry.agentfile.encoding import Encoder
from patternry.agentfile.policy import Policy
from patternry.core.agents.agent import Agent
from patternry.core.base.errors import ConfigError

PathLike = str | os.PathLike[str]


def decoder(folder: PathLike | None = None, policy: Policy | None = None) -> Decoder:
    return Decoder(folder=Path(os.path.abspath(folder or ".")), policy=policy, opened=[])


def load(source: PathLike, *, folder: PathLike | None = None) -> Agent:
    """The agent in a TOML file, or at `file.py:name`. Either can run Python: load only what you would run."""
    return decoder(folder).named_agent(os.fspath(source))


def from_data(data: Mapping[str, Any], *, folder: PathLike | None = None, policy: Policy | None = None) -> Agent:
    """The agent that a file's parsed content describes. Its paths are relative to `folder`."""
    return decoder(folder, policy).document(data)


def to_data(agent: Agent, *, folder: PathLike | None = None) -> dict[str, Any]:
    """`agent` as plain data, with paths relative to `folder`."""
    return {"format": FORMAT, **Encoder(folder=None if folder is None else Path(folder)).agent(agent)}


def dumps(agent: Agent | Mapping[str, Any], *, folder: PathLike | None = None) -> str:
    """An agent, or its data, as the text of a file that will be kept in `folder`."""
    return _to_toml(to_data(agent, folder=folder) if isinstance(agent, Agent) else _versioned(agent))


def revised(text: str, data: Mapping[str, Any]) -> str:
    """An agent's data as a file, with the comments and order of the `text` that it will replace."""
    return _to_toml(_versioned(data), like=text)


def _to_toml(data: Mapping[str, Any], like: str = "", implied: Mapping[str, Any] | None = None) -> str:
    from patternry.agentfile.layout import to_toml  # reading a file needs no tomlkit

    return to_toml(data, like=like, implied=implied)


def _present_text(path: Path) -> str:
    with suppress(ConfigError):  # what is no agent file has no comments to keep
        return read_text(path) if path.is_file() else ""
    return ""


def _versioned(data: Mapping[str, Any]) -> dict[str, Any]:
    return {"format": FORMAT, **_without_nulls(data)}


def _without_nulls(data: Any) -> Any:
    if isinstance(data, Mapping):
        return {key: _without_nulls(value) for key, value in data.items() if value is not None}
    return [_without_nulls(item) for item in data] if isinstance(data, list | tuple) else data


def save(agent: Agent, path: PathLike) -> None:
    """Write an agent file, whole or not at all.

    It keeps the comments and order of the file that it replaces, or else of the one that the agent was loaded from.
    """
    path = Path(path)
    folder = path.absolute().parent
    data = to_data(agent, folder=folder)
    like = _present_text(path) or origins.recall(agent).get("text", "")
    write_text(path, _to_toml(data, like=like, implied=Encoder(folder=folder, with_defaults=True).agent(agent)))


def write_text(path: Path, text: str | Iterable[str], *, encoding: str = "utf-8") -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        with draft.open("w", encoding=encoding, newline="") as file:
            file.writelines([text] if isinstance(text, str) else text)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
