"""A real server on a real socket, a client for it, and a browser."""

import asyncio
import json
import threading
import time
from contextlib import contextmanager
from urllib.parse import quote

import httpx2
from playwright.sync_api import sync_playwright

from patternry.web import create_app
from patternry.web.server import Server, listen
from tests.support import program

TOKEN = "test-token"
QUIET_BROWSER = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.02)
    return value


class Gate:
    """Holds a scripted model or a tool until the test lets it go on."""

    def __init__(self):
        self.reached, self._open = threading.Event(), threading.Event()

    async def hold(self):
        self.reached.set()
        while not self._open.is_set():
            await asyncio.sleep(0.01)

    def wait(self):
        until(self.reached.is_set)

    def open(self):
        self._open.set()


class Client(httpx2.Client):
    def __init__(self, url, token=TOKEN):
        super().__init__(base_url=url, headers={"authorization": f"Bearer {token}"}, timeout=90, trust_env=False)
        self.url = url

    def ok(self, method, path, body=None, **options):
        response = self.request(method, path, json=body, **options)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def start(self, agent, task="Do it.", **more):
        return self.ok("POST", "/api/runs", {"agent": agent, "task": task, **more})["run_id"]

    def run(self, run_id):
        return self.ok("GET", f"/api/runs/{quote(run_id, safe='')}", params={"steps": True})

    def events(self, run_id, last_id=""):
        """Pairs of an id and an event, as they come."""
        with self.stream(
            "GET", f"/api/runs/{quote(run_id, safe='')}/events", headers={"last-event-id": last_id}
        ) as reply:
            event_id = None
            for line in reply.iter_lines():
                if line.startswith("id: "):
                    event_id = line[4:]
                elif line.startswith("data: "):
                    yield event_id, json.loads(line[6:])

    def settled(self, run_id):
        assert [event["kind"] for _, event in self.events(run_id)][-1] == "result"
        return self.run(run_id)


@contextmanager
def serving(app, *, port=0, server=Server):
    with listen("127.0.0.1", port) as listener:
        running = server(app)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=running.run, args=([listener],))
        thread.start()
        try:
            until(lambda: running.started or not thread.is_alive())
            with Client(url) as client:
                yield client
        finally:
            running.should_exit = True
            thread.join()


def site(folder, *, port=0, **settings):
    return serving(create_app(**{"token": TOKEN, "store": folder / "runs.db", **settings}), port=port)


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=QUIET_BROWSER)
