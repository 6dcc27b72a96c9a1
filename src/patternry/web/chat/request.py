"""The body of a Chat Completions request, and the task that it sets."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, Literal

import msgspec
from pydantic import BaseModel, Field

from patternry.core.base.errors import ConfigError
from patternry.core.base.json_data import fingerprint
from patternry.core.base.text import clean
from patternry.core.types.messages import Message, Role, Task, ToolCall
from patternry.web.chat.wishes import Wishes
from patternry.web.schemas import inline_image

_EXAMPLE: dict[str, Any] = {"model": "assistant", "messages": [{"role": "user", "content": "What is 17 * 23?"}]}
_AFTER_TOOLS = "Go on from those tool results. The request was:\n{request}"


class ImageUrl(BaseModel):
    url: str = Field(description="A `data:` URL.")


class Part(BaseModel):
    type: Literal["text", "image_url", "refusal"]
    text: str = ""
    refusal: str = ""
    image_url: ImageUrl | None = None


class Invocation(BaseModel):
    name: str
    arguments: str = ""
    input: str = ""


class Call(BaseModel):
    id: str
    function: Invocation | None = None
    custom: Invocation | None = None

    def to_call(self) -> ToolCall:
        if (made := self.function or self.custom) is None:
            raise ConfigError(f"The tool call {self.id!r} names no function.")
        arguments: dict[str, Any] = {"input": made.arguments or made.input}
        with suppress(msgspec.DecodeError, RecursionError):  # a custom tool takes free text, and models write bad JSON
            arguments = msgspec.json.decode(made.arguments or "{}", type=dict) if self.function else arguments
        return ToolCall(id=self.id, name=made.name, arguments=arguments)


class ChatMessage(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[Part] | None = None
    refusal: str | None = None
    tool_calls: list[Call] | None = None
    tool_call_id: str | None = None

    def to_message(self) -> Message:
        parts = self.content if isinstance(self.content, list) else [Part(type="text", text=self.content or "")]
        text = "\n".join(part.text or part.refusal for part in parts if part.type != "image_url")
        role: Role = "system" if self.role == "developer" else self.role
        return Message(
            role=role,
            text=clean(text or self.refusal or ""),
            images=tuple(inline_image(part.image_url.url) for part in parts if part.image_url),
            calls=tuple(call.to_call() for call in self.tool_calls or () if role == "assistant"),
            call_id=self.tool_call_id or "" if role == "tool" else "",
        )


class StreamOptions(BaseModel):
    include_usage: bool = False


class JsonSchema(BaseModel):
    definition: dict[str, Any] = Field({"type": "object"}, alias="schema")


class ResponseFormat(BaseModel):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: JsonSchema | None = None

    def to_schema(self) -> dict[str, Any] | None:
        if self.type != "json_schema":
            return {"type": "object"} if self.type == "json_object" else None
        if self.json_schema is None:
            raise ConfigError("A response_format of type json_schema needs its json_schema.")
        return self.json_schema.definition


class ChatRequest(BaseModel):
    """Sampling settings and a client's own tools are ignored: the agent has its own."""

    model_config = {"json_schema_extra": {"examples": [_EXAMPLE]}, "extra": "allow"}

    model: str = Field(description="An agent's name.")
    messages: list[ChatMessage] = Field(min_length=1)
    stream: bool | None = False
    stream_options: StreamOptions | None = None
    n: Literal[1] | None = None
    response_format: ResponseFormat | None = None
    max_completion_tokens: int | None = Field(None, ge=1, le=2**31, description="Caps each of the agent's model calls.")
    max_tokens: int | None = Field(None, le=2**31, description="Its older name. Less than 1 means no cap.")

    def to_task(self) -> Task:
        messages = [*paired([message.to_message() for message in self.messages])]
        asked = next((message for message in reversed(messages) if message.role == "user"), None)
        if asked is None or messages[-1].role not in ("user", "tool"):
            raise ConfigError("The last message must be the user's, or a tool's result that follows one.")
        last = messages.pop() if messages[-1] is asked else None
        history = [turn for turn in messages if turn.text or turn.images or turn.calls or turn.call_id]
        if last:
            return Task(last.text, last.images, history)
        return Task(_AFTER_TOOLS.format(request=asked.text), history=history)

    def to_wishes(self) -> Wishes:
        return Wishes(
            request=fingerprint(self.model_dump(exclude={"stream", "stream_options"})),
            schema=self.response_format.to_schema() if self.response_format else None,
            max_tokens=self.max_completion_tokens or max(self.max_tokens or 0, 0) or None,
        )


def paired(messages: Sequence[Message]) -> Iterator[Message]:
    """Providers refuse a call without its result, so such a call is left out. Each result gets its tool's name."""
    turns: list[tuple[Message, list[Message]]] = []
    unanswered: dict[str, str] = {}
    for message in messages:
        if message.role != "tool":
            turns.append((message, []))
            unanswered = {call.id: call.name for call in message.calls}
        elif message.call_id in unanswered:
            turns[-1][1].append(msgspec.structs.replace(message, name=unanswered.pop(message.call_id)))
        else:
            raise ConfigError(f"The tool message {message.call_id!r} answers none of the tool_calls just before it.")
    for message, results in turns:
        answered = {result.call_id for result in results}
        yield msgspec.structs.replace(message, calls=tuple(call for call in message.calls if call.id in answered))
        yield from results
