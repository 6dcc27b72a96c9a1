"""For the APIs whose turns are lists of blocks, some of which must go back unchanged and in their order."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote_to_bytes

import msgspec
from msgspec.structs import replace

from patternry.core.types.messages import Document, Image, Message, ToolCall, user

Json = dict[str, Any]

_GO_ON = "Go on."


@dataclass(slots=True)
class Layout:
    """A reply's blocks. Text and calls live in the message, so their entries hold only a place and any other fields."""

    texts: list[str] = field(default_factory=list)
    calls: list[ToolCall] = field(default_factory=list)
    entries: list[Json] = field(default_factory=list)

    def add_text(self, text: str, fields: Json) -> None:
        self.texts.append(text)
        self.entries.append({"text": len(text), "fields": fields})

    def add_call(self, call: ToolCall, fields: Json) -> None:
        self.calls.append(call)
        self.entries.append({"call": True, "fields": fields})

    def add_opaque(self, block: Json) -> None:
        self.entries.append({"fields": block})

    def message(self, origin: str) -> Message:
        opaque = {origin: self.entries} if any(entry["fields"] for entry in self.entries) else None
        return Message(role="assistant", text="".join(self.texts), calls=tuple(self.calls), opaque=opaque)


def joined(earlier: Message, later: Message, origin: str) -> Message:
    """The two parts of a reply that was paused and continued. What else `later` holds, such as a token, stays."""
    layout = Layout()
    for message in (earlier, later):
        for part, fields in blocks_of(message, (message.opaque or {}).get(origin)):
            if isinstance(part, ToolCall):
                layout.add_call(part, fields)
            elif part is None:
                layout.add_opaque(fields)
            else:
                layout.add_text(part, fields)
    whole = layout.message(origin)
    return replace(whole, text=earlier.text + later.text, opaque=(later.opaque or {}) | (whole.opaque or {}) or None)


def blocks_of(message: Message, entries: list[Json] | None) -> Iterator[tuple[str | ToolCall | None, Json]]:
    """Each block's text or call, if it has one, and its other fields. An edited message loses its reasoning."""
    if not (entries and _fits(message, entries)):
        if message.text.strip():
            yield message.text, {}
        yield from ((call, {}) for call in message.calls)
        return
    start, calls = 0, iter(message.calls)
    for entry in entries:
        if "text" in entry:
            yield message.text[start : start + entry["text"]], entry["fields"]
            start += entry["text"]
        else:
            yield next(calls) if "call" in entry else None, entry["fields"]


def _fits(message: Message, entries: list[Json]) -> bool:
    length, calls = sum(entry.get("text", 0) for entry in entries), sum("call" in entry for entry in entries)
    return (length, calls) == (len(message.text), len(message.calls))


def turns(forms: Iterable[tuple[str, list[msgspec.Raw]]], key: str, text_block: Json) -> tuple[list[Any], list[Json]]:
    """The system blocks, and alternating turns that begin and end with the user's, each with its blocks under `key`."""
    system: list[Any] = []
    merged: list[Json] = []
    for role, blocks in forms:
        if role == "system":
            system += blocks
        elif merged and merged[-1]["role"] == role:
            merged[-1][key] = merged[-1][key] + blocks
        elif blocks:
            merged.append({"role": role, key: blocks})
    filler = {"role": "user", key: [text_block | {"text": _GO_ON}]}
    if not merged or merged[0]["role"] != "user":
        merged.insert(0, filler)
    if merged[-1]["role"] != "user":
        merged.append(filler)
    return system, merged


def inline_image(image: Image) -> tuple[str, str] | None:
    """The media type and base64 data of a `data:` URL."""
    if not image.url.startswith("data:"):
        return None
    head, _, data = image.url[5:].partition(",")
    if not head.endswith(";base64"):
        from base64 import b64encode

        data = b64encode(unquote_to_bytes(data)).decode()
    return head.partition(";")[0], data


def pdf_for_openai(file: Document) -> Json:
    """It tells a file's kind by its name."""
    name = file.name if file.name.endswith(".pdf") else f"{file.name}.pdf"
    return {"filename": name, "file_data": f"data:application/pdf;base64,{file.pdf}"}


def images_after_results(messages: Sequence[Message]) -> Iterator[tuple[int, Message]]:
    """For APIs whose tool results hold only text: user turns with their images, and the places to put them, last first.

    Nothing may stand between the results of one turn.
    """
    end = len(messages)
    for place in reversed(range(len(messages))):
        if (message := messages[place]).role != "tool":
            end = place
        elif message.images:
            yield end, user(f"The call {message.call_id} to {message.name} returned this.", message.images)
