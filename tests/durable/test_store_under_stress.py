import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from patternry import Direct
from patternry.testing import ScriptedModel
from tests.support import program

AGENT = """
from patternry import Direct, testing
agent = Direct(model=testing.ScriptedModel(["Done."]))
"""
# With no end to its patience, only Ctrl-C can end the command.
COMMAND = """
import runpy, signal
from patternry.stores import sqlite_file
sqlite_file.PATIENCE = 600
signal.signal(signal.SIGINT, signal.default_int_handler)
runpy.run_module("patternry", run_name="__main__")
"""


@pytest.mark.parametrize("command", [["run", "Go", "--agent", "agent.py:agent"], ["delete", "run"]])
def test_a_wait_for_another_programs_lock_is_announced_and_ends_on_ctrl_c(store, command):
    Direct(model=ScriptedModel(["Done."])).run("Go", store=store, run_id="run")
    store.with_name("agent.py").write_text(AGENT)
    with closing(sqlite3.connect(store, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        arguments = [sys.executable, "-c", COMMAND, *command, "--store", store]
        with subprocess.Popen(arguments, cwd=store.parent, stderr=subprocess.PIPE, text=True) as process:
            try:
                assert any("locked by another program. Waiting" in line for line in process.stderr)
                process.send_signal(signal.SIGINT)
                assert process.wait(60) == 130
            finally:
                process.kill()
        assert other.execute("SELECT id FROM runs").fetchall() == [("run",)]


FILLS_THE_DISK = """
import contextlib, os, shutil, subprocess, sys
from patternry import ReAct, StoreError, open_store, replay
from patternry.testing import ScriptedModel, call

os.chdir(sys.argv[1])

def fill():
    with contextlib.suppress(OSError), open("filler", "ab", buffering=0) as file:
        while True:
            file.write(bytes(4096))

def fetch(page: int) -> str:
    if page == -20:
        fill()
    return f"{page}" * 3000

def agent(pages):
    return ReAct([fetch], model=ScriptedModel([*(call("fetch", page=page) for page in pages), "Done."]), max_steps=999)

def patternry(*words):
    return subprocess.run([sys.executable, "-m", "patternry", *words, "--store", "runs.db"]).returncode

agent([1]).run("Go", store="runs.db", run_id="kept")
agent(range(100, 300)).run("Go", store="runs.db", run_id="large")
open_store("runs.db").close()
if sys.argv[2] == "in a run":
    with contextlib.suppress(StoreError):
        sys.exit(agent(range(-1, -30, -1)).run("Go", store="runs.db").status)
    open_store("runs.db").close()
fill()
assert patternry("delete", "large") == 0
assert shutil.disk_usage(".").free > 2_000_000
assert replay(agent([1]), "kept", store="runs.db").text == "Done."
"""


@pytest.mark.parametrize("when", ["at rest", "in a run"])
def test_deleting_a_run_frees_a_full_disk(tmp_path, when):
    disk = [program("bwrap"), "--dev-bind", "/", "/", "--size", "16000000", "--tmpfs", tmp_path]
    subprocess.run([*disk, sys.executable, "-c", FILLS_THE_DISK, tmp_path, when], check=True)
