"""Sessions, messages to a run, decisions and budgets over the HTTP API."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from patternry import Budget, Direct, FanOut, Limits, ReAct, Redact, Session, tool
from patternry.testing import ScriptedModel, call
from patternry.web import create_app
from tests.web.rig import TOKEN, Gate, serving, site, until

CARD = "4111111111111111"


def echo(gate=None, **settings):
    """It answers with all that the user has said."""

    async def respond(request):
        if gate and request.messages[-1].text.startswith("Hold"):
            await gate.hold()
        return "|".join(message.text for message in request.messages if message.role == "user")

    return Direct(model=ScriptedModel(respond), **settings)


@tool(approval=True)
def refund(cents: int, note: str = "") -> str:
    """Refund an order."""
    return f"Refunded {cents} {note}".strip()


def refunding(**settings):
    def respond(request):
        return request.messages[-1].text if request.messages[-1].role == "tool" else call("refund", cents=900)

    return ReAct([refund], model=ScriptedModel(respond), **settings)


def on_disk(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


def test_a_session_is_kept_listed_read_and_deleted(tmp_path):
    with site(tmp_path, agents={"echo": echo()}) as client:
        first = client.settled(client.start("echo", "One", session="desk/7", user="ana"))
        client.settled(client.start("echo", "Other", session="b", user="bo"))
        client.settled(client.start("echo", "Alone"))
    with site(tmp_path, agents={"echo": echo()}) as client:
        second = client.settled(client.start("echo", "Two", session="desk/7", user="ana"))
        assert (second["text"], second["session"], second["user"]) == ("One|Two", "desk/7", "ana")
        step = client.ok("GET", f"/api/runs/{second['run_id']}/steps/1")
        assert [message["text"] for message in step["messages"]] == ["One", "One", "Two"]
        assert [each["session"] for each in client.ok("GET", "/api/sessions")] == ["desk/7", "b"]
        assert [each["latest"]["task"] for each in client.ok("GET", "/api/sessions?user=bo")] == ["Other"]
        session = client.ok("GET", "/api/sessions/desk/7")
        assert [message["text"] for message in session["messages"]] == ["One", "One", "Two", "One|Two"]
        assert [run["run_id"] for run in session["runs"]] == [first["run_id"], second["run_id"]]
        assert session["usage"]["model_calls"] == 2
        client.ok("DELETE", "/api/sessions/desk/7?user=ana")
        assert [run["task"] for run in client.ok("GET", "/api/runs")] == ["Alone", "Other"]


def test_wrong_requests_are_refused_and_change_nothing(tmp_path):
    gate = Gate()
    with site(tmp_path, agents={"echo": echo(gate)}) as client:
        client.settled(client.start("echo", "One", run_id="ended", session="s", user="ana"))
        client.start("echo", "Hold", run_id="busy", session="s", user="ana")
        turn = {"agent": "echo", "task": "One", "session": "s"}
        for method, path, body, status, words in [
            ("POST", "runs/busy/send", {"text": " "}, 422, "empty"),
            ("POST", "runs/nope/send", {"text": "Hi"}, 404, "nope"),
            ("POST", "runs/ended/send", {"text": "Hi"}, 409, "has ended"),
            ("POST", "runs/busy/send", {"text": "Hi", "user": "bo"}, 403, "not this user's"),
            ("POST", "runs", turn | {"user": "bo"}, 403, "another user"),
            ("POST", "runs", turn, 403, "another user"),
            ("POST", "runs", turn | {"session": ""}, 422, "session"),
            ("POST", "runs", turn | {"user": "bo", "run_id": "ended"}, 422, "another user"),
            ("GET", "sessions/s?user=bo", None, 403, "another user"),
            ("DELETE", "sessions/s?user=bo", None, 403, "another user"),
            ("DELETE", "sessions/s", None, 409, "is running"),
            ("GET", "sessions/nope", None, 404, "no session"),
            ("DELETE", "sessions/nope", None, 404, "no session"),
        ]:
            reply = client.request(method, f"/api/{path}", json=body)
            assert (reply.status_code, words in reply.json()["error"]["message"]) == (status, True), reply.text
        gate.open()
        assert client.settled("busy")["text"] == "One|Hold"
        assert len(client.ok("GET", "/api/runs")) == 2


def test_a_late_message_is_a_turn_of_its_own_and_waiting_turns_take_no_room(tmp_path):
    gate = Gate()
    with site(tmp_path, agents={"echo": echo(gate)}, max_runs=2) as client, ThreadPoolExecutor() as pool:
        first = client.start("echo", "Hold", session="s", user="ana")
        gate.wait()
        waiting = pool.submit(client.start, "echo", "Next", session="s", user="ana")
        assert client.post(f"/api/runs/{first}/send", json={"text": "Late"}).status_code == 202
        assert client.settled(client.start("echo", "Elsewhere"))["status"] == "done"
        gate.open()
        ended = client.settled(first)
        assert (ended["text"], ended["unread"]) == ("Hold", ["Late"])
        following = client.settled(ended["follow_up"])
        assert (following["text"], following["user"]) == ("Hold|Late", "ana")
        assert client.settled(waiting.result())["text"] == "Hold|Late|Next"
    assert not list((tmp_path / "in-flight").iterdir())


def test_a_late_message_outlives_the_server(tmp_path):
    gate = Gate()
    app = create_app(token=TOKEN, store=tmp_path / "runs.db", agents={"echo": echo(gate)})
    with ThreadPoolExecutor() as pool, serving(app) as client:
        first = client.start("echo", "Hold", session="s")
        gate.wait()
        client.ok("POST", f"/api/runs/{first}/send", {"text": "Late"})
        pool.submit(lambda: until(lambda: app.state.services.manager.stopping) and gate.open())
    assert len(Session("s", tmp_path / "runs.db").runs()) == 1
    with site(tmp_path, agents={"echo": echo()}) as client:
        until(lambda: len(client.ok("GET", "/api/runs")) == 2)
        assert client.settled(client.run(first)["follow_up"])["text"] == "Hold|Late"


def test_a_decision_says_who_made_it_and_may_change_the_arguments(tmp_path):
    with site(tmp_path, agents={"desk": refunding()}) as client:
        yes, no = (client.settled(client.start("desk")) for _ in range(2))

        def decide(run, **decision):
            return client.post(
                f"/api/runs/{run['run_id']}/resume", json={"decisions": {run["pending"][0]["id"]: decision}}
            )

        for wrong in ({"arguments": {"cents": "many"}}, {"reason": "Why not"}, {"who": "sam"}):
            assert decide(yes, approve=True, **wrong).status_code == 422
        assert decide(no, approve=False, arguments={}).status_code == 422
        assert decide(yes, approve=True, by="sam", arguments={"cents": 500}).is_success
        assert decide(no, approve=False, by="kim", reason="Too late").is_success
        yes, no = client.settled(yes["run_id"]), client.settled(no["run_id"])
    assert "Refunded 500" in yes["text"] and "Too late" in no["text"]
    [approval], [denial] = yes["decisions"], no["decisions"]
    assert (approval["by"], approval["edited"], approval["request"]["arguments"]) == (
        "sam",
        {"cents": 500},
        {"cents": 900},
    )
    assert (denial["by"], denial["decision"]) == ("kim", "Too late") and denial["decided_at"] > no["started"]


@pytest.mark.parametrize("pattern", [r"\d{16}", CARD])
def test_no_match_of_redact_is_kept_in_a_held_decision_or_a_message(tmp_path, pattern):
    gate = Gate()
    agent = FanOut([echo(gate), refunding()], merge=" ".join, hooks=[Redact(pattern)])
    with site(tmp_path, agents={"desk": agent}) as client:
        run_id = client.start("desk", f"Hold {CARD}", run_id="a")
        assert client.start("desk", f"Hold {CARD}", run_id="a") == run_id
        [entry] = until(lambda: client.ok("GET", "/api/inbox"))
        decision = {"approve": True, "by": "sam", "arguments": {"cents": 5, "note": CARD}}
        for _ in range(2):
            client.ok("POST", "/api/runs/a/resume", {"decisions": {entry["pending"]["id"]: decision}})
        client.ok("POST", "/api/runs/a/send", {"text": f"It is {CARD}"})
        assert b"sam" in on_disk(tmp_path / "in-flight") and CARD.encode() not in on_disk(tmp_path)
        gate.open()
        run = client.settled(run_id)
    assert run["decisions"][0]["edited"] == {"cents": 5, "note": "[redacted]"}
    assert CARD.encode() not in on_disk(tmp_path)


def test_a_clients_budget_comes_on_top_of_the_servers(tmp_path):
    def budget(name, calls):
        return {"name": name, "limits": {"model_calls": calls}}

    with site(tmp_path, agents={"echo": echo()}, budget=Budget("site", Limits(model_calls=4))) as client:

        def run(**more):
            return client.settled(client.start("echo", **more))

        done, stopped = run(budget=budget("acme", 1)), run(budget=budget("acme", 1))
        assert (done["status"], stopped["status"]) == ("done", "limit") and "acme" in stopped["reason"]
        client.ok("POST", f"/api/runs/{stopped['run_id']}/resume", {"budget": budget("acme", 2)})
        assert client.settled(stopped["run_id"])["status"] == "done"
        assert [run()["status"] for _ in range(3)] == ["done", "done", "limit"]
        assert "site" in run(budget=budget("rich", 100))["reason"]
        assert (
            client.post("/api/runs", json={"agent": "echo", "task": "Go", "budget": budget("site", 9)}).status_code
            == 422
        )
