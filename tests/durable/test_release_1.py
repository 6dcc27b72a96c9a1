"""Runs and agent files that release 0.1 stored. What it did stands, and today's behaviour applies from there on."""

import lzma
import re

import pytest

from patternry import Limits, replay
from tests.durable.helpers import trace_of
from tests.durable.release_1.make import FOLDER, LOG, clerk
from tests.patterns.callers import RELEASED_CALLERS
from tests.patterns.harness import Case

RELEASED = [
    *("direct", "react", "reflection", "reflexion", "lats", "self-discover"),
    *("storm", "plan-and-execute", "rewoo", "llm-compiler"),
    *("autonomous", "code-chat", "code-executor", "dialogue", "group-chat", "human", "supervisor"),
    *("chain", "router", "fan-out", "vote", "orchestrator", "checked", "desk", "review", "reviewed-plan"),
]


@pytest.fixture
def store(tmp_path):
    LOG.clear()
    (tmp_path / "runs.db").write_bytes(lzma.decompress((FOLDER / "runs.db.xz").read_bytes()))
    return tmp_path / "runs.db"


@pytest.mark.parametrize("pattern", RELEASED_CALLERS)
@pytest.mark.parametrize("status", ["done", "waiting", "limit"])
def test_a_run_with_reused_results_replays_and_calls_nothing(store, pattern, status):
    run_id = f"shop {pattern} {status}"
    recorded = trace_of(store, run_id).result
    for again in (replay(clerk(pattern), run_id, store=store), clerk(pattern).resume(run_id, store=store)):
        assert (again.status, again.usage.tool_calls, again.pending) == (
            status,
            recorded.usage.tool_calls,
            recorded.pending,
        )
        assert status == "waiting" or again.text == recorded.text
    assert not LOG


@pytest.mark.parametrize("pattern", ["react", "autonomous", "llm-compiler"])
def test_a_waiting_run_goes_on_under_todays_rules(store, pattern):
    run_id = f"shop {pattern} waiting"
    [request] = trace_of(store, run_id).result.pending
    result = clerk(pattern).resume(run_id, store=store, decisions={request.id: True})
    assert result.status == "done" and sorted(filter(str.isalpha, LOG)) == ["balance", "credit", "refund"]
    assert re.findall(r"<(\d+)>", result.text)[-1] in ("40", "50")  # in a plan, the unmarked credit runs beside it
    assert replay(clerk(pattern), run_id, store=store).text == result.text


def test_a_call_that_timed_out_then_keeps_its_key_now(store):
    clerk("react").resume("shop react waiting", store=store, approve=lambda _: True)
    assert LOG[1] == "4b58b8ea71cc5817f359857e"


@pytest.mark.parametrize("pattern", RELEASED_CALLERS)
def test_a_run_at_its_limit_goes_on_under_a_higher_one(store, pattern):
    run_id = f"shop {pattern} limit"
    result = clerk(pattern).resume(run_id, store=store, limits=Limits(tool_calls=99), approve=lambda _: True)
    assert result.status == "done" and LOG.count("refund") == 1
    assert replay(clerk(pattern), run_id, store=store).text == result.text


@pytest.mark.parametrize("pattern", RELEASED)
def test_every_pattern_replays_and_resumes(store, pattern, tmp_path):
    case = Case(pattern)
    for run_id in (f"{pattern} done", f"{pattern} limit"):
        assert replay(case.agent(), run_id, store=store).text == trace_of(store, run_id).result.text
    options = {"limits": Limits(model_calls=99), "approve": case.approve, "workspace": tmp_path / "work"}
    assert case.is_solved(case.agent().resume(f"{pattern} limit", store=store, **options))
