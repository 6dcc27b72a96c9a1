"""What all four APIs have to do, plain and streamed. Every request is checked against the vendor's SDK."""

import base64
import json
from dataclasses import dataclass, field
from typing import Literal

import pytest

from patternry import Direct, Limits, Message, ModelError, ReAct, Reflection, Request, Task, ToolCall, tool
from patternry.testing import HttpReply
from tests.models.sdks import check_request
from tests.models.vendors import APIS, OVERLOADED, SIGNATURE, THINKING_BLOCKS, Say, answer_pieces, unfinished_events

PNG = b"\x89PNG a picture"
TWO_CALLS = (("first", "add", {"a": 1, "b": 2}), ("second", "add", {"a": 30, "b": 4}))


def add(a: int, b: int = 0) -> int:
    """Add two integers."""
    return a + b


@dataclass
class Stop:
    town: str
    by: Literal["bus", "boat"] = "bus"


@dataclass
class Trip:
    stops: list[Stop]
    note: str | None = None
    tags: list[str] = field(default_factory=list)


@pytest.fixture
def vendor(api, serve):
    server = serve(api, [])
    yield server
    for body in server.bodies:
        check_request(api, body)


def sent(vendor, place=-1):
    return json.dumps(vendor.bodies[place])


def test_text_and_usage_counted_in_the_vendors_way(vendor, run):
    vendor.script = ["Hei på deg 👋"]
    result = run(Direct(model=vendor.model(), instructions="Be brief."), "Hello")
    usage = result.usage
    assert (result.status, result.text) == ("done", "Hei på deg 👋")
    assert (usage.input_tokens, usage.cached_tokens, usage.output_tokens, usage.reasoning_tokens) == (100, 60, 20, 5)
    assert "Be brief." in sent(vendor)


def test_text_arrives_in_pieces(vendor):
    vendor.script = ["abcdef"]
    assert answer_pieces(Direct(model=vendor.model()).stream("Hello")) == ["abc", "def"]


def test_parallel_calls_each_get_their_result(vendor, run):
    vendor.script = [Say("Adding.", TWO_CALLS), "3 and 34"]
    result = run(ReAct([add], model=vendor.model()), "Add")
    assert result.text == "3 and 34"
    assert [(m.call_id, m.text) for m in result.messages if m.role == "tool"] == [("first", "3"), ("second", "34")]
    assert [sent(vendor).count(f'"{name}"') for name in ("first", "second", "34")] == [2, 2, 1]


def test_sampling_settings_are_sent_only_if_the_user_gave_them(vendor):
    vendor.script = ["Final Answer: yes"]
    ReAct([add], model=vendor.model(), protocol="text").run("Hello")
    settings = vendor.bodies[0] | vendor.bodies[0].get("generationConfig", {})
    assert not settings.keys() & {"stop", "stop_sequences", "stopSequences", "n", "temperature", "tool_choice"}


def test_the_output_cap_is_sent(vendor):
    vendor.script = ["Yes"]
    Direct(model=vendor.model(max_tokens=321)).run("Hello")
    names = {"responses": "max_output_tokens", "gemini": "maxOutputTokens"}
    assert f'"{names.get(vendor.api, "max_tokens")}": 321' in sent(vendor)


def test_typed_output_is_constrained_without_a_forced_tool(vendor, run):
    vendor.script = ['{"stops": [{"town": "Oslo", "by": "boat"}], "note": null, "tags": []}']
    assert run(Direct(model=vendor.model(), output=Trip), "Plan").output == Trip([Stop("Oslo", "boat")])
    body = vendor.bodies[0]
    holder = {"chat": "response_format", "responses": "text", "anthropic": "output_config"}
    assert '"town"' in json.dumps(body[holder.get(vendor.api, "generationConfig")])
    assert not body.keys() & {"tools", "tool_choice"}


@pytest.mark.parametrize("reply", ["[1, 2]", '{"value": [1, 2]}'])
def test_output_that_is_no_object_comes_back_unwrapped(vendor, run, reply):
    vendor.script = [reply]
    assert run(Direct(model=vendor.model(), output=list[int]), "Count").output == [1, 2]


def test_output_with_free_keys_is_not_constrained_to_none(vendor):
    vendor.script = ['{"Oslo": 3}']
    assert Direct(model=vendor.model(), output=dict[str, int]).run("Count").output == {"Oslo": 3}
    assert '"additionalProperties": false' not in sent(vendor)


def test_images_go_inline_or_by_address(vendor):
    vendor.script = ["A boat"]
    Direct(model=vendor.model()).run(Task("What is this?", [PNG, "https://example.com/boat.png"]))
    for part in (base64.b64encode(PNG).decode(), "image/png", "https://example.com/boat.png", "What is this?"):
        assert part in sent(vendor)


def test_a_refusal_is_a_failure_and_no_answer(vendor, run):
    vendor.script = [Say("I cannot help.", finish="refusal")]
    result = run(Direct(model=vendor.model()), "Hello")
    assert (result.status, result.text, result.reason) == ("failed", "", "The model refused: I cannot help.")


def test_a_cut_off_answer_comes_with_a_warning(vendor):
    vendor.script = [Say("It was a dark and", finish="length")]
    *seen, last = Direct(model=vendor.model()).stream("Tell a story")
    assert last.result.text == "It was a dark and"
    assert ["cut off" in event.text for event in seen if event.kind == "warning"] == [True]


def test_the_call_that_was_cut_off_does_not_run(vendor, run):
    vendor.script = [Say(calls=TWO_CALLS, finish="length"), "Done"]
    result = run(ReAct([add], model=vendor.model()), "Add")
    whole, cut = (message.text for message in result.messages if message.role == "tool")
    assert (whole, "cut off" in cut, result.usage.tool_calls) == ("3", True, 1)


@pytest.mark.parametrize("ending", ["error", "dropped", "silent"])
def test_a_stream_that_fails_at_any_event_is_retried_and_its_text_retracted(vendor, ending):
    unfinished = unfinished_events(vendor.api, Say("Half an answer"))
    for count in range(len(unfinished) + 1):
        last = [OVERLOADED[vendor.api]] if ending == "error" else []
        vendor.script = [HttpReply.events([*unfinished[:count], *last], drop=ending == "dropped"), "The answer"]
        seen = list(Direct(model=vendor.model()).stream("Hello"))
        assert "".join(answer_pieces(seen)) == seen[-1].result.text == "The answer", count
        assert [message.text for message in seen[-1].result.messages] == ["Hello", "The answer"]


def test_an_error_in_a_plain_200_is_retried(vendor):
    vendor.script = [HttpReply(OVERLOADED[vendor.api]), "Fine"]
    assert Direct(model=vendor.model()).run("Hello").text == "Fine"


def test_an_empty_reply_is_no_answer(vendor, run):
    vendor.script = [Say("", thinks=True), "Fine"]
    result = run(Direct(model=vendor.model()), "Hello")
    assert (result.text, result.usage.model_calls, result.usage.input_tokens) == ("Fine", 2, 200)


def returned_reasoning(api, body):
    """The reasoning in a request, together with what must come after it."""
    if api == "chat":
        return [(turn["reasoning_content"], len(turn["tool_calls"])) for turn in body["messages"] if len(turn) > 3]
    if api == "responses":
        return [(item.get("type"), item.get("id"), item.get("encrypted_content")) for item in body["input"][1:5]]
    if api == "anthropic":
        return [block if "thinking" in block["type"] else block["type"] for block in body["messages"][1]["content"]]
    return [part.get("thoughtSignature") for part in body["contents"][1]["parts"] if "functionCall" in part]


REASONING = {
    "chat": [(SIGNATURE, 2)],
    "responses": [
        ("reasoning", "rs_1", SIGNATURE),
        ("message", "msg_1", None),
        ("function_call", "fc_first", None),
        ("function_call", "fc_second", None),
    ],
    "anthropic": [*THINKING_BLOCKS, "text", "tool_use", "tool_use"],
    "gemini": [SIGNATURE, None],
}


def test_reasoning_goes_back_unchanged_and_in_order(vendor, run):
    vendor.script = [Say("Adding.", TWO_CALLS, thinks=True), "Done"]
    assert run(ReAct([add], model=vendor.model()), "Add").text == "Done"
    assert returned_reasoning(vendor.api, vendor.bodies[1]) == REASONING[vendor.api]


def test_reasoning_goes_back_after_a_resume_from_disk(vendor, run, tmp_path):
    vendor.script, store = [Say("Adding.", TWO_CALLS, thinks=True), "Done"], tmp_path / "runs.db"
    waiting = run(ReAct([tool(add, approval=True)], model=vendor.model()), "Add", store=store)
    assert (waiting.status, len(vendor.bodies)) == ("waiting", 1)
    again = ReAct([tool(add, approval=True)], model=vendor.model())
    assert again.resume(waiting.run_id, store=store, approve=lambda _: True).text == "Done"
    assert returned_reasoning(vendor.api, vendor.bodies[1]) == REASONING[vendor.api]


@pytest.mark.parametrize("other", APIS)
def test_a_history_moves_to_another_provider_without_its_reasoning(vendor, serve, other):
    vendor.script = [Say("Adding.", TWO_CALLS, thinks=True), "Done"]
    history = ReAct([add], model=vendor.model()).run("Add").messages
    elsewhere = serve(other, ["Still 34"])
    assert Direct(model=elsewhere.model("other-model")).run(Task("Again?", history=history)).text == "Still 34"
    check_request(other, elsewhere.bodies[0])
    assert '"34"' in sent(elsewhere)
    assert SIGNATURE not in sent(elsewhere)


def test_reasoning_that_the_provider_no_longer_accepts_is_left_out(vendor):
    def respond(body):
        if SIGNATURE in json.dumps(body):
            return HttpReply.error(400, "Invalid `signature` in `thinking` block")
        done = len(vendor.bodies) > 3
        return (
            "Done" if done else Say(calls=[(f"c{len(vendor.bodies)}", "add", {"a": 1})], thinks=len(vendor.bodies) < 2)
        )

    vendor.script = respond
    assert ReAct([add], model=vendor.model()).run("Add").text == "Done"
    assert [SIGNATURE in json.dumps(body) for body in vendor.bodies] == [False, True, False, False]


def test_tool_names_are_mapped_and_back_without_collisions(vendor):
    names = ["math.add", "math_add", "math add", "Dr. Ana María", "7up", "long" * 40, "long" * 41]
    tools = [tool(lambda name=name: name, name=name, description="Say its name.") for name in names]

    def respond(body):
        if len(vendor.bodies) > 1:
            return "Done"
        offered = body["tools"][0].get("functionDeclarations") or [t.get("function", t) for t in body["tools"]]
        return Say(calls=[(f"c{place}", entry["name"], {}) for place, entry in enumerate(offered)])

    vendor.script = respond
    result = ReAct(tools, model=vendor.model()).run("Call them all")
    assert [message.text for message in result.messages if message.role == "tool"] == names
    on_wire = {value for body in vendor.bodies for value in values_of("name", body) if isinstance(value, str)}
    assert len(on_wire) == len(names)
    assert all(name.isascii() and name.isidentifier() and len(name) <= 64 for name in on_wire)


def values_of(key, value):
    if isinstance(value, dict):
        yield from [value[key]] if key in value else ()
        value = list(value.values())
    for inner in value if isinstance(value, list) else ():
        yield from values_of(key, inner)


def test_speakers_names_stay_out_of_the_wires_name_fields(vendor):
    vendor.script = ["Yes"]
    history = [("user", "Talk."), Message(role="assistant", text="I agree.", name="Dr. Ana María")]
    Direct(model=vendor.model()).run(Task("And you?", history=history))
    assert list(values_of("name", vendor.bodies[0])) == []
    assert "Dr. Ana María: I agree." in json.dumps(vendor.bodies[0], ensure_ascii=False)


def test_the_closing_request_lets_no_tool_run(vendor):
    vendor.script = [Say(calls=TWO_CALLS), "3 and 34"]
    result = ReAct([add], model=vendor.model()).run("Add", limits=Limits(model_calls=2))
    assert (result.status, result.text) == ("limit", "3 and 34")
    assert "tools" not in vendor.bodies[1] or vendor.bodies[1]["tool_choice"] == {"type": "none"}


def test_responses_says_that_tools_are_not_strict_and_stores_nothing(serve):
    vendor = serve("responses", ["Yes"])
    ReAct([add], model=vendor.model()).run("Hello")
    (offered,) = vendor.bodies[0]["tools"]
    assert (offered["strict"], offered["parameters"]["required"], vendor.bodies[0]["store"]) == (False, ["a"], False)


def test_responses_never_sends_reasoning_without_the_item_that_followed_it(serve):
    vendor = serve("responses", [Say("Adding.", TWO_CALLS, thinks=True), "Done", "Yes"])
    task, said, *_ = ReAct([add], model=vendor.model()).run("Add").messages
    without_calls = Message(role="assistant", text=said.text, opaque=said.opaque)
    Direct(model=vendor.model()).run(Task("Again?", history=[task, without_calls]))
    assert [item.get("type") for item in vendor.bodies[-1]["input"]] == [None, "message", None]
    assert list(values_of("id", vendor.bodies[-1])) == []


@pytest.mark.parametrize(("api", "turns"), [("anthropic", "messages"), ("gemini", "contents")])
async def test_turns_alternate_and_end_with_the_users(serve, api, turns):
    vendor = serve(api, ["Yes"])
    said = [Message(role="assistant", text=text) for text in ("One.", "", "Two.")]
    await vendor.model().complete(Request(messages=said))
    assert [turn["role"] == "user" for turn in vendor.bodies[0][turns]] == [True, False, True]


def test_anthropic_gets_ids_that_it_accepts(serve):
    vendor, foreign = serve("anthropic", ["Yes"]), "functions.add:0"
    asked = Message(role="assistant", calls=(ToolCall(name="add", id=foreign),))
    history = [("user", "Add"), asked, Message(role="tool", text="0", name="add", call_id=foreign)]
    Direct(model=vendor.model()).run(Task("Again?", history=history))
    (call_id,), (result_id,) = values_of("id", vendor.bodies[0]), values_of("tool_use_id", vendor.bodies[0])
    assert call_id == result_id
    assert call_id.isidentifier()


@pytest.mark.parametrize(("tokens", "budget"), [(None, 8000), (100_000, 2048), (1500, None)])
def test_anthropics_thinking_budget_comes_down_with_the_output_cap(serve, tokens, budget):
    vendor, extra = serve("anthropic", ["Yes"]), {"thinking": {"type": "enabled", "budget_tokens": 8000}}
    Direct(model=vendor.model(extra=extra)).run("Hello", limits=Limits(tokens=tokens))
    assert vendor.bodies[0].get("thinking", {}).get("budget_tokens") == budget
    assert extra["thinking"]["budget_tokens"] == 8000


def test_anthropic_caches_what_will_be_sent_again_and_not_a_lone_question(serve):
    vendor = serve("anthropic", ["Yes", "Yes"])
    Direct(model=vendor.model()).run("Hello")
    ReAct([add], model=vendor.model(), instructions="Be brief.").run("Hello")
    assert [len(list(values_of("cache_control", body))) for body in vendor.bodies] == [0, 2]


@pytest.mark.parametrize(
    ("api", "reason"), [("gemini", "MALFORMED_FUNCTION_CALL"), ("anthropic", "schema_enforcement_failed")]
)
def test_a_misfired_call_is_retried_and_then_named(serve, run, api, reason):
    vendor = serve(api, lambda _: Say(calls=TWO_CALLS if api == "anthropic" else (), finish=reason))
    with pytest.raises(ModelError, match=reason) as caught:
        run(ReAct([add], model=vendor.model(retries=2)), "Add")
    usage = caught.value.result.usage
    assert (len(vendor.bodies), usage.tool_calls, usage.input_tokens) == (3, 0, 300)


def test_the_roles_of_one_pattern_can_use_different_providers(serve):
    writer, critic = serve("anthropic", ["A draft"]), serve("gemini", ["APPROVED"])
    agent = Reflection(model=writer.model("writes"), models={"critic": critic.model("judges")})
    result = agent.run("Write")
    assert (result.status, result.text) == ("done", "A draft")
    assert "A draft" in sent(critic)
    assert {name: usage.model_calls for name, usage in result.usage.by_model.items()} == {"writes": 1, "judges": 1}
