"""Every way in which a reply can end. The tables cover the SDKs' enums, so a new member has to be given its place."""

from dataclasses import dataclass
from typing import get_args

import pytest
from anthropic.types import StopReason
from google.genai.types import BlockedReason, FinishReason
from openai.types.chat.chat_completion import Choice
from openai.types.responses import ResponseOutputItem, ResponseStatus
from openai.types.responses.response import IncompleteDetails

from patternry import ContextOverflow, Direct, Limits, MemoryStore, ModelError, Price, ReAct, Request, areplay
from patternry.testing import ScriptedModel
from tests.models.sdks import check_request
from tests.models.vendors import HELLO, SIGNATURE, Say, answer_pieces, body, ignore


def table(**outcomes):
    return {member: outcome for outcome, members in outcomes.items() for member in members.split()}


async def outcome(vendor, on_text=None):
    try:
        return (await vendor.model().complete(HELLO, on_text)).finish
    except ContextOverflow:
        return "overflow"
    except ModelError as error:
        return "retry" if error.retryable else "error"


ENDINGS = {
    "chat": table(
        stop="stop tool_calls function_call eos",
        length="length",
        refusal="content_filter",
        retry="abort insufficient_system_resource",
    ),
    "responses": table(
        length="max_output_tokens", refusal="content_filter", retry="max_messages steered reasoning_deadline_exceeded"
    ),
    "anthropic": table(
        stop="end_turn stop_sequence tool_use",
        length="max_tokens",
        paused="pause_turn",
        refusal="refusal",
        overflow="model_context_window_exceeded",
        retry="schema_enforcement_failed",
    ),
    "gemini": table(
        stop="STOP",
        length="MAX_TOKENS CONTINUATION",  # without a token, it cannot be continued
        refusal="SAFETY RECITATION LANGUAGE BLOCKLIST PROHIBITED_CONTENT SPII IMAGE_SAFETY IMAGE_PROHIBITED_CONTENT "
        "IMAGE_RECITATION ESCALATION PUP_LIMITED_DISABLED MODEL_ARMOR",
        retry="FINISH_REASON_UNSPECIFIED OTHER MALFORMED_FUNCTION_CALL IMAGE_OTHER NO_IMAGE UNEXPECTED_TOOL_CALL "
        "TOO_MANY_TOOL_CALLS MISSING_THOUGHT_SIGNATURE MALFORMED_RESPONSE",
    ),
}
IN_THE_SDK = {
    "chat": get_args(Choice.model_fields["finish_reason"].annotation),
    "responses": get_args(get_args(IncompleteDetails.model_fields["reason"].annotation)[0]),
    "anthropic": get_args(StopReason),
    "gemini": [reason.value for reason in FinishReason],
}


@pytest.mark.parametrize("on_text", [None, ignore], ids=["plain", "streamed"])
async def test_every_finish_reason_has_its_meaning_and_an_unknown_one_is_no_success(serve, api, on_text):
    due = ENDINGS[api] | {"never_heard_of": "retry"}
    assert due.keys() >= set(IN_THE_SDK[api])
    vendor = serve(api, [Say("Half", finish=reason) for reason in due])
    assert {reason: await outcome(vendor, on_text) for reason in due} == due


async def test_every_status_of_a_response_has_its_meaning(serve):
    statuses = get_args(ResponseStatus)
    vendor = serve("responses", [body("responses", Say("Half")) | {"status": status} for status in statuses])
    due = table(stop="completed", length="incomplete", retry="failed in_progress cancelled queued")
    assert {status: await outcome(vendor) for status in statuses} == due


async def test_every_blocked_prompt_is_a_refusal(serve):
    vendor = serve("gemini", [{"promptFeedback": {"blockReason": reason.value}} for reason in BlockedReason])
    assert {await outcome(vendor) for _ in BlockedReason} == {"refusal"}


async def test_an_item_that_waits_for_us_to_act_is_no_answer(serve):
    members = get_args(get_args(ResponseOutputItem)[0])
    kinds = {get_args(member.model_fields["type"].annotation)[0] for member in members} - {"message", "function_call"}
    due = table(
        error="computer_call local_shell_call shell_call apply_patch_call custom_tool_call tool_search_call "
        "mcp_approval_request",
        stop="file_search_call web_search_call function_call_output computer_call_output reasoning reasoning_deadline "
        "current_time_reminder clock_call clock_call_output program program_output tool_search_output additional_tools "
        "compaction image_generation_call code_interpreter_call local_shell_call_output shell_call_output mcp_call "
        "apply_patch_call_output mcp_list_tools mcp_approval_response custom_tool_call_output video_metadata_call "
        "video_metadata_call_output video_read_call video_read_call_output configuration_update",
    )
    whole = body("responses", Say("One moment"))
    vendor = serve("responses", [whole | {"output": [{"type": kind}, *whole["output"]]} for kind in kinds])
    assert {kind: await outcome(vendor) for kind in kinds} == due


@dataclass
class Count:
    total: int


def with_commentary(text, answer):
    (remark,), whole = body("responses", Say(text))["output"], body("responses", Say(answer))
    return whole | {"output": [remark | {"phase": "commentary"}, *whole["output"]]}


def test_commentary_is_no_part_of_the_answer(serve):
    vendor = serve("responses", [with_commentary('Maybe {"total": 1}.', '{"total": 2}')] * 2)
    assert Direct(model=vendor.model(), output=Count).run("Count").output == Count(2)
    seen = list(Direct(model=vendor.model()).stream("Count"))
    assert "".join(event.text for event in seen if event.kind == "text") == seen[-1].result.text == '{"total": 2}'


async def test_commentary_goes_back_with_its_phase(serve):
    vendor = serve("responses", [with_commentary("Hm.", "Two"), "Yes"])
    reply = await vendor.model().complete(HELLO)
    await vendor.model().complete(Request(messages=[*HELLO.messages, reply.message, *HELLO.messages]))
    said = [(item["phase"], item["content"]) for item in vendor.bodies[-1]["input"] if item["role"] == "assistant"]
    assert (reply.text, said) == ("Two", [("commentary", "Hm."), ("final_answer", "Two")])
    check_request("responses", vendor.bodies[-1])


def test_commentary_alone_is_no_answer(serve, run):
    assert (
        run(Direct(model=serve("responses", [with_commentary("Looking.", ""), "Two"]).model()), "Count").text == "Two"
    )


TOKEN = "b253YXJk"
PAUSING = pytest.mark.parametrize("api", ["anthropic", "gemini"])


def paused(api, text, **more):
    whole = body(api, Say(text, finish="pause_turn" if api == "anthropic" else "CONTINUATION", **more))
    for candidate in whole.get("candidates", ()):
        candidate["continuationToken"] = TOKEN
    return whole


@PAUSING
async def test_a_paused_reply_is_continued_and_each_request_is_charged(serve, api):
    vendor, store = serve(api, [paused(api, "One, "), paused(api, "two, "), "three."]), MemoryStore()
    agent = Direct(model=vendor.model(price=Price(input=10, output=10)))
    seen = [event async for event in agent.stream("Count", store=store, limits=Limits(usd=1))]
    result = seen[-1].result
    assert (result.status, result.text, "".join(answer_pieces(seen))) == ("done", *["One, two, three."] * 2)
    assert (result.usage.model_calls, result.usage.tokens, result.usage.usd) == (3, 360, pytest.approx(0.0036))
    assert [record.kind for record in await store.read(result.run_id)].count("reserve") == 3
    first, _, last = vendor.bodies
    if api == "gemini":
        assert last == first | {"continuationToken": TOKEN}
    else:
        assert "".join(block["text"] for block in last["messages"][-1]["content"]) == "One, two, "
        check_request(api, last)
    again = await areplay(Direct(model=ScriptedModel([])), result.run_id, store=store)
    assert (again.text, again.usage) == (result.text, result.usage)


@PAUSING
def test_a_continued_reply_keeps_its_reasoning_and_may_call_a_tool(serve, api, run):
    asks = Say(calls=[("c1", "calculator", {"expression": "6*7"})])
    vendor = serve(api, [paused(api, "Well. ", thinks=True), asks, "42"])
    assert run(ReAct(["calculator"], model=vendor.model()), "Work it out").usage.tool_calls == 1
    assert SIGNATURE in repr(vendor.bodies[-1]) and TOKEN not in repr(vendor.bodies[-1])


@PAUSING
@pytest.mark.parametrize("limits", [Limits(model_calls=3), Limits(tokens=700)], ids=["calls", "tokens"])
async def test_a_limit_ends_the_continuations_and_keeps_what_was_said(serve, api, limits):
    vendor, store = serve(api, lambda _: paused(api, "On. ")), MemoryStore()
    result = await Direct(model=vendor.model()).arun("Count", limits=limits, store=store)
    sent = len(vendor.bodies)
    assert (result.status, result.text.count("On."), result.usage.model_calls) == ("limit", sent, sent)
    assert sent == 3 if limits.model_calls else 120 < result.usage.tokens <= 700
    again = await areplay(Direct(model=ScriptedModel([])), result.run_id, store=store)
    assert (again.status, again.text, again.usage) == ("limit", result.text, result.usage)


def test_a_reply_that_never_ends_is_an_error(serve):
    vendor = serve("anthropic", lambda _: paused("anthropic", "On. "))
    with pytest.raises(ModelError, match="20 continuations") as caught:
        Direct(model=vendor.model()).run("Count")
    assert caught.value.result.usage.model_calls == len(vendor.bodies) == 21
