"""A response, as its bytes arrive."""

from __future__ import annotations

import zlib

import httptools

from patternry.models.http.connection import Broken

MAX_REPLY_BYTES = 128 * 2**20
_MAX_HEAD_BYTES = 2**18  # trailers too: httptools copies the whole of a header with each piece of it


class Response:
    """The `on_` methods are the parser's callbacks."""

    status = 0
    """Zero until the headers have ended."""
    is_whole = keeps_alive = False
    body = b""
    """Empty if it was handed over as it arrived."""
    _size = _since_body = 0
    _unzip: zlib._Decompress | None = None

    def __init__(self) -> None:
        self._headers: dict[bytes, bytes] = {}
        self._pieces: list[bytes] = []
        self.on_body = self._pieces.append
        self._parser: httptools.HttpResponseParser | None = httptools.HttpResponseParser(self)

    def header(self, name: str) -> str | None:
        value = self._headers.get(name.lower().encode())
        return None if value is None else value.decode("latin-1")

    @property
    def is_event_stream(self) -> bool:
        return self.status == 200 and b"event-stream" in self._headers.get(b"content-type", b"")

    def feed(self, data: bytes) -> bytes:
        """Take bytes from the wire, or none at its end, and return the part of the body that they held."""
        if not data:
            self._end_of_input()
            return b""
        assert self._parser
        try:
            self._parser.feed_data(data)
            piece = b"".join(self._pieces)
            if self._unzip and self._unzip.eof:
                piece = b""  # zlib would keep what follows the end, and copy all of it each time
            elif self._unzip:
                piece = self._unzip.decompress(piece, max(MAX_REPLY_BYTES - self._size, 0) + 1)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade, zlib.error) as error:
            raise Broken(f"its reply is not sound HTTP: {error}", sent=True) from None
        self._since_body = 0 if self._pieces else self._since_body + len(data)
        if self._since_body > _MAX_HEAD_BYTES:
            raise Broken(f"its headers are over {_MAX_HEAD_BYTES >> 10} kB", sent=True, passing=False)
        self._pieces.clear()
        self._size += max(len(data), len(piece))
        if self._size > MAX_REPLY_BYTES:
            raise Broken(f"its reply is over {MAX_REPLY_BYTES >> 20} MB", sent=True, passing=False)
        if self.is_whole:
            self._parser = None  # the two refer to each other
        return piece

    def _end_of_input(self) -> None:
        if not self.status or b"content-length" in self._headers or b"transfer-encoding" in self._headers:
            raise Broken("the connection closed before the reply was whole", sent=True)
        self.is_whole = True

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers[name.lower()] = value

    def on_headers_complete(self) -> None:
        assert self._parser
        if self.is_whole:
            raise ValueError("a second response to one request")
        if (status := self._parser.get_status_code()) < 200:  # the real response follows
            self._headers.clear()
            return
        self.status = status
        if self._headers.get(b"content-encoding") in (b"gzip", b"deflate"):  # unasked, as some gateways do
            self._unzip = zlib.decompressobj(zlib.MAX_WBITS | 32)

    def on_message_complete(self) -> None:
        if self.status and self._parser:
            self.is_whole, self.keeps_alive = True, self._parser.should_keep_alive()
