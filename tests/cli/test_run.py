"""`patternry run` and `patternry patterns`, as real processes against a provider on a socket."""

import json
import os
import pty
import subprocess
import sys
from functools import partial

import pytest

from patternry.patterns import BUILT_IN
from patternry.testing import FakeProvider, HttpReply, call
from tests.support import patternry

GATED = """
from pathlib import Path
from patternry import tool

@tool(approval=True)
def order(part: str) -> str:
    Path("orders.txt").write_text(part)
    return "ordered"
"""


@pytest.fixture
def cli(tmp_path):
    return partial(patternry, cwd=tmp_path)


def using(provider):
    return {"OPENAI_BASE_URL": provider.url, "PATTERNRY_MODEL": "openai:fake"}


def test_the_answer_goes_to_standard_output_and_the_steps_to_standard_error(cli, tmp_path):
    with FakeProvider(
        [call("calculator", expression="17 * 23"), lambda request: request.messages[-1].text]
    ) as provider:
        done = cli("run", "What is 17 * 23?", "--tools", "calculator", env=using(provider))
    assert (done.returncode, done.stdout) == (0, "391\n")
    assert "→ calculator(expression='17 * 23')\n← 391\n" in done.stderr
    assert "done · 2 model calls · 1 tool call · " in done.stderr
    assert (tmp_path / ".patternry" / "runs.db").is_file()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_task_may_be_piped_in(cli, encoding):
    with FakeProvider([lambda request: request.messages[-1].text]) as provider:
        done = cli("run", "--json", env=using(provider), stdin="Grüß {dich}\n".encode(encoding))
    result = json.loads(done.stdout)
    assert (result["text"], result["status"], result["usage"]["model_calls"]) == ("Grüß {dich}", "done", 1)


def test_a_limit_exits_with_3_and_still_answers(cli):
    with FakeProvider([call("calculator", expression="1"), "So far: 1"]) as provider:
        done = cli("run", "Count", "--tools", "calculator", "--model-calls", "2", env=using(provider))
    assert (done.returncode, done.stdout) == (3, "So far: 1\n")
    assert "model_calls" in done.stderr


def test_a_failing_provider_exits_with_1_and_prints_no_answer(cli):
    with FakeProvider([HttpReply.error(429, "Pay up", code="insufficient_quota")]) as provider:
        done = cli("run", "Go", env=using(provider))
    assert (done.returncode, done.stdout) == (1, "")
    assert "Pay up" in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["run", "Go", "--pattern", "raect"], "react"),
        (["run", "Go", "--tools", "calculater"], "calculator"),
        (["run", "Go", "--model", "opnai:x"], "openai"),
        (["run", "Go", "--model", "local:absent.gguf"], "no file or folder absent.gguf"),
        (["run", "Go", "--tokens", "many"], "--tokens"),
        (["run", "Go", "--agent", "absent.toml"], "absent.toml"),
        (["run"], "The task is empty"),
        (["rnu"], "run"),
    ],
)
def test_wrong_usage_exits_with_2_and_says_what_to_do(cli, arguments, advice):
    done = cli(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert advice in done.stderr and "Traceback" not in done.stderr


def test_a_traceback_comes_when_asked_for(cli):
    assert "Traceback" in cli("run", "Go", "--pattern", "raect", "--traceback").stderr


def test_a_model_cannot_send_escape_sequences(cli):
    attack = "\x1b]0;title\x07\x9b2J\u202e"
    with FakeProvider([call(f"x{attack}", **{attack: attack}), f"a{attack}b"]) as provider:
        done = cli("run", "Go", "--tools", "calculator", env=using(provider))
    assert done.stdout == "a\\x1b]0;title\\x07\\x9b2J\\u202eb\n"
    assert not set(done.stderr) & set("\x1b\x07\x9b\u202e")


@pytest.mark.parametrize(("typed", "heard"), [("y", "ordered"), ("", "denied"), ("too dear", "too dear")])
def test_in_a_terminal_a_person_decides(tmp_path, typed, heard):
    (tmp_path / "shop.py").write_text(GATED)
    keyboard, terminal = pty.openpty()
    os.write(keyboard, f"{typed}\n".encode())
    with FakeProvider([call("order", part="chain"), lambda request: request.messages[-1].text]) as provider:
        command = [sys.executable, "-m", "patternry", "run", "Order", "--tools", "shop.py:order"]
        env = os.environ | using(provider)
        done = subprocess.run(command, cwd=tmp_path, env=env, stdin=terminal, capture_output=True, text=True)
    os.close(keyboard)
    os.close(terminal)
    assert 'wants to run order with {"part":"chain"}' in done.stderr
    assert heard in done.stdout
    assert (tmp_path / "orders.txt").exists() == (typed == "y")


def test_patterns_lists_them_all_and_shows_the_prompts_of_one(cli):
    listed = json.loads(cli("patterns", "--json").stdout)
    assert [entry["name"] for entry in listed] == list(BUILT_IN)
    assert all(entry["summary"] for entry in listed)
    page = cli("patterns", "react").stdout
    assert "max_steps=8" in page and "Prompt closing:" in page


def test_help_imports_no_pattern_and_nothing_heavy(cli):
    done = cli("--help", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "compare" in done.stdout and "patternry.cli.commands" in imported
    assert not imported & {
        "patternry.core.agents.agent",
        "cyclopts",
        "rich",
        "aiohttp",
        "pydantic",
        "numpy",
        "fastapi",
        "sqlite3",
    }


def test_an_answer_is_not_lost_to_an_output_encoding_that_lacks_a_character(cli):
    with FakeProvider(["Done ✓"]) as provider:
        done = cli("run", "Hello", env=using(provider) | {"PYTHONIOENCODING": "ascii"})
    assert (done.returncode, done.stdout) == (0, "Done \\u2713\n")
