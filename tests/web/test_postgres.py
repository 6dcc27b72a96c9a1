"""The server over Postgres."""

from benchmarks.cluster.servers import Postgres, find
from patternry.stores.postgres import open_store
from patternry.testing import ScriptedModel, call
from patternry.web import create_app
from tests.support import program
from tests.web.rig import TOKEN, Gate, serving


def test_approve_restart_search_fork_and_delete(tmp_path):
    program(find("initdb") or "initdb")
    gate = Gate()

    async def respond(request):
        if request.messages[-1].role != "tool":
            return call("write_file", path="note.txt", content="Hello")
        await gate.hold()
        return "Written."

    with Postgres(fsync=False) as postgres:
        settings = {
            "token": TOKEN,
            "store": postgres.url(),
            "folder": tmp_path,
            "models": {"m": ScriptedModel(respond)},
        }
        with serving(create_app(**settings)) as client:
            run_id = client.start({"pattern": "react", "tools": [{"tool": "files", "approval": True}]}, "Take a note")
            client.settled(run_id)
            [entry] = client.ok("GET", "/api/inbox")
            client.ok("POST", f"/api/runs/{run_id}/resume", {"decisions": {entry["pending"]["id"]: True}})
            gate.wait()
        gate.open()
        with serving(create_app(**settings)) as client:
            run = client.settled(run_id)
            assert (run["text"], run["usage"]["tool_calls"]) == ("Written.", 1)
            assert client.get(f"/api/runs/{run_id}/file", params={"path": "note.txt"}).text == "Hello"
            fork = client.ok("POST", f"/api/runs/{run_id}/fork", {"at": run["steps"][-1]["key"]})["run_id"]
            assert client.settled(fork)["text"] == "Written."
            client.ok("DELETE", f"/api/runs/{run_id}")
            assert [found["run_id"] for found in client.ok("GET", "/api/runs", params={"search": "NOTE take"})] == [
                fork
            ]
        open_store(postgres.url()).close()
