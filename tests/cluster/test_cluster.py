import asyncio
import json
import signal
from contextlib import ExitStack, asynccontextmanager
from dataclasses import replace

import pytest
from temporalio.client import Client

from benchmarks.cluster import clerk
from benchmarks.cluster.chaos import Storm
from benchmarks.cluster.servers import AGENT, Worker, free_port, wait_for
from patternry import ConfigError, Direct, FanOut, Limits, ModelError, PatternryError, ReAct, Task, ToolContext
from patternry.cli.app import run_command
from patternry.cluster import Cluster
from patternry.evals import Case, acompare
from patternry.stores.postgres import PostgresStore
from patternry.testing import FakeProvider, ScriptedModel, call


@pytest.fixture
def cluster(url, temporal):
    return Cluster(url, temporal.address, takeover_seconds=20)


@pytest.fixture
def log(tmp_path):
    return tmp_path / "calls.jsonl"


@pytest.fixture
def gate(tmp_path):
    return tmp_path / "gate"


@pytest.fixture
def cli(url, capsys):
    def run(*words, code=0):
        ended = run_command([*map(str, words), "--store", url])
        out, err = capsys.readouterr()
        assert ended == code, err
        return out.strip() or err

    return run


@asynccontextmanager
async def working(cluster, agent=clerk.agent, **options):
    stop = asyncio.Event()
    worker = asyncio.create_task(cluster.awork(agent, stop=stop, **options))
    try:
        yield
    finally:
        stop.set()
        await worker


def events(log):
    return [f"{entry['event']} {entry['step']}" for entry in clerk.entries(log)]


async def logged(log, event, times=1):
    await asyncio.to_thread(wait_for, lambda: events(log).count(event) >= times)


async def workflow_of(cluster, temporal, run_id):
    client = await Client.connect(temporal.address)
    return client.get_workflow_handle(f"patternry/{await cluster.store.identity()}/{run_id}")


def test_the_command_line_and_a_decision_made_while_no_worker_lives(cluster, url, temporal, cli, log):
    task = clerk.task(log, pays=True)
    yes, no = (cli("submit", task, "--agent", AGENT, "--temporal", temporal.address) for _ in range(2))
    assert [run["status"] for run in json.loads(cli("runs", "--json"))] == ["running", "running"]
    with Worker(url, temporal.address):
        assert [cluster.result(run_id).status for run_id in (yes, no)] == ["waiting", "waiting"]
    cli("approve", yes)
    cli("deny", no, "--reason", "Too dear")
    assert "already decided" in cli("deny", yes, *cluster_decisions(cluster, yes), code=2)
    assert "start pay" not in events(log)
    with Worker(url, temporal.address):
        assert [cluster.result(run_id).text for run_id in (yes, no)] == ["0 1 paid", "0 1 denied"]
        assert cli("submit", clerk.task(log), "--agent", AGENT, "--temporal", temporal.address, "--wait") == "0 1"
    assert events(log).count("start pay") == 1
    assert json.loads(cli("show", yes, "--json"))["text"] == cli("replay", yes) == "0 1 paid"


def cluster_decisions(cluster, run_id):
    return [record.key for record in asyncio.run(cluster.store.read(run_id)) if record.kind == "decision"]


def test_sigterm_lets_the_call_in_flight_finish_and_hands_the_run_over(cluster, url, temporal, log, gate):
    run_id = cluster.submit(clerk.agent, clerk.task(log, steps=1, pays=True, hold=str(gate)))
    with Worker(url, temporal.address) as worker:
        wait_for(lambda: events(log))
        worker.process.send_signal(signal.SIGTERM)
        wait_for(lambda: "Stopping" in worker.log())
        gate.touch()
        assert worker.process.wait(60) == 0
    assert asyncio.run(cluster.store.summary(run_id)).status == "running"

    async def finish():
        async with working(cluster):
            return await cluster.aresult(run_id)

    assert asyncio.run(finish()).status == "waiting"
    assert events(log) == ["start 0", "end 0"]


async def test_a_call_that_outlasts_the_drain_runs_again_with_the_same_key(cluster, log, gate):
    run_id = await cluster.asubmit(clerk.agent, clerk.task(log, hold=str(gate)))
    async with working(cluster, drain_seconds=0.1):
        await logged(log, "start 1")
    gate.touch()
    async with working(cluster):
        assert (await cluster.aresult(run_id)).text == "0 1"
    assert events(log) == ["start 0", "end 0", "start 1", "cancelled 1", "start 1", "end 1"]
    assert len({entry["key"] for entry in clerk.entries(log)}) == 2


async def test_waiting_runs_hold_no_worker_and_prompts_stay_out_of_temporal(cluster, temporal, log):
    async with working(cluster, concurrency=1):
        ids = [await cluster.asubmit(clerk.agent, clerk.task(log, steps=0, pays=True)) for _ in range(5)]
        results = [await cluster.aresult(run_id) for run_id in ids]
        assert {result.status for result in results} == {"waiting"}
        await cluster.aresume(ids[0], decisions={results[0].pending[0].id: True})
        await cluster.acancel(ids[1])
        workflows = [await workflow_of(cluster, temporal, run_id) for run_id in ids[:2]]
        assert [await workflow.result() for workflow in workflows] == ["done", "cancelled"]
    history = b"".join(event.SerializeToString() for event in (await workflows[0].fetch_history()).events)
    assert ids[0].encode() in history and log.name.encode() not in history


async def test_cancelling_stops_the_call_in_flight_and_the_run_can_go_on_later(cluster, log, gate):
    async with working(cluster):
        run_id = await cluster.asubmit(clerk.agent, clerk.task(log, hold=str(gate)))
        await logged(log, "start 1")
        await cluster.acancel(run_id)
        assert (await cluster.aresult(run_id)).status == "cancelled"
        await logged(log, "cancelled 1")
        gate.touch()
        await cluster.aresume(run_id)
        assert (await cluster.aresult(run_id)).text == "0 1"
    assert events(log).count("start 0") == 1


async def test_a_decision_given_while_another_branch_works_is_kept(cluster, log, gate):
    def branch(tool, **arguments):
        script = ScriptedModel(lambda r: r.messages[-1].text if len(r.messages) > 1 else call(tool.name, **arguments))
        return ReAct([tool], model=script, name=tool.name)

    slow = branch(clerk.count, step=3, log=str(log), seconds=0, hold=str(gate))
    agent = FanOut([slow, branch(clerk.pay, log=str(log), seconds=0)], model=ScriptedModel(["Merged"]))
    async with working(cluster, agent):
        run_id = await cluster.asubmit(agent, "Go")
        while not (asked := [r for r in await cluster.store.read(run_id) if r.kind == "question"]):
            await asyncio.sleep(0.05)
        await cluster.aresume(run_id, decisions={asked[0].data["pending"]["id"]: True})
        gate.touch()
        await logged(log, "end pay")
        assert (await cluster.aresult(run_id)).status == "done"
    assert sorted(events(log)) == ["end 3", "end pay", "start 3", "start pay"]


async def test_a_failure_or_a_limit_is_a_result_and_can_be_resumed(cluster, log):
    flaky = Direct(name="flaky", model=ScriptedModel([ModelError("No credit"), "Hello"]))
    async with working(cluster, flaky), working(cluster):
        failing = await cluster.asubmit(flaky, "Go")
        limited = await cluster.asubmit(clerk.agent, clerk.task(log), limits=Limits(tool_calls=1))
        assert "No credit" in (await cluster.aresult(failing)).reason
        assert (await cluster.aresult(limited)).status == "limit"
        await cluster.aresume(failing)
        await cluster.aresume(limited, limits=Limits(tool_calls=5))
        assert [(await cluster.aresult(run_id)).text for run_id in (failing, limited)] == ["Hello", "0 1"]


async def test_a_run_outlives_its_workflow_and_a_wrong_release_of_its_agent(cluster, temporal, log):
    run_id = await cluster.asubmit(clerk.agent, clerk.task(log, pays=True))
    await (await workflow_of(cluster, temporal, run_id)).terminate()
    await cluster.aresume(run_id)
    async with working(cluster):
        [request] = (await cluster.aresult(run_id)).pending
    await cluster.aresume(run_id, decisions={request.id: True})
    async with working(cluster, replace(clerk.agent, tools=[clerk.count])):
        assert "differs from the recorded run" in (await cluster.aresult(run_id)).reason
    await cluster.aresume(run_id)
    async with working(cluster):
        assert (await cluster.aresult(run_id)).text == "0 1 paid"
    assert len(events(log)) == 6


async def test_a_run_that_keeps_being_cut_off_is_given_up(cluster, log, gate, monkeypatch):
    monkeypatch.setattr("patternry.cluster.stretch._MAX_FRUITLESS", 2)
    run_id = await cluster.asubmit(clerk.agent, clerk.task(log, steps=1, hold=str(gate)))
    for times in (1, 2, 3):
        async with working(cluster, drain_seconds=0):
            await logged(log, "start 0", times)
    async with working(cluster):
        assert "cut off 2 times" in (await cluster.aresult(run_id)).reason


async def test_tools_get_the_workers_deps_and_the_shared_folder(url, temporal, tmp_path):
    def save(context: ToolContext) -> None:
        (context.workspace / "note").write_text(context.deps)

    cluster = Cluster(PostgresStore(url, folder=tmp_path), temporal.address, namespace="other", queue="notes")
    agent = ReAct([save], model=ScriptedModel([call("save"), "Saved"]))
    async with working(cluster, agent, deps="from the worker"):
        await cluster.aresult(await cluster.asubmit(agent, "Go", run_id="a"))
    assert (tmp_path / "workspaces/a/note").read_text() == "from the worker"


async def test_a_worker_needs_no_copy_of_a_tasks_file(cluster, tmp_path):
    (path := tmp_path / "log.txt").write_text("berth 7" + " " * 3_000_000)  # more than Temporal takes in a payload
    agent = Direct(model=ScriptedModel(lambda request: request.messages[-1].text[:29]))
    run_id = await cluster.asubmit(agent, Task("Where?", files=[path]))
    path.unlink()
    async with working(cluster, agent):
        assert (await cluster.aresult(run_id)).text == '<file name="log.txt">\nberth 7'


async def test_the_same_id_twice_is_one_run(cluster, log):
    ids = await asyncio.gather(*(cluster.asubmit(clerk.agent, clerk.task(log), run_id="🚲 1") for _ in range(2)))
    with pytest.raises(TimeoutError, match="worker"):
        await cluster.aresult(ids[0], timeout=0)
    with pytest.raises(ConfigError, match="another task"):
        await cluster.asubmit(clerk.agent, "Something else", run_id=ids[0])
    async with working(cluster), working(cluster, replace(clerk.agent, name="another", model=ScriptedModel([]))):
        await cluster.aresult(ids[0])
        await cluster.asubmit(clerk.agent, clerk.task(log), run_id=ids[0])
        assert (await cluster.aresult(ids[1])).text == "0 1"
    assert len(events(log)) == 4


async def test_compare_runs_on_the_workers(cluster, temporal, cli, log, tmp_path):
    data, wrong = tmp_path / "cases.jsonl", tmp_path / "wrong.toml"
    tasks = [clerk.task(log, steps=steps) for steps in (2, 3)]
    data.write_text("".join(json.dumps({"task": task, "answer": clerk.answer(task)}) + "\n" for task in tasks))
    wrong.write_text('pattern = "direct"\nname = "wrong"\nmodel = "openai:never-called-here"')
    words = ["compare", data, "--agent", AGENT, "--agent", wrong, "--temporal", temporal.address, "--scorer", "exact"]
    words += ["--out", tmp_path / "out", "--json"]
    assert "No worker takes" in await asyncio.to_thread(cli, *words, code=2)
    async with working(cluster), working(cluster, Direct(name="wrong", model=ScriptedModel(lambda _: "No idea"))):
        for agent in (clerk.agent, Direct(name="wrong")):
            await cluster.aresult(await cluster.asubmit(agent, clerk.task(log)))
        report = json.loads(await asyncio.to_thread(cli, *words))
    assert {row["name"]: (row["correct"], row["model_calls"]) for row in report["candidates"]} == {
        "clerk": (2, 7),
        "wrong": (0, 2),
    }
    assert len(await cluster.store.runs()) == 2 + 4


async def test_workers_take_a_comparisons_models_tools_and_prices(cluster, monkeypatch):
    def respond(request):
        return "yes" if [tool.name for tool in request.tools] == ["calculator"] else "no"

    agent, cases = ReAct(name="desk", model=ScriptedModel([])), [Case("Any tools?", "yes", earlier=["Hello"])]
    options = {"models": "openai:a,openai:b", "price": {"a": (9, 9), "b": (1, 1)}, "limits": Limits(usd=1)}
    with FakeProvider(respond) as provider:
        monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
        async with working(cluster, agent):
            await cluster.aresult(await cluster.asubmit(agent, "Are you there?"))
            report = await acompare(cases, [agent], cluster=cluster, tools="calculator", **options)
            with pytest.raises(ConfigError, match="worker's agent file"):
                await acompare(cases, [agent], cluster=cluster, tools="code")
            asked = await cluster.asubmit(agent, "Go", metadata={"compare_variant": {"tools": ["code"]}})
            assert "accepts only" in (await cluster.aresult(asked)).reason
    assert [(row.correct, row.model_calls) for row in report.candidates] == [(1, 2), (1, 2)]
    assert (report.cost_unit, report.recommended) == ("usd", "desk@openai:b")
    assert set().union(*(run.usage.by_model for run in await cluster.store.runs())) >= {"a", "b"}


async def test_one_budget_holds_across_the_workers(cluster, tmp_path):
    def respond(request):
        is_dear = request.messages[0].text == "3" and len(request.messages) < 12
        return call("think", thought=str(len(request.messages))) if is_dear else "yes"

    agent = ReAct(name="desk", tools=["think"], model=ScriptedModel(respond))
    cases, options = [(str(n), "yes") for n in range(6)], {"cluster": cluster, "folder": tmp_path}
    async with working(cluster, agent):
        await cluster.aresult(await cluster.asubmit(agent, "Are you there?"))
        short = await acompare(cases, [agent], limits=Limits(model_calls=5), **options)
        assert (short.status, short["desk"].correct) == ("limit", short["desk"].runs)
        assert 0 < short.spent.model_calls == len(agent.model.requests) - 1 <= 5
        whole = await acompare(cases, [agent], limits=Limits(model_calls=40), fresh=True, **options)
    assert (whole.status, whole["desk"].model_calls, whole["desk"].limited) == ("done", 12, 0)
    assert whole.spent.model_calls > 12, "no run outgrew its portion, so nothing was shown"


async def test_a_comparison_that_stops_leaves_no_run_going(cluster, log, gate):
    async with working(cluster, drain_seconds=0):
        await cluster.aresult(await cluster.asubmit(clerk.agent, clerk.task(log, steps=1), run_id="first"))
        cases = [(clerk.task(log, hold=str(gate)), "0 1"), (clerk.task(log, steps=0, pays=True), "paid")]
        comparing = asyncio.create_task(acompare(cases, [clerk.agent], cluster=cluster))
        await logged(log, "start 1")
        comparing.cancel()
        await asyncio.wait([comparing])
    assert [run.status for run in await cluster.store.runs() if run.run_id != "first"] == ["cancelled"] * 2


def test_wrong_settings_say_what_to_do_and_record_nothing(cluster, url, temporal, tmp_path):
    wrong = {
        "postgresql://": lambda: Cluster(tmp_path / "runs.db", temporal.address),
        "HOST:PORT": lambda: Cluster(url, f"http://{temporal.address}"),
        "Cannot reach Temporal": lambda: Cluster(url, f"127.0.0.1:{free_port()}").submit(clerk.agent, "Go"),
        "no namespace 'nope'": lambda: Cluster(url, temporal.address, namespace="nope").submit(clerk.agent, "Go"),
        "task is empty": lambda: cluster.submit(clerk.agent, " "),
        "concurrency": lambda: cluster.work(clerk.agent, concurrency=0),
        "no run 'gone'": lambda: cluster.resume("gone"),
    }
    for advice, attempt in wrong.items():
        with pytest.raises(PatternryError, match=advice):
            attempt()
    assert asyncio.run(cluster.store.runs()) == []


def test_runs_survive_kills_freezes_and_restarts(postgres, temporal, url):
    with ExitStack() as stack:
        workers = [stack.enter_context(Worker(url, temporal.address, "--concurrency", 4)) for _ in range(3)]
        storm = Storm(postgres, temporal, workers, runs=40, rounds=1, seed=1)
        results = asyncio.run(storm.run())
    assert list(storm.violations(results)) == []
    assert storm.repeats(), "no fault caught a call, so nothing was shown"
