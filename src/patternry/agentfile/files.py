"""Reading and writing agent files."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from patternry.agentfile.decoding import FORMAT, Decoder
from patternry.agentfile.encoding import Encoder
from patternry.agentfile.policy import Policy
from patternry.agentfile.toml_text import to_toml
from patternry.core.agents.agent import Agent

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
    data = to_data(agent, folder=folder) if isinstance(agent, Agent) else {"format": FORMAT, **_without_nulls(agent)}
    return to_toml(data)


def _without_nulls(data: Any) -> Any:
    if isinstance(data, Mapping):
        return {key: _without_nulls(value) for key, value in data.items() if value is not None}
    return [_without_nulls(item) for item in data] if isinstance(data, list | tuple) else data


def save(agent: Agent, path: PathLike) -> None:
    """Write an agent file, whole or not at all."""
    write_text(Path(path), dumps(agent, folder=Path(path).absolute().parent))


def write_text(path: Path, text: str | Iterable[str], *, encoding: str = "utf-8") -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        with draft.open("w", encoding=encoding, newline="") as file:
            file.writelines([text] if isinstance(text, str) else text)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
