"""The four APIs' replies, written from their SDKs' types, and a server that sends them."""

import json
from dataclasses import dataclass

from patternry import Message, Request
from patternry.models import AnthropicModel, ChatModel, GeminiModel, ResponsesModel
from patternry.testing import HttpReply
from patternry.testing.provider_server import LoopbackServer

MODELS = {"chat": ChatModel, "responses": ResponsesModel, "anthropic": AnthropicModel, "gemini": GeminiModel}
APIS = tuple(MODELS)
KEY = "sk-not-a-real-key-0123456789"
HELLO = Request(messages=[Message(role="user", text="Hello")])
SIGNATURE = "c2lnbmVkIHRob3VnaHRz"
OVERLOADED = {
    "chat": {"error": {"message": "Overloaded", "code": "server_is_overloaded"}},
    "responses": {"type": "error", "code": "server_error", "message": "Overloaded"},
    "anthropic": {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}},
    "gemini": {"error": {"code": 503, "message": "Overloaded", "status": "UNAVAILABLE"}},
}


@dataclass
class Say:
    """A reply, in whichever form it is asked for. `calls` are (id, name, arguments)."""

    text: str = ""
    calls: tuple = ()
    finish: str = "stop"
    thinks: bool = False
    model: str = ""


class Vendor(LoopbackServer):
    """`script` is a list of replies, or a function of the request's body that gives one. A dict is a plain body."""

    def __init__(self, api, script):
        self.api, self.script = api, script
        super().__init__(self._respond)

    @property
    def bodies(self):
        return [received.body for received in self.received]

    def model(self, name="test-model", **settings):
        return MODELS[self.api](name, **{"base_url": f"{self.origin}/v1", "api_key": KEY, "backoff": 0, **settings})

    def _respond(self, received):
        if not self.script:
            return HttpReply.error(400, "The test has no more replies.")
        entry = self.script(received.body) if callable(self.script) else self.script.pop(0)
        if isinstance(entry, HttpReply):
            return entry
        entry = Say(entry) if isinstance(entry, str) else entry
        whole = entry if isinstance(entry, dict) else body(self.api, entry)
        if received.body.get("stream") or "alt=sse" in received.path:
            return HttpReply.events(events_of(self.api, whole))
        return HttpReply(whole)


async def ignore(piece):
    pass


def answer_pieces(seen):
    """The pieces of text in a run's events that were never retracted."""
    pieces = []
    for event in seen:
        if event.kind == "text":
            pieces.append(event.text)
        elif event.kind == "retract":
            pieces = []
    return pieces


def warnings_of(seen):
    return [event.text for event in seen if event.kind == "warning"]


def body(api, say):
    whole = {"chat": _chat, "responses": _responses, "anthropic": _anthropic, "gemini": _gemini}[api](say)
    return whole | {"modelVersion" if api == "gemini" else "model": say.model} if say.model else whole


def events(api, say):
    return events_of(api, body(api, say))


def events_of(api, whole):
    split = {"chat": _chat_events, "responses": _responses_events, "anthropic": _anthropic_events}
    return list(split.get(api, _gemini_events)(whole))


def unfinished_events(api, say):
    """All that come before the one that says how the reply ends."""
    return events(api, say)[: {"chat": -3, "anthropic": -2}.get(api, -1)]


def _halves(text):
    return [piece for piece in (text[: len(text) // 2], text[len(text) // 2 :]) if piece]


def _chat(say):
    calls = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        for id, name, arguments in say.calls
    ]
    message = {"role": "assistant", "content": say.text or None, "tool_calls": calls or None}
    if say.finish == "refusal":
        message |= {"content": None, "refusal": say.text}
    if say.thinks:
        message["reasoning_content"] = SIGNATURE
    finish = {"stop": "tool_calls" if calls else "stop", "refusal": "stop"}.get(say.finish, say.finish)
    usage = {
        "prompt_tokens": 100,
        "completion_tokens": 20,
        "total_tokens": 120,
        "prompt_tokens_details": {"cached_tokens": 60},
        "completion_tokens_details": {"reasoning_tokens": 5},
    }
    return {"choices": [{"index": 0, "message": message, "finish_reason": finish}], "usage": usage}


def _chat_events(whole):
    choice = whole["choices"][0]
    message = choice["message"]
    texts = ("reasoning_content", "content", "refusal")
    deltas = [{name: piece} for name in texts for piece in _halves(message.get(name) or "")]
    for index, call in enumerate(message["tool_calls"] or ()):
        deltas.append({"tool_calls": [call | {"index": index, "function": {"name": call["function"]["name"]}}]})
        pieces = _halves(call["function"]["arguments"])
        deltas += [{"tool_calls": [{"index": index, "function": {"arguments": piece}}]} for piece in pieces]
    yield from ({"choices": [{"index": 0, "delta": delta}]} for delta in deltas)
    yield {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    yield {"choices": [], **{name: whole.get(name) for name in ("usage", "model", "service_tier")}}
    yield "[DONE]"


def _responses(say):
    output = [{"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": SIGNATURE}] if say.thinks else []
    if say.text:
        part = {"type": "output_text", "text": say.text, "annotations": []}
        part = {"type": "refusal", "refusal": say.text} if say.finish == "refusal" else part
        message = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [part]}
        output.append(message | {"phase": "commentary" if say.calls else "final_answer"})
    output += [
        {"type": "function_call", "id": f"fc_{id}", "call_id": id, "name": name, "arguments": json.dumps(arguments)}
        for id, name, arguments in say.calls
    ]
    usage = {
        "input_tokens": 100,
        "output_tokens": 20,
        "input_tokens_details": {"cached_tokens": 60},
        "output_tokens_details": {"reasoning_tokens": 5},
    }
    ending = {"status": "completed"}
    if say.finish == "length":
        ending = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    elif say.finish not in ("stop", "refusal"):
        ending = {"status": "incomplete", "incomplete_details": {"reason": say.finish}}
    return {"output": output, "usage": usage, "error": None, **ending}


def _responses_events(whole):
    yield {"type": "response.created", "response": {"status": "in_progress", "output": []}}
    for item in whole["output"]:
        yield {"type": "response.output_item.added", "item": item}
        for part in item.get("content", ()):
            yield from ({"type": "response.output_text.delta", "delta": p} for p in _halves(part.get("text", "")))
        yield {"type": "response.output_item.done", "item": item}
    yield {"type": f"response.{whole['status']}", "response": whole}


THINKING_BLOCKS = [
    {"type": "thinking", "thinking": "First this.", "signature": SIGNATURE},
    {"type": "redacted_thinking", "data": "aGlkZGVu"},
    {"type": "thinking", "thinking": "", "signature": SIGNATURE[::-1]},
]


def _anthropic(say):
    content = [*(THINKING_BLOCKS if say.thinks else ()), *([{"type": "text", "text": say.text}] if say.text else ())]
    content += [{"type": "tool_use", "id": id, "name": name, "input": arguments} for id, name, arguments in say.calls]
    reason = {"length": "max_tokens", "stop": "tool_use" if say.calls else "end_turn"}.get(say.finish, say.finish)
    usage = {
        "input_tokens": 40,
        "cache_read_input_tokens": 60,
        "cache_creation_input_tokens": None,
        "output_tokens": 20,
        "output_tokens_details": {"thinking_tokens": 5},
    }
    return {"type": "message", "role": "assistant", "content": content, "stop_reason": reason, "usage": usage}


def _anthropic_events(whole):
    yield {
        "type": "message_start",
        "message": {"usage": whole["usage"] | {"output_tokens": 1}, "model": whole.get("model")},
    }
    yield {"type": "ping"}
    for index, block in enumerate(whole["content"]):
        streamed = {name: block[name] for name in ("text", "thinking", "signature") if name in block}
        deltas = [{"type": f"{name}_delta", name: p} for name, text in streamed.items() for p in _halves(text)]
        start = block | dict.fromkeys(streamed, "")
        if "input" in block:
            deltas = [{"type": "input_json_delta", "partial_json": p} for p in _halves(json.dumps(block["input"]))]
            start["input"] = {}
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    usage = {"output_tokens": 20, "input_tokens": None}
    yield {"type": "message_delta", "delta": {"stop_reason": whole["stop_reason"]}, "usage": usage}
    yield {"type": "message_stop"}


def _gemini(say):
    parts = [{"text": piece} for piece in _halves(say.text)]
    calls = [{"functionCall": {"id": id, "name": name, "args": arguments}} for id, name, arguments in say.calls]
    parts += calls
    if say.thinks:
        parts.insert(0, {"text": "Let me see.", "thought": True})
        (calls or parts[1:] or parts)[0]["thoughtSignature"] = SIGNATURE
    reason = {"length": "MAX_TOKENS", "refusal": "SAFETY", "stop": "STOP"}.get(say.finish, say.finish)
    usage = {
        "promptTokenCount": 100,
        "cachedContentTokenCount": 60,
        "candidatesTokenCount": 15,
        "thoughtsTokenCount": 5,
    }
    return {
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": reason}],
        "usageMetadata": usage,
    }


def _gemini_events(whole):
    candidate = whole["candidates"][0]
    yield from ({"candidates": [{"content": {"parts": [part]}}]} for part in candidate["content"]["parts"])
    yield whole | {"candidates": [{name: value for name, value in candidate.items() if name != "content"}]}
