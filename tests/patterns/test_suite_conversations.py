"""What every registered pattern has to do in a session, and with a message that is sent to it."""

import itertools

import pytest
from msgspec.structs import replace

from patternry import Direct, MemoryStore, Session, areplay, asend, open_store
from patternry.patterns import BUILT_IN
from patternry.testing import FakeProvider, ScriptedModel
from tests.patterns.harness import Case, require_pairs


@pytest.fixture(params=BUILT_IN)
def case(request):
    return Case(request.param)


@pytest.fixture(scope="module")
def provider():
    with FakeProvider(lambda request: server.respond(request)) as server:
        yield server


def gist(messages):
    return [(message.role, message.text, [made.id for made in message.calls]) for message in messages]


def without(history, request):
    """A case's script knows of one turn only."""
    told, asked = gist(history), gist(request.messages)
    start = next((place for place in range(len(asked)) if asked[place : place + len(told)] == told), None)
    if start is None:
        return request
    return replace(request, messages=[*request.messages[:start], *request.messages[start + len(told) :]])


def test_later_turns_see_the_earlier_ones_after_a_restart(case, provider, tmp_path):
    history = []
    provider.respond = lambda request: case.respond(without(history, request))
    for word in ("Petrel", "Skua", "Fulmar"):
        store, task = open_store(tmp_path / "runs.db"), f"{case.task}\n({word})"
        provider.requests.clear()
        result = case.build(model=provider.model()).run(task, session="s", store=store, approve=case.approve)
        assert case.is_solved(result), result
        if history and result.usage.model_calls:
            assert any(without(history, request) != request for request in provider.requests)
        earlier, history = history, Session("s", store).messages()
        require_pairs(history)
        assert history[: len(earlier)] == earlier
        assert (history[len(earlier)].text, history[-1].text) == (task, result.text)
        assert sum(message.role == "tool" for message in history[len(earlier) :]) == result.usage.tool_calls
        store.close()


async def test_a_turn_stores_no_more_for_a_longer_history(case):
    async def size_after(turns):
        chat = {"session": "s", "store": MemoryStore()}
        for number in range(turns):
            await Direct(model=ScriptedModel([f"Reply {number}."])).arun(f"Remark {number}.{' word' * 90}", **chat)
        history = await Session("s", chat["store"]).amessages()
        result = await case.run(case.agent(lambda request: case.respond(without(history, request))), **chat)
        assert case.is_solved(result)
        return len(repr([record.data for record in await chat["store"].read(result.run_id)]))

    assert await size_after(17) < await size_after(5) + 300  # naming each further message once takes over 600


async def test_a_sent_message_is_read_or_handed_back_and_replays(case):
    needed, note = (await case.run()).usage.model_calls, "Mind the gap."
    for during in {1, needed // 2 + 1, needed} if needed else ():
        store, numbers = MemoryStore(), itertools.count(1)

        async def respond(request, during=during, store=store, numbers=numbers):
            if next(numbers) == during:
                await asend("run", note, store=store)
            return case.respond(replace(request, messages=[m for m in request.messages if m.text != note]))

        agent = case.agent(respond)
        result = await case.run(agent, store=store, run_id="run")
        assert case.is_solved(result), result
        assert result.unread == [note] or (not result.unread and any(note in text for text in agent.model.prompts))
        assert all(text.count(note) <= 1 for text in agent.model.prompts)
        again = await areplay(case.build(model=ScriptedModel([])), "run", store=store)
        assert (again.text, again.messages, again.usage) == (result.text, result.messages, result.usage)


async def test_a_desk_cleans_earlier_turns_in_one_step():
    case, chat = Case("desk"), {"session": "s", "store": MemoryStore()}
    for remark in ("My pin is 1234.", "Hello.", "Are you there?"):
        await Direct(model=ScriptedModel(["Yes."])).arun(remark, **chat)
    agent = case.agent(clean=lambda text: text.replace("1234", "hidden"))
    result = await case.run(agent, **chat)
    assert "pin is hidden" in agent.model.prompts[0] and "1234" not in "".join(agent.model.prompts)
    steps = [record.data["value"] for record in await chat["store"].read(result.run_id) if record.kind == "step"]
    assert "pin is hidden" in repr(steps) and "Hello" not in repr(steps)


@pytest.mark.parametrize("pattern", ["group-chat", "code-chat", "checked", "reflection", "reflexion", "review"])
async def test_a_sent_message_reaches_whoever_writes_the_answer(pattern):
    case, store, writers = Case(pattern), MemoryStore(), []

    async def respond(request):
        if len(agent.model.requests) == 1:
            await asend("run", "Mind the gap.", store=store)
        reply = case.respond(replace(request, messages=[m for m in request.messages if m.text != "Mind the gap."]))
        writers.extend([request] if isinstance(reply, str) and case.answer in reply else [])
        return reply

    result = await case.run(agent := case.agent(respond), store=store, run_id="run")
    assert not result.unread and "Mind the gap." in [message.text for message in writers[-1].messages]
