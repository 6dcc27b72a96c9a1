"""Bytes as the text that a person saved, and long text in pages."""

from __future__ import annotations

import re

from patternry.core.base.errors import ToolError
from patternry.core.base.text import LENIENT, decoded

PAGE = 12_000
RAISED = str.maketrans("0123456789+-−", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻")

_CONTROL = re.compile(r"[\x00-\x06\x0e-\x19\x1c-\x1f]")
_BINARY = re.compile(
    rb"II[*+]\0|MM\0[*+]|BM.{4}\0{4}|RIFF.{4}(WAVE|AVI |WEBP)|\0\0\0.ftyp|SQLite format 3\0", re.DOTALL
)
"""Uncompressed pictures, sound and data can be all printable bytes, or look like UTF-16."""


class NotText(ValueError):
    """The message says why a file has no text to give."""


def decode(data: bytes, declared: str | None = None) -> str:
    """A file's text, with plain line ends. `declared` is the encoding that a page claims."""
    if _BINARY.match(data):
        raise NotText("it is not a text file")
    try:
        text = decoded(data, LENIENT, declared)
    except (LookupError, UnicodeError):  # a page can declare anything
        return decode(data)
    sample = text.rstrip("\0")[:8192]
    if len(_CONTROL.findall(sample)) > 2 + len(sample) // 20:
        raise NotText("it is not a text file")
    return text.replace("\0", "").replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def page_of(text: str, page: int) -> str:
    """One page of `text`, cut at a line's end where one is near, with a note on how to read on."""
    starts = [0]
    while len(text) - starts[-1] > PAGE:
        end = starts[-1] + PAGE
        starts.append(text.rfind("\n", end - PAGE // 4, end) + 1 or end)
    if not 1 <= page <= len(starts):
        raise ToolError(f"There is no page {page}. The pages go from 1 to {len(starts)}.")
    if len(starts) == 1:
        return text
    if page == len(starts):
        return f"{text[starts[-1] :]}\n[Page {page} of {page}.]"
    return f"{text[starts[page - 1] : starts[page]]}\n[Page {page} of {len(starts)}. For more, use page={page + 1}.]"


def lines_of(text: str, first: int, last: int, page: int) -> str:
    """Lines as they stand, without numbers that a model would copy into an edit. 0 leaves that end open."""
    lines = text.removesuffix("\n").split("\n")
    first, last = first or 1, min(last or len(lines), len(lines))
    if not 1 <= first <= last:
        raise ToolError(f"There are no such lines. The lines go from 1 to {len(lines)}.")
    chosen = "\n".join(lines[first - 1 : last])
    return f"{page_of(chosen, page)}\n[Lines {first} to {last} of {len(lines)}.]"
