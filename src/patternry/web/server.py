"""Serves the application with uvicorn."""

from __future__ import annotations

import os
import signal
import socket
from types import FrameType

import uvicorn
from fastapi import FastAPI

from patternry.core.base.errors import ConfigError

_GRACE_SECONDS = 5


def listen(host: str, port: int) -> socket.socket:
    """Bound before anything else happens, so that a taken port is a clear error and port 0 has a number."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError, TypeError) as error:
        number = getattr(error, "errno", None) or 0
        reason = os.strerror(number) if number > 0 else error
        raise ConfigError(f"Cannot listen on {host}, port {port}: {reason}. Choose another --host or --port.") from None
    # Connections inherit it. asyncio sets it only on its own sockets, and without it each reply waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class Server(uvicorn.Server):
    def __init__(self, app: FastAPI) -> None:
        config = uvicorn.Config(
            app, log_level="warning", ws="none", server_header=False, timeout_graceful_shutdown=_GRACE_SECONDS
        )
        super().__init__(config)
        self._manager = app.state.services.manager

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # uvicorn's own way out at a second Ctrl-C prints tracebacks
        super().handle_exit(sig, frame)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await self._manager.stop()  # uvicorn waits for event streams, and they end only when their runs do
        await super().shutdown(sockets)
