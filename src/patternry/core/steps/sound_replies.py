"""Makes a model's message fit to store and to act on. A custom model can put anything in one."""

from __future__ import annotations

from collections.abc import Callable, Container

import msgspec
from msgspec.structs import replace

from patternry.core.base.json_data import nests_deeper
from patternry.core.base.text import clean
from patternry.core.parsing.replies import MAX_DEPTH
from patternry.core.types.messages import Message, ToolCall
from patternry.core.types.model import MAX_REPLY_CALLS, MAX_REPLY_CHARACTERS, OVERSIZED, ModelError, Reply

_CUT_OFF = "Your output was cut off in the middle of this call, so it did not run. Send it again, shorter if you can."
_UNSOUND = "The arguments are nested too deeply or hold a broken character, so nothing ran. Send the call again."
_encode = msgspec.json.Encoder(enc_hook=str).encode


def storable(reply: Reply, model: str) -> Reply:
    """A call whose arguments cannot be stored loses them, and never runs."""
    message = reply.message
    text, calls, size = clean(message.text), [], len(message.text)
    for call in message.calls[:MAX_REPLY_CALLS]:
        call = replace(call, name=clean(call.name), id=clean(call.id))
        length = _size(call.arguments)
        calls.append(replace(call, arguments={}, problem=_UNSOUND) if length is None else call)
        size += len(call.name) + (length or 0)
    if size > MAX_REPLY_CHARACTERS or len(message.calls) > MAX_REPLY_CALLS:
        raise ModelError(f"{model}: {OVERSIZED}", billed=True, usage=reply.usage)
    if message.opaque and _size(message.opaque) is None:
        raise ModelError(f"{model} sent `opaque` data that cannot be stored.", billed=True, usage=reply.usage)
    if text is message.text and tuple(calls) == message.calls:
        return reply
    return replace(reply, message=replace(message, text=text, calls=tuple(calls)))


def _size(value: dict[str, object]) -> int | None:
    """In characters of JSON. None if it cannot be stored."""
    try:
        data = _encode(value).decode()
    except (ValueError, TypeError, RecursionError):
        return None
    return None if len(data) > 2 * MAX_DEPTH and nests_deeper(value, MAX_DEPTH) else len(data)


def with_sound_calls(reply: Reply, earlier_ids: Container[str], new_id: Callable[[int], str]) -> Message:
    """Give every call an id that no other in the conversation has, and keep one that was cut off from running."""
    calls: list[ToolCall] = list(reply.message.calls)
    seen = {""}
    for place, call in enumerate(calls):
        if call.id in seen or call.id in earlier_ids:
            calls[place] = replace(call, id=new_id(place))
        seen.add(call.id)
    if reply.finish == "length":
        calls[-1] = replace(calls[-1], problem=_CUT_OFF)
    return replace(reply.message, calls=tuple(calls))
