"""The part of an answer that can go to a chat client, which cannot take text back, while the run still works."""

from __future__ import annotations

import asyncio
import re
from dataclasses import dataclass, field

from patternry.core.parsing.replies import without_thinking
from patternry.core.types.events import Event

_THOUGHT = re.compile(r"\s*<think(?:ing)?>", re.IGNORECASE)
_CALL_MARKS = ("<", "[", "{", "```tool_")
_LONGEST_OPENING = 200
_BREAK = "\n\n"


class Opening:
    """Thoughts are left out, and a reply that opens like a tool call written as text is kept until it is whole."""

    def __init__(self) -> None:
        self._text, self._is_kept = "", False

    def past(self, piece: str) -> str:
        """The reply so far, once it is seen to be neither. Until then, nothing."""
        if self._is_kept:
            return ""
        self._text += piece
        text = without_thinking(self._text)
        start = text.lstrip()
        if not any(start.startswith(mark) or mark.startswith(start) for mark in _CALL_MARKS):
            return text
        if not text and (thought := _THOUGHT.match(self._text)):  # only its end is still looked for
            self._text = thought[0] + self._text[thought.end() :].rstrip()[-_LONGEST_OPENING:]
        self._is_kept = len(text) > _LONGEST_OPENING
        return ""


@dataclass
class Draft:
    """The final text so far. All clients of a run read the one list."""

    pieces: list[str] = field(default_factory=list)
    thoughts: list[str] = field(default_factory=list)
    """The pieces of replies that may yet turn into a tool call, with a blank line between two replies."""
    stands: bool = True
    grown: asyncio.Event = field(default_factory=asyncio.Event)
    _opening: Opening = field(default_factory=Opening)

    def __call__(self, event: Event) -> None:
        if event.kind == "retract":
            self.stands, self._opening = not self.pieces, Opening()
            if self.thoughts and self.thoughts[-1] != _BREAK:
                self.thoughts.append(_BREAK)
        elif event.kind == "text" and event.data.get("tentative"):
            self.thoughts.append(event.text)
            self.grown.set()
        elif event.kind == "text" and event.data.get("final") and self.stands:
            piece = event.text if self.pieces else self._opening.past(event.text)
            if piece:
                self.pieces.append(piece)
                self.grown.set()

    def rest_of(self, answer: str, sent: int) -> str | None:
        """What a client lacks of `answer` after `sent` pieces. None if those were no part of it."""
        whole, given = "".join(self.pieces), "".join(self.pieces[:sent])
        if answer.startswith(given):
            return answer[len(given) :]
        # Where a chat template opens the thought itself, only its end tells that it was one.
        return whole[len(given) :] if without_thinking(whole) == answer else None
