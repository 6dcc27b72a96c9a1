"""Toolbox entries by name, and as plain data for agent files."""

from __future__ import annotations

import re
from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any

from patternry.core.base.errors import ConfigError, unknown_name

if TYPE_CHECKING:
    from pathlib import Path

    from patternry.core.types.tool import ToolLike

HOMES = {
    "calculator": "patternry.tools.arithmetic",
    "clock": "patternry.tools.time_of_day",
    "code": "patternry.tools.sandbox",
    "docs": "patternry.tools.doc_search",
    "files": "patternry.tools.file_tools",
    "memory": "patternry.tools.memory_tools",
    "skills": "patternry.tools.skill_tools",
    "think": "patternry.tools.thinking",
    "web": "patternry.tools.web_tools",
    "mcp": "patternry.tools.mcp_client",
}

NAMES = tuple(name for name in HOMES if name not in ("mcp", "skills"))
"""The entries that need no set-up. `skills` needs a folder, and `mcp` starts whatever programs its file lists."""
SEARCHABLE = "searchable:"
"""Written before an entry, as in `searchable:mcp:servers.json`."""


def named(name: str) -> ToolLike:
    """An entry as the command line writes it: `files`, `docs:FOLDER` or `code:network=true:seconds=60`."""
    return from_data(name)


def from_data(data: str | Mapping[str, Any], *, base: Path | None = None) -> ToolLike:
    """An entry from its name, or from a table of `name` and settings. Relative paths start at `base`."""
    from patternry.tools.kit import Kit

    if isinstance(data, str) and data.startswith(SEARCHABLE):
        from patternry.tools.tool_search import searchable

        return searchable(from_data(data.removeprefix(SEARCHABLE), base=base))
    first, settings = None, dict(data) if isinstance(data, Mapping) else {}
    if isinstance(data, str):
        head, *pairs = re.split(r":(?=[\w-]+=)", data.strip())
        name, _, first = head.partition(":")
        settings = {key.replace("-", "_"): value for key, _, value in (pair.partition("=") for pair in pairs)}
    elif not isinstance(name := settings.pop("name", None), str):
        raise ConfigError(f'A tool is a name or a table with one, such as {{name = "files"}}, not {data!r}.')
    if name == "searchable":
        raise ConfigError("Say which tools are searchable, as in searchable:mcp:servers.json.")
    if name not in HOMES:
        raise ConfigError(unknown_name("tool", name, HOMES))
    entry: ToolLike = getattr(import_module(HOMES[name]), name)
    if not first and not settings:
        return entry
    if not isinstance(entry, Kit):
        raise ConfigError(f"{name} has no settings.")
    kit = entry(first, **settings) if first else entry(**settings)
    return kit._based_at(base) if base else kit


def to_data(entry: object) -> str | dict[str, Any] | None:
    """What `from_data` makes `entry` from, or None if it is not from the toolbox."""
    from patternry.tools.arithmetic import calculator
    from patternry.tools.kit import Kit

    if isinstance(entry, Kit):
        settings = entry._settings()
        if functions := [name for name, value in settings.items() if callable(value) or hasattr(value, "complete")]:
            raise ConfigError(f"The {functions[0]} of {entry.entry} is an object, which a file cannot hold.")
        return {"name": entry.entry, **settings} if settings else entry.entry
    return "calculator" if entry is calculator else None
