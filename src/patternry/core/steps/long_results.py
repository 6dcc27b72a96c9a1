"""A result over its tool's `max_output` is journaled whole, and the model can page through it or search it."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import cache, partial
from typing import Any

from patternry.core.base.errors import RunNotFound, ToolError
from patternry.core.journal.recording import Recording
from patternry.core.journal.session_log import SessionLog
from patternry.core.runtime.frame import Frame
from patternry.core.types.messages import Message
from patternry.core.types.tool import Tool, tool

READ_RESULT = "read_result"
MOST_KEPT = 10_000_000
"""Characters. A longer result loses its middle."""
_ID_LENGTH = 8
_POINTER = re.compile(rf"\n\[To read the rest, call {READ_RESULT}\(.*\]$", re.MULTILINE)
_AROUND = 150  # characters on each side of a match


def keep_whole(frame: Frame, text: str, page: int) -> tuple[dict[str, Any], str]:
    """What the call's record needs in order to find `text` again, and the line that tells the model how to."""
    digest = frame.journal.keep_message(Message(role="tool", text=text))
    call = f'{READ_RESULT}(id="{digest[:_ID_LENGTH]}"'
    return {"whole": digest, "page": page}, f'[To read the rest, call {call}, offset=N) or {call}, search="text").]'


def without_pointers(text: str) -> str:
    """For a model that can make no more calls."""
    return _POINTER.sub("", text)


def result_reader(frame: Frame) -> Tool:
    return replace(_reader(), function=partial(_read, frame))


@cache
def _reader() -> Tool:
    def read_result(id: str, offset: int = 0, search: str = "") -> None:
        """Read or search the whole of a result that was cut.

        Args:
            id: As given where that result was cut.
            offset: The character to start at.
            search: Show only the places that hold this exact text, in any letter case.
        """

    return tool(read_result, read_only=True, max_output=2 * MOST_KEPT)  # its pages have the size of the first


async def _read(frame: Frame, id: str, offset: int = 0, search: str = "") -> str:
    text, page = await _kept(frame, id)
    text = frame.hooks.scrub(text)  # this agent may redact more than the one that kept it, and a page may split a match
    if not 0 <= offset < len(text):
        raise ToolError(f"offset must be from 0 to {len(text) - 1}.")
    if search:
        return _matches(text, search, offset, page)
    end = min(offset + page, len(text))
    onward = f"Go on with offset={end}." if end < len(text) else "That is the end."
    return f"{text[offset:end]}\n[Characters {offset} to {end} of {len(text)}. {onward}]"


def _matches(text: str, search: str, offset: int, page: int) -> str:
    pattern, around = re.compile(re.escape(search), re.IGNORECASE), min(_AROUND, page // 2)
    places: list[str] = []
    while match := pattern.search(text, offset):
        start, end = max(match.start() - around, 0), match.end() + around
        place = f"[At offset {start}]\n{text[start:end]}"
        if places and len(place) > page:
            return "\n".join([*places, f"[There are more matches. Search again with offset={match.start()}.]"])
        places.append(place)
        page, offset = page - len(place), max(end - len(search) + 1, match.end())
    return "\n".join(places) or f"It does not hold {search!r}{' from there on' if offset else ''}."


async def _kept(frame: Frame, name: str) -> tuple[str, int]:
    run = frame.run
    if found := _look_up(run.journal.reread(), name):
        return found
    if run.session and run.store:
        for run_id in reversed(await SessionLog(run.session, run.store).run_ids()):
            try:
                if found := _look_up(Recording(await run.store.read(run_id)), name):
                    return found
            except RunNotFound:
                continue
    raise ToolError(f"No result is kept under the id {name!r}. A result gives its id where it was cut.")


def _look_up(past: Recording, name: str) -> tuple[str, int] | None:
    for record in past.records:
        if record.kind == "tool" and "whole" in record.data and record.data["whole"][:_ID_LENGTH] == name.strip():
            return past.message(record.data["whole"]).text, record.data["page"]
    return None
