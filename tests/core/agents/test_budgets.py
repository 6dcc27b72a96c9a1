import asyncio
import time
from dataclasses import replace

import pytest

from patternry import Budget, ConfigError, Direct, Limits, MemoryStore, ModelError, Price, ReAct, replay
from patternry.testing import ScriptedModel, call


def talker(respond=None):
    async def answer(request):
        await asyncio.sleep(0.001)
        return respond(request) if respond else f"Re: {request.messages[-1].text}"

    return Direct(model=ScriptedModel(answer, price=Price(input=100, output=100)))


@pytest.fixture(params=["memory", "sqlite"])
def store(request, tmp_path):
    return MemoryStore() if request.param == "memory" else tmp_path / "runs.db"


async def test_runs_at_once_stay_within_one_budget(store):
    options = {"store": store, "budget": Budget("acme", Limits(usd=0.1))}
    results = await asyncio.gather(*(talker().arun(f"Task {n}", **options) for n in range(50)))
    assert 0.09 <= sum(result.usage.usd for result in results) <= 0.1
    stopped = next(result for result in results if result.status == "limit")
    assert "budget 'acme'" in stopped.reason and replay(talker(), stopped.run_id, store=store).status == "limit"


def test_a_run_goes_on_when_its_budget_renews(store, monkeypatch):
    options = {"store": store, "budget": Budget("acme", Limits(model_calls=1), per="day")}
    monkeypatch.setattr(time, "time", lambda: 1e9)
    assert [talker().run("Hello", run_id=name, **options).status for name in "abc"] == ["done", "limit", "limit"]
    assert talker().resume("b", store=store).status == "limit"
    monkeypatch.setattr(time, "time", lambda: 1e9 + 86_400)
    assert [talker().resume(name, store=store).status for name in "bc"] == ["done", "limit"]


def test_tool_calls_are_shared_too(store):
    model = ScriptedModel(lambda r: call("work") if len(r.messages) == 1 else r.messages[-1].text)
    agent, options = ReAct({"work": lambda: "Worked."}, model=model), {"store": store}
    assert [agent.run("Go", budget=Budget("a", Limits(tool_calls=1)), **options).status for _ in "12"] == [
        "done",
        "limit",
    ]
    capped = [agent.run("Go", budget=Budget("b", Limits(per_tool={"work": 1})), **options).text for _ in "12"]
    assert capped[0] == "Worked." and "reached its limit" in capped[1]


@pytest.mark.parametrize(
    "wrong",
    [
        lambda: Budget("", Limits(usd=1)),
        lambda: Budget("a", 5),
        lambda: Budget("a", Limits(seconds=1)),
        lambda: Budget("a", Limits(usd=1), per="week"),
        lambda: talker().run("Hello", budget=Budget("a", Limits(usd=1))),
        lambda: Direct(model=ScriptedModel([])).run("Hello", store=MemoryStore(), budget=Budget("a", Limits(usd=1))),
        lambda: talker().map("one task"),
        lambda: talker().map(["Hello", ""]),
        lambda: talker().map(["Hello"], concurrency=0),
    ],
)
def test_a_wrong_setting_is_refused(wrong):
    with pytest.raises(ConfigError):
        wrong()


def test_map_keeps_the_order_and_one_failure_spoils_nothing():
    def respond(request):
        return ModelError("No.") if request.messages[-1].text == "3" else request.messages[-1].text

    results = talker(respond).map(map(str, range(20)), concurrency=4)
    assert [result.text or result.status for result in results] == ["failed" if n == 3 else str(n) for n in range(20)]


def test_its_limits_cover_the_whole_batch():
    results = talker().map([f"Task {n}" for n in range(40)], limits=Limits(usd=0.05))
    assert 0.04 < sum(result.usage.usd for result in results) <= 0.05
    assert {result.status for result in results} == {"done", "limit"}


def test_the_same_batch_again_does_only_what_is_missing(store):
    agent, tasks = talker(), ["a", "b", "a", "c", "d"]
    first = agent.map(tasks, store=store, limits=Limits(model_calls=2))
    assert sum(result.status == "done" for result in first) == 2
    assert [result.text for result in agent.map([*tasks, "e"], store=store)] == [
        f"Re: {task}" for task in [*tasks, "e"]
    ]
    assert len(agent.model.requests) == 6


def test_a_batch_with_other_deps_is_another_batch(store):
    agent = replace(talker(lambda request: request.messages[0].text), instructions=lambda run: run.deps["name"])
    answers = [agent.map(["Who am I?"], store=store, deps={"name": name})[0].text for name in ("Ana", "Bo", "Ana")]
    assert (answers, len(agent.model.requests)) == (["Ana", "Bo", "Ana"], 2)


async def test_a_call_that_is_cancelled_while_it_reserves_holds_nothing():
    held = asyncio.Event()

    class Slow(MemoryStore):
        async def change_entries(self, changes):
            is_stored = await super().change_entries(changes)
            if changes and changes[0].key.startswith("budget/") and not held.is_set():
                held.set()
                await asyncio.sleep(0.05)
            return is_stored

    store = Slow()
    run = asyncio.create_task(talker().arun("Hello", store=store, budget=Budget("acme", Limits(usd=1))))
    await held.wait()
    run.cancel()
    await asyncio.wait([run])
    [account] = await store.entries("budget/")
    assert (account.data["held"], account.data["spent"].get("usd", 0)) == ({}, 0)


def test_a_batch_that_ran_out_of_time_goes_on_without_that_limit(store):
    assert talker().map(["a"], store=store, limits=Limits(seconds=0))[0].status == "limit"
    assert talker().map(["a"], store=store)[0].text == "Re: a"
