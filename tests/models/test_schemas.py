"""Real tool names and schemas, in the forms that the APIs accept."""

import json
import re

import jsonschema_rs
import pytest

from patternry import Request
from patternry.core.types.model import ToolSpec
from patternry.models.schemas import openai_format, tool_schema
from tests.models.sdks import check_request
from tests.models.vendors import HELLO, Say
from tests.support import shared_data


def bfcl_tools():
    lines = [line for path in sorted(shared_data("bfcl").glob("BFCL*.json")) for line in path.read_text().split("\n")]
    functions = {entry["name"]: entry for line in lines if line for entry in json.loads(line)["function"]}
    return [
        ToolSpec(name=name, description=f["description"], parameters=f["parameters"]) for name, f in functions.items()
    ]


async def test_every_bfcl_tool_gets_a_safe_name_and_a_valid_schema_and_its_call_comes_back(api, serve):
    def call_all(body):
        offered = body["tools"][0].get("functionDeclarations") or [t.get("function", t) for t in body["tools"]]
        on_wire.extend(offered)
        return Say(calls=[(f"c{place}", entry["name"], {}) for place, entry in enumerate(offered)])

    tools, on_wire = bfcl_tools(), []
    vendor = serve(api, call_all)
    reply = await vendor.model().complete(Request(messages=HELLO.messages, tools=tools))
    assert [call.name for call in reply.calls] == [tool.name for tool in tools]
    assert len(tools) > 500
    check_request(api, vendor.bodies[0])
    for entry in on_wire:
        assert re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", entry["name"])
        jsonschema_rs.meta.validate(
            entry.get("parameters") or entry.get("input_schema") or entry["parametersJsonSchema"]
        )


def test_a_property_named_like_a_keyword_is_left_alone():
    properties = {"type": {"type": "float"}, "items": {"type": "tuple"}, "default": {"type": "any"}}
    assert tool_schema({"type": "dict", "properties": properties})["properties"] == {
        "type": {"type": "number"},
        "items": {"type": "array", "items": {}},
        "default": {},
    }


def test_a_strict_format_closes_every_object_and_has_nothing_beside_a_reference():
    inner = {"type": "object", "properties": {"size": {"type": "integer", "default": None, "minimum": 1}}}
    schema = {"type": "array", "items": {"$ref": "#/$defs/Box", "description": "A box"}, "$defs": {"Box": inner}}
    given = openai_format(schema)
    box = given["schema"]["$defs"]["Box"]
    assert (given["strict"], box["required"], box["additionalProperties"]) == (True, ["size"], False)
    assert given["schema"]["properties"]["value"]["items"] == {"$ref": "#/$defs/Box"}
    assert box["properties"]["size"].keys() == {"type", "minimum", "description"}
    assert jsonschema_rs.is_valid(given["schema"], {"value": [{"size": 2}]})


@pytest.mark.parametrize("open_ended", [{"type": "object"}, {}, {"type": "array"}])
def test_a_type_that_strictness_would_change_is_sent_as_it_is(open_ended):
    schema = {"type": "object", "properties": {"anything": open_ended}}
    assert openai_format(schema) == {"name": "reply", "schema": schema, "strict": False}
