"""A run's ending in the form of a chat completion, whole or as a stream of chunks."""

from __future__ import annotations

import asyncio
import re
from collections.abc import AsyncIterator, Iterator
from typing import Any

import msgspec

from patternry.core.base.errors import PatternryError
from patternry.core.types.result import Result
from patternry.web.chat.draft import Draft
from patternry.web.chat.wishes import Wishes
from patternry.web.feed import KEEP_ALIVE, QUIET_SECONDS, frame, in_portions
from patternry.web.guards import Refusal
from patternry.web.views import View

_WORD = re.compile(r"\S{1,1000}\s{0,1000}|\s{1,1000}")


def completion(head: dict[str, Any], view: View) -> dict[str, Any]:
    field, text = _said(view)
    message = {"role": "assistant", "content": None, field: text}
    choice = {"index": 0, "message": message, "finish_reason": _finish_reason(view)}
    result = view.trace.result
    return head | {"object": "chat.completion", "choices": [choice]} | _usage(result) | _run(result)


async def chunks(
    head: dict[str, Any], draft: Draft, ending: asyncio.Task[View], *, with_usage: bool
) -> AsyncIterator[bytes]:
    head = head | {"object": "chat.completion.chunk"}

    def chunk(**delta: str) -> bytes:
        return frame(head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]})

    yield chunk(role="assistant", content="")
    ending.add_done_callback(lambda _: draft.grown.set())
    sent = thought = 0
    while not ending.done():
        if thought < len(draft.thoughts):
            for portion in in_portions(chunk(reasoning_content=part) for part in _parts(draft.thoughts[thought])):
                yield portion
            thought += 1
            continue
        if sent < len(draft.pieces) and draft.stands:
            for portion in in_portions(chunk(content=part) for part in _parts(draft.pieces[sent])):
                yield portion
            sent += 1
            continue
        draft.grown.clear()
        try:
            async with asyncio.timeout(QUIET_SECONDS):
                await draft.grown.wait()
        except TimeoutError:
            yield KEEP_ALIVE
    try:
        view = ending.result()
    except (Refusal, PatternryError) as error:
        yield _error(error if isinstance(error, Refusal) else Refusal(503, str(error)))
        return
    (field, text), result = _said(view), view.trace.result
    if (rest := draft.rest_of(text, sent)) is None and result.status != "limit":
        advice = f"The model's reply was discarded, so the text so far is not the answer. Run {result.run_id} has it."
        yield _error(Refusal(502, advice))
        return
    for portion in in_portions(chunk(**{field: word[0]}) for word in _WORD.finditer(rest or "")):
        yield portion
    yield frame(head | {"choices": [{"index": 0, "delta": {}, "finish_reason": _finish_reason(view)}]} | _run(result))
    if with_usage:
        yield frame(head | {"choices": []} | _usage(result))
    yield b"data: [DONE]\n\n"


def _parts(piece: str, size: int = 8000) -> Iterator[str]:
    return (piece[start : start + size] for start in range(0, len(piece), size))


def _error(refusal: Refusal) -> bytes:
    return b"data: " + bytes(refusal.response().body) + b"\n\n"


def _said(view: View) -> tuple[str, str]:
    """The message's field and text. Where JSON was asked for, a client would try to parse any `content`."""
    result, wants_json = view.trace.result, Wishes.of_run(view.trace.past.metadata).schema is not None
    text = result.text
    if result.status == "waiting":
        text = f"Run {result.run_id} is waiting for a person. Decide in Patternry's inbox, and read its answer there."
    if not wants_json or result.status == "limit":
        return "content", text
    if result.status == "done":
        return "content", msgspec.json.encode(result.output).decode()
    return "refusal", text or result.reason


def _finish_reason(view: View) -> str:
    last = next((record for record in reversed(view.records) if record.kind == "model"), None)
    is_cut_off = last is not None and last.data.get("finish") == "length"
    return "length" if is_cut_off or view.trace.result.status == "limit" else "stop"


def _usage(result: Result) -> dict[str, Any]:
    usage = result.usage
    counts = {"prompt_tokens": usage.input_tokens, "completion_tokens": usage.output_tokens}
    return {"usage": counts | {"total_tokens": usage.tokens}}


def _run(result: Result) -> dict[str, Any]:
    return {"patternry": {"run_id": result.run_id, "status": result.status, "reason": result.reason}}
