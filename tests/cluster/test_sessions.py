"""Sessions, messages, decisions and budgets on real workers."""

import asyncio
import json
import signal
from dataclasses import replace

import pytest

from benchmarks.cluster import clerk
from benchmarks.cluster.servers import Worker, wait_for
from patternry import (
    Approve,
    Budget,
    ConfigError,
    Deny,
    FanOut,
    Limits,
    ReAct,
    Redact,
    RunBusy,
    RunEnded,
    Session,
    asend,
)
from patternry.cli.app import run_command
from patternry.cluster import Cluster
from patternry.testing import ScriptedModel, call
from tests.cluster.test_cluster import workflow_of, working

CARD = "4111111111111111"
ECHO = """
import asyncio, os
from patternry import Direct
from patternry.testing import ScriptedModel

async def respond(request):
    said = [message.text for message in request.messages if message.role == "user"]
    here = os.path.dirname(__file__)
    with open(f"{here}/calls", "a") as calls:
        print(said[-1], os.getpid(), file=calls)
    while said[-1] == "Hold" and not os.path.exists(f"{here}/gate"):
        await asyncio.sleep(0.05)
    return "|".join(said)

agent = Direct(name="echo", model=ScriptedModel(respond))
"""


class Echo:
    """An agent that answers with all that the user has said, and stays in a call on "Hold"."""

    def __init__(self, folder):
        (folder / "echo.py").write_text(ECHO)
        self.source, self.gate, self._calls = f"{folder}/echo.py:agent", folder / "gate", folder / "calls"
        exec(ECHO, names := {"__file__": str(folder / "echo.py")})
        self.agent = names["agent"]

    def calls(self):
        return [line.split() for line in self._calls.read_text().splitlines()] if self._calls.exists() else []


@pytest.fixture
def echo(tmp_path):
    return Echo(tmp_path)


@pytest.fixture
def cluster(url, temporal):
    return Cluster(url, temporal.address, takeover_seconds=20)


@pytest.mark.parametrize("mishap", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_turns_keep_their_order_over_the_loss_of_a_worker_and_starve_nobody(url, temporal, echo, mishap):
    cluster, texts = Cluster(url, temporal.address, takeover_seconds=4), ["One", "Hold", "Three", "Four", "Five"]
    ids = [cluster.submit(echo.agent, text, session="s", user="ana") for text in texts]
    with Worker(url, temporal.address, "--concurrency", 2, agent=echo.source) as lost:
        wait_for(lambda: len(echo.calls()) == 2)
        assert cluster.result(cluster.submit(echo.agent, "Alone")).text == "Alone"
        lost.process.send_signal(mishap)
        echo.gate.touch()

        async def finish():
            async with working(cluster, echo.agent):
                return await cluster.aresult(ids[-1])

        try:
            assert asyncio.run(finish()).text == "|".join(texts)
        finally:
            lost.process.kill()
    assert [text for text, _ in echo.calls()] == ["One", "Hold", "Alone", "Hold", "Three", "Four", "Five"]
    assert [run.run_id for run in Session("s", url).runs()] == ids


async def test_a_message_reaches_a_queued_run_and_a_late_one_starts_the_next_turn(cluster, url, echo):
    queued = await cluster.asubmit(echo.agent, "One")
    await asend(queued, "More", store=url)
    turn = await cluster.asubmit(echo.agent, "Hold", session="s", user="ana")
    with pytest.raises(ConfigError, match="another user"):
        await cluster.asubmit(echo.agent, "Mine", session="s", user="bo")
    with pytest.raises(RunBusy):
        await Session("s", url).adelete()
    async with working(cluster, echo.agent):
        assert (await cluster.aresult(queued)).text == "One|More"
        await asyncio.to_thread(wait_for, lambda: len(echo.calls()) == 2)
        await cluster.asend(turn, "Late")
        echo.gate.touch()
        result = await cluster.aresult(turn)
    assert (result.text, result.unread, result.follow_up.text) == ("Hold", ["Late"], "Hold|Late")
    with pytest.raises(RunEnded):
        await cluster.asend(turn, "Later")
    await cluster.acancel(await cluster.asubmit(echo.agent, "Never", session="s", user="ana"))
    await Session("s", url).adelete()
    assert [run.run_id for run in await cluster.store.runs()] == [queued]


async def test_a_turn_that_waits_for_a_person_steps_aside(cluster, tmp_path):
    def respond(request):
        last = request.messages[-1]
        return call("pay", log=str(tmp_path / "log"), seconds=0) if last.text == "Pay" else last.text

    agent = ReAct([clerk.pay], model=ScriptedModel(respond))
    paying, talking = [await cluster.asubmit(agent, text, session="s") for text in ("Pay", "Hello")]
    async with working(cluster, agent):
        assert (await cluster.aresult(talking)).text == "Hello"
        [request] = (await cluster.aresult(paying)).pending
        await cluster.aresume(paying, decisions={request.id: Deny("Too dear", by="sam")})
        assert "Too dear" in (await cluster.aresult(paying)).text


@pytest.mark.parametrize("pattern", [r"\d{16}", CARD])
async def test_no_match_of_redact_reaches_postgres_or_temporal(cluster, temporal, echo, tmp_path, pattern):
    script = ScriptedModel(
        lambda r: "Paid" if r.messages[-1].role == "tool" or len(r.messages) > 2 else call("pay", log="", seconds=0)
    )
    holding = replace(echo.agent, model=ScriptedModel(lambda _: asyncio.to_thread(wait_for, echo.gate.exists)))
    agent = FanOut([holding, ReAct([clerk.pay], model=script)], merge=" ".join, hooks=[Redact(pattern)])
    known = {"agent": agent} if pattern == CARD else {}
    for _ in range(2):
        await cluster.asubmit(agent, f"Pay {CARD}", run_id="a", metadata={"card": CARD})
    if known:
        with pytest.raises(ConfigError, match="agent="):
            await cluster.asend("a", CARD)
    await cluster.asend("a", f"It is {CARD}", **known)
    assert CARD not in repr(await cluster.store.entries(""))
    async with working(cluster, agent):
        while not (asked := [r for r in await cluster.store.read("a") if r.kind == "question"]):
            await asyncio.sleep(0.05)
        decision = Approve({"log": str(tmp_path / CARD), "seconds": 0}, by="sam")
        await cluster.aresume("a", decisions={asked[0].data["pending"]["id"]: decision}, **known)
        echo.gate.touch()
        workflow = await workflow_of(cluster, temporal, "a")
        assert await workflow.result() == "done"
    records = await cluster.store.read("a")
    assert [r.data["by"] for r in records if r.kind == "decision"] == ["sam"] and (tmp_path / "[redacted]").exists()
    history = b"".join(event.SerializeToString() for event in (await workflow.fetch_history()).events)
    assert b"sam" in history and CARD.encode() not in history and CARD not in repr(records)


def test_one_budget_holds_across_worker_processes(cluster, url, temporal, echo, capsys):
    flags = ["--agent", echo.source, "--store", url, "--temporal", temporal.address, "--json"]
    budget = Budget("acme", Limits(model_calls=6))
    with (
        Worker(url, temporal.address, "--concurrency", 2, agent=echo.source),
        Worker(url, temporal.address, "--concurrency", 2, agent=echo.source),
    ):
        ids = [cluster.submit(echo.agent, "Hold", budget=budget) for _ in range(10)]
        wait_for(lambda: len({process for _, process in echo.calls()}) == 2)
        echo.gate.touch()
        assert sorted(cluster.result(run_id).status for run_id in ids) == ["done"] * 6 + ["limit"] * 4
        assert len(echo.calls()) == 6
        turn = ["--session", "s", "--user", "ana", "--budget", "acme:model_calls=6", "--wait"]
        assert run_command(["submit", "One", *flags, *turn]) == 3
        stopped = json.loads(capsys.readouterr().out)["run_id"]
        assert run_command(["resume", stopped, "--store", url, "--budget", "acme:model_calls=7"]) == 0
        assert cluster.result(stopped).text == "One"
    assert [run.user for run in Session("s", url).runs()] == ["ana"]


async def test_a_second_submission_waits_for_a_slow_first_one(cluster, echo):
    async with await cluster.store.claim_for_cluster("a"):
        second = asyncio.create_task(cluster.asubmit(echo.agent, "One", run_id="a"))
        await asyncio.wait([second], timeout=1.5)
    assert await second == "a"
