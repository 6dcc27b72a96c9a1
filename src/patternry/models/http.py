"""The one place that speaks HTTP. pyreqwest's clients outlive event loops, so a pool serves the whole process."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from datetime import timedelta

from patternry.core.errors import ConfigError
from patternry.http_client import (
    ClientBuilder,
    ConnectError,
    ConnectTimeoutError,
    ProxyBuilder,
    PyreqwestError,
    RequestTimeoutError,
)

MAX_REPLY_BYTES = 128 * 2**20
_CONNECT_SECONDS = 10.0
_FORKED = 'This process was forked after a model call. Fork before the first one, or use the "spawn" start method.'


class Broken(Exception):
    """No whole reply came. `sent` says that the request may have reached the server."""

    def __init__(self, reason: str, *, sent: bool, passing: bool = True) -> None:
        super().__init__(reason)
        self.sent, self.passing = sent, passing


@dataclass(slots=True)
class Response:
    status: int
    header: Callable[[str], str | None]
    body: bytes
    """Empty if it went to `on_chunk`."""


class Transport:
    def __init__(self, host: str, timeout: float, proxy: str | None) -> None:
        self._timeout, self._process = timeout, os.getpid()
        builder = (
            ClientBuilder()
            .user_agent("patternry")
            .follow_redirects(False)  # a redirect would carry the key to another server
            .connect_timeout(timedelta(seconds=min(timeout, _CONNECT_SECONDS)))
            .read_timeout(timedelta(seconds=timeout))
        )
        try:
            if proxy:
                builder = builder.proxy(ProxyBuilder.all(proxy))
            elif host in ("localhost", "::1", "0.0.0.0") or host.startswith("127."):
                builder = builder.no_proxy()
            self._client = builder.build()
        except (PyreqwestError, ValueError) as error:
            raise ConfigError(f"Check the proxy and certificate settings: {_cause(error)}.") from None
        except RuntimeError as error:
            raise ConfigError(_FORKED) from error

    async def post(
        self, url: str, headers: Mapping[str, str], body: bytes, on_chunk: Callable[[bytes], Awaitable[None]] | None
    ) -> Response:
        """With `on_chunk`, a successful event stream is handed over as it arrives."""
        if os.getpid() != self._process:  # the request would wait for ever on a thread that the fork left behind
            raise ConfigError(_FORKED)
        builder = self._client.post(url).headers(headers).body_bytes(body)
        if on_chunk:
            builder = builder.streamed_read_buffer_limit(0)
        try:
            async with builder.build_streamed() as response:
                status, reader = response.status, response.body_reader
                if on_chunk and (status != 200 or "event-stream" not in (response.get_header("content-type") or "")):
                    on_chunk = None
                chunks, size = [], 0
                while (chunk := await reader.read_chunk()) is not None:
                    size += len(chunk)
                    if size > MAX_REPLY_BYTES:
                        raise Broken(f"its reply is over {MAX_REPLY_BYTES >> 20} MB", sent=True, passing=False)
                    if on_chunk:
                        await on_chunk(bytes(chunk))
                    else:
                        chunks.append(chunk)
                return Response(status, response.get_header, b"".join(chunks))
        except (ConnectError, ConnectTimeoutError) as error:
            reason = _cause(error)
            if "certificate" in reason.lower():
                raise Broken(f"{reason} (SSL_CERT_FILE names the CAs to trust)", sent=False, passing=False) from None
            raise Broken(reason, sent=False) from None
        except RequestTimeoutError:
            raise Broken(f"it sent nothing for timeout={self._timeout:g} seconds", sent=True) from None
        except PyreqwestError as error:
            raise Broken(_cause(error), sent=True) from None


def _cause(error: Exception) -> str:
    causes = getattr(error, "details", {}).get("causes")
    return str(causes[-1]["message"] if causes else getattr(error, "message", error))
