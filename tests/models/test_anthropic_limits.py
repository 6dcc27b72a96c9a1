"""What the Messages API refuses, and the others take."""

import re
from dataclasses import dataclass

import pytest
from anthropic import Anthropic
from anthropic._constants import MODEL_NONSTREAMING_TOKENS

from patternry import Direct, ReAct, Request
from patternry.core.types.model import ToolSpec
from patternry.testing import HttpReply
from tests.models.vendors import HELLO, Say


@dataclass
class Port:
    name: str


@pytest.mark.parametrize(
    "said",
    [
        "Schemas contains too many optional parameters (27), limit: 24.",
        "Schemas contains too many parameters with union types (18 parameters with type arrays or anyOf).",
        "The compiled grammar is too large, which would cause performance issues.",
        "Schema is too complex for compilation.",
    ],
)
def test_a_schema_past_the_limits_is_asked_for_in_words_and_others_are_still_enforced(serve, said):
    vendor = serve("anthropic", [HttpReply.error(400, said), '{"name": "Oslo"}', "[1]"])
    assert Direct(model=vendor.model(), output=Port).run("Where?").output == Port("Oslo")
    assert Direct(model=vendor.model(), output=list[int]).run("Which?").output == [1]
    assert ["format" in body.get("output_config", {}) for body in vendor.bodies] == [True, False, True]
    assert "JSON" in repr([vendor.bodies[1]["messages"], vendor.bodies[1].get("system")])


async def test_property_names_are_made_safe_and_mapped_back(serve):
    arguments = {"$filter": "a", "_filter": "b", "ids[]": "c", "x" * 70: "d"}
    schema = {"type": "object", "properties": {name: {"type": "string"} for name in arguments}, "required": ["$filter"]}

    def respond(body):
        names = body["tools"][0]["input_schema"]["properties"]
        return Say(calls=[("c1", "find", dict(zip(names, arguments.values(), strict=True)))])

    vendor, tools = serve("anthropic", respond), [ToolSpec(name="find", description="Find.", parameters=schema)]
    reply = await vendor.model().complete(Request(messages=HELLO.messages, tools=tools))
    assert reply.calls[0].arguments == arguments
    await vendor.model().complete(Request(messages=[*HELLO.messages, reply.message], tools=tools))
    sent, earlier = vendor.bodies[1]["tools"][0]["input_schema"], vendor.bodies[1]["messages"][1]["content"][0]
    assert all(re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", name) for name in sent["properties"])
    assert list(earlier["input"]) == list(sent["properties"]) and sent["required"] == list(sent["properties"])[:1]


@pytest.mark.parametrize("name", ["claude-opus-4-5", *MODEL_NONSTREAMING_TOKENS])
def test_a_call_is_streamed_wherever_the_sdk_demands_it(serve, name):
    vendor = serve("anthropic", lambda _: "Hi")
    for cap in (8192, 8193, 21_333, 21_334):
        assert ReAct(["calculator"], model=vendor.model(name, max_tokens=cap)).run("Hello").text == "Hi"
        try:
            Anthropic._calculate_nonstreaming_timeout(None, cap, MODEL_NONSTREAMING_TOKENS.get(name))
        except ValueError:
            assert vendor.bodies[-1]["stream"]
        else:
            assert "stream" not in vendor.bodies[-1]
