"""MCP servers that forget a session, break off, or use the rarer parts of the protocol."""

import asyncio
import json
import queue
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import pytest

from patternry import ToolError
from patternry.testing import call
from patternry.tools import mcp
from tests.tools.helpers import told

BOTH = pytest.mark.parametrize("transport", ["auto", "sse"])


class Shop(ThreadingHTTPServer):
    """It speaks streamable HTTP with sessions at /auto, and the older transport at /sse."""

    def __init__(self, pages, result):
        super().__init__(("127.0.0.1", 0), Handler)
        self.pages, self.result = pages, result
        self.sessions, self.opened, self.orders, self.fault = {}, 0, 0, None

    def source(self, transport="auto", **settings):
        return mcp(
            f"http://127.0.0.1:{self.server_port}/{transport}", **{"transport": transport, "seconds": 20} | settings
        )

    def open_session(self):
        self.opened += 1
        self.sessions[str(self.opened)] = queue.Queue()
        return str(self.opened)

    def end_streams(self):
        for stream in self.sessions.values():
            stream.put(None)

    def answer(self, method, params):
        if method == "initialize":
            about = {"protocolVersion": "2025-06-18", "serverInfo": {"name": "shop", "version": "1"}}
            return {"result": about | {"capabilities": {"tools": {}} if self.pages else {}}}
        if method == "tools/list" and params.get("cursor") in self.pages:
            name, cursor = self.pages[params.get("cursor")]
            return {"result": {"tools": [{"name": name, "inputSchema": {"type": "object"}}], "nextCursor": cursor}}
        if method == "tools/call":
            self.orders += 1
            return {"result": self.result or {"content": [{"type": "text", "text": f"Order {self.orders}"}]}}
        return {"error": {"code": -32601, "message": "Method not found"}}


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def send(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        if self.path != "/sse":
            return self.send(405)
        session = self.server.open_session()
        stream = self.server.sessions[session]
        self.send(200, f"event: endpoint\ndata: /messages?{session}\n\n".encode(), content_type="text/event-stream")
        for message in iter(stream.get, None):
            self.wfile.write(b"event: message\ndata: " + message + b"\n\n")

    def do_POST(self):
        shop, message = self.server, json.loads(self.rfile.read(int(self.headers["content-length"])))
        on_stream = self.path.partition("?")[2]
        session = on_stream or self.headers["mcp-session-id"]
        if self.path == "/sse" or (session and session not in shop.sessions):
            return self.send(404 if session else 405)
        if "id" not in message:
            return self.send(202)
        reply = {"jsonrpc": "2.0", "id": message["id"]} | shop.answer(message["method"], message.get("params") or {})
        if message["method"] == "tools/call" and shop.fault:
            fault, shop.fault = shop.fault, None
            return self.send(502) if fault == "gateway" else shop.end_streams()
        if on_stream:
            shop.sessions[session].put(json.dumps(reply).encode())
            return self.send(202)
        headers = {"mcp_session_id": shop.open_session()} if message["method"] == "initialize" else {}
        self.send(200, json.dumps(reply).encode(), content_type="application/json", **headers)


@contextmanager
def serving(pages=None, result=None):
    with Shop({None: ("order", None)} if pages is None else pages, result) as shop:
        threading.Thread(target=shop.serve_forever, args=(0.01,)).start()
        try:
            yield shop
        finally:
            shop.end_streams()
            shop.shutdown()


@BOTH
async def test_a_forgotten_session_is_opened_again_and_each_call_runs_once(transport):
    with serving() as shop:
        async with shop.source(transport).connect() as [order], asyncio.timeout(20):
            assert await order.function() == "Order 1"
            shop.sessions["forgotten"] = shop.sessions.pop("1")
            assert sorted(await asyncio.gather(order.function(), order.function())) == ["Order 2", "Order 3"]
    assert (shop.orders, shop.opened) == (3, 2)


async def test_an_event_stream_may_be_idle_for_ever_and_is_opened_again_if_it_ends(monkeypatch):
    send, responses = httpx2.AsyncClient.send, []

    async def watched(self, request, **options):
        responses.append(await send(self, request, **options))
        return responses[-1]

    monkeypatch.setattr(httpx2.AsyncClient, "send", watched)
    with serving() as shop:
        async with shop.source("sse").connect() as [order], asyncio.timeout(20):
            assert responses[0].request.extensions["timeout"]["read"] is None
            shop.end_streams()
            while not responses[0].is_closed:
                await asyncio.sleep(0.01)
            await asyncio.sleep(0.01)
            assert await order.function() == "Order 1"


@BOTH
@pytest.mark.parametrize("fault", ["hang-up", "gateway"])
async def test_a_call_whose_answer_is_lost_is_not_sent_again(transport, fault):
    with serving() as shop:
        async with shop.source(transport).connect() as [order], asyncio.timeout(20):
            shop.fault = fault
            with pytest.raises(ToolError, match="may or may not") as caught:
                await order.function()
            assert (caught.typename, shop.orders) == ("OutcomeUnknown", 1)
            assert await order.function() == "Order 2"


async def test_a_call_that_could_not_be_sent_is_known_not_to_have_run():
    with serving() as shop:
        async with shop.source().connect() as [order]:
            shop.shutdown()
            shop.server_close()
            with pytest.raises(ToolError, match="did not run") as caught:
                await order.function()
    assert caught.type is ToolError


def test_auto_falls_back_to_the_older_transport():
    with serving() as shop:
        assert told([shop.source("sse")(transport="auto")], call("order"))[0].text == "Order 1"


@pytest.mark.parametrize(
    ("pages", "names"),
    [
        ({}, []),
        ({None: ("a", ""), "": ("b", "more"), "more": ("c", None)}, ["a", "b", "c"]),
        ({None: ("a", "more"), "more": ("b", ""), "": ("a", "more")}, ["a", "b"]),
        ({None: ("a", "")}, ["a"]),
    ],
    ids=["no tools", "an empty cursor", "one that begins again", "one that is refused"],
)
async def test_the_whole_list_of_tools_is_read(pages, names):
    with serving(pages) as shop:
        async with shop.source().connect() as offered:
            assert [(made.name, made.read_only) for made in offered] == [(name, False) for name in names]


@pytest.mark.parametrize(
    ("texts", "data", "expected"),
    [
        (["Found one."], {"id": 7}, 'Found one.\n{"id":7}'),
        (['{ "id": 7 }'], {"id": 7}, '{ "id": 7 }'),
        (["a", "2"], {"result": ["a", 2]}, "a\n2"),
        ([], {"result": []}, '{"result":[]}'),
    ],
)
@pytest.mark.parametrize("is_error", [False, True])
def test_structured_content_reaches_the_model_once(texts, data, expected, is_error):
    content = [{"type": "text", "text": text} for text in texts]
    with serving(result={"content": content, "structuredContent": data, "isError": is_error}) as shop:
        [said] = told([shop.source()], call("order"))
    assert said.text.removeprefix("Error: ") == expected and said.is_error == is_error
