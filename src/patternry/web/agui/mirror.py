"""The messages that a client holds, and the events that bring them into line with a run.

What is ours has the id `RUN:STEP`, or that with a suffix, so a client that asks again is told nothing twice.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from patternry.core.journal.trace import Trace
from patternry.core.types.events import Event
from patternry.web.agui.request import ThreadMessage
from patternry.web.chat.draft import Opening
from patternry.web.chat.turn import entries_of

Data = dict[str, Any]
Events = Iterator[Data]

_NOT_RUN = "This call did not run."
_CUT_OFF = "This call was cut off, and may or may not have taken effect."


class Mirror:
    def __init__(self, messages: list[ThreadMessage]) -> None:
        self._messages = {each.id: each.model_dump(by_alias=True, exclude_unset=True) for each in messages}
        self._calls = {call.id for each in messages for call in each.tool_calls or ()}
        self._openings: dict[str, Opening] = {}
        self._open: str | None = None
        """The message that is being streamed."""
        self._draft: str | None = None
        """The message that is the answer, unless the run says otherwise."""
        self._remark: str | None = None
        """The message whose reply made the calls that come next."""

    def rejoin(self, run_id: str) -> Events:
        """Text that an earlier stream left may have broken off."""
        ours = [each for name, each in self._messages.items() if name.startswith(f"{run_id}:")]
        self._draft = None
        yield from self._withdraw(*(m["id"] for m in ours if m["role"] == "assistant" and not m.get("toolCalls")))

    def hear(self, event: Event) -> Events:
        name, data = f"{event.run_id}:{event.step}", event.data
        if event.kind == "text" and (data.get("final") or data.get("tentative")):
            yield from self._stream(name, event.text)
        elif event.kind == "retract":
            self._openings.pop(name, None)
            yield from self.close()
        elif event.kind == "model_start":
            self._remark = None
        elif event.kind == "model_end" and name == self._draft:
            yield from self.close()
            if data.get("calls") and self._holds(event.text):
                self._draft, self._remark = None, name
        elif event.kind == "tool_start":
            yield from self._call(name, data["tool"], data["arguments"])
        elif event.kind == "tool_end":
            yield from self._result(name, event.text, is_error=data["is_error"])

    def catch_up(self, trace: Trace) -> Events:
        """The calls in the journal: those of another process, and those that wait or never ran."""
        for call in (entry for entry in entries_of(trace) if entry["kind"] == "tool"):
            name, status = f"{trace.run_id}:{call['key']}", call["status"]
            yield from self._call(name, call["name"], call["input"] or {})
            if status in ("done", "failed", "denied"):
                yield from self._result(name, call["text"], is_error=status != "done")
            elif trace.result.status not in ("running", "waiting"):  # else the client would take the call for its own
                yield from self._result(name, _CUT_OFF if call["began"] else _NOT_RUN, is_error=True)

    def conclude(self, run_id: str, answer: str) -> Events:
        yield from self.close()
        if not self._holds(answer):
            yield from self.withdraw_draft()
            if answer:
                yield from self._say(f"{run_id}:answer", answer)
                yield from self.close()
        self._draft = None

    def close(self) -> Events:
        if self._open:
            yield {"type": "TEXT_MESSAGE_END", "messageId": self._open}
        self._open = None

    def _holds(self, text: str) -> bool:
        return self._draft is not None and self._messages[self._draft]["content"].strip() == text.strip()

    def _stream(self, name: str, piece: str) -> Events:
        if name != self._open:
            if name in self._messages and name != self._draft:
                return
            piece = self._openings.setdefault(name, Opening()).past(piece)
        if piece:
            yield from self._say(name, piece)

    def _say(self, name: str, piece: str) -> Events:
        if name != self._open:
            yield from self.withdraw_draft()
            self._open = self._draft = name
            self._messages[name] = {"id": name, "role": "assistant", "content": ""}
            yield {"type": "TEXT_MESSAGE_START", "messageId": name, "role": "assistant"}
        self._messages[name]["content"] += piece
        yield {"type": "TEXT_MESSAGE_CONTENT", "messageId": name, "delta": piece}

    def withdraw_draft(self) -> Events:
        yield from self.close()
        if self._draft:
            yield from self._withdraw(self._draft)
        self._draft = None

    def _withdraw(self, *names: str) -> Events:
        for name in names:
            del self._messages[name]
        if names:
            yield {"type": "MESSAGES_SNAPSHOT", "messages": [*self._messages.values()]}

    def _call(self, name: str, tool: str, arguments: Mapping[str, Any]) -> Events:
        if name in self._calls:
            return
        self._calls.add(name)
        parent, written = self._remark or f"{name}-call", msgspec.json.encode(arguments).decode()
        holder = self._messages.setdefault(parent, {"id": parent, "role": "assistant"})
        call = {"id": name, "type": "function", "function": {"name": tool, "arguments": written}}
        holder["toolCalls"] = [*(holder.get("toolCalls") or ()), call]
        yield {"type": "TOOL_CALL_START", "toolCallId": name, "toolCallName": tool, "parentMessageId": parent}
        yield {"type": "TOOL_CALL_ARGS", "toolCallId": name, "delta": written}
        yield {"type": "TOOL_CALL_END", "toolCallId": name}

    def _result(self, call: str, text: str, *, is_error: bool) -> Events:
        name = f"{call}-result"
        if self._messages.get(name, {}).get("content") != text:
            result = {"toolCallId": call, "role": "tool", "content": text, "metadata": {"isError": is_error}}
            self._messages[name] = {"id": name, **result}
            yield {"type": "TOOL_CALL_RESULT", "messageId": name, **result}
