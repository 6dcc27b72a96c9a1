"""Starting, reading, watching and steering runs over HTTP."""

import asyncio
import base64
import threading
from dataclasses import dataclass

import pytest
import uvicorn
from fastapi import FastAPI

from patternry import Agent, Direct, FanOut, MemoryStore, Price, ReAct, ToolContext, tool
from patternry.core.types.model import ModelError
from patternry.testing import ScriptedModel, call
from patternry.web import create_app, feed
from tests.web.rig import TOKEN, Gate, serving, site, until

PNG = b"\x89PNG\r\n\x1a\n" + bytes(16)


def using(name, /, **arguments):
    """A model that makes one call, and then reports its result."""

    def respond(request):
        last = request.messages[-1]
        return f"Result: {last.text}" if last.role == "tool" else call(name, **arguments)

    return ScriptedModel(respond, price=Price(input=1, output=2))


def held(gate, reply="Done at last."):
    async def respond(request):
        await gate.hold()
        return reply

    return ScriptedModel(respond)


@pytest.fixture
def paid():
    return []


@pytest.fixture
def payer(paid):
    @tool(approval=True)
    def pay(amount: int) -> str:
        """Pay."""
        paid.append(amount)
        return "paid"

    return ReAct([pay], name="payer", model=using("pay", amount=5))


def decide(client, run_id, request, decision):
    return client.post(f"/api/runs/{run_id}/resume", json={"decisions": {request["id"]: decision}})


def test_each_step_has_its_exact_input_output_and_cost(tmp_path):
    model = using("calculator", expression="6 * 7")
    with site(tmp_path, models={"m": model}) as client:
        run_id = client.start("assistant", "Six sevens?", limits={"usd": 1, "per_tool": {"calculator": 2}})
        run = client.settled(run_id)
        _, used, answered = (client.ok("GET", f"/api/runs/{run_id}/steps/{row['key']}") for row in run["steps"][1:])
        root = client.ok("GET", f"/api/runs/{run_id}/steps/root")
        assert client.get(f"/api/runs/{run_id}/steps/99").status_code == 404
    assert (run["status"], run["text"], run["limits"]) == ("done", "Result: 42", {"model_calls": 10, "usd": 1})
    assert run["per_tool"] == [{"tool": "calculator", "calls": 1, "limit": 2}]
    assert (used["input"], used["output"]) == ({"expression": "6 * 7"}, "42")
    assert [message.get("text", "") for message in answered["messages"]] == [m.text for m in model.requests[1].messages]
    usage = answered["usage"]
    assert usage["usd"] == pytest.approx((usage["input_tokens"] + 2 * usage["output_tokens"]) / 1e6)
    assert (root["input"], root["usage"]["model_calls"]) == ("Six sevens?", 2)


def test_images_and_history_reach_the_model(tmp_path):
    model, url = ScriptedModel(["Seen."]), f"data:image/png;base64,{base64.b64encode(PNG).decode()}"
    with site(tmp_path, models={"m": model}) as client:
        history = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
        client.settled(client.start({"pattern": "direct"}, "This?", images=[url], history=history))
    sent = model.requests[0].messages
    assert ([message.text for message in sent], sent[-1].images[0].url) == (["Hi", "Hello", "This?"], url)


def test_the_same_id_twice_is_one_run(tmp_path):
    with site(tmp_path, models={"m": ScriptedModel(["Once."])}) as client:
        client.settled(client.start("assistant", run_id="order-7"))
        assert client.settled(client.start("assistant", run_id="order-7"))["text"] == "Once."
        assert (
            client.post("/api/runs", json={"agent": "assistant", "task": "Other", "run_id": "order-7"}).status_code
            == 422
        )


@pytest.mark.parametrize("in_memory", [False, True])
def test_runs_started_elsewhere_are_listed_searched_and_deleted(tmp_path, in_memory):
    store = MemoryStore() if in_memory else tmp_path / "runs.db"
    agent = Direct(model=ScriptedModel(lambda request: "Fine."))
    for number in range(5):
        agent.run(f"Task {number} at 100%", store=store, run_id=f"batch/{number} é?")
    with serving(create_app(token=TOKEN, store=store, folder=tmp_path)) as client:

        def tasks(**filters):
            return [int(run["task"].split()[1]) for run in client.ok("GET", "/api/runs", params=filters)]

        first = client.ok("GET", "/api/runs", params={"limit": 2})
        assert (tasks(limit=2), tasks(before=first[-1]["started"])) == ([4, 3], [2, 1, 0])
        assert (tasks(search="TASK 2"), tasks(search="%%"), tasks(status="failed")) == ([2], [], [])
        assert client.settled("batch/3 é?")["text"] == "Fine."
        client.ok("DELETE", "/api/runs/batch%2F3%20%C3%A9%3F")
        assert tasks() == [4, 2, 1, 0]


def test_events_pick_up_after_a_reconnect(tmp_path):
    gate = Gate()
    with site(tmp_path, models={"m": held(gate, "One two three.")}) as client:
        run_id = client.start("assistant")
        first = client.events(run_id)
        before = [next(first), next(first)]
        first.close()
        gate.open()
        after = list(client.events(run_id, before[-1][0]))
        assert [event for _, event in before + after] == [event for _, event in client.events(run_id)]
        assert next(client.events(run_id, "from-another-server"))[1] == {"kind": "reset"}
    assert [event["text"] for _, event in after if event["kind"] == "text"] == ["One ", "two ", "three."]
    assert after[-1][1]["result"]["text"] == "One two three."


def test_a_watcher_who_missed_too_much_is_told_to_reset(tmp_path, monkeypatch):
    monkeypatch.setattr(feed, "MAX_BYTES", 2000)
    with site(tmp_path, models={"m": ScriptedModel(["word " * 200])}) as client:
        run_id = client.start("assistant")
        client.settled(run_id)
        kinds = [event["kind"] for _, event in client.events(run_id)]
    assert (kinds[0], kinds[-1], len(kinds) < 20) == ("reset", "result", True)


def test_a_run_in_another_process_is_followed_through_the_store(tmp_path):
    gate = Gate()
    options = {"store": tmp_path / "runs.db", "run_id": "theirs"}
    other = threading.Thread(target=Direct(model=held(gate)).run, args=("Go",), kwargs=options)
    other.start()
    with site(tmp_path) as client:
        gate.wait()
        events = client.events("theirs")
        assert next(events)[1]["data"]["active"]
        assert client.post("/api/runs/theirs/cancel").status_code == 409
        gate.open()
        assert list(events)[-1][1]["result"]["text"] == "Done at last."
    other.join()


@pytest.mark.parametrize(("decision", "amounts", "heard"), [(True, [5], "paid"), ("Too dear", [], "Too dear")])
def test_the_inbox_shows_exact_arguments_and_takes_one_decision(tmp_path, payer, paid, decision, amounts, heard):
    with site(tmp_path, agents={"payer": payer}) as client:
        run_id = client.start("payer")
        assert client.settled(run_id)["status"] == "waiting"
        [entry] = client.ok("GET", "/api/inbox")
        assert (entry["run_id"], entry["pending"]["arguments"]) == (run_id, {"amount": 5})
        assert decide(client, run_id, {"id": "other"}, True).status_code == 422
        assert decide(client, run_id, entry["pending"], decision).is_success
        assert heard in client.settled(run_id)["text"]
        assert decide(client, run_id, entry["pending"], False).is_client_error
        assert decide(client, run_id, entry["pending"], decision).is_success
        assert (client.settled(run_id)["status"], client.ok("GET", "/api/inbox")) == ("done", [])
    assert paid == amounts


def test_a_decision_is_kept_while_other_branches_work_and_over_a_restart(tmp_path, payer, paid):
    gate = Gate()
    agents = {"both": FanOut([payer, Direct(model=held(gate))], model=ScriptedModel(lambda request: "Merged."))}
    with site(tmp_path, agents=agents) as client:
        run_id = client.start("both")
        [entry] = until(lambda: client.ok("GET", "/api/inbox"))
        assert decide(client, run_id, entry["pending"], True).json()["status"] == "running"
        assert client.ok("GET", "/api/inbox") == []
    gate.open()
    with site(tmp_path, agents=agents) as client:
        assert (client.settled(run_id)["status"], paid) == ("done", [5])
    assert not list((tmp_path / "in-flight").iterdir())


def test_a_restart_with_less_room_takes_runs_up_in_turn(tmp_path):
    gate = Gate()
    with site(tmp_path, models={"m": held(gate)}) as client:
        runs = [client.start("assistant") for _ in range(2)]
    gate.open()
    with site(tmp_path, models={"m": held(gate)}, max_runs=1) as client:
        assert [client.settled(run_id)["text"] for run_id in runs] == ["Done at last."] * 2


def test_a_run_from_python_goes_on_only_if_the_server_has_its_agent(tmp_path, payer, paid):
    waiting = payer.run("Pay", store=tmp_path / "runs.db")
    with site(tmp_path) as client:
        refused = decide(client, waiting.run_id, {"id": waiting.pending[0].id}, True)
        assert (refused.status_code, "--agent" in refused.text, paid) == (409, True, [])
    with site(tmp_path, agents={"any": payer}) as client:
        decide(client, waiting.run_id, {"id": waiting.pending[0].id}, True)
        assert (client.settled(waiting.run_id)["status"], paid) == ("done", [5])


def test_cancel_and_resume(tmp_path):
    gate = Gate()
    with site(tmp_path, models={"m": held(gate)}, max_runs=1) as client:
        run_id = client.start("assistant")
        gate.wait()
        crowded = client.post("/api/runs", json={"agent": "assistant", "task": "Me too"})
        assert (crowded.status_code, crowded.headers["retry-after"]) == (429, "2")
        assert client.delete(f"/api/runs/{run_id}").status_code == 409
        assert client.ok("POST", f"/api/runs/{run_id}/cancel")["status"] == "cancelled"
        gate.open()
        client.ok("POST", f"/api/runs/{run_id}/resume")
        assert client.settled(run_id)["text"] == "Done at last."


def test_cancelling_a_waiting_run_empties_the_inbox(tmp_path, payer):
    with site(tmp_path, agents={"payer": payer}) as client:
        run_id = client.settled(client.start("payer"))["run_id"]
        assert client.ok("POST", f"/api/runs/{run_id}/cancel")["status"] == "cancelled"
        assert client.ok("GET", "/api/inbox") == []


def test_a_limit_can_be_raised_and_a_failure_tried_again(tmp_path):
    model = ScriptedModel([ModelError("The key is wrong."), "Better."])
    with site(tmp_path, models={"m": model}) as client:
        run_id = client.start("assistant", limits={"model_calls": 0})
        assert client.settled(run_id)["status"] == "limit"
        client.ok("POST", f"/api/runs/{run_id}/resume", {"limits": {"model_calls": 5}})
        failed = client.settled(run_id)
        assert (failed["status"], "The key is wrong." in failed["reason"]) == ("failed", True)
        client.ok("POST", f"/api/runs/{run_id}/resume")
        assert client.settled(run_id)["text"] == "Better."


def test_a_run_goes_on_with_its_edited_agent(tmp_path):
    def count_to_three(request):
        done = sum(message.role == "tool" for message in request.messages)
        return call("calculator", expression=f"{done} + 1") if request.tools and done < 3 else f"Reached {done}."

    with site(tmp_path, models={"m": ScriptedModel(count_to_three)}) as client:
        client.ok("PUT", "/api/agents/counter", {"pattern": "react", "tools": ["calculator"], "max_steps": 2})
        run = client.settled(client.start("counter"))
        client.ok("PUT", "/api/agents/counter", {"pattern": "react", "tools": ["calculator"], "max_steps": 9})
        client.ok("POST", f"/api/runs/{run['run_id']}/resume", {"agent": "counter"})
        assert (run["status"], client.settled(run["run_id"])["text"]) == ("limit", "Reached 3.")


def test_a_fork_keeps_earlier_steps_and_can_change_the_model(tmp_path):
    other = ScriptedModel(["Another view."])
    with site(tmp_path, models={"m": using("calculator", expression="1 + 1"), "other": other}) as client:
        run = client.settled(client.start("assistant"))
        at = run["steps"][-1]["key"]
        fork = client.ok("POST", f"/api/runs/{run['run_id']}/fork", {"at": at, "model": "other"})
        assert client.settled(fork["run_id"])["text"] == "Another view."
        assert client.run(run["run_id"])["text"] == "Result: 2"
        assert client.post(f"/api/runs/{run['run_id']}/fork", json={"at": "77"}).status_code == 422
    assert (fork["forked_from"], other.requests[0].messages[-1].text) == ({"run": run["run_id"], "at": at}, "2")


def test_parallel_steps_overlap_and_a_wait_takes_no_room(tmp_path):
    @dataclass(frozen=True, kw_only=True)
    class Pair(Agent):
        async def solve(self, task, ctx):
            await ctx.ask_human("Ready?")
            await ctx.gather(ctx.ask("a"), ctx.ask("b"))
            return (await ctx.ask("c")).text

    async def slowly(request):
        while len(model.requests) < 2:
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.05)
        return "Yes."

    model = ScriptedModel(slowly)
    with site(tmp_path, agents={"pair": Pair(model=model)}) as client:
        run = client.settled(client.start("pair"))
        decide(client, run["run_id"], run["pending"][0], "Go")
        run = client.settled(run["run_id"])
    a, b, c = ((row["start"], row["start"] + row["seconds"]) for row in run["steps"] if row["kind"] == "model")
    assert max(a[0], b[0]) < min(a[1], b[1])
    assert max(a[1], b[1]) - 0.01 <= c[0] < c[1] <= run["seconds"] + 0.01


def test_workspace_files_are_downloads_and_stay_inside_it(tmp_path):
    (tmp_path / "private.txt").write_text("private")

    def build(context: ToolContext) -> str:
        """Build."""
        (context.workspace / "site").mkdir()
        (context.workspace / "site" / "é.html").write_text("<b>Hi</b>")
        (context.workspace / ".env").write_text("private")
        (context.workspace / "link.txt").symlink_to(tmp_path / "private.txt")
        return "built"

    with site(tmp_path, agents={"builder": ReAct([build], model=using("build"))}) as client:
        path = f"/api/runs/{client.settled(client.start('builder'))['run_id']}"
        assert [file["path"] for file in client.ok("GET", f"{path}/files")["files"]] == ["site/é.html"]
        page = client.get(f"{path}/file", params={"path": "site/é.html"})
        assert (page.text, page.headers["content-type"]) == ("<b>Hi</b>", "application/octet-stream")
        for name in (".env", "link.txt", "../../private.txt", str(tmp_path / "private.txt"), "site", "a\0b"):
            assert client.get(f"{path}/file", params={"path": name}).status_code == 404


def plain_server(app):
    return uvicorn.Server(uvicorn.Config(app, log_level="warning"))


@pytest.mark.parametrize(("shares_lifespan", "status"), [(True, "done"), (False, "cancelled")])
def test_a_mounted_apps_runs_outlive_a_shutdown_if_it_shares_the_lifespan(tmp_path, shares_lifespan, status):
    gate = Gate()

    def host():
        ours = create_app(token=TOKEN, store=tmp_path / "runs.db", models={"m": held(gate)})
        theirs = FastAPI(lifespan=ours.router.lifespan_context if shares_lifespan else None)
        theirs.mount("/", ours)
        return serving(theirs, server=plain_server)

    with host() as client:
        run_id = client.start("assistant")
        gate.wait()
    gate.open()
    with host() as client:
        assert client.settled(run_id)["status"] == status


def test_the_app_can_be_mounted_and_gives_runs_their_deps(tmp_path):
    def greet(context: ToolContext) -> str:
        """Greet."""
        return context.deps

    settings = {"models": {"m": using("greet")}, "tools": {"greeting": greet}, "deps": "Hello"}
    host = FastAPI()
    host.mount("/agents", create_app(token=TOKEN, store=tmp_path / "runs.db", **settings))
    with serving(host, server=plain_server) as client:
        client.base_url = f"{client.url}/agents"
        assert client.settled(client.start({"pattern": "react", "tools": ["greeting"]}))["text"] == "Result: Hello"
        assert client.get("/api/runs", headers={"authorization": ""}).status_code == 401
        assert client.get("/static/js/main.js", headers={"authorization": ""}).status_code == 200
