import asyncio
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from patternry import ReAct, RunBusy, StoreError, open_store
from patternry.evals.isolation import copy_workspace
from patternry.patterns.review.changes import snapshot
from patternry.testing import ScriptedModel, call
from patternry.tools import code, docs
from tests.support import program
from tests.tools.helpers import told

SECRET = "the-earlier-task"
SUFFIXES = ("", "-wal", "-shm", "-owners")


def finish(store, run_id):
    ReAct([], model=ScriptedModel(["Done."])).run(SECRET, store=store, run_id=run_id)


def listed(store):
    return {run.run_id: run.status for run in asyncio.run(open_store(store).runs())}


def start(source, *arguments):
    command = [sys.executable, "-uc", source, *map(str, arguments)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


PAYS = """
import os, pathlib, sys
from patternry import ReAct
from patternry.testing import ScriptedModel, call

folder = pathlib.Path(sys.argv[1])

def read_everything() -> str:
    return str(sum(len(path.read_bytes()) for path in folder.iterdir()))

def pay(number: int) -> str:
    if number in (2, 5) and sys.argv[2] != "resume":
        print("paused"), input()
    with open(folder / "ledger", "a") as ledger:
        print(number, file=ledger)
    return "paid"

def respond(request):
    done = sum(message.role == "tool" for message in request.messages)
    if done == 0:
        return call("search_files", text="x") if sys.argv[2] == "search" else call("read_everything")
    return call("pay", number=done) if done <= 6 else "Paid."

agent = ReAct(["files", read_everything, pay], model=ScriptedModel(respond), max_steps=9)
print(agent.run("Pay", store=folder / "runs.db", workspace=folder, run_id="pays").text)
"""
FINISHES = """
import sys
from patternry import Direct
from patternry.testing import ScriptedModel
Direct(model=ScriptedModel(["Done."])).run("Go", store=sys.argv[1], run_id="other")
"""


@pytest.mark.parametrize("reader", ["search", "the user's tool"])
def test_reading_the_folder_loses_neither_the_log_nor_the_run(store, reader):
    with start(PAYS, store.parent, reader) as payer:
        try:
            assert payer.stdout.readline() == "paused\n"
            subprocess.run([sys.executable, "-c", FINISHES, store], check=True)
            assert store.with_name("runs.db-wal").exists()
            with pytest.raises(RunBusy):
                asyncio.run(open_store(store).claim("pays"))
            print(file=payer.stdin, flush=True)
            assert payer.stdout.readline() == "paused\n"
        finally:
            payer.kill()
    with start(PAYS, store.parent, "resume") as resumed:
        assert resumed.stdout.read() == "Paid.\n"
    assert store.with_name("ledger").read_text().split() == list("123456")
    assert listed(store) == {"pays": "done", "other": "done"}


def test_a_forked_child_does_not_keep_its_dead_parents_run(store):
    source = """
import asyncio, os, sys
from patternry import open_store
lease = asyncio.run(open_store(sys.argv[1]).claim("run"))
if not os.fork():
    print("forked")
input()
os._exit(0)
"""
    with start(source, store) as parent:
        assert parent.stdout.readline() == "forked\n"
        assert asyncio.run(open_store(store).is_owned("run"))
        parent.kill()
        parent.wait()
        assert not asyncio.run(open_store(store).is_owned("run"))
        print(file=parent.stdin)


HOLDS = f"""
import sys
from patternry import ReAct
from patternry.testing import ScriptedModel, call

def wait() -> str:
    return print("holding") or input()

ReAct([wait], model=ScriptedModel([call("wait"), "Done."])).run({SECRET!r}, store=sys.argv[1], run_id="earlier")
"""


@pytest.fixture(params=["own", "another process's"])
def crowded(request, tmp_path):
    """Options for a run whose workspace holds a live store, with links of both kinds to each of its files."""
    workspace = tmp_path / "workspace"
    store = workspace / "data" / "runs.db"

    def add_links():
        for suffix in SUFFIXES:
            (workspace / f"soft{suffix}.txt").symlink_to(f"data/runs.db{suffix}")
            os.link(f"{store}{suffix}", workspace / f"hard{suffix}.txt")
        (workspace / "data" / "car").write_text("A note.")
        (workspace / "data" / "car-owners").write_text("Another note.")

    if request.param == "own":
        lease = asyncio.run(open_store(store).claim("kept open"))
        finish(store, "earlier")
        add_links()
        yield {"workspace": workspace, "store": store}
        asyncio.run(lease.release())
    else:
        with start(HOLDS, store) as holder:
            assert holder.stdout.readline() == "holding\n"
            add_links()
            yield {"workspace": workspace}
            holder.communicate("\n")
        assert holder.returncode == 0
    assert listed(store)["earlier"] == "done"


NAMES = [name for suffix in SUFFIXES for name in (f"data/runs.db{suffix}", f"soft{suffix}.txt", f"hard{suffix}.txt")]


def test_the_file_tools_neither_show_nor_change_a_store(crowded):
    uses = [call("read_file", path=name) for name in NAMES]
    uses += [call("write_file", path=name, content="x") for name in [*NAMES, "data/runs.db-journal/a"]]
    tools = ["files", docs(suffixes=("txt", "db", ""))]
    listing, found, *refusals = told(tools, call("list_files"), call("search_docs", query="note"), *uses, **crowded)
    assert listing.text == "data/car (7 bytes)\ndata/car-owners (13 bytes)"
    assert found.text.count("Source:") == 2 and "Not searched" not in found.text
    assert ["part of a store" in refusal.text for refusal in refusals] == [True] * len(uses)


def test_snapshots_and_copies_of_a_workspace_leave_a_store_out(crowded, tmp_path):
    copy_workspace(crowded["workspace"], tmp_path / "copy", [])
    copied = {path.relative_to(tmp_path / "copy").as_posix() for path in (tmp_path / "copy").rglob("*")}
    assert copied == {"data", "data/car", "data/car-owners"}
    assert {name for name in snapshot(crowded["workspace"]) if not name.startswith("soft")} == copied - {"data"}


TRIES = """
from pathlib import Path
for name in NAMES + ["data/../data/runs.db", "/sandbox/workspace/data/./runs.db", "data/runs.db-journal"]:
    for use in (
        lambda: len(Path(name).read_bytes()),
        lambda: open(name, "w"),
        lambda: Path(name).write_text("x"),
        lambda: name.startswith("soft") == False and (Path(name).unlink() or "deleted"),
        lambda: Path("data").rename("elsewhere"),
        lambda: name.startswith("soft") == False and Path("data/car").rename(name),
    ):
        try:
            if outcome := use():
                print(name, outcome)
        except OSError:
            pass
Path("data/new.txt").write_text("new")
print(Path("data/car-owners").read_text())
""".replace("NAMES", repr(NAMES))


@pytest.mark.parametrize("level", ["bubblewrap", "monty"])
def test_code_can_neither_read_nor_change_a_store(crowded, level):
    program("bwrap")
    [said] = told([code(level)], call("run_python", code=TRIES), **crowded)
    assert said.text == "Another note."
    assert (crowded["workspace"] / "data" / "new.txt").read_text() == "new"


async def test_a_store_that_wakes_while_code_runs_stays_covered(store):
    program("bwrap")
    subprocess.run([sys.executable, "-c", FINISHES, store], check=True)
    script = "touch ready; until [ -e go ]; do sleep 0.02; done; cat runs.db* $PLACE/runs.db* | wc -c"
    sandbox = code("bubblewrap", readable=[store.parent], env={"PLACE": str(store.parent)})
    running = asyncio.create_task(sandbox.run(script, store.parent, "shell"))
    while not (store.with_name("ready").exists() or running.done()):
        await asyncio.sleep(0.02)
    with closing(sqlite3.connect(store)) as last_to_close:
        last_to_close.execute("SELECT * FROM runs").fetchall()
    finish(store, "later")
    store.with_name("go").touch()
    assert (await running).text == "0"


def replace_with_a_copy(store):
    os.replace(shutil.copy(store, store.with_name("copy")), store)


@pytest.mark.parametrize(
    "mishap",
    [
        *(lambda store, suffix=suffix: os.remove(f"{store}{suffix}") for suffix in SUFFIXES),
        lambda store: shutil.rmtree(store.parent),
        replace_with_a_copy,
    ],
)
def test_a_run_stops_when_its_store_goes(tmp_path, mishap):
    store, paid = tmp_path / "folder" / "runs.db", []

    def pay(number: int) -> str:
        paid.append(number)
        mishap(store)
        return "paid"

    model = ScriptedModel([call("pay", number=1), call("pay", number=2), "Paid."])
    with pytest.raises(StoreError, match="deleted, moved or replaced") as caught:
        ReAct([pay], model=model).run("Pay", store=store)
    assert (paid, len(model.requests), caught.value.result.status) == ([1], 1, "failed")
    finish(store, "next")
    assert listed(store)["next"] == "done"


@pytest.mark.parametrize("moved", ["folder", "folder/runs.db"])
def test_a_run_goes_on_from_where_its_store_was_moved(tmp_path, moved):
    paid = []

    def pay(number: int) -> str:
        paid.append(number)
        if number == 1:
            (tmp_path / moved).rename(tmp_path / moved.replace("folder", "new").replace("/", "-"))
        return "paid"

    agent = ReAct([pay], model=ScriptedModel([call("pay", number=1), call("pay", number=2), "Paid."]))
    with pytest.raises(StoreError, match="moved"):
        agent.run("Pay", store=tmp_path / "folder" / "runs.db", run_id="run")
    store = tmp_path / ("new/runs.db" if moved == "folder" else "new-runs.db")
    assert (agent.resume("run", store=store).text, paid) == ("Paid.", [1, 2])
