import asyncio

from benchmarks.cluster import clerk
from benchmarks.cluster.servers import Worker
from patternry import Budget, Limits
from patternry.agentfile import Policy
from patternry.cluster import Cluster
from patternry.testing import ScriptedModel
from patternry.web import create_app
from tests.web.rig import TOKEN, chromium, serving, until
from tests.web.test_agui import Thread
from tests.web.test_page_chat import say


def test_the_web_server_steers_runs_that_workers_do(url, temporal, tmp_path):
    cluster, log = Cluster(url, temporal.address), tmp_path / "calls.jsonl"
    paying, cancelled = (cluster.submit(clerk.agent, clerk.task(log, pays=True)) for _ in range(2))
    with serving(create_app(token=TOKEN, store=url, folder=tmp_path, agents={"clerk": clerk.agent})) as web:
        assert web.run(paying)["active"], "a queued run must not look abandoned"
        assert web.ok("POST", f"/api/runs/{cancelled}/cancel")["status"] == "cancelled"
        with Worker(url, temporal.address) as worker:
            assert web.settled(paying)["status"] == "waiting"
            [entry] = web.ok("GET", "/api/inbox")
            web.ok("POST", f"/api/runs/{paying}/resume", {"decisions": {entry["pending"]["id"]: True}})
            assert web.settled(paying)["text"] == "0 1 paid"
        assert {(entry["run"], entry["pid"]) for entry in clerk.entries(log)} == {(paying, worker.process.pid)}
        fork = web.ok("POST", f"/api/runs/{paying}/fork", {"at": "3"})["run_id"]
        assert web.settled(fork)["status"] == "waiting"


def test_with_temporal_new_runs_and_turns_go_to_the_workers(url, temporal, tmp_path):
    log = tmp_path / "calls.jsonl"
    app = create_app(token=TOKEN, store=url, folder=tmp_path, agents={"clerk": clerk.agent}, temporal=temporal.address)
    with serving(app) as web:
        turn = {"agent": "clerk", "task": clerk.task(log, pays=True), "session": "s"}
        refused = web.post("/api/runs", json=turn)
        assert (refused.status_code, web.ok("GET", "/api/runs")) == (409, []) and "patternry worker" in refused.text
        with Worker(url, temporal.address) as worker:
            until(lambda: web.post("/api/runs", json=turn | {"task": clerk.task(log)}).is_success)
            with chromium() as browser:
                page = browser.new_page()
                page.set_default_timeout(60_000)
                page.goto(f"{web.url}/#token={TOKEN}")
                page.get_by_role("link", name="Chat", exact=True).click()
                page.get_by_label("Agent", exact=True).select_option("clerk")
                say(page, turn["task"])
                page.get_by_role("button", name="Approve", exact=True).click()
                page.get_by_text("0 1 paid").wait_for()

            thread = Thread(web, "clerk").say(clerk.task(log, steps=1, pays=True))
            assert thread.answer(thread.run().outcome.interrupts[0], {"approved": True}).result == "0 paid"
            assert [entry[1] for entry in thread.shown if entry[0] == "tool"] == ["0", "paid"]
        assert {entry["pid"] for entry in clerk.entries(log)} == {worker.process.pid}


def test_a_saved_agent_runs_on_a_worker_as_it_was_last_saved_and_within_that_workers_offer(url, temporal, tmp_path):
    def hosted(request):
        return " ".join(message.text for message in request.messages)

    unused, budget = ScriptedModel([]), Budget("site", Limits(model_calls=2))
    policy, stop = Policy(models={"m": ScriptedModel(hosted)}, tools=["clock"]), asyncio.Event()
    app = create_app(
        token=TOKEN, store=url, folder=tmp_path, models={"m": unused}, temporal=temporal.address, budget=budget
    )

    def use():
        with serving(app) as web:
            until(lambda: web.post("/api/runs", json={"agent": "assistant", "task": "Hi.", "run_id": "a"}).is_success)
            assert "Not allowed here" in web.settled("a")["reason"]
            answers = []
            for word in ("Old.", "New.", "Spent."):
                web.ok("PUT", "/api/agents/echo", {"pattern": "direct", "instructions": word})
                answers.append(web.settled(web.start("echo", "Hi.", session="s")))
            assert [run["text"] for run in answers[:2]] == ["Old. Hi.", "New. Hi. Old. Hi. Hi."]
            assert (answers[2]["status"], unused.requests) == ("limit", [])
            own = {"agent": "echo", "task": "Hi.", "budget": {"name": "own", "limits": {}}}
            assert web.post("/api/runs", json=own).status_code == 422

    async def both():
        working = asyncio.create_task(Cluster(url, temporal.address).awork(policy, stop=stop))
        try:
            await asyncio.to_thread(use)
        finally:
            stop.set()
            await working

    asyncio.run(both())
