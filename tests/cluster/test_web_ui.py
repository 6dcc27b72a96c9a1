from benchmarks.cluster import clerk
from benchmarks.cluster.servers import Worker
from patternry.cluster import Cluster
from patternry.web import create_app
from tests.web.rig import TOKEN, serving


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
