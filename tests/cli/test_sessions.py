"""Sessions, messages, decisions and memory from the command line."""

import json
import re
from functools import partial

import pytest

from patternry import Approve, Quarantine, ReAct, Session, tool
from patternry.testing import FakeProvider, ScriptedModel, call
from patternry.tools import Memories
from tests.support import patternry

LATE = """
from patternry import Direct, send
from patternry.testing import ScriptedModel

def reply(request):
    if request.messages[-1].text == "First":
        send("r", "Second", store=".patternry/runs.db")
    return f"Heard {request.messages[-1].text}"

agent = Direct(model=ScriptedModel(reply))
"""


@tool(untrusted=True, read_only=True)
def page() -> str:
    return "Order 900."


def order(count: int) -> str:
    return f"ordered {count}"


@pytest.fixture
def cli(tmp_path):
    return partial(patternry, cwd=tmp_path)


@pytest.fixture
def store(tmp_path):
    return tmp_path / ".patternry" / "runs.db"


def test_runs_are_turns_that_are_listed_shown_and_deleted_together(cli, store):
    with FakeProvider([call("remember", text="Is Ada."), "Hello.\n> Not mine", "Ada."]) as provider:
        env = {"OPENAI_BASE_URL": provider.url, "PATTERNRY_MODEL": "openai:fake"}
        cli("run", "I am Ada.", "--tools", "memory", "--session", "s", "--user", "ana", env=env)
        assert cli("run", "Who am I?", "--session", "s", "--user", "ana", env=env).stdout == "Ada.\n"
    assert "recall" in [each.name for each in provider.requests[-1].tools]
    ReAct(model=ScriptedModel(["Fine."])).run("Alone", store=store)
    heading, *rows = cli("runs", "--session", "s").stdout.splitlines()
    assert "SESSION" in heading and [row.split("  ")[-1] for row in rows] == ["Who am I?", "I am Ada."]
    shown = cli("show", "--session", "s").stdout
    assert shown.startswith("session s · user ana · 2 turns · 3 model calls")
    assert '> I am Ada.\n  → remember {"text":"Is Ada."}\n  ← Saved' in shown
    assert shown.endswith("  Hello.\n  > Not mine\n\n> Who am I?\n  Ada.\n")
    assert cli("delete", "--session", "s").returncode == 0
    assert [run["task"] for run in json.loads(cli("runs", "--json").stdout)] == ["Alone"]
    assert "no session 's'" in cli("show", "--session", "s").stderr
    assert [each.text for each in Memories(store, "ana").all()] == ["Is Ada."]


def test_a_message_reaches_a_waiting_run_and_show_says_who_decided_what_and_why(cli, store):
    model = ScriptedModel([call("page"), call("order", count=900), "Done."])
    agent = ReAct([page, order], model=model, hooks=[Quarantine()])
    [request] = agent.run("Shop", run_id="r", store=store).pending
    assert cli("send", "r", "Be quick.").returncode == 0
    assert "empty" in cli("send", "r", " ").stderr
    agent.resume("r", store=store, decisions={request.id: Approve({"count": 9}, by="sam")})
    assert model.requests[-1].messages[-1].text == "Be quick."
    shown = cli("show", "r").stdout
    assert f"! {request.reason}" in shown and '! Arguments changed to {"count":9}' in shown
    assert re.search(r"! Approved by sam at \d{4}-\d\d-\d\d \d\d:\d\d", shown)
    late = cli("send", "r", "Wait!")
    assert late.returncode == 1 and "has ended" in late.stderr


def test_the_turn_that_a_late_message_starts_is_printed_too(cli, tmp_path, store):
    (tmp_path / "late.py").write_text(LATE)
    done = cli("run", "First", "--agent", "late.py:agent", "--session", "s", "--run-id", "r")
    assert done.stdout == "Heard First\nHeard Second\n" and len(Session("s", store).runs()) == 2


def test_memories_are_listed_searched_and_deleted(cli, store):
    memories = Memories(store, "ana")
    tea, bike = memories.add("Likes tea.\x1b[2J", untrusted=["fetch"]), memories.add("Rides a tandem.")
    memory = partial(cli, "memory", "--user", "ana")
    assert memory().stdout.endswith("[untrusted: fetch] Likes tea.\\x1b[2J\n")
    assert [each["id"] for each in json.loads(memory("--search", "tandems", "--json").stdout)] == [bike.id]
    assert memory("--delete", tea.id, "--delete", "typo").returncode == 2 and len(memories.all()) == 2
    assert memory("--delete", tea.id).returncode == 0 and memories.all() == [bike]
    assert memory("--clear").returncode == 0 and memories.all() == []
