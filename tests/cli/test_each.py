"""`patternry run --each`, and the progress bar of a batch."""

import csv
import io
import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest

from patternry import ModelError
from patternry.cli.app import run_command
from patternry.testing import FakeProvider

TASKS = 'Ticket;Question\nA1;Grüß\nA2;"=1+1"\nA3;"two\nlines, ""quoted"""\n'
TEXTS = ["Grüß", "=1+1", 'two\nlines, "quoted"']


@pytest.fixture
def provider(tmp_path, monkeypatch):
    def echo(request):
        return ModelError("No.") if (text := request.messages[-1].text) == "fail" else text

    (tmp_path / "tasks.csv").write_text(TASKS, encoding="cp1252")
    monkeypatch.chdir(tmp_path)
    with FakeProvider(echo) as provider:
        monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
        monkeypatch.setenv("PATTERNRY_MODEL", "openai:fake")
        yield provider


@pytest.fixture
def each(provider, capsys):
    return lambda *flags: (run_command(["run", "--each", "tasks.csv", *flags]), *capsys.readouterr())


def test_answers_come_in_order_and_stay_text_in_a_spreadsheet(each, tmp_path):
    code, printed, _ = each()
    rows = list(csv.DictReader(io.StringIO(printed, newline="")))
    assert code == 0 and [row["id"] for row in rows] == ["1", "2", "3"]
    assert [row["answer"] for row in rows] == [row["task"] for row in rows] == [TEXTS[0], "'=1+1", TEXTS[2]]
    assert each("--out", "answers.csv")[:2] == (0, "")
    assert (tmp_path / "answers.csv").read_bytes() == printed.encode("utf-8-sig")


def test_json_lines_hold_the_exact_text(each, tmp_path):
    printed = each("--json", "--task-column", "{ticket}:{question}")[1]
    assert [json.loads(line)["answer"] for line in printed.splitlines()] == [
        f"A{n}:{t}" for n, t in enumerate(TEXTS, 1)
    ]
    each("--out", "answers.jsonl", "--task-column", "{ticket}:{question}")
    assert (tmp_path / "answers.jsonl").read_text() == printed


def test_limits_cover_the_file_and_the_same_command_does_what_is_missing(each, provider):
    code, _, summary = each("--model-calls", "2")
    assert code == 3 and "2 done, 1 limit" in summary
    assert (each()[0], len(provider.requests)) == (0, 3)


def test_one_failure_spoils_no_other_row(each, tmp_path):
    (tmp_path / "tasks.csv").write_text("task\nfail\nfine\n")
    code, printed, _ = each("--json")
    assert (code, [json.loads(line)["status"] for line in printed.splitlines()]) == (1, ["failed", "done"])


@pytest.mark.parametrize("flags", [["--out", "tasks.csv"], ["--out", "a.xlsx"], ["A task"], ["--run-id", "r"]])
def test_a_mistake_is_refused_before_anything_is_spent(each, provider, tmp_path, flags):
    assert (each(*flags)[0], provider.requests) == (2, [])
    assert (tmp_path / "tasks.csv").read_text(encoding="cp1252") == TASKS


def test_a_terminal_gets_a_progress_bar_and_a_pipe_does_not(each):
    assert "3/3" not in each()[2]
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "patternry", "run", "--each", "tasks.csv", "--pattern", "direct", "--json"]
    env, shown = os.environ | {"TERM": "xterm", "COLUMNS": "100"}, b""
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=terminal) as process:
        os.close(terminal)
        with suppress(OSError), open(screen, "rb", buffering=0) as reader:  # Linux ends a terminal with an error
            while chunk := reader.read(4096):
                shown += chunk
        assert [json.loads(line)["answer"] for line in process.stdout] == TEXTS
    assert b"direct" in shown and b"3/3" in shown and b"$0.0000" in shown
    assert shown.rindex(b"\x1b[?25h") > shown.rindex(b"\x1b[?25l")  # the cursor is back
