"""A fake Chat Completions provider on a real socket, for tests that cross a process or need HTTP to go wrong."""

from __future__ import annotations

import asyncio
import inspect
import json
import re
import threading
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any

from patternry.core.steps.model_request import estimate_tokens
from patternry.core.types.messages import Image, Message, ToolCall
from patternry.core.types.model import ContextOverflow, ModelError, Reply, Request, ToolSpec
from patternry.core.types.usage import Usage
from patternry.models.chat import ChatModel
from patternry.testing.provider_server import HttpReply, LoopbackServer, Received
from patternry.testing.scripted import Script, as_reply, usage_of

Json = dict[str, Any]


class FakeProvider(LoopbackServer):
    """Takes the same script or function as `ScriptedModel`. An entry may also be an `HttpReply`, to inject a fault.

    Like a real provider, it refuses a call or a result without its partner, and a request of more than `window` tokens.
    Leaving its `with` block raises what went wrong in the script: a missing or unused reply, or a failed assertion.
    """

    def __init__(self, replies: Sequence[object] | Callable[[Request], object], *, window: int | None = None) -> None:
        self.requests: list[Request] = []
        self.usage = Usage()
        """All that it has billed."""
        self._window = window
        self._script = Script(replies)
        self._errors: list[Exception] = []
        self._lock = threading.Lock()
        super().__init__(self._respond)
        self.url = f"{self.origin}/v1"
        """For `OPENAI_BASE_URL` or a model's `base_url`."""

    def model(self, name: str = "fake", **settings: Any) -> ChatModel:
        """A model that talks to this provider, and retries without waiting."""
        return ChatModel(name, **{"base_url": self.url, "backoff": 0.0, **settings})

    def _respond(self, received: Received) -> HttpReply:
        if not received.path.partition("?")[0].endswith("/chat/completions"):
            return HttpReply.error(404, "This provider serves only /v1/chat/completions.")
        try:
            request = _request(received.body)
            self.requests.append(request)
            _check_pairs(request.messages)
            if self._window and (size := estimate_tokens(request)) > self._window:
                raise ContextOverflow(f"The maximum context length is {self._window} tokens, and this is {size}.")
            entry = self._entry(request)
            return entry if isinstance(entry, HttpReply) else self._send(as_reply(entry), request, received.body)
        except ContextOverflow as error:
            return HttpReply.error(400, str(error), code="context_length_exceeded")
        except ModelError as error:
            status = error.status or (503 if error.retryable else 400)
            return HttpReply.error(status, str(error), retry_after=error.retry_after)
        except Exception as error:
            self._errors.append(error)
            return HttpReply.error(400, f"The script raised {error!r}")

    def _entry(self, request: Request) -> object:
        entry = self._script.take(request, len(self.requests))
        return asyncio.run(_awaited(entry)) if inspect.isawaitable(entry) else entry

    def _send(self, reply: Reply, request: Request, body: Json) -> HttpReply:
        usage = usage_of(reply, request)
        with self._lock:
            self.usage += usage + Usage(model_calls=1)
            number = self.usage.model_calls
        calls = [
            {
                "id": call.id or f"call_{number}_{place}",
                "type": "function",
                "function": {"name": call.name, "arguments": json.dumps(call.arguments)},
            }
            for place, call in enumerate(reply.calls)
        ]
        finish = {"length": "length", "refusal": "content_filter"}.get(reply.finish, "tool_calls" if calls else "stop")
        head = {"id": f"fake-{number}", "created": 0, "model": body["model"]}
        counts = {
            "prompt_tokens": usage.input_tokens,
            "completion_tokens": usage.output_tokens,
            "total_tokens": usage.tokens,
            "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
            "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
        }
        if body.get("stream"):
            head["object"] = "chat.completion.chunk"
            chunks = [head | {"choices": [choice]} for choice in _deltas(reply.message.text, calls, finish)]
            return HttpReply.events([*chunks, head | {"choices": [], "usage": counts}, "[DONE]"])
        message = {"role": "assistant", "content": reply.message.text or None} | (
            {"tool_calls": calls} if calls else {}
        )
        choice = {"index": 0, "message": message, "finish_reason": finish}
        return HttpReply(head | {"object": "chat.completion", "choices": [choice], "usage": counts})

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.close()
        if self._errors:
            raise self._errors[0]
        if kind is None:
            self._script.assert_finished()


async def _awaited(work: Awaitable[object]) -> object:
    return await work


def _deltas(text: str, calls: list[Json], finish: str) -> Iterator[Json]:
    deltas: list[Json] = [{"role": "assistant"}, *({"content": piece} for piece in re.findall(r"\S+\s*|\s+", text))]
    deltas += [{"tool_calls": [call | {"index": place}]} for place, call in enumerate(calls)]
    yield from ({"index": 0, "delta": delta, "finish_reason": None} for delta in deltas)
    yield {"index": 0, "delta": {}, "finish_reason": finish}


def _request(body: Json) -> Request:
    messages = []
    names: dict[str, str] = {}
    for entry in body["messages"]:
        content = entry.get("content") or ""
        parts: list[Json] = content if isinstance(content, list) else [{"text": content}]
        calls = tuple(
            ToolCall(id=call["id"], name=call["function"]["name"], arguments=json.loads(call["function"]["arguments"]))
            for call in entry.get("tool_calls") or ()
        )
        names |= {call.id: call.name for call in calls}
        call_id = entry.get("tool_call_id", "")
        text = "".join(part.get("text", "") for part in parts)
        images = tuple(Image(url=part["image_url"]["url"]) for part in parts if "image_url" in part)
        name = names.get(call_id, "")
        messages.append(Message(role=entry["role"], text=text, name=name, images=images, calls=calls, call_id=call_id))
    functions = [tool["function"] for tool in body.get("tools", ())]
    return Request(
        messages=messages,
        tools=[
            ToolSpec(name=f["name"], description=f.get("description", ""), parameters=f["parameters"])
            for f in functions
        ],
        schema=body.get("response_format", {}).get("json_schema", {}).get("schema"),
        max_tokens=body.get("max_tokens") or body.get("max_completion_tokens"),
    )


def _check_pairs(messages: Sequence[Message]) -> None:
    unanswered: list[str] = []
    for message in messages:
        if message.role == "tool":
            if message.call_id not in unanswered:
                raise ModelError(f"The result {message.call_id!r} answers no call.")
            unanswered.remove(message.call_id)
        elif unanswered:
            break
        else:
            unanswered = [call.id for call in message.calls]
    if unanswered:
        raise ModelError(f"The call {unanswered[0]!r} has no result.")
