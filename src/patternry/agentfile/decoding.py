"""Plain data to agents. The type hint of each field says how its value is read."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from patternry.agentfile import origins, references
from patternry.agentfile.catalog import agent_class, pattern_class, pattern_names, with_tools
from patternry.agentfile.hints import REQUIRED, Hint, Tools, fields_of
from patternry.agentfile.hook_entries import read_hooks
from patternry.agentfile.model_entries import read_model
from patternry.agentfile.policy import check_pattern, require_code
from patternry.agentfile.reader import MAX_DEPTH, AgentFileError, Reader
from patternry.agentfile.tool_entries import read_tool, read_tools
from patternry.core.agents.agent import Agent
from patternry.core.base.errors import ConfigError, unknown_name
from patternry.core.base.text import decoded
from patternry.core.types.model import Model
from patternry.patterns.common.toml import parse_toml

FORMAT = 1
"""The version of the file format. A file without `format` is of version 1."""
MAX_BYTES = 1_000_000
MAX_FILES = 1000

_NAMES = {str: "text", int: "a whole number", float: "a number", bool: "true or false"}


def field_name(key: object) -> str:
    """A file may write `max_steps` as `max-steps`, and in capitals."""
    return str(key).replace("-", "_").lower()


def read_toml(path: Path) -> dict[str, Any]:
    return _parsed(read_text(path), path)


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        near = sorted(other.name for other in path.parent.glob("*.toml"))
        raise ConfigError(f"In {path.parent}: {unknown_name('agent file', path.name, near)}") from None
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None
    if len(raw) > MAX_BYTES:
        raise AgentFileError(f"{path}: An agent file holds at most {MAX_BYTES:,} bytes.")
    try:
        return decoded(raw)
    except UnicodeError:
        raise AgentFileError(f"{path}: This is not UTF-8 text. Save it as UTF-8.") from None


def _parsed(text: str, path: Path) -> dict[str, Any]:
    try:
        return parse_toml(text)
    except ValueError as error:
        raise AgentFileError(f"{path}: {error}") from None


class Decoder(Reader):
    def file(self, name: str) -> Agent:
        path = self.path(name)
        if path in self.files:
            raise ConfigError(f"{path.name} includes itself.")
        self.opened.append(path)
        if len(self.opened) > MAX_FILES or len(self.files) > MAX_DEPTH // 3:
            raise ConfigError("Too many agent files include each other.")
        text = read_text(path)
        agent = replace(self, folder=path.parent, files=(*self.files, path), keys=()).document(_parsed(text, path))
        return origins.remember(agent, {"text": text})

    def document(self, data: object) -> Agent:
        with self.blamed():
            if not isinstance(data, Mapping):
                raise ConfigError(f"An agent is a table with a pattern, not {type(data).__name__}.")
            version = data.get("format", 1)
            if type(version) is not int or not 1 <= version <= FORMAT:
                raise ConfigError(f"format = {version!r} is unknown: this release reads {FORMAT}. Upgrade patternry.")
            return self.agent({key: value for key, value in data.items() if key != "format"})

    def agent(self, table: Mapping[str, Any]) -> Agent:
        settings = {"pattern" if key in ("Pattern", "PATTERN") else key: value for key, value in table.items()}
        if "pattern" not in settings and "file" in settings:
            return self._based_on(settings.pop("file"), settings)
        if "pattern" not in settings:
            near = next((key for key in settings if "Did you" in unknown_name("", str(key).lower(), ["pattern"])), None)
            hint = f" Is {near!r} a misspelling of it?" if near else ""
            raise ConfigError(f'The key pattern is missing.{hint} Write, for example, pattern = "react".')
        with self.at("pattern").blamed():
            kind = self._pattern(settings.pop("pattern"))
        return self._construct(kind, settings, {})

    def _pattern(self, name: object) -> type[Agent]:
        if not isinstance(name, str):
            raise ConfigError(f"Expected a pattern's name, not {name!r}.")
        if references.is_reference(name):
            return agent_class(self.python(name), name)
        kind = pattern_class(name)
        if self.policy:
            check_pattern(self.policy, kind.pattern)
        return kind

    def _based_on(self, name: object, settings: dict[str, Any]) -> Agent:
        with self.at("file").blamed():
            if not isinstance(name, str):
                raise ConfigError(f"Expected a TOML file or file.py:name, not {name!r}.")
            base = self.named_agent(name)
        return self.changed(base, settings)

    def changed(self, base: Agent, settings: Mapping[str, Any]) -> Agent:
        """`base` with `settings` in place of its own. Prompts are replaced one by one."""
        if not settings:
            return base
        given, own = dict(settings), {name: getattr(base, name) for name in fields_of(type(base))}
        if isinstance(given.get("prompts"), Mapping):
            given["prompts"] = {**base.prompts, **given["prompts"]}
        return self._construct(type(base), given, own)

    def named_agent(self, name: str) -> Agent:
        """The agent in a TOML file, or at `file.py:name`, which may also be a function that makes one."""
        if name.endswith(".py"):
            raise ConfigError(f"Say which agent in {name} to use: {name}:NAME.")
        if name.lower().endswith(".toml") or not references.is_reference(name):
            return self.file(name)
        found = self.python(name)
        if callable(found) and not isinstance(found, Agent):
            try:
                found = found()
            except TypeError as error:
                raise ConfigError(f"{name} is no agent, and cannot make one without arguments: {error}") from error
        if not isinstance(found, Agent):
            raise ConfigError(f"{name} is no agent: it gives a {type(found).__name__}.")
        return found

    def _construct(self, kind: type[Agent], settings: dict[str, Any], base: dict[str, Any]) -> Agent:
        if "tools" in settings and "tools" not in fields_of(kind):
            if settings["tools"]:
                with self.at("tools").blamed():
                    kind = with_tools(kind)
            else:
                del settings["tools"]
        agent: Agent = self.record(kind, settings, base)
        if self.policy and getattr(agent, "tests", None):
            require_code(self.policy, f"{kind.pattern} with tests")
        return agent

    def record(self, kind: type, table: Mapping[str, Any], base: Mapping[str, Any] | None = None) -> Any:
        values = {**(base or {}), **self.settings(kind, table)}
        for field in fields_of(kind).values():
            if field.default is REQUIRED and field.name not in values:
                raise ConfigError(f"The key {field.name} is missing.")
        try:
            return kind(**values)
        except ConfigError:
            raise
        except (TypeError, ValueError) as error:
            raise ConfigError(str(error)) from error

    def settings(self, kind: type, table: Mapping[str, Any]) -> dict[str, Any]:
        fields, values = fields_of(kind), {}
        for key, value in table.items():
            here = self.at(key)
            with here.blamed():
                name = key if key in fields else field_name(key)
                if name not in fields:
                    raise ConfigError(unknown_name("key", str(key), fields))
                if name in values:
                    raise ConfigError(f"{name} is given twice.")
                if name == "output" and issubclass(kind, Agent):
                    values[name] = None if value in (None, False) else here.python(value)
                elif fields[name].hint.takes_hooks:
                    values[name] = read_hooks(here, value)
                elif name == "workspace" and value:
                    values[name] = str(here.path(value))
                elif value is not None or fields[name].hint.has(type(None)):  # JSON's null: not set
                    values[name] = here.value(value, fields[name].hint)
        return values

    def value(self, value: object, hint: Hint) -> Any:
        with self.blamed():
            if hint.has(Tools) and hint.takes_agent and not isinstance(value, list | tuple):  # one member of a team
                return self.agent({"pattern": value}) if value in pattern_names() else read_tool(self, value)
            if hint.has(Tools):
                return read_tools(self, value)
            if hint.has(type(None)) and (value is None or (value is False and not hint.has(bool, Any))):
                return None
            if isinstance(value, Mapping) and value.keys() == {"python"} and isinstance(value["python"], str):
                return self.python(value["python"])
            if hint.first(Model) and isinstance(value, str | Mapping) and _is_model(value, hint):
                return read_model(self, value)
            if isinstance(value, Mapping):
                return self._table(value, hint)
            if isinstance(value, list | tuple) and (items := hint.items):
                read = [self.at(index).value(item, items) for index, item in enumerate(value)]
                return read if hint.has(list, Any) else tuple(read)
            return self._text(value, hint) if isinstance(value, str) else _scalar(value, hint)

    def _table(self, table: Mapping[str, Any], hint: Hint) -> Any:
        is_agent = isinstance(table.get("pattern", table.get("file")), str)
        if hint.takes_agent and (is_agent or not (hint.values or hint.record)):
            return self.agent(table)
        if kind := hint.record:
            if not kind.__module__.startswith(("patternry.core.", "patternry.patterns.")):
                self.require_trust(f"{kind.__name__} settings")
            return self.record(kind, table)
        if values := hint.values:
            return {key: self.at(key).value(item, values) for key, item in table.items()}
        return _scalar(table, hint)

    def _text(self, text: str, hint: Hint) -> Any:
        if text in hint.words:
            return text
        takes_code = hint.takes_agent or hint.takes_function or hint.has(Tools)
        if takes_code and (references.names_file(text) or (references.is_reference(text) and not hint.has(str))):
            return self.python(text) if hint.takes_function else self.named_agent(text)
        if hint.takes_path:
            is_word = hint.has(str) and text.isidentifier()  # such as a built-in rubric's name
            if is_word and not os.path.lexists(text if self.policy else self.folder / text):
                return text
            return str(self.path(text)) if hint.has(str) else self.path(text)
        if hint.takes_agent and text.lower().endswith(".toml"):
            return self.file(text)
        if hint.takes_agent and not hint.has(str) and not hint.words:
            return self.agent({"pattern": text})
        if hint.words and not hint.has(str):
            raise ConfigError(unknown_name("value", text, map(str, hint.words)))
        return _scalar(text, hint)


def _is_model(value: str | Mapping[str, Any], hint: Hint) -> bool:
    """A judge, say, may be a model, but also an agent or criteria in words."""
    if not hint.takes_agent:
        return True
    if isinstance(value, Mapping):
        return "pattern" not in value and "file" not in value
    if references.names_file(value) or value.endswith(".toml"):
        return False
    return bool(re.match(r"\s*([\w-]+:\S|local\b|\S+\s*$)", value))


def _scalar(value: object, hint: Hint) -> Any:
    if hint.has(Any, type(value)):
        return value
    for option in hint.options:
        try:
            return msgspec.convert(value, option)
        except (msgspec.ValidationError, TypeError):
            continue
    wanted = [name for kind, name in _NAMES.items() if hint.has(kind)] + [repr(word) for word in hint.words]
    shapes = {"an agent": hint.takes_agent, "file.py:function": hint.takes_function, "a list": hint.items}
    wanted += [name for name, fits in (shapes | {"a table": hint.values or hint.record}).items() if fits]
    raise ConfigError(f"Expected {' or '.join(wanted) or '{ python = ... }'}, not {value!r:.100}.")
