import re

import pytest

from patternry import Direct, Limits, Task
from patternry.cli.app import run_command
from patternry.evals import compare, load_cases
from patternry.testing import ScriptedModel
from tests.evals.helpers import reckoner

TEXTS = [
    "=1+1",
    "a;=cmd()",
    ' "@x"',
    "'=quoted",
    "-5",
    "+1\r\n-2",
    "a,b\n```\nc",
    "\x1b[2J\t＝",
    '["a"]',
    "naïve",
    "1,5",
]


@pytest.fixture
def store(tmp_path):
    return str(tmp_path / "runs.db")


@pytest.mark.parametrize("name", ["cases.csv", "cases.jsonl"])
def test_text_reads_back_as_it_was_and_is_never_a_formula(tmp_path, store, name):
    runs = [Direct(model=ScriptedModel([text])).run(text, store=store) for text in TEXTS]
    out = tmp_path / name
    assert run_command(["cases", "--store", store, "--out", str(out)]) == 0
    assert [(c.id, c.task, c.expected) for c in load_cases(out)] == [
        (run.run_id, text, run.text) for run, text in zip(runs, TEXTS, strict=True)
    ]
    if name != "cases.jsonl":
        cells = re.split(r"[,;\t\n]", out.read_text(encoding="utf-8-sig"))
        assert {cell for cell in cells if re.match(r'[ "]*[-=+@＝]', cell)} == {"-5"}


@pytest.mark.parametrize("name", ["cases.csv", "cases.jsonl"])
def test_compare_reads_back_calls_and_conversations(tmp_path, store, name):
    first = reckoner().run("Double 4", store=store)
    reckoner().run(again := Task("Again", history=first.messages), store=store)
    reckoner().run("Double 5", store=store, limits=Limits(model_calls=0))
    out = tmp_path / name
    assert run_command(["cases", "--calls", "--store", store, "--out", str(out)]) == 0
    assert [case.task for case in load_cases(out)] == ["Double 4", again]
    assert compare(out, [reckoner()])["react"].correct == 2
    scores = compare(out, [Direct(model=ScriptedModel(lambda _: "8"))])["direct"].scores
    assert (scores["number"].correct, scores["expected_calls"].correct) == (2, 0)


def test_runs_are_chosen_and_no_file_is_replaced(tmp_path, store, capsys):
    for n in (1, 2):
        reckoner().run(f"Double {n}", store=store, run_id=f"r{n}")
    for words in (["r2"], ["--search", "double 2"], ["--limit", "1"]):
        assert run_command(["cases", *words, "--store", store]) == 0
        assert capsys.readouterr().out == '{"id": "r2", "task": "Double 2", "answer": "4"}\n'
    (out := tmp_path / "mine.csv").write_text("corrected")
    for words in (["--out", str(out)], ["--out", str(tmp_path / "a.xlsx")], ["--status", "failed"]):
        assert run_command(["cases", *words, "--store", store]) == 2
    assert out.read_text() == "corrected"
