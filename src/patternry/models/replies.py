"""Checked parts of a reply. A server's JSON may hold anything, and what is wrong must fail here, not in a pattern."""

from __future__ import annotations

import re

from patternry.core.base.json_data import nests_deeper
from patternry.core.parsing.replies import MAX_DEPTH, read_arguments
from patternry.core.types.messages import Message, ToolCall
from patternry.core.types.model import ModelError
from patternry.core.types.usage import Usage


def count(value: object) -> int:
    """A number of tokens, which servers leave out or set to null."""
    return int(value) if value and isinstance(value, (int, float)) and 0 < value < 1e12 else 0


def text_of(value: object) -> str:
    if value is not None and not isinstance(value, str):
        raise TypeError("text is due")
    return value or ""


def label(value: object) -> str:
    """A short name that the server chose, such as a model's. Empty if it is no such thing."""
    return value if isinstance(value, str) and len(value) <= 200 and value.isprintable() else ""


def tool_call(name: object, arguments: object, call_id: object) -> ToolCall:
    values, problem = read_arguments(arguments)
    return ToolCall(name=text_of(name), arguments=values, id=str(call_id or ""), problem=problem)


def broke_off(model: str, reason: object, usage: Usage | None) -> ModelError:
    """For an ending that is not known to mean a whole reply."""
    said = re.sub(r"\W", "", str(reason))[:40]
    return ModelError(f"{model} ended its reply with {said}.", retryable=True, billed=True, usage=usage)


def is_too_deep(message: Message) -> bool:
    """Whether the parts that a server shaped could exhaust the stack of whatever stores or sends them next."""
    return nests_deeper([message.opaque, *[call.arguments for call in message.calls]], MAX_DEPTH)
