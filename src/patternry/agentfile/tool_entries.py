"""How tools are spelt in a file."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from patternry.agentfile import origins, references
from patternry.agentfile.policy import allowed
from patternry.agentfile.reader import Reader
from patternry.agentfile.writer import Writer
from patternry.core.agents.agent import Agent
from patternry.core.base.errors import ConfigError, unknown_name
from patternry.core.runtime.toolsets import flatten
from patternry.core.types.tool import Tool, ToolFinder, ToolOptions, tool
from patternry.tools import naming as toolbox
from patternry.tools.tool_search import RESULTS, Searchable

_OPTIONS = tuple(ToolOptions.__annotations__)
_MARKS = ("cache", "inline", "untrusted", "outbound")
"""Options that any entry of the toolbox takes beside its own settings."""
GUARDS = ("approval", "untrusted", "outbound")
"""Turning one on only takes liberties away, so anybody may."""


class _Configured(list[Tool]):
    """The tools of one entry that changes their options."""


def read_tools(reader: Reader, value: object) -> tuple[Any, ...]:
    if isinstance(value, str):
        value = [name.strip() for name in value.split(",") if name.strip()]
    entries = value if isinstance(value, list | tuple) else [value] if value else []
    return tuple(reader.each(entries, read_tool))


def read_tool(reader: Reader, entry: object) -> Any:
    with reader.blamed():
        if isinstance(entry, Mapping):
            return _read_table(reader, entry)
        if not isinstance(entry, str):
            raise ConfigError(f"Expected a tool's name, file.py:function or a table, not {entry!r:.100}.")
        if reader.policy:
            return allowed("tool", entry, reader.policy.tools)
        if entry.startswith(toolbox.SEARCHABLE):
            return Searchable(read_tool(reader, entry.removeprefix(toolbox.SEARCHABLE)))
        if entry.partition(":")[0] in toolbox.HOMES:
            return toolbox.from_data(entry, base=reader.folder)
        if entry.lower().endswith(".toml"):
            return reader.file(entry)
        if entry.endswith(".py"):
            raise ConfigError(f"Say which function in {entry} to use: {entry}:NAME.")
        found = reader.python(entry) if references.is_reference(entry) else entry
        list(flatten(found))  # refuses what is no tool
        return found


def _read_table(reader: Reader, entry: Mapping[str, Any]) -> Any:
    if "pattern" in entry or ("file" in entry and entry.get("name") != "mcp"):
        return reader.agent(entry)
    if "tool" in entry:
        return _read_configured(reader, entry["tool"], {key: item for key, item in entry.items() if key != "tool"})
    if not isinstance(name := entry.get("name"), str):
        raise ConfigError('A table among tools needs name, tool, pattern or file: { name = "files", read_only = true }')
    settings = {key: item for key, item in entry.items() if key != "name"}
    if name == "searchable":
        for key in settings.keys() - {"tools", "results"}:
            raise ConfigError(unknown_name("key", key, ("tools", "results")))
        return Searchable(read_tools(reader.at("tools"), settings.get("tools")), settings.get("results", RESULTS))
    if reader.policy and name == "files" and settings.get("read_only") is True:
        return _read_only_files(reader, {key: item for key, item in settings.items() if key != "read_only"})
    if reader.policy or name == "calculator" or name not in toolbox.HOMES:
        return _read_configured(reader, name, settings)
    if marks := {key: settings[key] for key in _MARKS if key in settings and not hasattr(toolbox.named(name), key)}:
        return _read_configured(reader, {key: item for key, item in entry.items() if key not in marks}, marks)
    if isinstance(rule := settings.get("approval"), str) and references.is_reference(rule):
        entry = {**entry, "approval": reader.python(rule)}
    return toolbox.from_data(entry, base=reader.folder)


def _read_only_files(reader: Reader, guards: dict[str, Any]) -> Any:
    """Anybody may ask for the files on offer without the tools that write."""
    return [item for item in flatten(_read_configured(reader, "files", guards)) if getattr(item, "read_only", False)]


def _read_configured(reader: Reader, entry: object, given: dict[str, Any]) -> Any:
    if any(key not in GUARDS or value is not True for key, value in given.items()):
        reader.require_trust("tool settings other than approval = true, untrusted = true and outbound = true")
    base = read_tool(reader.at("tool"), entry)
    for key in given.keys() - _OPTIONS:
        raise ConfigError(unknown_name("key", key, _OPTIONS))
    if not (options := reader.settings(Tool, given)):
        return base
    tools = list(flatten(base))
    if not all(isinstance(item, Tool) for item in tools):
        raise ConfigError('An MCP server takes its settings in its own table: { name = "mcp", ... }')
    configured = _Configured(
        t if isinstance(t, ToolFinder) else tool(t, **options) for t in tools if isinstance(t, Tool)
    )
    return origins.remember(configured, {"tool": base, **options})


def write_tools(writer: Writer, tools: Any) -> list[Any]:
    if isinstance(tools, dict):
        return [{"tool": _write(writer, function), "name": name} for name, function in tools.items()]
    if isinstance(tools, str) or not isinstance(tools, Iterable) or _spelling(writer, tools):
        return [_write(writer, tools)]
    return [entry for item in tools for entry in write_tools(writer, item)]


def _spelling(writer: Writer, item: Any) -> Any:
    """How `item` is written if it has a name in the toolbox, or was read from a table."""
    if isinstance(item, Searchable):
        results = {"results": item.results} if item.results != RESULTS else {}
        return {"name": "searchable", "tools": write_tools(writer, item.tools), **results}
    if isinstance(item, _Configured):
        settings = origins.recall(item)
        return {"tool": _write(writer, settings.pop("tool")), **writer.settings(Tool, settings)}
    if hasattr(item, "path_settings") and callable(rule := getattr(item, "approval", None)):
        plain = _spelling(writer, item(approval=True))
        return {**({"name": plain} if isinstance(plain, str) else plain), "approval": writer.reference(rule)}
    data = toolbox.to_data(item)
    if not isinstance(data, dict):
        return data
    paths = {key: _relative(value, writer.folder) for key, value in data.items() if key in item.path_settings}
    return {key: False if value is None else value for key, value in (data | paths).items()}


def _relative(path: Any, folder: Path | None) -> Any:
    return [_relative(item, folder) for item in path] if isinstance(path, list) else references.relative(path, folder)


def _write(writer: Writer, item: Any) -> Any:
    if isinstance(item, str):
        return _write(writer, toolbox.named(item)) if ":" in item else item
    if isinstance(item, Agent):
        return writer.agent(item)
    if written := _spelling(writer, item) or references.reference_to(item, writer.folder):
        return written
    if not isinstance(item, Tool):
        return writer.reference(item)
    base = item.agent or _original(item)
    usual = next(flatten(base))
    changed = {name: getattr(item, name) for name in _OPTIONS if getattr(item, name) != getattr(usual, name)}
    written = _write(writer, base)
    return {"tool": written, **writer.settings(Tool, changed)} if changed else written


def _original(item: Tool) -> Any:
    """The importable function or tool of which `item` is a copy with other options."""
    home = sys.modules.get(getattr(item.function, "__module__", ""))
    for known in vars(home).values() if home else ():
        if isinstance(known, Tool) and known.function is item.function and known is not item:
            return known
    if item.validator is None:
        raise ConfigError(f"The tool {item.name!r} has no name at the top level of a Python file. Give it one.")
    return item.function
