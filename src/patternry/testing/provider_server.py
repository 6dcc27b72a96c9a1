"""A loopback HTTP server on a thread, whose replies can be as wrong as a test needs."""

from __future__ import annotations

import json
import socket
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from patternry.models.endpoint import forget_endpoints
from patternry.models.presets import NAMED_MODELS


@dataclass(frozen=True, kw_only=True)
class Received:
    """A request as it arrived. Header names are in lower case."""

    path: str
    headers: Mapping[str, str]
    body: Any


@dataclass(frozen=True)
class HttpReply:
    """A reply exactly as it is to be sent. `body` is bytes, text, data to send as JSON, or an iterator of chunks."""

    body: Any = b""
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    drop: bool = False
    """Close the connection before the body has been properly ended."""

    @classmethod
    def error(cls, status: int, message: str = "", *, retry_after: float | None = None, **fields: Any) -> HttpReply:
        """An error in OpenAI's form. `fields` are such as `code` and `param`."""
        headers = {} if retry_after is None else {"retry-after": str(retry_after)}
        return cls({"error": {"message": message or f"Error {status}", **fields}}, status, headers)

    @classmethod
    def events(cls, events: Iterable[Any], *, drop: bool = False) -> HttpReply:
        """An event stream. Each event is data to send as JSON, or text such as "[DONE]"."""
        frames = (f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode() for event in events)
        return cls(frames, headers={"content-type": "text/event-stream"}, drop=drop)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def do_POST(self) -> None:
        content = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply = self.server.respond(Received(path=self.path, headers=headers, body=json.loads(content)))
        body: Any = json.dumps(reply.body) if isinstance(reply.body, dict | list) else reply.body
        body = body.encode() if isinstance(body, str) else body
        self.send_response(reply.status)
        is_whole = isinstance(body, bytes)
        framing = {"content-length": str(len(body) + reply.drop)} if is_whole else {"transfer-encoding": "chunked"}
        given = {name.lower(): value for name, value in reply.headers.items()}
        for name, value in ({"content-type": "application/json"} | given | framing).items():
            self.send_header(name, value)
        self.end_headers()
        if is_whole:
            self.wfile.write(body)
        else:
            for chunk in filter(None, body):
                self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
            self.wfile.write(b"" if reply.drop else b"0\r\n\r\n")
        self.close_connection |= reply.drop

    def handle(self) -> None:
        self.server.connections.append(self.connection)
        with suppress(OSError):  # the client has gone
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024
    respond: Callable[[Received], HttpReply]
    connections: list[socket.socket]


class LoopbackServer:
    """Answers each POST with `respond`, on a thread for each connection. It listens from the moment it is made."""

    def __init__(self, respond: Callable[[Received], HttpReply]) -> None:
        self.received: list[Received] = []

        def record_and_respond(received: Received) -> HttpReply:
            self.received.append(received)
            return respond(received)

        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.respond, self._server.connections = record_and_respond, []
        self.origin = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True, name="fake-provider").start()

    @property
    def connections(self) -> int:
        """How many have been opened."""
        return len(self._server.connections)

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()
        for connection in self._server.connections:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        forget_endpoints(self.origin)
        NAMED_MODELS.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.close()
