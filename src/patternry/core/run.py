"""What all the agents of one run share."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from patternry.core import registry
from patternry.core.events import Event, Listener
from patternry.core.journal import Journal
from patternry.core.model import Model
from patternry.core.result import Pending

if TYPE_CHECKING:
    from pathlib import Path

    from patternry.core.tool import Tool

Decision = bool | str
"""True approves. False denies, and so does text, which is the reason. To a question, text is the answer."""
Approver = Callable[[Pending], Any]

log = logging.getLogger("patternry")


@dataclass(kw_only=True)
class Run:
    id: str
    journal: Journal
    deps: Any = None
    approve: Approver | None = None
    workspace: str | None = None
    folder: Path | None = None
    listeners: list[Listener] = field(default_factory=list)
    streams_text: bool = False

    decisions: dict[str, Decision] = field(default_factory=dict)
    pending: dict[str, Pending] = field(default_factory=dict)
    asking: asyncio.Lock = field(default_factory=asyncio.Lock)
    """A person is asked one thing at a time."""
    resources: AsyncExitStack = field(default_factory=AsyncExitStack)
    connecting: asyncio.Lock = field(default_factory=asyncio.Lock)
    connected: dict[int, tuple[object, list[Tool]]] = field(default_factory=dict)
    prepared: set[int] = field(default_factory=set)
    down: set[int] = field(default_factory=set)
    """Models that stayed down. Their fallbacks serve the rest of the run."""
    last_streamed: str | None = None
    used_workspace: str | None = None
    _models: dict[str | None, Model] = field(default_factory=dict)
    _pinned: dict[tuple[str, str], dict[str, Any]] = field(default_factory=dict)
    _warned: set[str] = field(default_factory=set)

    def model(self, model: Model | str | None) -> Model:
        if isinstance(model, Model):
            return model
        if model not in self._models:
            self._models[model] = registry.resolve_model(model)
        return self._models[model]

    def pin(self, kind: str, key: str, current: Callable[[], dict[str, Any]]) -> Mapping[str, Any]:
        """Something that may differ in the next process, as it was when the run first asked."""
        if (kind, key) not in self._pinned:
            data = self.journal.past.fact(kind, key)
            self._pinned[kind, key] = self.journal.write(kind, key, current()).data if data is None else data
        return self._pinned[kind, key]

    def emit(self, kind: str, step: str, agent: str, text: str = "", replayed: bool = False, /, **data: Any) -> None:
        if self.listeners:
            event = Event(kind=kind, run_id=self.id, step=step, agent=agent, text=text, data=data, replayed=replayed)
            for listener in self.listeners:
                listener(event)

    def tell(self, kind: str, step: str, agent: str, text: str, *, topic: str | None = None) -> None:
        """A notice or warning, once a run for each topic. It goes to the log if nobody reads the events."""
        if (topic or text) not in self._warned:
            self._warned.add(topic or text)
            self.emit(kind, step, agent, text)
            if not self.streams_text:
                log.warning("%s", text)

    def withdraw_requests(self, key: str) -> None:
        """Nobody need decide for a branch that was cancelled."""
        for request in list(self.pending.values()):
            if not key or request.step.startswith(f"{key}."):
                del self.pending[request.id]
