"""Keeps runs from each other's files, and from the files that hold the answers."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from patternry.core.agents.agent import Agent
from patternry.core.base.errors import ConfigError
from patternry.core.types.agent_spec import descendants
from patternry.evals.identity import parts
from patternry.tools.naming import named
from patternry.tools.store_files import is_store_file

MAX_WORKSPACE_BYTES = 200 * 2**20
_NOT_COPIED = frozenset({".patternry", ".git", ".venv", "node_modules", "__pycache__"})


def workspace_of(agent: Agent, secrets: Sequence[Path]) -> Path | None:
    """The folder of which each run gets a copy. Refuses an agent whose tools are pointed at one of `secrets`."""
    for readable in _folders_of_tools(agent):
        for secret in secrets:
            if secret.is_relative_to(readable):
                raise ConfigError(
                    f"A tool of {agent.label} can read {readable}, and so the expected answers in {secret}. "
                    "Move them out of that folder."
                )
    folders = {_resolved(path) for member in descendants(agent) if (path := getattr(member, "workspace", None))}
    if len(folders) > 1:
        raise ConfigError(f"{agent.label} has several workspaces. Give it one, of which each run gets a copy.")
    folder = folders.pop() if folders else None
    if folder and _is_too_large(folder, secrets):
        raise ConfigError(
            f"Each run gets a copy of the workspace {folder}, which holds more than {MAX_WORKSPACE_BYTES // 2**20} MB. "
            "Use a smaller folder."
        )
    return folder


def _resolved(path: str | os.PathLike[str]) -> Path:
    return Path(path).expanduser().resolve()


def _folders_of_tools(agent: Agent) -> Iterator[Path]:
    for part in parts(agent):
        tools = getattr(part, "tools", ()) if isinstance(part, Agent) else ()
        by_name = [
            named(tool) for tool in parts(tools) if isinstance(tool, str) and tool.startswith(("docs:", "files:"))
        ]
        for kit in (part, *by_name):
            for setting in getattr(kit, "path_settings", ()):
                paths = parts(getattr(kit, setting, None))
                yield from (_resolved(path) for path in paths if isinstance(path, str | os.PathLike))


def _left_out(folder: str, names: Sequence[str], secrets: Sequence[Path]) -> set[str]:
    real = {name: Path(folder, name).resolve() for name in names}
    return {name for name, path in real.items() if name in _NOT_COPIED or path in secrets or is_store_file(path)}


def _is_too_large(workspace: Path, secrets: Sequence[Path]) -> bool:
    size = 0
    for folder, folders, files in os.walk(workspace):
        skipped = _left_out(folder, folders + files, secrets)
        folders[:] = set(folders) - skipped
        size += sum(Path(folder, name).lstat().st_size for name in set(files) - skipped)
        if size > MAX_WORKSPACE_BYTES:
            return True
    return False


def copy_workspace(source: Path, target: Path, secrets: Sequence[Path]) -> None:
    if source.is_dir():
        shutil.copytree(source, target, symlinks=True, ignore=lambda folder, names: _left_out(folder, names, secrets))
