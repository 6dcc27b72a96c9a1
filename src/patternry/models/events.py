"""JSON bodies, and the server-sent events that carry them."""

from __future__ import annotations

from typing import Any

import msgspec

from patternry.core.plain import clean


def decode(data: bytes) -> Any:
    """Raises `ValueError`. Broken characters, which servers emit when a token ends inside one, are replaced."""
    try:
        return msgspec.json.decode(data)
    except (msgspec.DecodeError, UnicodeError):
        import json

        value = json.loads(data.decode("utf-8-sig", "replace"), strict=False, parse_constant=lambda _: None)
        return json.loads(clean(json.dumps(value, ensure_ascii=False)))


class EventReader:
    """Gives each event's data, however the stream is cut into chunks. Every API names its events inside the data."""

    def __init__(self) -> None:
        self._open_line: list[bytes] = []
        self._data: list[bytes] = []
        self._after_return = False

    def feed(self, chunk: bytes) -> list[bytes]:
        if not chunk:
            return []
        skip, self._after_return = self._after_return and chunk[:1] == b"\n", chunk[-1:] == b"\r"
        *ended, rest = chunk[skip:].replace(b"\r\n", b"\n").replace(b"\r", b"\n").split(b"\n")
        events = []
        for end in ended:
            line, self._open_line = b"".join([*self._open_line, end]).removeprefix(b"\xef\xbb\xbf"), []
            if line.startswith(b"data:"):
                self._data.append(line[5:].removeprefix(b" "))
            elif not line and self._data:
                events.append(b"\n".join(self._data))
                self._data = []
        self._open_line.append(rest)
        return [event for event in events if event.strip()]

    def end(self) -> list[bytes]:
        """The last event of a server that leaves out the final blank line."""
        return self.feed(b"\n\n\n")
