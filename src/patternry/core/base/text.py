"""Text that can be stored, and that fits."""

from __future__ import annotations


def clean(text: str) -> str:
    """Replace lone surrogates, which undecodable file names and arguments bring and UTF-8 cannot carry."""
    if text.isascii():
        return text
    try:
        text.encode()
    except UnicodeEncodeError:
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text


def decoded(data: bytes, errors: str = "strict") -> str:
    """UTF-8, or the marked UTF-16 that Notepad and PowerShell's `>` write."""
    return data.decode("utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig", errors)


def shorten(text: str, size: int) -> str:
    """Keep the start and the end of `text`, and say how much went."""
    if len(text) <= size:
        return text
    tail = size // 4
    return f"{text[: size - tail]}\n[{len(text) - size} of {len(text)} characters cut here]\n{text[len(text) - tail :]}"
