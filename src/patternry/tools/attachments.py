"""The files of a task."""

from __future__ import annotations

import base64
import os
from pathlib import Path

from patternry.core.base.errors import ConfigError
from patternry.core.base.text import clean
from patternry.core.types.messages import MAX_TASK_BYTES, TOO_LARGE, Document, Image, image_kind
from patternry.tools.documents import NoTextLayer, document_text, is_pdf, joined_pages, pdf_pages
from patternry.tools.text import NotText


def attach(source: object) -> Document | Image:
    if isinstance(source, Image):
        return source
    name, data = _named_bytes(source)
    name = clean(name)
    if len(data) > MAX_TASK_BYTES:
        raise ConfigError(f"{name!r} is too large. {TOO_LARGE}")
    if image_kind(data):
        return Image.of(data)
    try:
        if not is_pdf(data):
            return Document(name=name, text=clean(document_text(name, data)))
        pages = pdf_pages(data)
        text, count = clean(joined_pages(pages)), len(pages)
    except NoTextLayer as scan:
        text, count = "", max(scan.pages, 1)
    except NotText as error:
        raise ConfigError(f"Cannot read {name!r}: {error}.") from None
    return Document(name=name, text=text, pdf=base64.b64encode(data).decode(), pages=count)


def _named_bytes(source: object) -> tuple[str, bytes]:
    match source:
        case bytes():
            return "file", source
        case (str(name), bytes(data)):
            return name, data
        case str() if source.startswith(("http://", "https://")):
            raise ConfigError("A task's file is a path, not a URL. Download it, or give the agent the web tools.")
        case str() | os.PathLike():
            try:
                with Path(source).expanduser().open("rb") as file:
                    return Path(source).name, file.read(MAX_TASK_BYTES + 1)  # enough to tell that it is too large
            except (OSError, ValueError, RuntimeError) as error:
                raise ConfigError(f"Cannot read {os.fspath(source)!r}: {getattr(error, 'strerror', error)}.") from None
    raise ConfigError(f"A task's file is a path, or a name and its bytes, not {type(source).__name__}.")
