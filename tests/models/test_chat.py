"""The ways in which servers that speak Chat Completions differ from it."""

import json

import pytest

from patternry import Direct, ModelError, ReAct
from patternry.testing import HttpReply
from tests.models.vendors import HELLO, ignore


def weather(city: str = "here") -> str:
    """The weather in a city."""
    return f"Rain in {city}"


def reply(message, finish="stop", **rest):
    return HttpReply({"choices": [{"message": {"role": "assistant", **message}, "finish_reason": finish}], **rest})


def calling(arguments, finish="tool_calls", **fields):
    return reply(
        {"tool_calls": [{"id": "c", "function": {"name": "weather", "arguments": arguments}} | fields]}, finish
    )


def deltas(*fragments):
    chunks = [{"choices": [{"delta": {"tool_calls": [fragment]}}]} for fragment in fragments]
    return HttpReply.events([*chunks, "[DONE]"])


def fragment(arguments, name=None, **fields):
    return {"function": {"name": name, "arguments": arguments}, **fields}


@pytest.mark.parametrize(
    ("arguments", "echoed", "output"),
    [
        ("", {}, "Rain in here"),
        (None, {}, "Rain in here"),
        ({"city": "Oslo"}, {"city": "Oslo"}, "Rain in Oslo"),
        (json.dumps('{"city": "Oslo"}'), {"city": "Oslo"}, "Rain in Oslo"),
    ],
)
def test_arguments_in_any_form_are_read_and_go_back_as_json_text(serve, arguments, echoed, output):
    vendor = serve("chat", [calling(arguments), "Done"])
    ReAct([weather], model=vendor.model()).run("Weather?")
    _, asked, result = vendor.bodies[1]["messages"]
    assert (json.loads(asked["tool_calls"][0]["function"]["arguments"]), result["content"]) == (echoed, output)


@pytest.mark.parametrize("finish", ["length", "tool_calls"])
def test_cut_off_arguments_never_run_and_the_history_stays_valid(serve, finish):
    vendor = serve("chat", lambda body: calling('{"city":"Os', finish) if "tools" in body else "No luck")
    result = ReAct([weather], model=vendor.model()).run("Weather?")
    _, asked, told = vendor.bodies[1]["messages"]
    assert (result.status, result.usage.tool_calls) == ("limit", 0)
    assert asked["tool_calls"][0]["function"]["arguments"] == "{}"
    assert "cut off" in told["content"]


@pytest.mark.parametrize("call_id", ["", None, "call_0"])
def test_missing_and_restarting_ids_become_distinct_and_match_their_results(serve, call_id):
    vendor = serve("chat", [calling({"city": "Oslo"}, id=call_id), calling({"city": "Bergen"}, id=call_id), "Done"])
    ReAct([weather], model=vendor.model()).run("Weather?")
    _, first, oslo, second, bergen = vendor.bodies[2]["messages"]
    assert (oslo["content"], bergen["content"]) == ("Rain in Oslo", "Rain in Bergen")
    assert (
        first["tool_calls"][0]["id"] == oslo["tool_call_id"] != bergen["tool_call_id"] == second["tool_calls"][0]["id"]
    )
    assert oslo["tool_call_id"]


A, B = '{"city":"A"}', '{"city":"B"}'
TWO_CALLS = {
    "no index": [fragment(A, "weather", id="1"), fragment(B, "weather", id="2")],
    "always index 0": [fragment(A, "weather", id="1", index=0), fragment(B, "weather", id="2", index=0)],
    "no index or id": [fragment(A, "weather"), fragment(B, "weather")],
    "bare fragments": [
        fragment(A[:5], "weather", id="1"),
        fragment(A[5:]),
        fragment("", "weather", id="2"),
        fragment(B),
    ],
    "objects": [fragment({"city": "A"}, "weather", index=0), fragment({"city": "B"}, "weather", index=0)],
    "name and id repeated": [
        fragment(A[:5], "weather", id="1", index=0),
        fragment(A[5:], "weather", id="1", index=0),
        fragment(B, "weather", id="2", index=1),
    ],
    "interleaved": [
        fragment(A[:5], "weather", id="1", index=0),
        fragment(B[:5], "weather", id="2", index=1),
        fragment(A[5:], index=0),
        fragment(B[5:], index=1),
    ],
    "interleaved by id alone": [
        fragment(A[:5], "weather", id="1"),
        fragment(B[:5], "weather", id="2"),
        fragment(A[5:], id="1"),
        fragment(B[5:], id="2"),
    ],
}


@pytest.mark.parametrize("fragments", TWO_CALLS.values(), ids=TWO_CALLS)
async def test_streamed_calls_are_told_apart(serve, fragments):
    answer = await serve("chat", [deltas(*fragments)]).model().complete(HELLO, ignore)
    assert [(call.name, call.arguments) for call in answer.calls] == [("weather", {"city": c}) for c in "AB"]


async def test_chunks_without_choices_are_skipped_and_their_usage_read(serve):
    first = {"choices": [], "prompt_filter_results": [], "usage": {"prompt_tokens": 7, "completion_tokens": 1}}
    stream = [first, {"choices": [{"delta": {"content": "Hi"}, "finish_reason": "stop"}], "usage": None}]
    answer = await serve("chat", [HttpReply.events(stream)]).model().complete(HELLO, ignore)
    assert (answer.text, answer.usage.input_tokens) == ("Hi", 7)


def test_a_server_that_streams_unasked_or_will_not_stream_is_read(serve, run):
    stream = ': keep-alive\n\ndata: {"choices":[{"delta":{"content":"Hi"}}]}\n\ndata: [DONE]'
    vendor = serve("chat", [HttpReply(stream), reply({"content": "Hi"})])
    assert [run(Direct(model=vendor.model(retries=0)), "Hello").text for _ in range(2)] == ["Hi", "Hi"]


def test_thinking_in_the_content_is_not_the_answer(serve):
    vendor = serve("chat", [reply({"content": "<think>Hm.</think>\n42"})])
    assert Direct(model=vendor.model()).run("Hello").text == "42"


def test_a_reply_with_only_reasoning_is_asked_for_a_bounded_number_of_times(serve):
    vendor = serve("chat", lambda _: reply({"content": "", "reasoning_content": "Observation:"}))
    with pytest.raises(ModelError, match="empty reply"):
        Direct(model=vendor.model(retries=2)).run("Hello")
    assert len(vendor.bodies) == 3


def test_other_providers_reasoning_fields_go_back_on_the_same_message(serve):
    details = [{"type": "reasoning.encrypted", "data": "abc", "index": 0}]
    signature = {"google": {"thought_signature": "xyz"}}
    asked = {"id": "c", "function": {"name": "weather", "arguments": "{}"}, "extra_content": signature}
    vendor = serve("chat", [reply({"tool_calls": [asked], "reasoning_details": details}), "Done"])
    ReAct([weather], model=vendor.model()).run("Weather?")
    returned = vendor.bodies[1]["messages"][1]
    assert (returned["reasoning_details"], returned["tool_calls"][0]["extra_content"]) == (details, signature)


def test_a_reply_without_usage_is_estimated_and_not_free(serve):
    usage = Direct(model=serve("chat", [reply({"content": "Hello " * 100})]).model()).run("Hello").usage
    assert usage.input_tokens > 0
    assert usage.output_tokens >= 100


def test_broken_characters_are_replaced(serve):
    vendor = serve("chat", [HttpReply(b'{"choices":[{"message":{"content":"a\xe2\x82 b\\ud800"}}]}')])
    assert Direct(model=vendor.model()).run("Hello").text == "a\ufffd b\ufffd"
