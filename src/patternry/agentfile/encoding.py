"""Agents to plain data. Settings that have their default are left out, unless they are asked for."""

from __future__ import annotations

import dataclasses
import enum
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec

from patternry.agentfile import references
from patternry.agentfile.catalog import name_of
from patternry.agentfile.hints import Hint, Tools, fields_of
from patternry.agentfile.hook_entries import write_hooks
from patternry.agentfile.model_entries import write_model
from patternry.agentfile.tool_entries import write_tools
from patternry.agentfile.writer import Writer
from patternry.core.agents.agent import Agent
from patternry.core.base.errors import ConfigError
from patternry.core.types.model import Model
from patternry.patterns.common.function import Function


@dataclasses.dataclass(frozen=True, kw_only=True)
class Encoder(Writer):
    with_defaults: bool = False

    def agent(self, agent: Agent) -> dict[str, Any]:
        kind = vars(type(agent)).get("without_tools", type(agent))
        return {"pattern": name_of(kind) or self.reference(kind), **self.record(agent)}

    def record(self, record: object) -> dict[str, Any]:
        kind: type = type(record)
        fields = fields_of(kind).values()
        changed = {f.name: value for f in fields if not _same(value := getattr(record, f.name), f.default)}
        written = self.settings(kind, changed)
        for field in fields if self.with_defaults else ():
            if field.name not in changed:
                with suppress(ConfigError):  # no file can spell this default
                    written |= self.settings(kind, {field.name: field.default})
        return written

    def settings(self, kind: type, values: Mapping[str, Any]) -> dict[str, Any]:
        written: dict[str, Any] = {}
        for name, value in values.items():
            try:
                if name == "output" and issubclass(kind, Agent):
                    written[name] = self.reference(value)
                elif name == "workspace" and value:
                    written[name] = references.relative(value, self.folder)
                else:
                    written[name] = self.value(value, fields_of(kind)[name].hint)
            except ConfigError as error:
                raise ConfigError(f"{name}: {error}") from None
        return written

    def value(self, value: Any, hint: Hint) -> Any:
        if hint.has(Tools):
            entries = write_tools(self, value or ())
            is_member = hint.takes_agent and len(entries) == 1 and type(value) not in (list, tuple)
            return entries[0] if is_member else entries
        if hint.takes_hooks:
            return write_hooks(self, value)
        if value is None:
            return False  # TOML has no null
        if isinstance(value, Model):
            return write_model(self, value)
        if isinstance(value, os.PathLike) or (hint.takes_path and isinstance(value, str) and os.path.exists(value)):
            return references.relative(value, self.folder)
        if isinstance(value, enum.Enum):
            return value.value
        if isinstance(value, str | int | float):
            return value
        if isinstance(value, Function) and hint.takes_function:
            value = value.function
        if isinstance(value, Agent) and hint.takes_agent:
            return self.agent(value)
        if isinstance(value, Mapping) and hint.values and all(isinstance(key, str) for key in value):
            return {key: self.value(item, hint.values) for key, item in value.items()}
        if isinstance(value, list | tuple | set | frozenset) and hint.items:
            return [self.value(item, hint.items) for item in value]
        if type(value) is hint.record and (dataclasses.is_dataclass(value) or isinstance(value, msgspec.Struct)):
            return self.record(value)
        reference = self.reference(value)
        is_plain = hint.takes_function and (references.names_file(reference) or not hint.has(str))
        return reference if is_plain else {"python": reference}


def _same(value: object, default: object) -> bool:
    if isinstance(value, list | tuple) and isinstance(default, list | tuple):
        return list(value) == list(default)
    return value is default or (isinstance(value, bool) == isinstance(default, bool) and value == default)
