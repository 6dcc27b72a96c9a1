"""Chat Completions, with each agent as a model."""

from __future__ import annotations

import asyncio
import re
import time
from collections.abc import AsyncIterator
from typing import Any, Literal

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from patternry.core.agents.options import new_run_id
from patternry.core.base.errors import ConfigError
from patternry.core.base.text import clean
from patternry.core.types.events import Event
from patternry.core.types.messages import Message, Role, Task
from patternry.core.types.result import Result
from patternry.web.feed import KEEP_ALIVE, QUIET_SECONDS, EventStream, frame
from patternry.web.guards import Refusal
from patternry.web.manager import Live
from patternry.web.schemas import inline_image
from patternry.web.services import Server, json_response

router = APIRouter(tags=["chat"])

_ROLES: dict[str, Role] = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}
_EXAMPLE: dict[str, Any] = {"model": "assistant", "messages": [{"role": "user", "content": "What is 17 * 23?"}]}


class ImageUrl(BaseModel):
    url: str = Field(description="A `data:` URL.")


class Part(BaseModel):
    type: Literal["text", "image_url"]
    text: str = ""
    image_url: ImageUrl | None = None


class ChatMessage(BaseModel):
    role: Literal["system", "developer", "user", "assistant"]
    content: str | list[Part] | None = None

    def to_message(self) -> Message:
        parts = self.content if isinstance(self.content, list) else [Part(type="text", text=self.content or "")]
        text = "\n".join(part.text for part in parts if part.type == "text")
        images = tuple(inline_image(part.image_url.url) for part in parts if part.image_url)
        return Message(role=_ROLES[self.role], text=clean(text), images=images)


class StreamOptions(BaseModel):
    include_usage: bool = False


class ChatRequest(BaseModel):
    """Sampling settings and a client's own tools are ignored: the agent has its own."""

    model_config = {"json_schema_extra": {"examples": [_EXAMPLE]}}

    model: str = Field(description="An agent's name.")
    messages: list[ChatMessage] = Field(min_length=1)
    stream: bool | None = False
    stream_options: StreamOptions | None = None
    n: Literal[1] | None = None

    def to_task(self) -> Task:
        *history, last = (message.to_message() for message in self.messages)
        if last.role != "user":
            raise ConfigError("The last message must be the user's.")
        return Task(last.text, last.images, [message for message in history if message.text or message.images])


def _model(name: str) -> dict[str, Any]:
    return {"id": name, "object": "model", "created": 0, "owned_by": "patternry"}


@router.get("/models")
def list_models(server: Server) -> dict[str, Any]:
    usable = [name for name in server.library.names() if "problem" not in server.library.describe(name)]
    return {"object": "list", "data": [_model(name) for name in usable]}


@router.get("/models/{name}")
def get_model(server: Server, name: str) -> dict[str, Any]:
    return _model(server.library.describe(name)["name"])


@router.post("/chat/completions", response_model=dict[str, Any], responses=EventStream.DOCUMENTED)
async def complete_chat(server: Server, body: ChatRequest, request: Request) -> Response:
    """Run an agent on the last message, with the earlier ones as history. Hanging up cancels the run."""
    built, task = server.library.build(body.model), body.to_task()
    events: asyncio.Queue[Event | None] = asyncio.Queue()
    # Any other pattern may yet discard the text that it is writing, and a chat client cannot take text back.
    is_live = body.stream and built.agent.pattern == "direct" and built.agent.output is None
    live = await server.manager.start(new_run_id(), built, task, watcher=events.put_nowait if is_live else None)
    live.task.add_done_callback(lambda _: events.put_nowait(None))
    head = {"id": f"chatcmpl-{live.note.run_id}", "created": int(time.time()), "model": body.model}
    if body.stream:
        with_usage = bool(body.stream_options and body.stream_options.include_usage)
        return EventStream(_chunks(live, events, head, with_usage), on_close=live.task.cancel)

    hung_up = asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([live.task, hung_up], return_when=asyncio.FIRST_COMPLETED)
    finally:
        hung_up.cancel()
        live.task.cancel()
    result = _result(live)
    choice = {"index": 0, "message": {"role": "assistant", "content": _content(result)}} | _finish(result)
    return json_response(head | {"object": "chat.completion", "choices": [choice]} | _usage(result) | _run(result))


async def _chunks(
    live: Live, events: asyncio.Queue[Event | None], head: dict[str, Any], with_usage: bool
) -> AsyncIterator[bytes]:
    head = head | {"object": "chat.completion.chunk"}

    def chunk(**delta: str) -> bytes:
        return frame(head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]})

    yield chunk(role="assistant", content="")
    pieces: list[str] = []
    stands = True
    while True:
        try:
            async with asyncio.timeout(QUIET_SECONDS):
                event = await events.get()
        except TimeoutError:
            yield KEEP_ALIVE
            continue
        if event is None:
            break
        stands = stands and event.kind != "retract"
        if event.kind == "text" and stands:
            pieces.append(event.text)
            yield chunk(content=event.text)
    try:
        result = _result(live)
    except Refusal as refusal:
        yield b"data: " + bytes(refusal.response().body) + b"\n\n"
        return
    sent, content = "".join(pieces), _content(result)
    rest = content.removeprefix(sent) if content.startswith(sent) else f"\n\n{content}"
    yield b"".join(chunk(content=word) for word in re.findall(r"\S+\s*|\s+", rest))
    yield frame(head | {"choices": [{"index": 0, "delta": {}} | _finish(result)]} | _run(result))
    if with_usage:
        yield frame(head | {"choices": []} | _usage(result))
    yield b"data: [DONE]\n\n"


def _result(live: Live) -> Result:
    """A failure is an error, never an answer. A client's retry would repeat the run's side effects."""
    if live.result and live.result.status not in ("failed", "cancelled"):
        return live.result
    reason = live.result.reason if live.result else str(live.error or "It was stopped.")
    raise Refusal(424, f"Run {live.note.run_id} did not finish. {reason}", x_should_retry="false")


def _content(result: Result) -> str:
    if result.status == "waiting":
        return f"Run {result.run_id} is waiting for a person. Decide in Patternry's inbox, and read its answer there."
    return result.text


def _finish(result: Result) -> dict[str, Any]:
    return {"finish_reason": "length" if result.status == "limit" else "stop"}


def _usage(result: Result) -> dict[str, Any]:
    usage = result.usage
    counts = {"prompt_tokens": usage.input_tokens, "completion_tokens": usage.output_tokens}
    return {"usage": counts | {"total_tokens": usage.tokens}}


def _run(result: Result) -> dict[str, Any]:
    return {"patternry": {"run_id": result.run_id, "status": result.status, "reason": result.reason}}
