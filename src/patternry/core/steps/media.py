"""Files and images in the form that one model takes."""

from __future__ import annotations

from msgspec.structs import replace

from patternry.core.base.errors import ConfigError
from patternry.core.runtime.frame import Frame
from patternry.core.types.messages import IMAGE_TOKENS, Document, files_as_text, without_images
from patternry.core.types.model import ContextOverflow, Model, ModelError, Request

_REFUSALS = (400, 404, 413, 415, 422)


class Media:
    """A PDF that a model refuses goes as its text, and a tool's image as a note. A task's own image has to be seen."""

    def __init__(self, frame: Frame, model: Model, request: Request) -> None:
        self._frame, self._model, self._given = frame, model, request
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
