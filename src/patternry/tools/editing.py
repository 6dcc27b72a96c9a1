"""Replacing one stretch of a text file, and no other byte of it."""

from __future__ import annotations

import re
from difflib import get_close_matches

from patternry.core.base.errors import ToolError
from patternry.core.base.text import clean, encoding_of, shared_start

_LINE_END = re.compile(r"\r\n|\r|\n")
_STRAYS = {0xDC00 + byte: bytes([byte]).decode("cp1252", "replace") for byte in range(0x80, 0x100)}
"""Bytes that are not UTF-8, as `read_file` shows them."""
_MAX_PLACES = 10
_MAX_COMPARED_LINES, _MAX_COMPARED_LENGTH = 5000, 200
_MAX_QUOTED = 2000


def edited(data: bytes, old: str, new: str) -> tuple[bytes, int]:
    """The file with its one `old` replaced, and the number of that line. Any line end matches any other."""
    encoding = encoding_of(data)
    errors = "surrogateescape" if encoding == "utf-8" else "surrogatepass"
    try:
        saved = data.decode(encoding, errors)
    except UnicodeError:
        raise ToolError(f"it is not sound {encoding.upper()}.") from None
    old, new = (_LINE_END.sub("\n", clean(text)) for text in (old, new))
    shown = _LINE_END.sub("\n", saved.translate(_STRAYS))
    start = _only_place(shown, old, new)

    # What the two texts share at either end is not touched, so that mixed line ends survive in it.
    head = shared_start(old, new)
    tail = shared_start(old[head:][::-1], new[head:][::-1])
    first, last = (_place_as_saved(saved, place) for place in (start + head, start + len(old) - tail))
    line_end = _LINE_END.search(saved, first) or _LINE_END.search(saved)
    added = new[head : len(new) - tail].replace("\n", line_end[0] if line_end else "\n")
    is_western = encoding == "utf-8" and not data.isascii() and data.decode("utf-8", "ignore").isascii()
    try:
        middle = added.encode("cp1252" if is_western else encoding)
    except UnicodeEncodeError as error:
        raise ToolError(f"it is saved as Windows-1252, which has no {added[error.start]!r}.") from None
    result = saved[:first].encode(encoding, errors) + middle + saved[last:].encode(encoding, errors)
    return result, _line_at(shown, start + head)


def _only_place(text: str, old: str, new: str) -> int:
    """An edit that passes here is refused if it is made again, so one that a crash cut off can simply run again."""
    if not old:
        raise ToolError("`old` is empty. Give the text to replace, or write a whole file with write_file.")
    if old == new:
        raise ToolError("`old` and `new` are the same.")
    places = [text.find(old)]
    while places[-1] >= 0 and len(places) <= _MAX_PLACES:
        places.append(text.find(old, places[-1] + 1))
    if not (places := [place for place in places if place >= 0]):
        raise ToolError(f"`old` is not in it. {_hint(text, old, new)}")
    if len(places) > 1:
        lines = ", ".join(map(str, dict.fromkeys(_line_at(text, place) for place in places)))
        count = len(places) if len(places) <= _MAX_PLACES else f"over {_MAX_PLACES}"
        raise ToolError(f"`old` is in it {count} times (lines {lines}). Add the lines around the one that you mean.")
    [start] = places
    if old in new and start >= new.index(old) and text.startswith(new, start - new.index(old)):
        raise ToolError(f"line {_line_at(text, start)} already reads as `new`. To add it again, take more into `old`.")
    if old not in new and (after := text[:start] + new + text[start + len(old) :]).count(old):
        line = _line_at(after, after.index(old))
        raise ToolError(f"`old` would still be at line {line} afterwards. Take more of the text around it into `old`.")
    return start


def _hint(text: str, old: str, new: str) -> str:
    if new.strip() and text.count(new) == 1 and new not in old:
        return f"`new` is at line {_line_at(text, text.index(new))}, so this edit may have been made already."
    lines, wanted = text.split("\n"), old.strip().split("\n")
    anchor = max(wanted, key=len)
    key, short = anchor.strip()[:_MAX_COMPARED_LENGTH], [line.strip()[:_MAX_COMPARED_LENGTH] for line in lines]
    near = [key] if key in short else get_close_matches(key, short[:_MAX_COMPARED_LINES], n=1)
    if not key or not near:
        return "Read the file, and copy the text exactly."
    first = max(short.index(near[0]) - wanted.index(anchor), 0)
    quoted = "\n".join(lines[first : first + len(wanted)])[:_MAX_QUOTED]
    return f"Spaces and indentation count. The nearest text is at line {first + 1}:\n{quoted}"


def _line_at(text: str, place: int) -> int:
    return text.count("\n", 0, place) + 1


def _place_as_saved(saved: str, place: int) -> int:
    """From a place in the text whose line ends are one character each."""
    for pair in re.finditer("\r\n", saved):
        if pair.start() >= place:
            break
        place += 1
    return place
