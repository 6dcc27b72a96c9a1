"""How a step's input differs from the recorded one, in words."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import zip_longest

from patternry.core.messages import Message
from patternry.core.plain import as_text

_BEFORE, _AFTER = 20, 60  # characters shown on either side of the first that differs


def contrast(was: str, now: str) -> str:
    same = next((place for place, (old, new) in enumerate(zip_longest(was, now)) if old != new), 0)
    start, end = max(same - _BEFORE, 0), same + _AFTER

    def excerpt(text: str) -> str:
        return repr("…" * (start > 0) + text[start:end] + "…" * (len(text) > end))

    return f"was {excerpt(was)} and is now {excerpt(now)}"


def between_messages(was: Sequence[Message], now: Sequence[Message]) -> str | None:
    for place, (old, new) in enumerate(zip_longest(was, now), 1):
        if old is None or new is None or old.role != new.role:
            return f"message {place} {contrast(_spoken(old), _spoken(new))}"
        if old.digest != new.digest:
            texts = (old.text, new.text) if old.text != new.text else (as_text(old), as_text(new))
            return f"message {place} ({old.role}) {contrast(*texts)}"
    return None


def _spoken(message: Message | None) -> str:
    return f"{message.role}: {message.text}" if message else ""
