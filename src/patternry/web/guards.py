"""What every request passes before it reaches a route."""

from __future__ import annotations

import re
import secrets
from collections.abc import Iterable
from itertools import accumulate

import msgspec
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY = 8 * 2**20
MAX_DEPTH = 200
LOOPBACK_NAMES = ("localhost", "127.0.0.1", "[::1]")

_PUBLIC = re.compile(r"/|/openapi\.json|/healthz|/static/.*|/framed/[^/]+")  # a frame brings a ticket instead
_HOST = re.compile(r"(\[[0-9a-f:.]+\]|[a-z0-9._-]+)(:\d{1,5})?")
_NO_BRACKET = bytes(byte for byte in range(256) if byte not in b"[]{}")
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data: blob:; connect-src 'self'; "
    "frame-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "content-security-policy": _POLICY,
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
}


class Refusal(Exception):
    """Ends a request with this status and message."""

    def __init__(self, status: int, message: str, **headers: str) -> None:
        super().__init__(message)
        self.status = status
        self.headers = {name.replace("_", "-"): value for name, value in headers.items()}

    def response(self) -> JSONResponse:
        """In the shape that OpenAI's clients read, so that `/api` and `/v1` fail alike."""
        message = str(self).encode(errors="replace").decode()
        kind = "invalid_request_error" if self.status < 500 else "server_error"
        return JSONResponse({"error": {"message": message, "type": kind}}, self.status, self.headers)


def host_name(value: str) -> str | None:
    """The name in a Host header or a `hosts` setting, without its port."""
    value = value.lower()
    match = _HOST.fullmatch(value) or _HOST.fullmatch(f"[{value}]")
    return match[1] if match else None


class Guards:
    """Checks Host, Origin, the token and the body's size, in that order, and sets the protective headers.

    A route needs the token unless it is listed as public here, so a new one cannot be left open by mistake.
    """

    def __init__(self, app: ASGIApp, *, token: str, hosts: Iterable[str]) -> None:
        self._app, self._token = app, token.encode()
        self._hosts = {*LOOPBACK_NAMES, *filter(None, map(host_name, hosts))}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        is_public = _PUBLIC.fullmatch(scope["path"].removeprefix(scope.get("root_path", ""))) is not None

        async def send_protected(message: Message) -> None:
            if message["type"] == "http.response.start":
                sent = MutableHeaders(scope=message)
                for name, value in (*_HEADERS.items(), ("cache-control", "no-cache" if is_public else "no-store")):
                    sent.setdefault(name, value)
            await send(message)

        headers = Headers(scope=scope)
        try:
            self._check_address(headers)
            if not is_public:
                self._check_token(headers)
                receive = await _buffered(headers, receive)
        except Refusal as refusal:
            await refusal.response()(scope, receive, send_protected)
        else:
            await self._app(scope, receive, send_protected)

    def _check_address(self, headers: Headers) -> None:
        host = headers.get("host", "").lower()
        if host_name(host) not in self._hosts:
            raise Refusal(403, "This server does not answer to that host name. Start it with --allow-host NAME.")
        origin = headers.get("origin")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            raise Refusal(403, "Requests from other sites' pages are refused.")

    def _check_token(self, headers: Headers) -> None:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not secrets.compare_digest(given.strip().encode("latin-1"), self._token):
            raise Refusal(401, "Send the server's token as 'Authorization: Bearer TOKEN'.", www_authenticate="Bearer")


async def _buffered(headers: Headers, receive: Receive) -> Receive:
    """Read the body now, counting, because a chunked one declares no length."""
    too_large = Refusal(413, f"A request may have at most {MAX_BODY // 2**20} MiB.")
    declared = headers.get("content-length", "")
    if declared.isdecimal() and (len(declared) > 12 or int(declared) > MAX_BODY):
        raise too_large
    body = bytearray()
    while (message := await receive())["type"] == "http.request":
        body += message.get("body", b"")
        if len(body) > MAX_BODY:
            raise too_large
        if not message.get("more_body"):
            message = {"type": "http.request", "body": bytes(body)}
            break
    _check_json(bytes(body))
    unread = [message]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay


def _check_json(body: bytes) -> None:
    """Python's own parser lets through what no store or file can hold: NaN, and half a surrogate pair."""
    outside_strings = b"".join(body.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"')[::2])
    depths = accumulate(1 if byte in b"[{" else -1 for byte in outside_strings.translate(None, _NO_BRACKET))
    if any(depth > MAX_DEPTH for depth in depths):
        raise Refusal(413, f"A request's JSON may be nested at most {MAX_DEPTH} levels deep.")
    try:
        msgspec.json.decode(body or b"null")
    except (ValueError, msgspec.DecodeError) as error:
        raise Refusal(400, f"The body is not valid JSON in UTF-8: {error}") from None
