"""`patternry serve` as its own process, used from Chromium."""

import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from patternry import agentfile
from patternry.testing import FakeProvider
from patternry.web.server import listen
from tests.web.rig import TOKEN, Client, Gate

SERVE = [sys.executable, "-m", "patternry", "serve"]


@contextmanager
def serve(folder, *options, **variables):
    """The process, and the link that it printed."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PATTERNRY_")}
    with subprocess.Popen(
        [*SERVE, *options], cwd=folder, env=environment | variables, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process, process.stdout.readline().split()[-1]
        finally:
            process.kill()


def command(name, **arguments):
    return {"thoughts": {"text": "Next.", "speak": f"I will use {name}."}, "tool": {"name": name, "args": arguments}}


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "stopped"])
def test_define_run_watch_approve_and_finish_after_a_restart(page, tmp_path, ending):
    first, second = Gate(), Gate()

    async def respond(request):
        if "write_file returned" not in request.messages[-1].text:
            await first.hold()
            return command("write_file", path="poem.txt", content="Spokes in the sun")
        await second.hold()
        return command("finish", response="The poem is in poem.txt.")

    with FakeProvider(respond) as provider:
        variables = {"OPENAI_BASE_URL": provider.url, "OPENAI_API_KEY": "fake", "PATTERNRY_TOKEN": TOKEN}
        with serve(tmp_path, "--port", "0", "--model", "openai-chat:fake", **variables) as (process, link):
            assert TOKEN not in link
            page.goto(link)
            page.get_by_label("Token").fill(TOKEN)
            page.get_by_role("button", name="Sign in").click()
            page.get_by_role("link", name="New agent").click()
            page.get_by_label("Name").fill("poet")
            page.get_by_label("Pattern").select_option("autonomous")
            page.get_by_label("Goals", exact=True).fill("Write a poem about bicycles\nSave it")
            page.get_by_label("Constraints", exact=True).fill("One line")
            page.get_by_label("files", exact=True).check()
            page.get_by_label("Ask before using files").check()
            page.get_by_label("Model calls").fill("9")
            page.get_by_role("button", name="Save").click()
            page.get_by_role("button", name="Run").click()

            expect(page.locator(".step.model-step.running")).to_be_visible()
            first.open()
            expect(page.get_by_role("region", name="Approval")).to_contain_text("Spokes in the sun")
            expect(page.get_by_label("The change to the file")).to_contain_text("+Spokes in the sun")
            assert not list(tmp_path.rglob("poem.txt"))
            page.get_by_role("button", name="Approve").click()
            second.wait()
            expect(page.get_by_role("region", name="Files")).to_contain_text("poem.txt")
            [poem] = tmp_path.rglob("poem.txt")
            poem.write_text("Changed since")
            process.send_signal(ending)
            process.wait()
            expect(page.locator("#connection")).to_contain_text("cannot be reached")

        second.open()
        with serve(tmp_path, "--port", re.search(r":(\d+)/", link)[1], "--model", "openai-chat:fake", **variables):
            expect(page.locator(".heading .badge")).to_have_text("Done")
            expect(page.get_by_role("region", name="Answer")).to_contain_text("The poem is in poem.txt.")
            calls = 2 if ending == signal.SIGKILL else 3  # a server that stops charges the call that it cuts off
            expect(page.get_by_role("region", name="Spending")).to_contain_text(f"{calls} of 9")
            page.get_by_role("button", name="poem.txt", exact=True).click()
            expect(page.locator(".preview pre")).to_have_text("Changed since")  # so the call did not run twice

    assert (
        "1. Write a poem about bicycles\n2. Save it\n\nConstraints:\n1. One line"
        in provider.requests[0].messages[-1].text
    )
    assert list(agentfile.load(tmp_path / ".patternry/agents/poet.toml").goals) == [
        "Write a poem about bicycles",
        "Save it",
    ]


def test_by_default_it_is_on_loopback_with_a_new_token_in_its_link(tmp_path):
    (tmp_path / "mine.toml").write_text('pattern = "direct"')
    with serve(tmp_path, "--port", "0", "--tools", "clock", "--agent", "mine.toml") as (_, link):
        url, token = re.fullmatch(r"(http://127\.0\.0\.1:\d+)/#token=([\w-]{32})", link).groups()
        with Client(url, token) as client, Client(url) as stranger:
            catalog = client.ok("GET", "/api/catalog")
            assert ([tool["name"] for tool in catalog["tools"]], catalog["models"]) == (["clock"], ["local"])
            assert client.ok("GET", "/api/agents/mine")["editable"] is False
            assert stranger.get("/api/catalog").status_code == 401


def test_a_taken_port_is_a_clear_error(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = subprocess.run(
            [*SERVE, "--port", str(taken.getsockname()[1])], cwd=tmp_path, capture_output=True, text=True
        )
    assert (done.returncode, "Cannot listen" in done.stderr, list(tmp_path.iterdir())) == (2, True, [])


def test_replies_are_not_held_back_for_an_acknowledgement():
    with listen("127.0.0.1", 0) as listener, socket.create_connection(listener.getsockname()):
        accepted, _ = listener.accept()
        with accepted:
            assert accepted.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
