"""The autonomous agent's reply: its thoughts, and one tool to use."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from patternry.core.base.json_data import as_text
from patternry.core.parsing.edition import AS_FIRST_EDITION
from patternry.core.parsing.leaks import find_leak
from patternry.core.parsing.names import match_name
from patternry.core.parsing.replies import Unreadable, json_values, read_arguments
from patternry.core.types.messages import ToolCall
from patternry.core.types.tool import Tool
from patternry.patterns.common.schemas import THOUGHT, object_schema, with_definitions
from patternry.patterns.common.written_calls import signatures

THOUGHTS = ("text", "reasoning", "plan", "criticism", "speak")
_THOUGHT_CHARS = 100


@dataclass(frozen=True)
class Command:
    thoughts: dict[str, str]
    call: ToolCall


def read_command(text: str, tools: Mapping[str, Tool] = {}) -> Command:
    """Also reads AutoGPT's name for the tool, `command`, and a call in a chat template's markup."""
    leak = find_leak(text, signatures(tools))
    if leak and leak.calls:
        name, arguments = leak.calls[0]
        return Command(_thoughts(text[: leak.start].strip()), ToolCall(name=name, arguments=arguments))
    for value in json_values(text):
        chosen = value.get("tool") or value.get("command") if isinstance(value, dict) else None
        if isinstance(chosen, str):
            chosen = {**value, "name": chosen}
        if isinstance(chosen, dict) and isinstance(chosen.get("name"), str):
            arguments, problem = read_arguments(chosen.get("args", chosen.get("arguments")))
            name = chosen["name"].strip()
            if not AS_FIRST_EDITION.get():
                name = match_name(name, tools) or name
            call = ToolCall(name=name, arguments=arguments, problem=problem)
            return Command(_thoughts(value.get("thoughts")), call)
    raise Unreadable('it must be one complete JSON object with "thoughts" and a "tool" that has a "name"')


def _thoughts(given: object) -> dict[str, str]:
    fields = given if isinstance(given, dict) else {"text": given}
    return {name: _lines(fields.get(name) or "") for name in THOUGHTS}


def _lines(value: object) -> str:
    return "\n".join(map(as_text, value)) if isinstance(value, list) else as_text(value)


def command_schema(tools: Collection[Tool], *, is_brief: bool) -> dict[str, Any]:
    """For small models, which keep to the form, and keep it short, only if decoding makes them."""
    thoughts = object_schema(**{name: {"type": "string", "maxLength": _THOUGHT_CHARS} for name in THOUGHTS})
    if is_brief:
        thoughts = object_schema(text=THOUGHT)
    uses = [object_schema(name={"const": tool.name}, args=tool.parameters) for tool in tools]
    return with_definitions(object_schema(thoughts=thoughts, tool={"anyOf": uses}), (tool.parameters for tool in tools))
