"""Text that can be stored, and that fits."""

from __future__ import annotations

import codecs
from collections.abc import Sequence

LENIENT = "patternry-lenient"
"""As `errors`: also read UTF-16 without a mark, and take bytes that are not UTF-8 as Windows-1252."""

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),  # it begins like UTF-16's, so it comes first
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)


def clean(text: str) -> str:
    """Replace lone surrogates, which undecodable file names and arguments bring and UTF-8 cannot carry."""
    if text.isascii():
        return text
    try:
        text.encode()
    except UnicodeEncodeError:
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text


def decoded(data: bytes, errors: str = "strict", encoding: str | None = None) -> str:
    """Follow a byte order mark, else `encoding`, else read UTF-8.

    chardet and charset-normalizer are no use here: even among these few encodings, they misread short texts.
    """
    if data.startswith(tuple(mark for mark, _ in _MARKS)):
        return data.decode(encoding_of(data), errors)[1:]
    return data.decode(encoding or (_unmarked(data) if errors == LENIENT else "utf-8"), errors)


def encoding_of(data: bytes) -> str:
    """The one that a lenient reading takes. In it a byte order mark is a character like any other."""
    return next((name for mark, name in _MARKS if data.startswith(mark)), None) or _unmarked(data)


def _unmarked(data: bytes) -> str:
    """In UTF-16, every ASCII character has a zero byte on the same side."""
    sample = data[:8192].rstrip(b"\0")
    even, odd = sample[::2].count(0), sample[1::2].count(0)
    if max(even, odd) > len(sample) // 20 + 4 * min(even, odd) and len(data) % 2 == 0:
        return "utf-16-be" if even > odd else "utf-16-le"
    return "utf-8"


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    stray = error.object[error.start : error.end]
    return stray.decode("cp1252", "replace") if error.encoding == "utf-8" else "\ufffd", error.end


codecs.register_error(LENIENT, _as_windows_1252)


def shared_start(one: Sequence[str], other: Sequence[str]) -> int:
    """How many characters, or lines, the two begin with alike."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((place for place, (a, b) in pairs if a != b), min(len(one), len(other)))


def shorten(text: str, size: int) -> str:
    """Keep the start and the end of `text`, and say how much went."""
    if len(text) <= size:
        return text
    tail = size // 4
    return f"{text[: size - tail]}\n[{len(text) - size} of {len(text)} characters cut here]\n{text[len(text) - tail :]}"
