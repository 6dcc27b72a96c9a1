"""Tasks and tool results far past real use, in a process with capped memory and CPU time."""

import resource
import subprocess
import sys

import pytest

PRELUDE = """
from patternry import *
from patternry.testing import ScriptedModel, call

def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value

def what_the_model_hears(value):
    model = ScriptedModel([call("fetch"), lambda request: request.messages[-1].text])
    result = ReAct({"fetch": lambda: value}, model=model).run("Go", store="runs.db")
    assert result.status == "done" and len(result.text) < 21_000
    return result.text
"""


def cap():
    resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))


def run(folder, *arguments, **options):
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=folder, preexec_fn=cap, capture_output=True, text=True, **options)


@pytest.mark.parametrize(
    "task",
    ["'a' * 70_000_000", "Task('Go', history=[('user', 'a' * 1_000_000)] * 5000)", "Task('Go', images=['/dev/zero'])"],
)
def test_a_huge_task_is_refused(tmp_path, task):
    done = run(tmp_path, "-c", f"{PRELUDE}\nDirect(model=ScriptedModel([])).run({task})")
    assert "ConfigError: A task holds at most 64 MB" in done.stderr


def test_endless_standard_input_is_refused(tmp_path):
    with open("/dev/zero") as endless:
        done = run(tmp_path, "-m", "patternry", "run", stdin=endless)
    assert done.returncode == 2 and "at most 64 MB" in done.stderr


@pytest.mark.parametrize(
    ("value", "heard"),
    [
        ("'a' * 200_000_000", "characters cut here"),
        ("list(range(3_000_000))", "characters cut here"),
        ("nested(100_000)", "nested too deeply"),
        ("nested(900)", ""),
        ("nested(480)", ""),
        ("(loop := [], loop.append(loop))[0]", "holds itself"),
    ],
)
def test_a_huge_tool_result_is_cut_and_the_run_goes_on(tmp_path, value, heard):
    done = run(tmp_path, "-c", f"{PRELUDE}\nprint(what_the_model_hears({value}))")
    assert done.returncode == 0, done.stderr[-2000:]
    assert heard in done.stdout and (tmp_path / "runs.db").stat().st_size < 1_000_000
