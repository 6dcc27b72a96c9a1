import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class Site(ThreadingHTTPServer):
    """A web server on loopback that notes each request."""

    def __init__(self, host):
        super().__init__((host, 0), Handler)
        self.pages, self.requests = {}, []
        self.place = f"{host}:{self.server_port}"
        self.url = f"http://{self.place}"

    def serve(self, path, body=b"", kind="text/html", status=200, **headers):
        """`body` is text, bytes, or an iterable of bytes to send as they come."""
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        self.pages[path] = (status, {"Content-Type": kind, **headers}, body.encode() if isinstance(body, str) else body)
        return self.url + path


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(self)
        status, headers, body = self.server.pages.get(self.path.partition("?")[0], (404, {}, b""))
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            for chunk in [body] if isinstance(body, bytes) else body:
                self.wfile.write(chunk)

    do_POST = do_GET

    def log_message(self, *_):
        pass


def _serving(host):
    with Site(host) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def site():
    yield from _serving("127.0.0.1")


@pytest.fixture
def other_site():
    yield from _serving("127.0.0.2")


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "workspace").mkdir()
    return tmp_path / "workspace"


@pytest.fixture(autouse=True)
def _no_real_engines(monkeypatch):
    for name in ("SEARXNG_URL", "BRAVE_API_KEY", "TAVILY_API_KEY"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("PATTERNRY_CACHE", str(folder := tmp_path_factory.mktemp("cache")))
    return folder
