"""SIGKILL at random points. `PATTERNRY_KILLS=200 pytest -s tests/durable/test_crashes.py` is the long form."""

import asyncio
import itertools
import json
import multiprocessing
import os
import random
import signal
import sys
import threading
from collections import Counter, defaultdict
from contextlib import suppress

import pytest

from patternry import RunNotFound, replay
from patternry.core.journal.trace import Trace
from patternry.stores.sqlite import SQLiteStore
from tests.durable import code_shop, workshop

AGENTS = {"workshop": (workshop.agent, 30), "code-act": (code_shop.agent, 4)}
"""Each with its usual number of kills."""
SEED = int(os.environ.get("PATTERNRY_SEED", "1"))


def work(name, folder, by_callback, kill_at, from_outside, pipe):
    """Take the run to its end, unless `kill_at` comes first: so many calls, and then so many lines of any thread."""
    os.environ["WORKSHOP_LOG"] = str(folder / "log")
    lines, (calls_left, last_line) = itertools.count(1), kill_at or (0, None)

    def count_line(frame, event, _):
        nonlocal calls_left
        if event == "call" and frame.f_code is workshop.log.__code__:
            calls_left -= frame.f_locals["entry"][0] == "start"
        if event == "call" and not frame.f_globals.get("__name__", "").startswith(("patternry.", workshop.__name__)):
            return None
        if event == "line" and calls_left <= 0 and next(lines) == last_line:
            # The parent's signal takes a moment, so it can also land inside SQLite.
            pipe.send("now") if from_outside else os.kill(os.getpid(), signal.SIGKILL)
        return count_line

    threading.settrace(count_line)
    sys.settrace(count_line)
    options = {"store": folder / "runs.db", "approve": workshop.person if by_callback else None}
    agent = AGENTS[name][0]
    result = agent.run("Rebuild the bike", run_id="bike", **options)
    while result.status == "waiting":
        result = agent.resume("bike", decisions={p.id: workshop.person(p) for p in result.pending}, **options)
    sys.settrace(None)
    pipe.send((result, next(lines)))


def attempt(name, folder, by_callback, kill_at=None, from_outside=False):
    """The result and how many lines it took, or None if the process was killed."""
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload([__name__, "patternry.core.agents.agent", "patternry.stores.sqlite", "pytest"])
    ours, theirs = processes.Pipe()
    process = processes.Process(target=work, args=(name, folder, by_callback, kill_at, from_outside, theirs))
    process.start()
    theirs.close()
    outcome = None
    with ours, suppress(EOFError):
        if (outcome := ours.recv()) == "now":
            process.kill()
            outcome = None
            outcome = ours.recv()  # it may have finished first
    process.join()
    assert outcome or process.exitcode == -signal.SIGKILL
    return outcome


def note_kill(folder):
    """Add the kill to the log, with the calls that the store holds as finished."""
    with suppress(RunNotFound):
        steps = Trace(asyncio.run(SQLiteStore(folder / "runs.db").read("bike")), "bike").steps.values()
        finished = [["used", step.output, ""] for step in steps if step.kind == "tool" and step.state == "done"]
        with open(folder / "log", "a") as log:
            log.writelines(json.dumps(entry) + "\n" for entry in [*finished, ["kill", "", ""]])


def check_log(folder):
    """How often each call ran, once it is seen that none ran when it should not have."""
    runs, keys, approvals = Counter(), defaultdict(set), defaultdict(set)
    used, since_kill = set(), set()
    for kind, name, detail in map(json.loads, (folder / "log").read_text().splitlines()):
        if kind == "kill":
            since_kill.clear()
        elif kind == "used":
            used.add(name)
        elif kind == "approved":
            approvals[name].add(detail)
        else:
            assert name not in used, f"{name} ran again after it had finished"
            assert name not in since_kill, f"{name} ran twice with no kill between"
            since_kill.add(name)
            runs[name] += 1
            keys[name].add(detail)
            if name.startswith(("order", "invoice")):
                assert runs[name] <= len(approvals[name]) + name.startswith("invoice"), f"{name} ran unapproved"
    assert all(len(found) == 1 for found in keys.values()), "an idempotency key changed"
    tool_keys = [key for [key] in keys.values() if key]
    assert len(set(tool_keys)) == len(tool_keys), "two calls share an idempotency key"
    return runs


@pytest.mark.parametrize("shop", AGENTS)
def test_a_run_that_is_killed_anywhere_ends_as_an_undisturbed_one_does(shop, tmp_path, monkeypatch):
    agent, most_kills = AGENTS[shop][0], int(os.environ.get("PATTERNRY_KILLS", AGENTS[shop][1]))
    monkeypatch.setenv("WORKSHOP_LOG", str(tmp_path / "replays"))
    undisturbed = {}
    for by_callback in (True, False):
        (folder := tmp_path / f"undisturbed-{by_callback}").mkdir()
        undisturbed[by_callback] = attempt(shop, folder, by_callback)
        calls = check_log(folder)
        assert set(calls.values()) == {1} and "order pads" in calls and "order gold bell" not in calls
    expected = undisturbed[True][0]
    assert expected.status == "done" and "Too dear." in expected.text and undisturbed[False][0].text == expected.text

    chance, kills, runs, repeats = random.Random(SEED), 0, 0, Counter()
    while kills < most_kills:
        runs += 1
        by_callback, outcome = runs % 2 == 0, None
        (folder := tmp_path / str(runs)).mkdir()
        while outcome is None:  # resumes are killed too
            # Lines alone would put most kills in start-up and replay, where little is at stake.
            reach = undisturbed[by_callback][1] // chance.choice([1, 10, 100])
            kill_at = (chance.randrange(len(calls) // 2), chance.randint(1, reach)) if kills < most_kills else None
            if (outcome := attempt(shop, folder, by_callback, kill_at, from_outside=chance.random() < 0.5)) is None:
                kills += 1
                note_kill(folder)
        result, ran = outcome[0], check_log(folder)
        assert (result.status, result.text, result.usage) == ("done", expected.text, expected.usage)
        assert ran.keys() == calls.keys()
        assert replay(agent, "bike", store=folder / "runs.db").text == expected.text
        for name, count in ran.items():
            repeats[name.split()[0]] += count - 1
    assert repeats.total() > 0 or kills < 30, "no kill landed inside a call"
    print(f"\n{kills} kills in {runs} runs of {len(calls)} calls each. Repeated in flight: {dict(repeats)}")
