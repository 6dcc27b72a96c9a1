"""Working memory: long conversations in small context windows."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from patternry import (
    ContextOverflow,
    Conversation,
    Direct,
    Limits,
    MemoryStore,
    Message,
    ReAct,
    Task,
    ToolCall,
    areplay,
    tool,
)
from patternry.testing import FakeProvider, HttpReply, ScriptedModel, call
from tests.models.vendors import SIGNATURE, Say, warnings_of

INSTRUCTIONS, TASK = "You keep the lighthouse.", "Read the whole logbook."


def read_page(number: int) -> str:
    """Read a page of the logbook."""
    return f"Page {number} begins. {'Wind and rain. ' * 30}Entry {number} in the middle. {'Calm sea. ' * 30}"


class Reader:
    """Reads pages, two at a time on every third step, and summarises when asked to."""

    def __init__(self, steps):
        self.steps_left, self.pages, self.summaries = steps, 0, 0

    def __call__(self, request):
        if request.messages[0].role != "system":
            self.summaries += 1
            return f"Summary {self.summaries}: {self.pages} pages read."
        assert request.messages[0].text.startswith(INSTRUCTIONS)
        assert TASK in [message.text for message in request.messages]
        self.steps_left -= 1
        if self.steps_left <= 0 or not request.tools:
            return f"I read {self.pages} pages."
        first, self.pages = self.pages, self.pages + 1 + (self.steps_left % 3 == 0)
        return [call("read_page", number=number) for number in range(first, self.pages)]


def keeper(model, tools=(read_page,), **fields):
    return ReAct(tools, model=model, instructions=INSTRUCTIONS, max_steps=500, **fields)


@pytest.mark.parametrize("window", [None, 4000], ids=["unknown", "known"])
async def test_five_hundred_steps_finish_in_four_thousand_tokens(window):
    reader, store = Reader(500), MemoryStore()
    with FakeProvider(reader, window=4000) as provider:
        result = await keeper(provider.model(window=window)).arun(TASK, store=store)
    assert (result.status, result.text) == ("done", f"I read {reader.pages} pages.")
    assert result.usage.model_calls == 500 + reader.summaries
    assert 0 < reader.summaries < 125
    assert len(provider.requests) - result.usage.model_calls <= (0 if window == 4000 else 5), "few are refused"
    assert f"Summary {reader.summaries}:" in "".join(message.text for message in provider.requests[-1].messages)

    pages = [read_page(number) for number in range(reader.pages)]
    assert [message.text for message in result.messages if message.role == "tool"] == pages
    assert set(pages) <= {record.data.get("text") for record in await store.read(result.run_id)}
    again = await areplay(keeper(ScriptedModel([])), result.run_id, store=store)
    assert (again.text, again.usage) == (result.text, result.usage)


def test_old_results_are_shortened_before_anything_is_summarised():
    reader = Reader(9)
    model = ScriptedModel(reader, window=12_000)
    long_pages = tool(lambda number: read_page(number) * 4, name="read_page", description="Read a page.")
    assert keeper(model, [long_pages]).run(TASK).status == "done"
    results = [message.text for message in model.requests[-1].messages if message.role == "tool"]
    assert (reader.summaries, len(results)) == (0, reader.pages)
    assert results[0].startswith("Page 0 begins.")
    assert "characters cut here" in results[0]
    assert results[-1] == read_page(reader.pages - 1) * 4


def test_nothing_changes_while_there_is_room():
    model = ScriptedModel(Reader(30), window=200_000)
    keeper(model).run(TASK)
    for earlier, later in zip(model.requests, model.requests[1:], strict=False):
        assert later.messages[: len(earlier.messages)] == earlier.messages


def test_one_result_larger_than_the_window_is_cut_to_fit():
    def read_all() -> str:
        """Read everything."""
        return "波と風。" * 4000

    with FakeProvider([call("read_all"), "Stormy"], window=1000) as provider:
        assert keeper(provider.model(), [read_all]).run(TASK).text == "Stormy"


def test_a_long_history_is_summarised_and_the_task_stays():
    history = [(role, f"Turn {number}. " * 30) for number in range(100) for role in ("user", "assistant")]
    with FakeProvider(Reader(1), window=2000) as provider:
        result = Direct(model=provider.model(), instructions=INSTRUCTIONS).run(Task(TASK, history=history))
    heard = "".join(message.text for message in provider.requests[-1].messages)
    assert (result.status, "Summary" in heard, "Turn 99." in heard, "Turn 0." in heard) == ("done", True, True, False)


def test_a_task_that_cannot_fit_is_an_error_and_is_never_cut():
    with FakeProvider([], window=500) as provider, pytest.raises(ContextOverflow, match="Shorten the task"):
        Direct(model=provider.model(window=500)).run("word " * 2000)
    assert [request.messages[0].text for request in provider.requests] == ["word " * 2000]


def test_a_run_resumes_with_the_memory_it_had(tmp_path):
    reader, store = Reader(40), tmp_path / "runs.db"
    with FakeProvider(reader, window=2000) as provider:
        agent = keeper(provider.model(), [tool(read_page, approval=True)])
        waiting = agent.run(TASK, store=store, approve=lambda pending: pending.arguments["number"] < 35 or None)
        assert (waiting.status, reader.summaries > 0) == ("waiting", True)
        result = agent.resume(waiting.run_id, store=store, approve=lambda _: True)
    assert (result.status, result.usage.model_calls) == ("done", 40 + reader.summaries)


@pytest.mark.parametrize("allowed", range(8, 20))
def test_summaries_count_against_limits_and_leave_room_for_the_answer(allowed):
    with FakeProvider(Reader(500), window=1500) as provider:
        result = keeper(provider.model()).run(TASK, limits=Limits(model_calls=allowed))
    assert (result.status, result.text[:6], provider.usage.model_calls) == ("limit", "I read", allowed)


@pytest.mark.parametrize("api", ["anthropic", "responses", "gemini"])
def test_reasoning_is_dropped_once_what_it_was_bound_to_has_changed(serve, api):
    signed_after = {}

    def respond(body):
        turns = body.get("messages") or body.get("input") or body.get("contents")
        if "Summarise" in json.dumps(turns[0]):
            return "Pages were read."
        for place, turn in enumerate(turns):
            if SIGNATURE in json.dumps(turn):
                assert turns[:place] in signed_after.values()
        signed_after[number := len(signed_after)] = turns
        return "Done" if number == 20 else Say(calls=[(f"c{number}", "read_page", {"number": number})], thinks=True)

    vendor = serve(api, respond)
    assert keeper(vendor.model(window=3000, retries=0)).run(TASK).text == "Done"
    assert sum(SIGNATURE in json.dumps(body) for body in vendor.bodies) > 10


def test_an_overflow_in_mid_reply_shrinks_the_conversation_too(serve):
    asked = [Say(calls=[(f"c{number}", "read_page", {"number": number})]) for number in range(3)]
    script = [*asked, Say("It", finish="model_context_window_exceeded")]
    vendor = serve("anthropic", lambda _: script.pop(0) if script else "Done")
    assert keeper(vendor.model()).run(TASK).text == "Done"
    assert len(json.dumps(vendor.bodies[-1])) < len(json.dumps(vendor.bodies[3]))


@pytest.mark.parametrize(("reported", "warned"), [(2050, True), (20_000, False), (14_000, False)])
def test_a_server_that_drops_the_start_of_the_prompt_is_noticed(serve, reported, warned):
    body = {"choices": [{"message": {"content": "Hi"}}], "usage": {"prompt_tokens": reported, "completion_tokens": 1}}
    seen = Direct(model=serve("chat", [HttpReply(body)]).model()).stream("the lamp " * 9000)
    assert any("dropped its start" in text for text in warnings_of(seen)) == warned


def test_a_window_that_the_server_counts_more_tightly_than_we_do_is_learnt():
    reader = Reader(120)

    def respond(request):
        size = sum(len(message.text) + 30 for message in request.messages)
        return ContextOverflow("Too long") if size > 4000 else reader(request)

    assert keeper(ScriptedModel(respond, window=4000)).run(TASK).status == "done"


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(turns=st.lists(st.lists(st.integers(0, 3000), max_size=3), max_size=12), target=st.integers(0, 4000))
async def test_any_cut_keeps_the_fixed_messages_and_every_call_with_its_results(turns, target):
    fixed = [Message(role="system", text=INSTRUCTIONS), Message(role="user", text=TASK)]
    conversation = Conversation(fixed, pinned=fixed[1:])
    for step, sizes in enumerate(turns):
        calls = tuple(
            ToolCall(name="read", id=f"{step}.{n}", arguments={"q": "q" * size}) for n, size in enumerate(sizes)
        )
        conversation.add(Message(role="assistant", text="Hm. " * 20, calls=calls))
        conversation.add(*(Message(role="tool", text="x" * n, call_id=c.id) for c, n in zip(calls, sizes, strict=True)))
    log, before = list(conversation.log), conversation.tokens

    async def summarise(transcript, tokens):
        return transcript

    assert await conversation._shrink(target, summarise) == (conversation.tokens < before)
    left = conversation.messages
    assert (left[:2], conversation.log) == (fixed, log)
    assert conversation.tokens <= before
    assert [c.id for message in left for c in message.calls] == [m.call_id for m in left if m.role == "tool"]
