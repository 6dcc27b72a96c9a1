import re

import pytest

from patternry import Hook, Quarantine, ReAct, Redact, ReWOO, replay, tool
from patternry.testing import ScriptedModel, call
from patternry.tools import code

LOG = "".join(f"line {n}: {'card 4111111111111111 FAILED' if n == 250 else 'fine'}\n" for n in range(500))


@tool(max_output=1000, read_only=True, untrusted=True)
def dump() -> str:
    """The log."""
    return LOG


@tool(approval=True)
def restart() -> str:
    """Restart."""
    return "Restarted."


def kept_id(request):
    return re.search(r'read_result\(id="(\w+)"', "\n".join(message.text for message in request.messages))[1]


def reading(**arguments):
    return lambda request: call("read_result", id=kept_id(request), **arguments)


def last_result(model):
    return model.requests[-1].messages[-1].text


def test_the_pages_add_up_to_the_whole():
    def respond(request):
        if len(request.messages) == 1:
            return call("dump")
        if request.messages[-1].text.endswith("That is the end.]"):
            return "Read."
        onward = re.search(r"Go on with offset=(\d+)", request.messages[-1].text)
        return reading(offset=int(onward[1]) if onward else 0)(request)

    model = ScriptedModel(respond)
    result = ReAct([dump], max_steps=20, model=model).run("Read it all")
    pages = [message.text.rpartition("\n")[0] for message in result.messages if message.name == "read_result"]
    assert "".join(pages) == LOG and max(map(len, pages)) == 1000
    assert [[spec.name for spec in r.tools] for r in model.requests[:2]] == [["dump"], ["dump", "read_result"]]


def test_a_search_goes_on_where_it_stopped_and_misses_nothing():
    def respond(request):
        if len(request.messages) == 1:
            return call("dump")
        more = re.search(r"Search again with offset=(\d+)", request.messages[-1].text)
        is_first = len(request.messages) == 3
        return reading(search="0: FINE", offset=int(more[1]) if more else 0)(request) if more or is_first else "Read."

    result = ReAct([dump], max_steps=30, model=ScriptedModel(respond)).run("Search")
    seen = "".join(message.text for message in result.messages if message.name == "read_result")
    assert result.status == "done" and all(f"{n}: fine" in seen for n in range(0, 500, 10) if n != 250)


@pytest.mark.parametrize(
    ("step", "reply"),
    [
        (reading(offset=10**6), "offset must be from 0 to"),
        (reading(offset=-1), "offset must be from 0 to"),
        (reading(search="(a+)+$"), "It does not hold"),
        (call("read_result", id=""), "No result is kept"),
    ],
)
def test_a_wrong_request_is_explained(step, reply):
    with ScriptedModel([call("dump"), step, "Oh."]) as model:
        ReAct([dump], model=model).run("Go")
    assert reply in last_result(model)


def test_it_can_be_read_after_a_wait_and_in_a_later_turn_but_not_in_another_session(tmp_path):
    search, store = reading(search="failed"), tmp_path / "runs.db"
    model = ScriptedModel([call("dump"), call("restart"), search, "One.", search, "Two."])
    agent = ReAct([dump, restart], model=model)
    waiting = agent.run("Go", session="s", store=store)
    agent.resume(waiting.run_id, store=store, decisions={waiting.pending[0].id: True})
    assert "line 250: card" in last_result(model)
    later = agent.run("Again", session="s", store=store)
    assert "line 250: card" in last_result(model)
    assert [replay(agent, run.run_id, store=store).text for run in (waiting, later)] == ["One.", "Two."]

    long = tool(lambda: "x" * 50, name="long", max_output=10)
    stranger = ScriptedModel([call("long"), call("read_result", id=kept_id(model.requests[-1])), "No."])
    ReAct([long], model=stranger).run("Go", session="other", store=store)
    assert "No result is kept" in last_result(stranger)


class Censor(Hook):
    def after_tool(self, call, text, run):
        return text.replace("4111111111111111", "[redacted]") if call.name == "dump" else None


@pytest.mark.parametrize("hook", [Redact(r"\d{16}"), Censor()])
def test_hooks_reach_the_part_that_was_cut(hook, tmp_path):
    with ScriptedModel([call("dump"), reading(search="FAILED"), "Done."]) as model:
        ReAct([dump], model=model, hooks=[hook]).run("Go", store=tmp_path / "runs.db")
    assert "card [redacted] FAILED" in last_result(model)
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("runs.db*"))
    assert b"card [redacted] FAILED" in stored and b"4111111111111111" not in stored


def test_quarantine_holds_when_it_is_read_in_a_later_turn(tmp_path):
    send = tool(lambda: "Sent.", name="send")
    model = ScriptedModel([call("dump"), "One.", reading(offset=3000), call("send")])
    agent, options = (
        ReAct([dump, send], model=model, hooks=[Quarantine()]),
        {"session": "s", "store": tmp_path / "r.db"},
    )
    agent.run("Go", **options)
    assert [request.tool for request in agent.run("On", **options).pending] == ["send"]


def test_without_native_tools():
    def search(request):
        return {"tool": "read_result", "arguments": {"id": kept_id(request), "search": "failed"}}

    with ScriptedModel([{"tool": "dump"}, search, {"answer": "250"}], native_tools=False) as model:
        ReAct([dump], model=model).run("Go")
    assert "line 250: card" in last_result(model)
    assert ["read_result" in str(request.schema) for request in model.requests] == [False, True, True]


def test_a_model_that_can_make_no_more_calls_is_not_told_to():
    with ScriptedModel(["#E1 = dump()", "Fine."]) as model:
        ReWOO([dump], model=model).run("Go")
    assert "characters cut here" in model.prompts[1] and "read_result" not in model.prompts[1]


def test_a_long_answer_of_an_agent_replays(tmp_path):
    inner = tool(ReAct(name="writer", model=ScriptedModel([LOG])).as_tool(), max_output=500)
    agent = ReAct([inner], model=ScriptedModel([call("writer", task="Write"), reading(search="failed"), "Done."]))
    run_id = agent.run("Go", store=tmp_path / "runs.db").run_id
    assert replay(agent, run_id, store=tmp_path / "runs.db").text == "Done."


def test_the_middle_of_what_code_printed_can_be_read(tmp_path):
    run = call("run_python", code="for n in range(9000): print('row', n)")
    with ScriptedModel([run, reading(search="row 4500\n"), "Done."]) as model:
        ReAct([code], model=model).run("Go", workspace=tmp_path)
    assert "row 4500" not in model.prompts[1] and "row 4499\nrow 4500\nrow 4501" in last_result(model)
