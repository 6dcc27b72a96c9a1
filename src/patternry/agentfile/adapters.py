"""How tools and models are spelt in a file."""

from __future__ import annotations

import dataclasses
import sys
import weakref
from collections.abc import Iterable, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any

from patternry.agentfile import references
from patternry.core import registry
from patternry.core.agent import Agent
from patternry.core.errors import ConfigError, unknown_name
from patternry.core.model import Model
from patternry.core.tool import Tool, ToolOptions, flatten, tool

if TYPE_CHECKING:
    from patternry.agentfile.decoding import Decoder
    from patternry.agentfile.encoding import Encoder

_TOOL_OPTIONS = tuple(ToolOptions.__annotations__)
_made_from: dict[int, dict[str, Any]] = {}
"""By object, the settings that it was made from, where they cannot be read back off it."""


def _remember(made: Any, settings: dict[str, Any]) -> Any:
    _made_from[id(made)] = settings
    weakref.finalize(made, _made_from.pop, id(made), None)
    return made


class _Configured(list[Tool]):
    """The tools of one entry that changes their options."""


def read_tools(reader: Decoder, value: object) -> tuple[Any, ...]:
    if isinstance(value, str):
        value = [name.strip() for name in value.split(",") if name.strip()]
    entries = value if isinstance(value, list | tuple) else [value] if value else []
    return tuple(_read_tool(reader.at(index), entry) for index, entry in enumerate(entries))


def _read_tool(reader: Decoder, entry: object) -> Any:
    with reader.blamed():
        if isinstance(entry, Mapping):
            if "pattern" in entry or "file" in entry:
                return reader.agent(entry)
            if "tool" in entry:
                return _read_configured(reader, entry)
            raise ConfigError(
                'A table among tools needs the key tool, mcp, pattern or file: { tool = "files", approval = true }'
            )
        if not isinstance(entry, str):
            raise ConfigError(f"Expected a tool's name, file.py:function or a table, not {entry!r}.")
        if reader.policy:
            return reader.policy.tool(entry)
        if entry.lower().endswith(".toml"):
            return reader.file(entry)
        if entry.endswith(".py"):
            raise ConfigError(f"Say which function in {entry} to use: {entry}:NAME.")
        found = reader.python(entry) if references.is_reference(entry) else entry
        list(flatten(found))  # refuses what is no tool
        return found


def _read_configured(reader: Decoder, entry: Mapping[str, Any]) -> _Configured:
    given = {key: value for key, value in entry.items() if key != "tool"}
    for key in given.keys() - _TOOL_OPTIONS:
        raise ConfigError(unknown_name("key", key, ("tool", *_TOOL_OPTIONS)))
    if given != {"approval": True} and given:
        reader.require_trust("tool options other than approval = true")
    base, options = _read_tool(reader.at("tool"), entry["tool"]), reader.settings(Tool, given)
    tools = list(flatten(base))
    if not all(isinstance(item, Tool) for item in tools):
        raise ConfigError("An MCP server takes its options in its own table.")
    configured = _Configured(tool(item, **options) for item in tools if isinstance(item, Tool))
    _remember(configured, {"tool": base, **options})
    return configured


def write_tools(writer: Encoder, tools: Any) -> list[Any]:
    if isinstance(tools, dict):
        return [{"tool": _write_tool(writer, function), "name": name} for name, function in tools.items()]
    if isinstance(tools, str) or not isinstance(tools, Iterable) or _name_of(writer, tools):
        return [_write_tool(writer, tools)]
    return [entry for item in tools for entry in write_tools(writer, item)]


def _name_of(writer: Encoder, item: object) -> Any:
    if id(item) in _made_from:
        settings = dict(_made_from[id(item)])
        return {"tool": _write_tool(writer, settings.pop("tool")), **writer.settings(Tool, settings)}
    if writer.policy and isinstance(writer.policy.tools, Mapping):
        for name, offered in writer.policy.tools.items():
            if offered is item:
                return name
    if not item:
        return None
    toolbox = import_module("patternry.tools")
    return next((name for name in getattr(toolbox, "NAMES", ()) if getattr(toolbox, name, None) is item), None)


def _write_tool(writer: Encoder, item: Any) -> Any:
    if isinstance(item, str):
        return item
    if isinstance(item, Agent):
        return writer.agent(item)
    if name := _name_of(writer, item) or references.reference_to(item, writer.folder):
        return name
    if not isinstance(item, Tool):
        return writer.reference(item)
    base = item.agent or _original(item)
    usual = next(flatten(base))
    changed = {name: getattr(item, name) for name in _TOOL_OPTIONS if getattr(item, name) != getattr(usual, name)}
    written = _write_tool(writer, base)
    return {"tool": written, **writer.settings(Tool, changed)} if changed else written


def _original(item: Tool) -> Any:
    """The importable function or tool of which `item` is a copy with other options."""
    home = sys.modules.get(getattr(item.function, "__module__", ""))
    for known in vars(home).values() if home else ():
        if isinstance(known, Tool) and known.function is item.function and known is not item:
            return known
    if item.validator is None:
        raise ConfigError(f"The tool {item.name!r} has no name at the top of a module. Give it one.")
    return item.function


def read_model(reader: Decoder, value: str | Mapping[str, Any]) -> Any:
    if isinstance(value, str):
        if reader.policy:
            return reader.policy.model(value)
        if references.names_file(value):
            return reader.python(value)
        provider, _, place = value.partition(":")
        if provider == "local" and place and (path := reader.path(place)).exists():
            return f"local:{path}"
        registry.resolve_model(value)
        return value
    reader.require_trust("model settings")
    if not isinstance(value.get("name"), str):
        raise ConfigError('A model\'s table needs its name, such as name = "openai:NAME".')
    name = read_model(reader.at("name"), value["name"])
    model = registry.resolve_model(name)
    if not dataclasses.is_dataclass(model):
        raise ConfigError(f"{value['name']} takes no settings here. Make it in Python, and write file.py:name.")
    settings = reader.settings(type(model), {key: item for key, item in value.items() if key != "name"})
    return _remember(dataclasses.replace(model, **settings), {"name": name, **settings})


def write_model(writer: Encoder, model: Model | str) -> Any:
    if isinstance(model, str):
        return model
    if writer.policy and isinstance(writer.policy.models, Mapping):
        for name, offered in writer.policy.models.items():
            if offered is model:
                return name
    if id(model) in _made_from:
        settings = dict(_made_from[id(model)])
        return {"name": write_model(writer, settings.pop("name")), **writer.settings(type(model), settings)}
    reference = writer.reference(model)
    return reference if references.names_file(reference) else {"python": reference}
