"""Bytes as the text that a person saved, and long text in pages."""

from __future__ import annotations

import codecs
import re

from patternry.core.base.errors import ToolError

PAGE = 12_000

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),  # it begins like UTF-16's, so it comes first
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_CONTROL = re.compile(r"[\x00-\x06\x0e-\x19\x1c-\x1f]")


class NotText(ValueError):
    """The message says why a file has no text to give."""


def _windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("patternry-1252", _windows_1252)


def decode(data: bytes, declared: str | None = None) -> str:
    """Follow a byte order mark, else `declared`, else read UTF-8 with any other bytes as Windows-1252."""
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), None) or declared or _unmarked(data)
    try:
        text = data.decode(encoding, "patternry-1252" if encoding.startswith("utf-8") else "replace")
    except (LookupError, UnicodeError):  # a page can declare anything
        return decode(data)
    sample = text.rstrip("\0")[:8192]
    if len(_CONTROL.findall(sample)) > 2 + len(sample) // 20:
        raise NotText("it is not a text file")
    return text.replace("\0", "").replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def _unmarked(data: bytes) -> str:
    """In UTF-16, every ASCII character has a zero byte on the same side."""
    sample = data[:8192].rstrip(b"\0")
    even, odd = sample[::2].count(0), sample[1::2].count(0)
    if max(even, odd) > len(sample) // 20 + 4 * min(even, odd) and len(data) % 2 == 0:
        return "utf-16-be" if even > odd else "utf-16-le"
    return "utf-8"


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
