"""How a step's input differs from the recorded one, in words."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import zip_longest

from patternry.core.base.json_data import as_text
from patternry.core.journal.recording import Recording
from patternry.core.journal.store import Record
from patternry.core.types.messages import Message

_BEFORE, _AFTER = 20, 60  # characters shown on either side of the first that differs
_DESCRIPTIONS = {
    "agent": "running agent {name!r}",
    "model": "a model call",
    "line": "a model call",
    "intent": "a call to {tool!r}",
    "tool": "a call to {tool!r}",
    "step": "step {name!r}",
    "question": "a request to a person",
    "limit": "a call that a limit refused",
    "failure": "a call that failed",
}


def describe(record: Record) -> str:
    return _DESCRIPTIONS[record.kind].format_map(record.data)


def difference(past: Recording, record: Record, what: str, messages: Sequence[Message]) -> str:
    """How the step that is now `what`, with `messages` as its input, differs from `record`."""
    if (was := describe(record)) != what:
        return f"it is now {what}, but was {was}"
    thread = record.data.get("thread") or record.data.get("task")
    if thread is None:
        return f"it is {what} with other input"
    if changed := _between_messages(past.thread(thread), messages):
        return f"it is {what} whose {changed}"
    return f"it is {what} with {'another pattern' if record.kind == 'agent' else 'other tools or another output type'}"


def contrast(was: str, now: str) -> str:
    same = next((place for place, (old, new) in enumerate(zip_longest(was, now)) if old != new), 0)
    start, end = max(same - _BEFORE, 0), same + _AFTER

    def excerpt(text: str) -> str:
        return repr("…" * (start > 0) + text[start:end] + "…" * (len(text) > end))

    return f"was {excerpt(was)} and is now {excerpt(now)}"


def _between_messages(was: Sequence[Message], now: Sequence[Message]) -> str | None:
    for place, (old, new) in enumerate(zip_longest(was, now), 1):
        if old is None or new is None or old.role != new.role:
            return f"message {place} {contrast(_spoken(old), _spoken(new))}"
        if old.digest != new.digest:
            texts = (old.text, new.text) if old.text != new.text else (as_text(old), as_text(new))
            return f"message {place} ({old.role}) {contrast(*texts)}"
    return None


def _spoken(message: Message | None) -> str:
    return f"{message.role}: {message.text}" if message else ""
