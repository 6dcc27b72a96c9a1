"""What a chat request may hold: tool calls, refusals, a format and a cap."""

import json

import openai
import pydantic
import pytest

from patternry import Chain, Direct, Message, ReAct, Reply, tool
from patternry.testing import ScriptedModel, call
from tests.web.test_chat import QUESTION, chat

CALLS = [
    {"id": "a", "type": "function", "function": {"name": "multiply", "arguments": '{"by": 7}'}},
    {"id": "b", "type": "custom", "custom": {"name": "shell", "input": "expr 6 * 7"}},
    {"id": "never-answered", "type": "function", "function": {"name": "multiply", "arguments": "{"}},
]
RESULTS = [
    {"role": "tool", "tool_call_id": "a", "content": "42"},
    {"role": "tool", "tool_call_id": "b", "content": [{"type": "text", "text": "42 too"}]},
]


class Part(pydantic.BaseModel):
    count: int
    parts: list["Part"]


def shaped(schema):
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}


def test_tool_calls_their_results_and_refusals_are_history(tmp_path):
    model = ScriptedModel(lambda request: "42")
    used = [*QUESTION, {"role": "assistant", "tool_calls": CALLS}, *RESULTS]
    refused = [{"role": "assistant", "content": [{"type": "refusal", "refusal": "No."}]}, *QUESTION]
    refused += [{"role": "assistant", "content": None, "refusal": "Still no."}, *QUESTION]
    with chat(tmp_path, agents={"one": Direct(model=model)}) as (official, _):
        official.chat.completions.create(model="one", messages=[*used, *refused])
        official.chat.completions.create(model="one", messages=used)
        with pytest.raises(openai.UnprocessableEntityError, match="answers none"):
            official.chat.completions.create(model="one", messages=[*QUESTION, *RESULTS, *QUESTION])
    whole, ending_in_results = (request.messages for request in model.requests)
    assert [(made.id, made.arguments) for made in whole[1].calls] == [("a", {"by": 7}), ("b", {"input": "expr 6 * 7"})]
    assert [(turn.call_id, turn.name, turn.text) for turn in whole[2:4]] == [
        ("a", "multiply", "42"),
        ("b", "shell", "42 too"),
    ]
    assert [turn.text for turn in whole[4::2]] == ["No.", "Still no."]
    assert ending_in_results[:4] == whole[:4] and "Six sevens?" in ending_in_results[4].text


@pytest.mark.parametrize("pattern", [Direct, ReAct])
def test_the_answer_has_the_format_that_was_asked_for(tmp_path, pattern):
    good = 'Here:\n```json\n{"count": 2, "parts": [{"count": 1, "parts": []}]}\n```'
    model = ScriptedModel(['{"count": "many", "parts": []}', good, good, good, good])
    expected = Part(count=2, parts=[Part(count=1, parts=[])])
    recursive = {"type": "object", "properties": {"parts": {"type": "array", "items": {"$ref": "#"}}}}
    with chat(tmp_path, agents={"one": pattern(model=model)}) as (official, _):
        completions, asked = official.chat.completions, {"model": "one", "messages": QUESTION}
        assert completions.parse(**asked, response_format=Part).choices[0].message.parsed == expected
        with completions.stream(**asked, response_format=Part) as stream:
            assert stream.get_final_completion().choices[0].message.parsed == expected
        for form in ({"type": "json_object"}, shaped(recursive)):
            reply = completions.create(**asked, response_format=form)
            assert json.loads(reply.choices[0].message.content) == expected.model_dump()
    assert "count" in json.dumps(model.requests[1].schema)


def test_a_format_that_cannot_be_met_is_an_error(tmp_path):
    doubling = {str(n): {"anyOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(30)} | {"30": {}}
    wrong = [{"type": "thing"}, {"$ref": "#/$defs/missing"}, {"$ref": "#/$defs/0", "$defs": doubling}]
    with chat(tmp_path, agents={"one": Direct(model=ScriptedModel(lambda request: "No."))}) as (official, _):
        for schema in wrong:
            with pytest.raises(openai.UnprocessableEntityError, match="response_format"):
                official.chat.completions.create(model="one", messages=QUESTION, response_format=shaped(schema))
        with pytest.raises(openai.APIStatusError, match="did not finish"):
            official.chat.completions.parse(model="one", messages=QUESTION, response_format=Part)


@pytest.mark.parametrize("name", ["max_completion_tokens", "max_tokens"])
def test_the_cap_reaches_every_model_and_only_that_request(tmp_path, name):
    def reply(request):
        return Reply(message=Message(role="assistant", text="Six"), finish="length" if request.max_tokens else "stop")

    outer, inner = ScriptedModel(reply), ScriptedModel(reply)
    agents = {"one": Direct(model=outer), "team": Chain([Direct(model=inner)], model=outer)}
    with chat(tmp_path, agents=agents) as (official, _):
        for agent in agents:
            replies = [
                official.chat.completions.create(model=agent, messages=QUESTION, **cap) for cap in ({name: 5}, {})
            ]
            assert [each.choices[0].finish_reason for each in replies] == ["length", "stop"]
    assert [request.max_tokens for request in outer.requests + inner.requests] == [5, None, 5, None]


def test_format_and_cap_hold_after_a_wait_and_a_restart(tmp_path):
    model = ScriptedModel([call("pay"), "Paid two.", '{"count": 2, "parts": []}'])
    agents = {"one": ReAct([tool(lambda: "Paid.", name="pay", approval=True)], model=model)}
    asked = {"model": "one", "messages": QUESTION, "response_format": Part, "max_completion_tokens": 50}
    asked["extra_headers"] = {"Idempotency-Key": "pay"}
    with chat(tmp_path, agents=agents) as (official, _):
        assert "waiting for a person" in official.chat.completions.parse(**asked).choices[0].message.refusal
    with chat(tmp_path, agents=agents) as (official, client):
        [entry] = client.ok("GET", "/api/inbox")
        client.ok("POST", f"/api/runs/{entry['run_id']}/resume", {"decisions": {entry["pending"]["id"]: True}})
        assert official.chat.completions.parse(**asked).choices[0].message.parsed == Part(count=2, parts=[])
    assert [request.max_tokens for request in model.requests] == [50] * 3
