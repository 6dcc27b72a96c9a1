import asyncio
import json
from dataclasses import dataclass

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from patternry import Agent, ConfigError, Diverged, Limits, MemoryStore, StoreError, fork, replay
from patternry.stores import exports
from patternry.testing import ScriptedModel, assert_replays, call
from tests.durable import workshop
from tests.durable.helpers import counter, trace_of

SILENT = ScriptedModel([])


@dataclass(frozen=True)
class Asks(Agent):
    questions: tuple = ("one", "two")
    ending: str = "."

    async def solve(self, task, ctx):
        return "".join([(await ctx.ask(question)).text for question in self.questions]) + self.ending


def test_a_replay_calls_nothing_and_writes_nothing(store):
    log = []
    result = counter(3, log).run("Count", store=store, run_id="run")
    before = trace_of(store, "run").past.records
    assert replay(counter(3, log, model="openai:needs-a-key"), "run", store=store) == result
    assert (log, trace_of(store, "run").past.records) == ([1, 2, 3], before)


@pytest.mark.parametrize(
    ("change", "step", "words"),
    [
        ({"questions": ("one", "2")}, "2", "was 'two' and is now '2'"),
        ({"questions": ("one",)}, "2", "no longer takes it"),
        ({"questions": ("one", "two", "three")}, "3", "never recorded"),
        ({"ending": "!"}, "end", "was 'done: AB.' and is now 'done: AB!'"),
    ],
)
def test_a_replay_names_the_first_step_that_differs(store, change, step, words):
    Asks(model=ScriptedModel(["A", "B"])).run("Ask", store=store, run_id="run")
    with pytest.raises(Diverged, match=words) as difference:
        replay(Asks(model=SILENT, **change), "run", store=store)
    assert difference.value.step == step
    with pytest.raises(AssertionError, match=words):
        assert_replays(Asks(model=SILENT, **change), "run", store=store)


def test_a_fork_keeps_the_steps_before_and_leaves_the_original_alone(store):
    log = []
    original = counter(3, log).run("Count", store=store, run_id="run")
    second = [step.key for step in trace_of(store, "run").steps.values() if step.kind == "model"][1]
    other = ScriptedModel([call("count", number=10), "forked"], name="other")
    changed = counter(3, log, model=other, instructions="Count in tens.")
    result = fork(changed, "run", at=second, store=store, new_id="fork")
    assert (result.text, log) == ("forked", [1, 2, 3, 10])
    assert "Count in tens." in other.prompts[0] and other.requests[0].messages[-1].text == "1"
    assert replay(changed, "fork", store=store).text == "forked"
    assert trace_of(store, "run").result == original
    assert trace_of(store, "fork").to_dict()["forked_from"] == {"run": "run", "at": second}


@pytest.mark.parametrize("first_limit", [99, 4])
def test_a_fork_at_any_step_of_a_parallel_tree_repeats_nothing_that_comes_before_it(tmp_path, monkeypatch, first_limit):
    monkeypatch.setenv("WORKSHOP_LOG", str(log := tmp_path / "log"))
    store = MemoryStore()
    for limits in (Limits(tool_calls=first_limit), Limits(tool_calls=99)):
        original = workshop.agent.run("Rebuild", store=store, run_id="run", approve=workshop.person, limits=limits)
    steps = list(trace_of(store, "run").steps.values())[1:]
    for place, step in enumerate(steps):
        log.write_text("")
        result = fork(workshop.agent, "run", at=step.key, store=store, approve=workshop.person)
        ran = {name for kind, name, _ in map(json.loads, log.read_text().splitlines()) if kind == "start"}
        assert ran.isdisjoint(earlier.output for earlier in steps[:place] if earlier.kind == "tool"), step.key
        assert step.output in ran or "attempts" not in step.details or step.children
        assert replay(workshop.agent, result.run_id, store=store).text == result.text == original.text
        assert result.usage.tool_calls == original.usage.tool_calls, step.key


def test_a_wrong_fork_stores_nothing():
    store = MemoryStore()
    counter(1).run("Count", store=store, run_id="run")
    for wrong, advice in [
        ({"at": "99"}, "no step '99'"),
        ({"at": "1", "new_id": "run"}, "already exists"),
        ({"at": "1", "limit": 3}, "Unknown run option"),
    ]:
        with pytest.raises(ConfigError, match=advice):
            fork(counter(1), "run", store=store, **wrong)
    assert len(asyncio.run(store.runs())) == 1


@pytest.fixture(scope="module")
def lines():
    store = MemoryStore()
    Asks(model=ScriptedModel(["Grüß\u2028", "dich"])).run("Ask", store=store, run_id="run")
    return list(exports.export_lines("run", asyncio.run(store.read("run"))))


@pytest.mark.parametrize(("encoding", "newline"), [("ascii", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n\r\n")])
def test_an_exported_run_is_a_regression_test(tmp_path, lines, encoding, newline):
    (path := tmp_path / "run.jsonl").write_bytes(newline.join(lines).encode(encoding))
    assert assert_replays(Asks(model=SILENT), path).text == "Grüß\u2028dich."
    with pytest.raises(AssertionError, match="Step 1 differs"):
        assert_replays(Asks(model=SILENT, instructions="Be brief."), path)


@pytest.mark.parametrize(
    ("spoil", "advice"),
    [
        (lambda lines: [], "is empty"),
        (lambda lines: lines[:2] + lines[3:], "line 3: record 2 should come next"),
        (lambda lines: lines[:-1], "no ending to replay"),
        (lambda lines: [lines[0], lines[1][:30]], "line 2: this is no record"),
        (lambda lines: [*lines, json.dumps(json.loads(lines[0]) | {"run_id": "other"})], "a second run"),
        (lambda lines: ['{"data": {"a": ' + "[" * 100_000], "line 1: this is no record"),
        (lambda lines: [" " * 2**20] * 2, "larger than 1 MB"),
    ],
)
def test_a_spoilt_export_is_refused(tmp_path, lines, spoil, advice, monkeypatch):
    monkeypatch.setattr(exports, "LARGEST_EXPORT", 2**20)
    (path := tmp_path / "run.jsonl").write_text("\n".join(spoil(lines)))
    with pytest.raises(ConfigError, match=advice):
        assert_replays(Asks(), path)


@settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(st.integers(0, 10**6), st.integers(0, 5), st.binary(max_size=4))
def test_an_export_is_read_or_refused_whatever_its_bytes(tmp_path, lines, place, cut, noise):
    data = "\n".join(lines).encode()
    place %= len(data)
    (path := tmp_path / "run.jsonl").write_bytes(data[:place] + noise + data[place + cut :])
    try:
        records = exports.read_export(path)[1]
    except (ConfigError, StoreError) as error:
        assert "run.jsonl" in str(error)
    else:
        assert [record.seq for record in records] == list(range(len(lines)))
