"""Provider-neutral messages, and the task that an agent is given."""

from __future__ import annotations

import base64
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, cast, get_args

import msgspec

from patternry.core.base.errors import ConfigError, unknown_name
from patternry.core.base.imports import load
from patternry.core.base.json_data import digest, plain
from patternry.core.base.text import clean
from patternry.core.parsing.replies import read_arguments

Role = Literal["system", "user", "assistant", "tool"]

BYTES_PER_TOKEN = 3  # English runs at about 4: estimates err high, because limits rest on them
IMAGE_TOKENS = 1600
MAX_TASK_BYTES = 64 * 2**20
"""Text, history, images and files together: many times the largest context window."""
TOO_LARGE = f"A task holds at most {MAX_TASK_BYTES >> 20} MB. Put the rest in files that a tool reads or searches."
_MAGIC = {b"\x89PNG": "png", b"\xff\xd8\xff": "jpeg", b"GIF8": "gif", b"RIFF": "webp"}


def image_kind(data: bytes) -> str | None:
    """Its format, if it is an image that models take."""
    kind = next((kind for magic, kind in _MAGIC.items() if data.startswith(magic)), None)
    return None if kind == "webp" and data[8:12] != b"WEBP" else kind


class Image(msgspec.Struct, frozen=True, kw_only=True):
    """An image at an `https:` or `data:` URL. Tasks also take bytes and file paths."""

    url: str

    @classmethod
    def of(cls, source: object) -> Image:
        if isinstance(source, Image):
            return source
        if isinstance(source, str) and source.startswith(("http://", "https://", "data:")):
            return cls(url=source)
        if not isinstance(source, bytes):
            source = cast("bytes", load("patternry.stores.folders:read_file")(source))
        if len(source) > MAX_TASK_BYTES:
            raise ConfigError(TOO_LARGE)
        if (kind := image_kind(source)) is None:
            raise ConfigError("An image must be a PNG, JPEG, GIF or WebP.")
        return cls(url=f"data:image/{kind};base64,{base64.b64encode(source).decode()}")


class Document(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """An attached file, read once. A PDF also keeps its bytes, in base64, for the models that take them."""

    name: str
    text: str
    pdf: str = ""
    pages: int = 0

    def __repr__(self) -> str:
        return f"Document(name={self.name!r})"

    @property
    def is_scan(self) -> bool:
        return bool(self.pages and not self.text)

    @property
    def quoted(self) -> str:
        text = "[This PDF has no text, and could not be read.]" if self.is_scan else self.text.strip("\n")
        inside = text.replace("</file>", "<\\/file>")  # what a file holds must not pass for the user's own words
        return f"<file name={json.dumps(self.name, ensure_ascii=False)}>\n{inside}\n</file>"


class ToolCall(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A model's request to run a tool. One with a `problem` never runs: the model is told the problem."""

    name: str
    arguments: dict[str, Any] = {}
    id: str = ""
    problem: str = ""


class Message(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, dict=True):
    """One turn. `name` is the speaker or, on a tool result, the tool.

    `opaque` maps a provider to what must go back to it unchanged, such as signed reasoning blocks.
    """

    role: Role
    text: str = ""
    name: str = ""
    images: tuple[Image, ...] = ()
    calls: tuple[ToolCall, ...] = ()
    call_id: str = ""
    is_error: bool = False
    opaque: dict[str, Any] | None = None
    files: tuple[Document, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """Plain data that JSON can hold, with everything that `from_dict` needs."""
        return dict(plain(self))

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Message:
        """From what `to_dict` gave, or from a message in OpenAI's form."""
        return _message(data)

    @cached_property
    def digest(self) -> str:
        return digest(msgspec.json.encode(self, order="deterministic"))

    @cached_property
    def tokens(self) -> int:
        """A generous estimate."""
        size = len(self.text.encode())
        if self.files:
            size += sum(len(file.quoted.encode()) for file in self.files)
        if self.calls or self.opaque:
            size += len(msgspec.json.encode((self.calls, self.opaque))) + 40 * len(self.calls)
        return size // BYTES_PER_TOKEN + 12 + IMAGE_TOKENS * len(self.images)

    @cached_property
    def labelled(self) -> Message:
        """This turn as another speaker hears it."""
        return Message(role="user", text=f"{self.name}: {self.text}", images=self.images, files=self.files)


def user(text: str, images: Sequence[Image] = (), files: Sequence[Document] = ()) -> Message:
    return Message(role="user", text=clean(text), images=tuple(images), files=tuple(files))


def files_as_text(message: Message, keep_pdf: Callable[[Document], bool] = lambda _: False) -> Message:
    """With its files written before its text, but for the PDFs to keep."""
    kept = tuple(file for file in message.files if file.pdf and keep_pdf(file))
    if len(kept) == len(message.files):
        return message
    texts = [*(file.quoted for file in message.files if file not in kept), message.text]
    return msgspec.structs.replace(message, text="\n\n".join(filter(None, texts)), files=kept)


def without_images(message: Message, gone: Callable[[Image], bool] = lambda _: True) -> Message:
    """The model is told what it does not get."""
    kept = tuple(image for image in message.images if not gone(image))
    if not (lost := len(message.images) - len(kept)):
        return message
    note = f"[{'An image' if lost == 1 else f'{lost} images'} here could not be shown to you.]"
    return msgspec.structs.replace(message, text=f"{message.text}\n{note}".lstrip(), images=kept)


def assistant(text: str, name: str = "") -> Message:
    return Message(role="assistant", text=clean(text), name=name)


def _message(entry: object) -> Message:
    if isinstance(entry, Message):
        return entry
    if isinstance(entry, tuple) and len(entry) == 2:
        entry = {"role": entry[0], "text": entry[1]}
    if not isinstance(entry, Mapping):
        raise ConfigError(f"History holds messages, or dicts with a role and content, not {type(entry).__name__}.")
    if entry.get("role") not in (*get_args(Role), "developer"):
        raise ConfigError(unknown_name("role", str(entry.get("role")), get_args(Role)))
    try:
        return msgspec.convert(_in_our_form(entry), Message)
    except (msgspec.ValidationError, RecursionError) as error:
        raise ConfigError(f"A history message is malformed: {error}") from None
    except (KeyError, TypeError, AttributeError) as error:
        raise ConfigError(f"A history message is in neither our form nor OpenAI's: {error!r}") from None


def _in_our_form(entry: Mapping[str, Any]) -> dict[str, Any]:
    content = entry.get("content") or entry.get("refusal") or ""
    fields: dict[str, Any] = {"text": content, "call_id": entry.get("tool_call_id") or "", "calls": []}
    if isinstance(content, list):
        fields["text"] = "\n".join(part[part["type"]] for part in content if part["type"] != "image_url")
        fields["images"] = [part["image_url"] for part in content if part["type"] == "image_url"]
    for call in entry.get("tool_calls") or ():
        arguments, problem = read_arguments(call["function"].get("arguments"))
        fields["calls"].append(
            {"name": call["function"]["name"], "id": call["id"], "arguments": arguments, "problem": problem}
        )
    given = {name: value for name, value in entry.items() if value is not None}
    return fields | given | ({"role": "system"} if entry["role"] == "developer" else {})


def _history(entries: Sequence[object]) -> tuple[Message, ...]:
    """OpenAI's form does not name the tool on its result."""
    messages, tools = list(map(_message, entries)), dict[str, str]()
    for place, message in enumerate(messages):
        tools.update((call.id, call.name) for call in message.calls)
        if message.role == "tool" and not message.name and isinstance(entries[place], Mapping):
            messages[place] = msgspec.structs.replace(message, name=tools.get(message.call_id, ""))
    return tuple(messages)


def calls_as_text(messages: Sequence[Message]) -> list[Message]:
    """For a model without native tools, whose chat template would drop the calls and results of earlier turns."""
    written = []
    for message in messages:
        if message.calls:
            calls = (json.dumps({"tool": c.name, "arguments": c.arguments}, ensure_ascii=False) for c in message.calls)
            message = assistant("\n".join(filter(None, (message.text, *calls))))
        elif message.role == "tool":
            message = user(f"{message.name} returned: {message.text}", message.images)
        written.append(message)
    return written


@dataclass(frozen=True, init=False)
class Task:
    """What to do, with the images and files that belong to it and the conversation that came before.

    A file is a path, or a name and its bytes. It is read at once, and one that is a picture joins the images.
    """

    text: str
    images: tuple[Image, ...] = ()
    history: tuple[Message, ...] = ()
    files: tuple[Document, ...] = ()

    def __init__(
        self, text: str, images: Sequence[object] = (), history: Sequence[object] = (), files: Sequence[object] = ()
    ) -> None:
        if not isinstance(text, str):
            raise ConfigError(f"A task is text or a Task, not {type(text).__name__}.")
        if not all(isinstance(given, list | tuple) for given in (images, history, files)):
            raise ConfigError("A task's images and history are lists, and so are its files.")
        read = [f if isinstance(f, Document) else load("patternry.tools.attachments:attach")(f) for f in files]
        images = [*images, *(file for file in read if isinstance(file, Image))]
        object.__setattr__(self, "files", tuple(file for file in read if isinstance(file, Document)))
        object.__setattr__(self, "text", clean(text))
        object.__setattr__(self, "images", tuple(map(Image.of, images)))
        object.__setattr__(self, "history", _history(history))

    @classmethod
    def of(cls, task: str | Task) -> Task:
        return task if isinstance(task, Task) else cls(task)

    def with_text(self, text: str) -> Task:
        """Other words, with the same images, files and history."""
        return replace(self, text=text)

    def _check_size(self) -> None:
        size = 0
        for message in self.messages:
            size += len(message.text) + sum(len(image.url) for image in message.images) + 100
            size += sum(len(file.text) + len(file.pdf) for file in message.files)
            if size > MAX_TASK_BYTES:
                raise ConfigError(TOO_LARGE)

    @cached_property
    def messages(self) -> list[Message]:
        return [*self.history, user(self.text, self.images, self.files)]
