"""JSON bodies, and the server-sent events that carry them."""

from __future__ import annotations

from typing import Any

import msgspec

from patternry.core.base.text import clean
from patternry.core.types.model import ModelError

MAX_PARTS = 4_000_000
"""Of a body's JSON values, or a stream's lines. Each takes many times more memory than its few bytes."""


def decode(data: bytes) -> Any:
    """Raises `ValueError`. Broken characters, which servers emit when a token ends inside one, are replaced."""
    if len(data) > MAX_PARTS:
        _check_parts(sum(map(data.count, b",[{")), "JSON values")
    try:
        return msgspec.json.decode(data)
    except (msgspec.DecodeError, UnicodeError):
        import json

        value = json.loads(data.decode("utf-8-sig", "replace"), strict=False, parse_constant=lambda _: None)
        return json.loads(clean(json.dumps(value, ensure_ascii=False)))


def _check_parts(count: int, what: str) -> None:
    if count > MAX_PARTS:
        raise ModelError(f"The server's reply holds more than {MAX_PARTS:,} {what}.", billed=True)


class EventReader:
    """Gives each event's data, however the stream is cut into chunks. Every API names its events inside the data."""

    def __init__(self) -> None:
        self._open_line: list[bytes] = []
        self._data: list[bytes] = []
        self._after_return = False
        self._lines = 0

    def feed(self, chunk: bytes) -> list[bytes]:
        if not chunk:
            return []
        skip, self._after_return = self._after_return and chunk[:1] == b"\n", chunk[-1:] == b"\r"
        chunk = chunk[skip:].replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        is_first = not self._lines
        self._lines += chunk.count(b"\n")
        _check_parts(self._lines, "lines")
        *lines, rest = chunk.split(b"\n")
        if lines:
            first, self._open_line = b"".join([*self._open_line, lines[0]]), []
            lines[0] = first.removeprefix(b"\xef\xbb\xbf") if is_first else first
        self._open_line.append(rest)
        events, data = [], self._data
        for line in lines:
            if not line:
                events.append(b"\n".join(data))
                data.clear()
            elif line.startswith(b"data:"):
                data.append(line[5:].removeprefix(b" "))
        return list(filter(bytes.strip, events))

    def end(self) -> list[bytes]:
        """The last event of a server that leaves out the final blank line."""
        return self.feed(b"\n\n\n")
