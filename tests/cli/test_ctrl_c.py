"""Ctrl-C ends the command line quietly, whenever it comes."""

import signal
import subprocess
import sys

import pytest

START = """
import atexit, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"

def press(*_):
    signal.raise_signal(signal.SIGINT)

def on_import(module, action):
    sys.addaudithook(lambda event, details: action() if event == "import" and details[0] == module else None)

class InFinaliser:
    __del__ = press

class InClassBody:
    __set_name__ = press

{moment}
from patternry.cli import main
main()
"""
AGENT = """
import asyncio, os, signal
from patternry import ReAct
from patternry.testing import ScriptedModel, call

async def stubborn() -> str:
    os.kill(os.getpid(), signal.SIGINT)
    try:
        await asyncio.Event().wait()
    finally:
        os.kill(os.getpid(), signal.SIGINT)
        await asyncio.sleep(600)

agent = ReAct([stubborn], model=ScriptedModel([call("stubborn")]))
"""
RUN = ["run", "Go", "--agent", "slow.py:agent"]
COMPARE = ["compare", "cases.jsonl", "--agent", "slow.py:agent"]
MOMENTS = {
    "while the parser loads": ('on_import("cyclopts", press)', RUN),
    "in a finaliser": ('on_import("patternry.cli.live", InFinaliser)', RUN),
    "while a class is made": ('on_import("patternry.cli.live", lambda: type("A", (), {"a": InClassBody()}))', RUN),
    "again while leaving": ('on_import("patternry.cli.live", press); atexit.register(press)', RUN),
    "again while a run winds up": ("", RUN),
    "again while a comparison winds up": ("", COMPARE),
}


@pytest.mark.parametrize("when", MOMENTS)
def test_no_traceback(tmp_path, when):
    moment, words = MOMENTS[when]
    (tmp_path / "slow.py").write_text(AGENT)
    (tmp_path / "cases.jsonl").write_text('{"task": "Go", "answer": "Gone"}\n')
    command = [sys.executable, "-c", START.format(moment=moment), *words]
    ended = subprocess.run(command, cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60)
    assert ended.returncode == 130, ended.stderr
    assert not any(word in ended.stderr for word in ("Traceback", "Error", "Task was")), ended.stderr


@pytest.mark.parametrize("kind", [[], ["--mcp"]], ids=["web", "mcp"])
def test_no_traceback_from_a_server_at_the_second_press(tmp_path, kind):
    (tmp_path / "slow.py").write_text(AGENT)
    moment = f"import uvicorn; uvicorn.Server.main_loop = pressed_twice; sys.argv += {kind}"
    moment = f"async def pressed_twice(server): press(); press()\n{moment}"
    command = [sys.executable, "-c", START.format(moment=moment), "serve", "--port", "0", "--agent", "slow.py:agent"]
    ended = subprocess.run(command, cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60)
    assert "Traceback" not in ended.stderr and ended.returncode == -signal.SIGINT, ended.stderr
