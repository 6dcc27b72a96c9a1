"""Saying that a model has sent nothing for a while."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from patternry.core.types.events import Event

FIRST_SECONDS = 15.0


@dataclass
class _Call:
    model: str
    heard: float = field(default_factory=time.monotonic)
    told: float = 0.0


class Silence:
    """Within its `with` block, `tell` gets a sentence after 15 silent seconds, and each time that they double."""

    def __init__(self, tell: Callable[[str], None]) -> None:
        self._tell = tell
        self._calls: dict[str, _Call] = {}
        self._left = threading.Event()

    def hear(self, event: Event) -> None:
        if event.kind == "model_start" and not event.replayed:
            self._calls[event.step] = _Call(event.data["model"])
        elif event.kind in ("model_end", "notice"):  # one that tells of fetching its weights is best left to finish
            self._calls.pop(event.step, None)
        elif event.kind == "agent_end":  # a call that is cut off has no end of its own
            below = f"{event.step}." if event.step else ""
            self._calls = {step: call for step, call in self._calls.items() if not step.startswith(below)}
        elif call := self._calls.get(event.step):
            self._calls[event.step] = _Call(call.model)

    def __enter__(self) -> None:
        threading.Thread(target=self._watch, daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self._left.set()

    def _watch(self) -> None:
        while not self._left.wait(FIRST_SECONDS / 15):
            if call := min(self._calls.copy().values(), key=lambda call: call.heard, default=None):
                seconds = time.monotonic() - call.heard
                if seconds >= max(FIRST_SECONDS, 2 * call.told):
                    call.told = seconds
                    self._tell(f"No text has come from {call.model} for {seconds:.0f} s.")
