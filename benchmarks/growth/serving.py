"""How the server's work and memory grow with clients that stop reading."""

from __future__ import annotations

import asyncio
import socket
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from patternry import Direct
from patternry.testing import ScriptedModel
from patternry.web import create_app
from patternry.web.server import Server, listen

REPLY = ("x" * 999 + " ") * 3000
_BODY = '{"agent": "talker", "task": "Talk.", "run_id": "talk"}'


def stalled_readers(size: int) -> Callable[[], object]:
    """`size` clients open the events of a run with a 3 MB reply, and read none. Then one more reads them all."""

    def work() -> object:
        with tempfile.TemporaryDirectory() as folder:
            return asyncio.run(_serve(size, Path(folder)))

    return work


async def _serve(readers: int, folder: Path) -> int:
    agents = {"talker": Direct(model=ScriptedModel([REPLY]))}
    server = Server(create_app(token="token", store=folder / "runs.db", agents=agents))
    with listen("127.0.0.1", 0) as listener:
        serving = asyncio.create_task(server.serve([listener]))
        try:
            return await asyncio.to_thread(_visit, listener.getsockname(), readers)
        finally:
            server.should_exit = True
            await serving


def _visit(address: tuple[str, int], readers: int) -> int:
    with ExitStack() as stack:

        def request(line: str, body: str = "") -> socket.socket:
            client = stack.enter_context(socket.create_connection(address))
            headers = ["Host: localhost", "Authorization: Bearer token", "Connection: close"]
            headers += ["Content-Type: application/json", f"Content-Length: {len(body)}"]
            client.sendall("\r\n".join([f"{line} HTTP/1.1", *headers, "", body]).encode())
            return client

        def read(client: socket.socket) -> int:
            return sum(map(len, iter(lambda: client.recv(2**16), b"")))

        read(request("POST /api/runs", _BODY))
        read(request("GET /api/runs/talk/events"))
        for _ in range(readers):
            request("GET /api/runs/talk/events").recv(1)
        return read(request("GET /api/runs/talk/events"))


CASES = {"stalled event-stream readers": (stalled_readers, 20)}
