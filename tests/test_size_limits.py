"""Replies, plans, agent files and data files far past real use, in a process with capped memory and CPU time."""

import gzip
import io
import json
import resource
import subprocess
import sys
import zipfile

import openpyxl
import pytest

from patternry.testing import FakeProvider, HttpReply

MEGABYTE = 2**20
IMPORTS = {
    **{name: f"from patternry import {name}" for name in ("Direct", "LLMCompiler", "ReAct", "ReWOO", "agentfile")},
    "ChatModel": "from patternry.models import ChatModel",
    "ScriptedModel": "from patternry.testing import ScriptedModel, call",
    "load_cases": "from patternry.evals import load_cases",
    "load_rubric": "from patternry.patterns.review.rubric import load_rubric",
}


def cap():
    resource.setrlimit(resource.RLIMIT_AS, (1536 * MEGABYTE, 1536 * MEGABYTE))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


@pytest.fixture
def outcome(tmp_path, monkeypatch):
    """What each expression gives, or the refusal that it raises. Any other ending fails the test."""
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # threads reserve address space, the more with more cores
    monkeypatch.setenv("MALLOC_ARENA_MAX", "2")

    def evaluate(*expressions):
        program = f"""
from patternry import ConfigError, ModelError
{"; ".join(line for name, line in IMPORTS.items() if name in "".join(expressions))}
for expression in {expressions!r}:
    try:
        print(eval(expression))
    except (ConfigError, ModelError) as error:
        print(type(error).__name__, error)
"""
        done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, preexec_fn=cap, capture_output=True)
        assert done.returncode == 0, done.stderr[-2000:]
        assert len(done.stdout) < 5000
        return done.stdout.decode()

    return evaluate


def bomb(start, fragment, megabytes):
    """A small gzip file that unpacks to a large one."""
    packed = io.BytesIO()
    with gzip.GzipFile(fileobj=packed, mode="wb", compresslevel=1) as file:
        file.write(start)
        file.writelines([fragment * (MEGABYTE // len(fragment))] * megabytes)
    return packed.getvalue()


def saying(text):
    return gzip.compress(json.dumps({"choices": [{"message": {"content": text}}]}).encode())


REPLIES = {
    "bytes": (lambda: bomb(b"", b" ", 140), "over 128 MB"),
    "values": (lambda: bomb(b'{"choices": [', b"[],", 100), "more than 4,000,000 JSON values"),
    "lines": (lambda: bomb(b"data: {}", b"\n", 100), "more than 4,000,000 lines"),
    "nesting": (lambda: bomb(b"", b"[", 3), "no chat reply"),
    "text": (lambda: saying("a" * 4_000_001), "at most 4,000,000 characters"),
}


@pytest.mark.parametrize(("make", "refusal"), REPLIES.values(), ids=REPLIES)
def test_a_servers_reply(outcome, make, refusal):
    with FakeProvider([HttpReply(make(), headers={"content-encoding": "gzip"})]) as provider:
        said = outcome(f"Direct(model=ChatModel('m', base_url='{provider.url}', retries=0)).run('Go')")
    assert said.startswith("ModelError") and refusal in said


@pytest.mark.parametrize(
    ("expression", "refusal"),
    [
        ("ReAct(['calculator'], model=ScriptedModel([[call('calculator')] * 100_000])).run('Go')", "1,000 tool calls"),
        ("list(Direct(model=ScriptedModel([('a' * 9999 + ' ') * 5000])).stream('Go'))", "4,000,000 characters"),
        ("LLMCompiler(['calculator'], model=ScriptedModel(['so\\n' * 100_000])).run('Go')", "at most 5,000 lines"),
    ],
)
def test_any_models_reply(outcome, expression, refusal):
    said = outcome(expression)
    assert said.startswith("ModelError") and refusal in said


@pytest.mark.parametrize(("pattern", "line"), [("LLMCompiler", "{}. "), ("ReWOO", "#E{} = ")])
@pytest.mark.parametrize(
    ("count", "arguments", "refusal"),
    [
        (4000, "'1'", "more than 500 calls"),
        (499, "repr('$999 #E999 ' * 600)", "which has no result"),
        (1, "'1' * 3_000_000", "longer than 50000 characters"),
        (1, """'{"x": ' + '[' * 20_000 + ']' * 20_000 + '}'""", "must be plain values"),
    ],
)
def test_a_plan_goes_back_to_the_planner(outcome, pattern, line, count, arguments, refusal):
    plan = f"'\\n'.join({line!r}.format(n + 1) + 'f(' + {arguments} + ')' for n in range({count}))"
    agent = f"{pattern}({{'f': lambda x: x}}, model=(model := ScriptedModel([{plan}, *['Done.'] * 5])))"
    assert outcome(f"{agent}.run('Go') and {refusal!r} in model.prompts[1]") == "True\n"


TOML = {
    "bytes": ("#" * 1_000_001, "1,000,000 bytes"),
    "lists": ("a = " + "[" * 900_000, "nested too deeply"),
    "tables": ("a = " + "{a = " * 200 + "1" + "}" * 200, "nested too deeply"),
    "a dotted key": ("a." * 400_000 + "a = 1", "nested too deeply"),
    "a dotted header": ("[" + "'a' . " * 100_000 + "a]", "nested too deeply"),
    "dotted keys in tables": ("pattern = " + ("{" + "a." * 100 + "a = ") * 100 + "1" + "}" * 100, "nested too deeply"),
    "a number": ("pattern = " + "9" * 900_000, "too long a number"),
    "a hexadecimal number": ("pattern = 0x" + "f" * 900_000, "too long a number"),
}


@pytest.mark.parametrize("load", ["agentfile.load", "load_rubric"])
def test_an_agent_file_or_a_rubric(outcome, tmp_path, load):
    for name, (text, _) in TOML.items():
        (tmp_path / f"{name}.toml").write_text(text)
    lines = outcome(*(f"{load}('{name}.toml')" for name in TOML)).splitlines()
    for said, (name, (_, refusal)) in zip(lines, TOML.items(), strict=True):
        assert f"{name}.toml" in said and refusal in said


def test_agent_files_that_each_include_the_next_twice(outcome, tmp_path):
    for number in range(40):
        (tmp_path / f"{number}.toml").write_text(f'pattern = "chain"\nsteps = {[f"{number + 1}.toml"] * 2}')
    (tmp_path / "40.toml").write_text('pattern = "direct"')
    assert "Too many agent files" in outcome("agentfile.load('0.toml')")


def workbook(rows):
    book, plain, changed = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    book.active.append(["task"])
    book.save(plain)
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(changed, "w", zipfile.ZIP_DEFLATED) as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b"</sheetData>", rows.encode() + b"</sheetData>"))
    return changed.getvalue()


DATA = {
    "bytes": (lambda: bomb(b"", b"a", 260), "more than 256 MB"),
    "rows": (lambda: bomb(b"task\n", b"a\n", 15), "more than 500,000 rows"),
    "cells": (lambda: bomb(b"task,answer\n", b"a,", 60), "more than 10,000,000 cells"),
    "a wide header": (lambda: b"task" + b",c" * 50_000 + b"\na" * 50_000, "more than 10,000,000 cells"),
    "JSON values": (lambda: bomb(b'{"task": [', b"[],", 100), "more than 10,000,000 cells"),
    "JSON lines": (lambda: bomb(b"", b'{"task":"a"}\n', 100), "more than 500,000 rows"),
    "JSON nesting": (lambda: b'{"task": ' + b"[" * 900 + b"]" * 900 + b"}", "nested too deeply"),
    "a far row": (lambda: workbook('<row r="4000000000"><c><v>1</v></c></row>'), "more than 1,048,576 rows"),
    "far cells": (lambda: workbook('<row><c r="XFD2"><v>1</v></c></row>' * 100_000), "more than 10,000,000 cells"),
}


@pytest.mark.parametrize(("make", "refusal"), DATA.values(), ids=DATA)
def test_a_data_file(outcome, tmp_path, make, refusal):
    (tmp_path / "cases").write_bytes(make())
    said = outcome("len(load_cases('cases'))")
    assert said.startswith("ConfigError cases:") and refusal in said


def test_an_endless_file(outcome):
    assert "more than 256 MB" in outcome("load_cases('/dev/zero')")
    assert "1,000,000 bytes" in outcome("agentfile.load('/dev/zero')")
