import asyncio
from contextlib import suppress

import pytest

from patternry import (
    Checked,
    ConfigError,
    Desk,
    Direct,
    MemoryStore,
    ReAct,
    Redact,
    RunEnded,
    RunNotFound,
    Session,
    StoreError,
    replay,
    send,
    tool,
)
from patternry.testing import ScriptedModel, call
from tests.durable.helpers import trace_of
from tests.patterns.harness import DyingStore


@pytest.fixture(params=["memory", "sqlite"])
def store(request, tmp_path):
    return MemoryStore() if request.param == "memory" else tmp_path / "runs.db"


def respond(request):
    return call("work") if len(request.messages) == 1 and request.tools else f"Re: {request.messages[-1].text}"


def worker(meanwhile, **options):
    return ReAct([tool(meanwhile, name="work", **options)], model=ScriptedModel(respond))


@pytest.mark.parametrize("wrap", [lambda agent: agent, lambda agent: Checked(agent, judge=False)])
def test_it_is_read_before_the_next_model_call_and_in_a_replay(store, wrap):
    agent = wrap(worker(lambda: send("run", "In blue", store=store)))
    result = agent.run("Paint", store=store, run_id="run", session="s")
    assert (result.text, result.unread) == ("Re: In blue", [])
    assert [message.role for message in Session("s", store).messages()] == [
        "user",
        "assistant",
        "tool",
        "user",
        "assistant",
    ]
    assert replay(agent, "run", store=store).messages == result.messages == Session("s", store).messages()


def test_an_agent_that_serves_as_a_tool_is_left_alone(store):
    inner = worker(lambda: send("run", "In blue", store=store))
    outer = ReAct([inner], model=ScriptedModel([call("react", task="Paint the frame"), respond]))
    assert outer.run("Paint", store=store, run_id="run").text == "Re: In blue"
    assert "In blue" not in inner.model.prompts[-1]


def test_a_waiting_run_reads_it_when_it_goes_on(store):
    agent = worker(lambda: "Done.", approval=True)
    [request] = agent.run("Paint", store=store, run_id="run").pending
    send("run", "In blue", store=store)
    assert agent.resume("run", store=store, decisions={request.id: True}).text == "Re: In blue"


def latecomer(store):
    def answer(request):
        if len(request.messages) == 1:
            send("run", "And the door", store=store)
        return f"Re: {request.messages[-1].text}"

    return Direct(model=ScriptedModel(answer))


def test_one_that_comes_after_the_last_call_is_handed_back(store, caplog):
    assert latecomer(store).run("Paint", store=store, run_id="run").unread == ["And the door"]
    assert "Result.unread" in caplog.text and trace_of(store, "run").result.unread == ["And the door"]
    with pytest.raises(RunEnded):
        send("run", "And the gate", store=store)


def test_in_a_session_it_starts_the_next_turn_once(store):
    for _ in range(2):
        assert (
            latecomer(store).run("Paint", store=store, run_id="run", session="s").follow_up.text == "Re: And the door"
        )
        assert len(Session("s", store).messages()) == 4


async def test_a_stream_with_no_store_takes_one():
    sent = asyncio.Event()
    async with worker(lambda: sent.wait()).stream("Paint") as stream:
        async for event in stream:
            if event.kind == "tool_start":
                stream.send("In blue")
                sent.set()
    assert stream.result.text == "Re: In blue"
    with pytest.raises(RunEnded):
        stream.send("Too late")


def test_bad_messages_are_refused(store):
    worker(lambda: "Done.", approval=True).run("Paint", store=store, run_id="run")
    with pytest.raises(ConfigError, match="empty"):
        send("run", " ", store=store)
    with pytest.raises(RunNotFound):
        send("other", "Hello", store=store)


def test_a_sender_stores_nothing_that_the_run_redacts(tmp_path):
    store, agent = tmp_path / "runs.db", worker(lambda: "Done.", approval=True)
    agent.run("Pay", store=store, run_id="run", hooks=[Redact(r"\d{16}")])
    send("run", "Use 4111111111111111", store=store)
    assert not any(b"4111111111111111" in path.read_bytes() for path in tmp_path.iterdir() if path.is_file())
    assert (
        agent.resume("run", store=store, approve=lambda _: True, hooks=[Redact(r"\d{16}")]).text == "Re: Use [redacted]"
    )


@pytest.mark.parametrize("writes", range(1, 5))
def test_a_late_one_outlives_a_kill(writes):
    store = DyingStore(writes)
    with suppress(StoreError):
        latecomer(store).run("Paint", store=store, run_id="run", session="s")
    store.revive()
    Direct(model=ScriptedModel(respond)).run("Paint", store=store, run_id="run", session="s")
    assert [message.text for message in Session("s", store).messages()].count("And the door") == 1


def test_a_desk_cleans_it_as_it_does_the_task(store):
    cleaned = []

    def hide_pin(text):
        cleaned.append(text)
        return text.replace("4172", "****")

    model = ScriptedModel([call("work"), '{"answer": "Unlocked."}', "Your card works again."])
    helper = ReAct([tool(lambda: send("run", "My PIN is 4172", store=store), name="work")])
    desk = Desk([helper], clean=hide_pin, judge=False, model=model)
    result = desk.run("Unlock my card", store=store, run_id="run")
    assert (result.reason, cleaned) == ("", ["Unlock my card", "My PIN is 4172"])
    assert "My PIN is ****" in model.prompts[-1] and "4172" not in "".join(model.prompts)
    assert replay(desk, "run", store=store).text == result.text and len(cleaned) == 2
