"""A session's history in each API's form, held to the rules by which that API refuses a request."""

import json
import re
from itertools import product

import pytest

from patternry import Direct, MemoryStore, ReAct, tool
from tests.models.vendors import APIS, SIGNATURE, Say, Vendor


def chat_calls(body):
    for message in body["messages"]:
        yield from (("call", made["id"]) for made in message.get("tool_calls", ()))
        if "tool_calls" not in message:
            yield ("result", message["tool_call_id"]) if message["role"] == "tool" else ("text", "")


def responses_calls(body):
    kinds = {"function_call": "call", "function_call_output": "result"}
    for item, following in zip(body["input"], [*body["input"][1:], {}], strict=True):
        if item.get("type") == "reasoning":
            assert following.get("type") == "function_call" or following.get("role") == "assistant"
        yield kinds.get(item.get("type"), "text"), item.get("call_id")


def anthropic_calls(body):
    assert [turn["role"] for turn in body["messages"]] == ["user", "assistant"] * (len(body["messages"]) // 2) + [
        "user"
    ]
    for block in (block for turn in body["messages"] for block in turn["content"]):
        if block["type"] == "tool_use":
            assert body["tools"] and re.fullmatch(r"[\w-]+", block["id"])
        assert block.get("text") != ""
        kind = {"tool_use": "call", "tool_result": "result"}.get(block["type"], "text")
        yield kind, block.get("id") or block.get("tool_use_id")


def gemini_calls(body):
    assert [turn["role"] for turn in body["contents"]] == ["user", "model"] * (len(body["contents"]) // 2) + ["user"]
    for part in (part for turn in body["contents"] for part in turn["parts"]):
        kind = "call" if "functionCall" in part else "result" if "functionResponse" in part else "text"
        about = part.get("functionCall") or part.get("functionResponse") or {}
        yield kind, about.get("id") or about.get("name")


READERS = {"chat": chat_calls, "responses": responses_calls, "anthropic": anthropic_calls, "gemini": gemini_calls}


def paired_calls(api, body):
    owed, count = [], 0
    for kind, name in READERS[api](body):
        if kind == "call":
            owed.append(name)
        elif kind == "result":
            owed.remove(name)
            count += 1
        else:
            assert not owed
    assert not owed
    return count


@pytest.fixture(scope="module")
def servers():
    started = {api: Vendor(api, []) for api in APIS}
    yield started
    for server in started.values():
        server.close()


def stock(part: str) -> int:
    return len(part)


@pytest.mark.parametrize(("first", "second"), list(product(APIS, APIS)))
def test_a_history_with_calls_suits_the_next_turns_provider(servers, first, second):
    """It has a pair of calls, an id that comes again, and a call that still waits for approval."""
    chat, tools = {"session": "s", "store": MemoryStore()}, [stock, tool(lambda: "Done.", name="order", approval=True)]
    pair = [("stock:0", "stock", {"part": "chain"}), ("stock:1", "stock", {"part": "bell"})]
    servers[first].script = [Say("Looking.", pair, thinks=True), Say("5 and 4.", thinks=True)]
    servers[first].script.append(Say(calls=[("stock:0", "order", {})], thinks=True))
    clerk = ReAct(tools, model=servers[first].model())
    assert [clerk.run(text, **chat).status for text in ("How many?", "Order one.")] == ["done", "waiting"]

    for agent in (ReAct(tools, model=servers[second].model("other")), Direct(model=servers[second].model())):
        servers[second].script = ["Not yet."]
        assert agent.run("Any news?", **chat).text == "Not yet."
        body = servers[second].bodies[-1]
        assert paired_calls(second, body) == 3
        assert first == second or SIGNATURE not in json.dumps(body)
