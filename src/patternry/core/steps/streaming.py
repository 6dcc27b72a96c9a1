"""Carries a reply onward while it streams: as events, and line by line to a pattern that acts on each."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from patternry.core.journal.store import Record
from patternry.core.parsing.replies import without_thinking
from patternry.core.runtime.frame import Frame
from patternry.core.types.messages import Message, assistant
from patternry.core.types.model import MAX_REPLY_CHARACTERS, OVERSIZED, ModelError, Reply

_MAX_LINES = 5000  # each is a write to the journal


class ReplyStream:
    def __init__(self, frame: Frame, key: str, digest: str, quiet: bool, on_line: Callable[[str], Any] | None) -> None:
        self.lines: list[str] = []
        """Those that were journaled and handed on. They stand, whatever becomes of the stream."""
        self.promise: dict[str, bool] = {}
        """What its pieces say about being the run's answer: `final` or `tentative`, as `Event` describes them."""
        self._frame, self._key, self._digest, self._on_line = frame, key, digest, on_line
        self._kind = "aside" if quiet or frame.quiet else "text"
        self._pieces: list[str] = []
        self._length = 0
        self._open_line: list[str] = []
        self._earlier_lines = 0
        self._thinking = False
        self._is_held = bool(frame.hooks.redactions) or "after_model" in frame.hooks.points
        """A hook may change the reply, so nothing goes on before it is whole."""
        self._is_silent = "after_run" in frame.hooks.points

    @property
    def heard(self) -> str:
        return "".join(self._pieces)

    async def receive(self, piece: str) -> None:
        self._length += len(piece)
        if self._length > MAX_REPLY_CHARACTERS:
            raise ModelError(OVERSIZED, billed=True)
        self._pieces.append(piece)
        if self._is_held:
            return
        self._emit(self._kind, piece, **self.promise)
        if self._on_line is None:
            return
        *ended, rest = piece.split("\n")
        for end in ended:
            line, self._open_line = "".join([*self._open_line, end]).rstrip("\r"), []
            if self._thinking or (not self.lines and line.lstrip().lower().startswith("<think")):
                _, closed, line = line.partition("</think")
                self._thinking, line = not closed, line.partition(">")[2]
            if line.strip():
                if len(self.lines) >= _MAX_LINES:
                    raise ModelError(f"A streamed plan holds at most {_MAX_LINES:,} lines.", billed=True)
                self._frame.journal.write("line", self._key, {"digest": self._digest, "text": line})
                await self._frame.journal.sync()
                await self._hand_on(line)
        self._open_line.append(rest)

    async def _hand_on(self, line: str) -> None:
        self.lines.append(line)
        if self._on_line and inspect.isawaitable(outcome := self._on_line(line)):
            await outcome

    async def replay_lines(self, record: Record) -> None:
        for line in self._frame.journal.past.lines.get((self._key, record.data["digest"]), ()):
            await self._hand_on(line)
        self._earlier_lines = len(self.lines)

    def discard_partial(self) -> None:
        if self._pieces and not self._is_held:
            self._emit("retract")
        self._pieces, self._length, self._open_line, self._thinking = [], 0, [], False
        self._earlier_lines = len(self.lines)

    def whole(self, message: Message) -> Message:
        """The reply together with the lines that earlier, broken attempts contributed."""
        if not self._earlier_lines:
            return message
        return assistant("\n".join([*self.lines[: self._earlier_lines], without_thinking(message.text)]))

    async def finish(self, reply: Reply, *, replayed: bool) -> None:
        text = reply.text
        if self._on_line:
            lines = [line.rstrip("\r") for line in text.split("\n") if line.strip()]
            if reply.finish == "length" and not text.endswith("\n"):
                lines = lines[:-1]  # half a line must never be acted on
            for line in lines[len(self.lines) :]:
                await self._hand_on(line)
        run = self._frame.run
        if not run.streams_text or self._is_silent:
            return
        kind = "aside" if reply.calls else self._kind
        if self._pieces and (self._is_held or kind != self._kind or self.heard != text):
            self.discard_partial()
        if text and not self._pieces:
            self._emit(kind, text, replayed)
        if kind == "text":
            run.last_streamed = text

    def retract(self) -> None:
        """The whole reply turned out to be unusable."""
        self._emit("retract")
        self._frame.run.last_streamed = None

    def _emit(self, kind: str, text: str = "", replayed: bool = False, **data: bool) -> None:
        if not self._is_silent:
            self._frame.run.emit(kind, self._key, self._frame.label, text, replayed, **data)
