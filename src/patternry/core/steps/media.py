"""Files and images in the form that one model takes."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from patternry.core.base.errors import ConfigError
from patternry.core.base.json_data import fingerprint
from patternry.core.runtime.frame import Frame
from patternry.core.types.messages import IMAGE_TOKENS, Document, Image, Message, files_as_text, without_images
from patternry.core.types.model import ContextOverflow, Model, ModelError, Request

_REFUSALS = (400, 404, 413, 415, 422)
_MARK = re.compile(r"\[image [0-9a-f]{8}\]")


def mark_of(image: Image) -> str:
    """It stands for a tool's image in text, so that the image follows the result into any pattern's prompt."""
    return f"[image {fingerprint(image.url)[:8]}]"


def marked(text: str, images: Mapping[str, Image]) -> tuple[Image, ...]:
    return tuple(images[mark] for mark in dict.fromkeys(_MARK.findall(text)) if mark in images) if images else ()


def split_images(value: Any) -> tuple[Any, dict[str, Image]]:
    """What a tool returned, with a mark in place of each image, and those images by their marks."""
    items = [*value.values()] if type(value) is dict else value if isinstance(value, list | tuple) else [value]
    if Image not in map(type, items):
        return value, {}
    images = {mark_of(item): item for item in items if isinstance(item, Image)}
    items = [mark_of(item) if isinstance(item, Image) else item for item in items]
    if type(value) is dict:
        return dict(zip(value, items, strict=True)), images
    return "\n".join(items) if all(isinstance(item, str) for item in items) else items, images


def _with_marked_images(messages: Sequence[Message], images: Mapping[str, Image]) -> Iterator[Message]:
    shown: set[Image] = set()
    for message in messages:
        shown.update(message.images)
        if message.role == "user" and (new := [image for image in marked(message.text, images) if image not in shown]):
            shown.update(new)
            message = replace(message, images=(*message.images, *new))
        yield message


class Media:
    """A PDF that a model refuses goes as its text, and a tool's image as a note. A task's own image has to be seen."""

    def __init__(self, frame: Frame, model: Model, request: Request) -> None:
        self._frame, self._model = frame, model
        self._given = replace(request, messages=[*_with_marked_images(request.messages, frame.run.images)])
        self._refused = frame.run.refused_media.setdefault(id(model), set())

    def request(self) -> Request:
        for file in (file for message in self._given.messages for file in message.files):
            if file.is_scan and not self._takes(file) and file in self._frame.root.task.files:
                raise ConfigError(
                    f"Cannot read {file.name!r}: the PDF has no text, and may be a scan. "
                    "Only a model that takes PDF can read it, in a run without Redact."
                )
        if not self._model.sees_images and (images := self._images_of_tools()):
            self._refused.update(images)
            self._frame.warn(f"{self._model.name} cannot see the image that a tool returned.")
        messages = (files_as_text(message, self._takes) for message in self._given.messages)
        shown = [without_images(message, lambda image: image.url in self._refused) for message in messages]
        return replace(self._given, messages=shown)

    def page_tokens(self) -> int:
        """Providers bill a picture of each page beside its text."""
        return IMAGE_TOKENS * sum(file.pages for file in self._pdfs())

    def give_way(self, error: ModelError) -> bool:
        """Whether there is less to send after `error`. If media were not its cause, it will come again."""
        if error.fatal or error.billed or error.status not in _REFUSALS:
            return False
        if pdfs := self._pdfs():
            if any(file.is_scan and file in self._frame.root.task.files for file in pdfs):
                return False
            self._refused.update(file.pdf for file in pdfs)
            instead = f"The text of {', '.join(dict.fromkeys(repr(file.name) for file in pdfs))} goes in its place."
            self._frame.warn(f"{self._model.name} refused a request with a PDF. {instead} {error}")
            return True
        if isinstance(error, ContextOverflow) or not (images := self._images_of_tools()):
            return False
        self._refused.update(images)
        self._frame.warn(f"{self._model.name} refused a request with a tool's image, so it goes without. {error}")
        return True

    def _takes(self, file: Document) -> bool:
        return bool(file.pdf) and self._model.reads_pdf and file.pdf not in self._refused

    def _pdfs(self) -> list[Document]:
        return [file for message in self._given.messages for file in message.files if self._takes(file)]

    def _images_of_tools(self) -> set[str]:
        root = self._frame.root.task
        own = {image.url for turn in root.messages if turn.role != "tool" for image in turn.images}
        return {image.url for turn in self._given.messages for image in turn.images} - own - self._refused
