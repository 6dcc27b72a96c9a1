"""The commands for stored runs. Most tests call them in this process; those about processes start real ones."""

import io
import json
import os
import pty
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest

from patternry.cli.app import run_command
from patternry.testing import FakeProvider
from tests.durable.helpers import counter
from tests.support import patternry

DESK = r"""
import os, time
from dataclasses import dataclass
from patternry import Agent, ReAct, tool
from patternry.testing import ScriptedModel, call

def note(line):
    with open("effects.txt", "a") as file:
        print(line, file=file)

def mail() -> str:
    note("mail")
    return "mailed"

def slow() -> str:
    while not os.path.exists("go"):
        time.sleep(0.01)
    return "at last"

@tool(approval=True)
def refund(amount: int) -> str:
    note(f"refund {amount}")
    return f"refunded {amount}"

def echo(text: str) -> str:
    return text

EVIL = "\x1b]0;title\x07\x9b2J\r\u202e\n9 tool forged"
TURNS = {
    "Refund": [[call("mail"), call("refund", amount=5)]],
    "Refund three": [[call("refund", amount=amount) for amount in (1, 2, 3)]],
    "Echo": [[call("echo", text=text)] for text in "abc"] + [[call("refund", amount=9)]],
    "Wait": [[call("mail")], [call("slow")]],
    "Evil": [[call("echo", text=EVIL), call(EVIL, **{EVIL: EVIL})]],
}

def respond(request):
    turns = TURNS[next(m.text for m in request.messages if m.role == "user").split("!")[0]]
    taken = sum(m.role == "assistant" for m in request.messages)
    if request.tools and taken < len(turns):
        return turns[taken]
    return " | ".join(m.text for m in request.messages if m.role == "tool")

agent = ReAct([mail, slow, refund, echo], model=ScriptedModel(respond), max_steps=2)

@dataclass(frozen=True)
class Painter(Agent):
    async def solve(self, task, ctx):
        return " ".join(await ctx.gather(ctx.ask_human("Colour?"), ctx.ask_human("Finish?")))

painter = Painter()
"""


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    (tmp_path / "desk.py").write_text(DESK)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PATTERNRY_STORE", raising=False)
    monkeypatch.setattr(sys, "stdin", io.StringIO())

    def run(*arguments):
        code = run_command(list(map(str, arguments)))
        out, err = capsys.readouterr()
        return SimpleNamespace(code=code, out=out, err=err, json=lambda: json.loads(out))

    run.start = lambda task, name="r", agent="agent": run(
        "run", task, "--agent", f"desk.py:{agent}", "--run-id", name, "--json"
    )
    run.ids = lambda *filters: [entry["run_id"] for entry in run("runs", "--json", *filters).json()]
    run.effects = lambda: (tmp_path / "effects.txt").read_text().splitlines()
    return run


def test_a_call_is_approved_later_from_another_process_and_folder(cli, tmp_path):
    assert cli.start("Refund").code == 3
    (elsewhere := tmp_path / "elsewhere").mkdir()
    done = patternry("approve", "r", cwd=elsewhere, env={"PATTERNRY_STORE": str(tmp_path / ".patternry/runs.db")})
    assert (done.returncode, done.stdout) == (0, "mailed | refunded 5\n")
    assert (cli.effects(), (elsewhere / "effects.txt").read_text()) == (["mail"], "refund 5\n")
    again = cli("approve", "r")
    assert again.code == 2 and "nothing to decide: its status is done" in again.err


def test_one_of_several_calls_is_never_picked_for_you(cli):
    first, second, third = (request["id"] for request in cli.start("Refund three").json()["pending"])
    unsure = cli("approve", "r")
    assert unsure.code == 2 and all(name in unsure.err for name in (first, second, third))
    assert cli("approve", "r", first, "mistyped").code == cli("resume", "r", "--answer", "y").code == 2
    assert cli("deny", "r", second, "--reason", "Too late.").code == 3
    assert cli("approve", "r", second).code == 2
    done = cli("approve", "r", "--all")
    assert done.code == 0 and "Reason: Too late." in done.out
    assert sorted(cli.effects()) == ["refund 1", "refund 3"]


def test_questions_are_answered_with_resume(cli):
    colour, _ = cli.start("Paint", agent="painter").json()["pending"]
    assert "--answer" in cli("approve", "r").err
    assert "--request" in cli("resume", "r", "--answer", "red").err
    assert cli("resume", "r", "--answer", "red", "--request", colour["id"]).code == 3
    assert cli("resume", "r", "--answer", "matt").out == "red matt\n"


def test_in_a_terminal_resume_shows_the_call_and_takes_a_y(cli, tmp_path):
    cli.start("Refund")
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"y\n")
    command = [sys.executable, "-m", "patternry", "resume", "r"]
    done = subprocess.run(command, cwd=tmp_path, stdin=terminal, capture_output=True, text=True)
    os.close(keyboard)
    os.close(terminal)
    assert 'refund with {"amount":5}' in done.stderr
    assert (done.returncode, cli.effects()) == (0, ["mail", "refund 5"])


@pytest.mark.parametrize(
    ("blow", "status"), [(signal.SIGINT, "cancelled"), (signal.SIGTERM, "cancelled"), (signal.SIGKILL, "unfinished")]
)
def test_a_run_goes_on_after_ctrl_c_or_a_kill(cli, tmp_path, blow, status):
    command = [sys.executable, "-m", "patternry", "run", "Wait", "--agent", "desk.py:agent", "--run-id", "r"]
    listen = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731 - a background job inherits "ignore"
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, preexec_fn=listen) as process:
        try:
            assert any(b"slow(" in line for line in process.stderr)
            refused = cli("resume", "r")
            assert refused.code == 1 and "is running" in refused.err
            assert " running " in cli("runs").out
        finally:
            process.send_signal(blow)
        process.communicate()
    assert f" {status} " in cli("runs").out
    (tmp_path / "go").touch()
    assert cli("resume", "r", "--set", "max_steps=3").out == "mailed | at last\n"
    assert cli.effects() == ["mail"]


def test_a_higher_limit_is_remembered(cli):
    assert cli.start("Echo").json()["status"] == "limit"
    assert cli("resume", "r", "--json").json()["status"] == "limit"
    assert cli("resume", "r", "--set", "max_steps=9", "--tool-calls", 3, "--json").json()["status"] == "limit"
    assert cli("resume", "r", "--tool-calls", 4, "--json").json()["status"] == "waiting"
    assert cli("approve", "r").out == cli("replay", "r").out == "a | b | c | refunded 9\n"


def test_show_gives_the_tree_with_inputs_outputs_tokens_and_time(cli):
    cli.start("Refund")
    result = cli("approve", "r", "--json").json()
    shown = cli("show", "r", "--json").json()
    assert {name: shown[name] for name in result} == result
    asked, mailed, refunded, answered = shown["trace"]["children"]
    assert [step["kind"] for step in (asked, mailed, refunded, answered)] == ["model", "tool", "tool", "model"]
    assert (refunded["input"], refunded["output"]) == ({"amount": 5}, "refunded 5")
    assert asked["usage"]["input_tokens"] + answered["usage"]["input_tokens"] == result["usage"]["input_tokens"]
    text = cli("show", "r").out
    assert f"  {refunded['key']} tool refund · approved · " in text
    assert '\n    < {"amount":5}\n' in text and "\n    ! Approved by " in text and "\n    > refunded 5\n" in text
    assert f"{asked['usage']['input_tokens']} tokens in" in text
    assert "[user]\nRefund\n\n[assistant]\n→ mail {}" in cli("show", "r", "--step", answered["key"]).out
    assert cli("show", "r", "--step", answered["key"], "--json").json()["messages"][-1]["text"] == "refunded 5"


def test_no_stored_text_reaches_the_terminal_as_a_command(cli):
    cli.start("Evil!\x1b[2J")
    last = cli("show", "r", "--json").json()["trace"]["children"][-1]["key"]
    views = [[], ["--full"], ["--json"], ["--step", last]]
    for command in [
        ["runs"],
        ["runs", "--json"],
        ["export", "r"],
        ["replay", "r"],
        *(["show", "r", *v] for v in views),
    ]:
        done = cli(*command)
        assert done.code == 0 and "2J" in done.out
        assert (done.out + done.err).replace("\n", "").isprintable(), command
    tree = cli("show", "r", "--full").out.split("\n\n")[1]
    assert not any(line.lstrip().startswith("9 tool forged") for line in tree.splitlines())


def test_replay_names_the_step_that_changed(cli, tmp_path):
    cli.start("Echo")
    (tmp_path / "run.jsonl").write_text(cli("export", "r").out)
    assert cli("replay", "r").code == cli("replay", "run.jsonl", "--agent", "desk.py:agent").code == 0
    changed = cli("replay", "r", "--set", "instructions=Be brief.")
    assert changed.code == 1 and "Step 1 differs" in changed.err and "Be brief." in changed.err


def test_a_wrong_agent_is_not_remembered(cli):
    cli.start("Refund")
    assert "differs from the recorded run" in cli("approve", "r", "--agent", "desk.py:painter").err
    assert cli("resume", "r").out == "mailed | refunded 5\n"


def test_a_fork_goes_on_with_another_model_and_prompt(cli, monkeypatch):
    cli.start("Echo")
    with FakeProvider([lambda request: f"{request.messages[0].text} {request.messages[-1].text}"]) as provider:
        monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
        done = cli("fork", "r", "--at", 3, "--new-id", "f", "--model", "openai:fake", "--set", "instructions=42")
    assert done.code == 0 and done.out.startswith("42") and done.out.endswith(" a\n")
    assert cli("replay", "f").out == done.out
    assert "Forked from r at step 3." in cli("show", "f").out


def test_runs_are_listed_deleted_and_pruned(cli, monkeypatch):
    assert (cli("runs").code, cli.ids()) == (0, [])
    for task, name in [("Echo", "old"), ("Refund", "waits"), ("Refund", "revived"), ("Echo", "unwanted")]:
        cli.start(task, name)
    assert cli.ids("--status", "waiting") == cli.ids("--search", "REFUND") == ["revived", "waits"]
    assert cli("delete", "unwanted", "mistyped").code == 1
    assert cli("delete", "unwanted").code == 0
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 40 * 86400)
    cli("approve", "revived")
    assert cli("prune", "--older-than", "30d", "--dry-run").out == "old\n"
    assert cli("prune", "--older-than", "6w").out == ""
    assert cli.ids() == ["revived", "waits", "old"]
    assert cli("prune", "--older-than", "30d").out == "old\n"
    assert cli("prune", "--older-than", "30d", "--status", "waiting").out == "waits\n"
    assert cli.ids() == ["revived"]


def test_a_run_from_python_is_shown_and_asks_for_its_agent(cli):
    counter(1).run("Count", store="mine.db", run_id="r")
    assert "done 1" in cli("show", "r", "--store", "mine.db").out
    assert "--agent" in cli("resume", "r", "--store", "mine.db").err


@pytest.mark.parametrize(
    ("arguments", "code", "advice"),
    [
        ("show other", 1, "no run 'other'"),
        ("resume other", 1, "no run 'other'"),
        ("show r --step 99", 2, "no step '99'"),
        ("fork r --at 99", 2, "no step '99'"),
        ("fork r --at 1 --set max_step=3", 2, "Did you mean 'max_steps'"),
        ("fork r --at 1 --model nobody:x", 2, "Unknown provider"),
        ("resume r --set max_steps", 2, "FIELD=VALUE"),
        ("resume r --set prompts=x --set prompts.a=b", 2, "Unknown prompt"),
        ("resume r --set max_steps=many", 2, "max_steps"),
        ("runs --status finished", 2, "waiting"),
        ("runs --limit 0", 2, "at least 1"),
        ("runs --store desk.py", 1, "not a SQLite database"),
        ("prune --older-than 30", 2, "such as 30d"),
        ("delete", 2, "at least one run"),
        ("replay theirs.jsonl", 2, "--agent"),
    ],
)
def test_a_mistake_gets_advice_and_changes_nothing(cli, arguments, code, advice):
    cli.start("Refund")
    before = cli("runs", "--json").out
    done = cli(*arguments.split())
    assert (done.code, done.out) == (code, "") and advice in done.err
    assert cli("runs", "--json").out == before
