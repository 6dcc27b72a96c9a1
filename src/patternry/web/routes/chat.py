"""Chat Completions, with each agent as a model."""

from __future__ import annotations

import asyncio
import time
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Request, Response

from patternry.web.chat.answer import chunks, completion
from patternry.web.chat.request import ChatRequest
from patternry.web.chat.runs import Attempt
from patternry.web.feed import EventStream
from patternry.web.services import Server, json_response

router = APIRouter(tags=["chat"])

_USUAL_TIMEOUT = 600.0


def _model(name: str) -> dict[str, Any]:
    return {"id": name, "object": "model", "created": 0, "owned_by": "patternry"}


@router.get("/models")
def list_models(server: Server) -> dict[str, Any]:
    usable = [name for name in server.library.names() if "problem" not in server.library.describe(name)]
    return {"object": "list", "data": [_model(name) for name in usable]}


@router.get("/models/{name}")
def get_model(server: Server, name: str) -> dict[str, Any]:
    return _model(server.library.describe(name)["name"])


async def _attempt(
    idempotency_key: Annotated[str | None, Header(description="The same key twice is one run.")] = None,
    x_stainless_retry_count: Annotated[int | None, Header(ge=0, le=10**6, include_in_schema=False)] = None,
    x_stainless_read_timeout: Annotated[str, Header(include_in_schema=False)] = "",
) -> Attempt:
    try:
        timeout = float(x_stainless_read_timeout)
    except ValueError:
        timeout = _USUAL_TIMEOUT
    return Attempt(key=idempotency_key, retries=x_stainless_retry_count, timeout=timeout)


@router.post("/chat/completions", response_model=dict[str, Any], responses=EventStream.DOCUMENTED)
async def complete_chat(
    server: Server, body: ChatRequest, request: Request, attempt: Annotated[Attempt, Depends(_attempt)]
) -> Response:
    """Run an agent on the last message, with the earlier ones as history. A retry joins the first attempt's run."""
    chats = server.chats
    run_id = await chats.join(body, attempt)
    ending = asyncio.create_task(chats.ending(run_id, attempt))
    head = {"id": f"chatcmpl-{run_id}", "created": int(time.time()), "model": body.model}
    leave = partial(chats.leave, run_id, attempt, ending)

    if body.stream:
        with_usage = bool(body.stream_options and body.stream_options.include_usage)
        return EventStream(chunks(head, chats.draft(run_id), ending, with_usage=with_usage), on_close=leave)

    hung_up = asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([ending, hung_up], return_when=asyncio.FIRST_COMPLETED)
        return json_response(completion(head, ending.result())) if ending.done() else Response(status_code=499)
    finally:
        hung_up.cancel()
        leave()
