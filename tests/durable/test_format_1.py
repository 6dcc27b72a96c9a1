"""`format_1/runs.db` holds runs of the workshop by release 0.1. Never rewrite it: later releases must resume them."""

import asyncio
import json
import shutil
from pathlib import Path

import pytest

from patternry import Limits, fork, replay
from patternry.stores.sqlite import SQLiteStore
from tests.durable import workshop
from tests.durable.helpers import trace_of

STATUSES = {
    "done": "done",
    "waiting": "waiting",
    "killed": "running",
    "limit": "limit",
    "failed": "failed",
    "forked": "waiting",
}
ANSWER = (
    "41 ['stock cables', 'stock spokes', 'stock tyres'] green "
    "front['stock fork', 'order fork', 'weigh wheel', \"brakes['weigh disc', 'order pads', 'stock fluid']\", "
    "'A person denied this call, so it did not run. Reason: Too dear.'] "
    "rear['invoice hub', 'stock hub', 'order cassette']"
)


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("WORKSHOP_LOG", str(tmp_path / "log"))
    (tmp_path / "log").touch()
    return shutil.copy(Path(__file__).parent / "format_1" / "runs.db", tmp_path)


def test_its_runs_are_listed(store):
    assert {run.run_id: run.status for run in asyncio.run(SQLiteStore(store).runs())} == STATUSES


def test_a_finished_run_is_read_replayed_and_forked(store):
    assert trace_of(store, "done").result.text == replay(workshop.agent, "done", store=store).text == ANSWER
    assert fork(workshop.agent, "done", at="1", store=store, approve=workshop.person).status == "done"


@pytest.mark.parametrize("run_id", STATUSES)
def test_each_run_resumes_and_repeats_no_finished_call(store, tmp_path, run_id):
    before = trace_of(store, run_id)
    finished = {step.output for step in before.steps.values() if step.kind == "tool" and step.state == "done"}
    decisions = {request.id: workshop.person(request) for request in before.result.pending}
    options = {"store": store, "approve": workshop.person, "limits": Limits(tool_calls=99)}
    result = workshop.agent.resume(run_id, decisions=decisions, **options)
    assert (result.status, result.usage.tool_calls) == ("done", 13)
    assert result.text.partition("A person")[0] == ANSWER.partition("A person")[0] and "order cassette" in result.text
    log = map(json.loads, (tmp_path / "log").read_text().splitlines())
    assert finished and finished.isdisjoint(name for kind, name, _ in log if kind == "start")


def test_a_cut_off_call_keeps_its_idempotency_key(store, tmp_path):
    workshop.agent.resume("killed", store=store, approve=workshop.person)
    assert '["start", "order pads", "144aa70db954b2e8dfadd2ec"]' in (tmp_path / "log").read_text()
