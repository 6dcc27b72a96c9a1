"""Runs of the command line, under a pty, that the page decides or goes on with."""

import os
import pty
import select
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from tests.support import patternry
from tests.web.rig import site, until
from tests.web.test_page import press, region, visit
from tests.web.test_runs import decide

SHOP = '''
import asyncio
from pathlib import Path
from patternry import Direct, ReAct, tool
from patternry.cli import silence
from patternry.testing import ScriptedModel, call

PARTS = Path("parts.txt").read_text().split()
silence.FIRST_SECONDS = 1

@tool(approval=True)
def order(part: str, urgent: bool = True) -> str:
    """Order."""
    print("A tool may print.")
    with open("orders.txt", "a") as orders:
        print(part, file=orders)
    return "ordered"

async def respond(request):
    done = sum(message.role == "tool" for message in request.messages)
    while done == len(PARTS) and Path("hold").exists():
        await asyncio.sleep(0.05)
    return call("order", part=PARTS[done]) if done < len(PARTS) else "All seen to."

agent = ReAct([order], model=ScriptedModel(respond))
'''


class Terminal:
    def __init__(self, process, keyboard):
        self.process, self._keyboard, self._unread = process, keyboard, ""

    def type(self, text):
        os.write(self._keyboard, text.encode())

    def shows(self, text):
        while text not in self._unread:
            assert select.select([self._keyboard], [], [], 60)[0], self._unread
            self._unread += os.read(self._keyboard, 4096).decode(errors="replace")
        self._unread = self._unread.partition(text)[2]


@pytest.fixture
def shop(tmp_path):
    (tmp_path / "shop.py").write_text(SHOP)
    return tmp_path


@contextmanager
def running(shop, *parts):
    (shop / "parts.txt").write_text(" ".join(parts))
    keyboard, screen = pty.openpty()
    command = [sys.executable, "-m", "patternry", "run", "Order", "--agent", "shop.py:agent"]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), screen)
    process = subprocess.Popen([*command, "--run-id", "r", "--store", "runs.db"], cwd=shop, **streams)
    try:
        yield Terminal(process, keyboard)
    finally:
        process.kill()
        process.wait()
        os.close(keyboard)
        os.close(screen)


def ordered(shop):
    return (shop / "orders.txt").read_text().split() if (shop / "orders.txt").exists() else []


def test_a_request_at_a_prompt_is_decided_from_either_place(page, shop):
    with site(shop) as client, running(shop, "chain", "tyre", "bell", "lamp") as terminal:
        terminal.shows('{"part":"chain"} and, by default, {"urgent":true}')
        terminal.shows("Run it?")
        terminal.type("y")  # with no Enter: it must not be left over for the next request
        visit(page, client, "inbox")
        page.get_by_label("Decided by").fill("kim")
        press(page, "Approve")
        terminal.shows("order was approved elsewhere, by kim.")

        expect(region(page, "Approval")).to_contain_text("tyre")
        terminal.shows("Run it?")  # what is typed before the prompt is dropped
        terminal.type("\n")
        expect(region(page, "Closed request").last).to_contain_text("Denied by")

        expect(region(page, "Approval")).to_contain_text("bell")
        assert patternry("deny", "r", "--by", "sam", "--store", "runs.db", cwd=shop).returncode == 0
        terminal.shows("order was denied elsewhere, by sam.")

        visit(page, client, "runs/r")
        expect(region(page, "Approval")).to_contain_text("lamp")
        (shop / "hold").touch()
        press(page, "Approve")
        terminal.shows("No text has come from scripted for ")
        terminal.shows("s. To try again, press Ctrl-C and run: patternry resume r --store runs.db")
        (shop / "hold").unlink()
        terminal.shows("All seen to.")
        assert (terminal.process.wait(), client.ok("GET", "/api/inbox")) == (0, [])
    assert ordered(shop) == ["chain", "lamp"]


def test_a_refused_approval_never_runs_and_a_later_one_runs_in_the_runs_own_folder(page, shop, monkeypatch):
    monkeypatch.setattr("patternry.core.journal.posted._PATIENCE_SECONDS", 0.2)
    with site(shop) as client, running(shop, "chain") as terminal:
        terminal.shows("Run it?")
        [entry] = until(lambda: client.ok("GET", "/api/inbox"))
        terminal.process.send_signal(signal.SIGSTOP)
        assert decide(client, "r", entry["pending"], True).status_code == 409
        terminal.process.send_signal(signal.SIGCONT)
        terminal.type("\x04")
        assert terminal.process.wait() == 3
    assert not list(shop.glob("in-flight/*"))

    (shop / "hold").touch()
    with site(shop) as client:
        visit(page, client, "runs/r")
        expect(region(page, "Approval")).to_be_visible()
        assert ordered(shop) == []
        press(page, "Approve")
        expect(page.locator(".model-step.running")).to_be_visible()
        press(page, "Cancel run")
        expect(page.locator(".heading .badge")).to_have_text("Cancelled")
        client.ok("POST", "/api/runs/r/resume")
        monkeypatch.setattr("patternry.web.manager._DRAIN_SECONDS", 0.3)
    (shop / "hold").unlink()
    with site(shop) as client:
        assert client.settled("r")["text"] == "All seen to."
    assert (ordered(shop), os.path.exists("orders.txt")) == (["chain"], False)
