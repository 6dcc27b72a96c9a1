"""One model's line to its endpoint: sends a body, and reads the reply whether it is plain or streamed."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol
from urllib.parse import parse_qsl, urlsplit

import msgspec

from patternry.core.base.json_data import fingerprint
from patternry.core.parsing.replies import MAX_DEPTH
from patternry.core.types.model import ModelError, OnText, Reply
from patternry.models.endpoint import default_in_flight, endpoint_at
from patternry.models.events import EventReader, decode
from patternry.models.failures import Failure, one_line
from patternry.models.gate import Gate
from patternry.models.outcomes import Broken, Response
from patternry.models.proxies import checked_proxy, host_and_port, usual_proxy
from patternry.models.refusals import Refusals
from patternry.models.replies import is_too_deep
from patternry.models.vendors import Access

if TYPE_CHECKING:
    from patternry.models.http import Transport

_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, RecursionError)
_SHORTEST_SECRET = 6  # placeholders such as "x" or "none" would blank out ordinary words
_encode = msgspec.json.Encoder().encode


class Assembler(Protocol):
    """Builds from a stream's events the body that a plain reply would have had."""

    def add(self, event: dict[str, Any]) -> str:
        """Take an event, and return any text of the answer in it."""

    def body(self, saw_done: bool) -> dict[str, Any] | None:
        """None if the stream ended early."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Wire:
    """What a link needs of its model: how the API is spoken, and the user's settings."""

    name: str
    api: str
    urls: tuple[str, str]
    """For plain replies, and for streamed ones."""
    auth: Mapping[str, str]
    read: Callable[[dict[str, Any]], Reply]
    assembler: Callable[[], Assembler]
    headers: Mapping[str, str]
    proxy: str | None
    timeout: float
    backoff: float
    max_in_flight: int | None


class Link:
    def __init__(self, wire: Wire, access: Access) -> None:
        self.access, self.wire = access, wire
        endpoint = endpoint_at(access.url)
        self.refusals = endpoint.refusals.setdefault(f"{wire.api}:{wire.name}", Refusals())
        self._gate, self._cap = endpoint.gate, wire.max_in_flight or default_in_flight()
        account = fingerprint(wire.name, access.key, access.query, dict(wire.auth), dict(wire.headers))
        self.pace = endpoint.paces.setdefault(account, Gate())
        proxy, self._proxy_source = (wire.proxy, "proxy") if wire.proxy else usual_proxy(access.url)
        self._proxy = checked_proxy(proxy) if proxy else None

    @cached_property
    def _transports(self) -> list[Transport]:
        from patternry.models.http import Transport

        wire = self.wire
        own = {name.lower(): value for name, value in wire.headers.items()}
        headers = {"content-type": "application/json", **wire.auth, **own}
        return [Transport(_with_query(url, self.access.query), headers, self._proxy, wire.timeout) for url in wire.urls]

    async def exchange(self, body: dict[str, Any], on_text: OnText | None) -> Reply:
        """Raises `Failure` for an error that the server sent, and `ModelError` for anything else."""
        stream = _Stream(self, on_text) if on_text else None
        succeeded = False
        await self._take_turn()
        try:
            transport = self._transports[stream is not None]
            response = await transport.post(_encode(body), stream.feed if stream else None)
            reply = await self._reply(response, stream)
            succeeded = True
            return reply
        except Failure as failure:
            if failure.is_throttle:
                self.pace.slow_down(self.wire.backoff if failure.retry_after is None else failure.retry_after)
            raise
        except Broken as broken:
            raise ModelError(self._describe(broken), retryable=broken.passing, billed=broken.sent) from None
        finally:
            self._gate.leave(succeeded=succeeded)
            self.pace.leave(succeeded=succeeded)

    async def _take_turn(self) -> None:
        """The model's own pace comes first, so that a paused request holds no place that another model could use."""
        while True:
            if not self.pace.try_enter(sys.maxsize):
                await self.pace.enter(sys.maxsize)
            if self._gate.try_enter(self._cap):
                return
            try:
                await self._gate.enter(self._cap)
            except BaseException:
                self.pace.leave(succeeded=False)
                raise
            if not self.pace.is_paused:
                return
            self._gate.leave(succeeded=False)
            self.pace.leave(succeeded=False)

    def _describe(self, broken: Broken) -> str:
        reason, place, settings = one_line(self._hide(str(broken))), self.access.shown, self.access.url_source
        if self._proxy:
            proxy = host_and_port(urlsplit(self._proxy))
            place, settings = f"{place} through the proxy {proxy}", f"{self._proxy_source} and {settings}"
        if broken.sent:
            return f"The reply from {place} broke off: {reason}"
        return f"Cannot reach {place}: {reason} Check {settings}, and that the server is up."

    async def _reply(self, response: Response, stream: _Stream | None) -> Reply:
        content = response.body
        if not 200 <= response.status < 300:
            try:
                error = decode(content)
            except _MALFORMED:
                error = content.decode(errors="replace")
            raise Failure(error, response.status, response.header)
        if content[:64].lstrip().startswith((b"data:", b"event:", b":")):  # a stream, unasked or unlabelled
            stream = stream or _Stream(self, None)
            await stream.feed(content)
        elif content or stream is None:
            # Brackets that are escaped inside a string of arguments are bounded by that string's own reader.
            return self.read(self.parse(content), may_be_deep=content.count(b"{") + content.count(b"[") > MAX_DEPTH)
        return await stream.finish()

    def parse(self, content: bytes) -> dict[str, Any]:
        try:
            data = decode(content)
        except _MALFORMED:
            raise self.unreadable(content.decode(errors="replace")) from None
        first = data[0] if isinstance(data, list) and data else data
        if isinstance(first, dict) and (first.get("error") or first.get("type") == "error"):
            raise Failure(first)
        if not isinstance(data, dict):
            raise self.unreadable(data)
        return data

    def read(self, body: dict[str, Any], *, may_be_deep: bool = True) -> Reply:
        try:
            reply = self.wire.read(body)
        except _MALFORMED:
            raise self.unreadable(body) from None
        if may_be_deep and is_too_deep(reply.message):
            raise self.unreadable(f"it is nested more than {MAX_DEPTH} levels deep")
        return reply

    def unreadable(self, content: object) -> ModelError:
        access, said = self.access, one_line(self._hide(str(content)), 120)
        line = f"{access.shown} sent something that is no {self.wire.api} reply: {said} Check {access.url_source}."
        return ModelError(line, retryable=True, billed=True)

    def explain(self, failure: Failure) -> ModelError:
        return failure.as_error(self.wire.name, self.access, self._hide)

    def _hide(self, text: str) -> str:
        access = self.access
        secrets = [access.key, *(value.rpartition(" ")[2] for value in self.wire.headers.values())]
        secrets += [urlsplit(url).password or "" for url in (access.url, self._proxy or "")]
        secrets += [value for name, value in parse_qsl(access.query) if name != "api-version"]
        for secret in secrets:
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "[hidden]")
        return text


class _Stream:
    def __init__(self, link: Link, on_text: OnText | None) -> None:
        self._link, self._on_text = link, on_text
        self._reader, self._assembler = EventReader(), link.wire.assembler()
        self._saw_done = False

    async def feed(self, chunk: bytes) -> bool:
        await self._take(self._reader.feed(chunk))
        return self._saw_done

    async def finish(self) -> Reply:
        await self._take(self._reader.end())
        try:
            body = self._assembler.body(self._saw_done)
        except _MALFORMED:
            raise self._link.unreadable("its events do not fit together") from None
        if body is None:
            raise ModelError(f"The reply from {self._link.access.shown} broke off.", retryable=True, billed=True)
        return self._link.read(body)

    async def _take(self, events: Iterable[bytes]) -> None:
        for data in events:
            if data.strip() == b"[DONE]":
                self._saw_done = True
                continue
            event = self._link.parse(data)
            try:
                piece = self._assembler.add(event)
            except _MALFORMED:
                raise self._link.unreadable(event) from None
            if piece and self._on_text:
                await self._on_text(piece)


def _with_query(url: str, query: str) -> str:
    return f"{url}{'&' if '?' in url else '?'}{query}" if query else url
