"""What all the agents of one run share."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from patternry.core.budget.shared import SharedBudget
from patternry.core.journal.doubts import Doubt, open_doubts
from patternry.core.journal.store import Store, entry_key
from patternry.core.journal.writer import Journal
from patternry.core.runtime import registry
from patternry.core.runtime.hooks import NO_HOOKS, Hooks
from patternry.core.runtime.scope import RUN_BEGAN
from patternry.core.types.events import Event, Listener
from patternry.core.types.messages import Image, Message, ToolCall
from patternry.core.types.model import Model
from patternry.core.types.result import Approver, Pending
from patternry.core.types.tool import AnswerCheck, Tool

T = TypeVar("T")

log = logging.getLogger("patternry")


def inbox_key(run_id: str, name: str = "") -> str:
    return entry_key("inbox", run_id, name)


@dataclass(kw_only=True)
class Run:
    id: str
    journal: Journal
    store: Store | None = None
    """None in a replay."""
    is_stored: bool = False
    session: str | None = None
    user: str | None = None
    hooks: Hooks = NO_HOOKS
    """The run's own, and the top agent's."""
    deps: Any = None
    approve: Approver | None = None
    workspace: str | None = None
    folder: Path | None = None
    listeners: list[Listener] = field(default_factory=list)
    streams_text: bool = False

    decisions: dict[str, dict[str, Any]] = field(default_factory=dict)
    outdated_requests: set[str] = field(default_factory=set)
    shared: list[SharedBudget] = field(default_factory=list)
    history: dict[int, list[Message]] = field(default_factory=dict)
    """The session's earlier turns, by their place in its log."""
    carried: dict[str, Any] = field(default_factory=dict)
    """For the session's next turn."""
    answer_checks: list[AnswerCheck] = field(default_factory=list)
    """Those of the tools that any of its agents has had."""
    evidence: list[tuple[ToolCall, Message]] = field(default_factory=list)
    """Each tool call so far, with its result."""
    untrusted: list[str] = field(default_factory=list)
    sent: dict[str, str] = field(default_factory=dict)
    heard: int = 0
    """How many of the messages in `sent` a model has seen."""
    listening: asyncio.Lock = field(default_factory=asyncio.Lock)
    pending: dict[str, Pending] = field(default_factory=dict)
    connected: dict[int, tuple[object, list[Tool]]] = field(default_factory=dict)
    prepared: tuple[int, ...] = ()
    down: tuple[int, ...] = ()
    """Models that stayed down. Their fallbacks serve the rest of the run."""
    images: dict[str, Image] = field(default_factory=dict)
    """Those that tools have returned, by their marks."""
    refused_media: dict[int, set[str]] = field(default_factory=dict)
    """By model, the PDFs and images that it is not sent again."""
    last_streamed: str | None = None
    used_workspace: str | None = None
    _resources: AsyncExitStack = field(default_factory=AsyncExitStack)
    _models: dict[str | None, Model] = field(default_factory=dict)
    _pinned: dict[tuple[str, str], dict[str, Any]] = field(default_factory=dict)
    asking: asyncio.Lock = field(default_factory=asyncio.Lock)
    """A person is asked one thing at a time."""
    connecting: asyncio.Lock = field(default_factory=asyncio.Lock)
    warned: set[str] = field(default_factory=set)

    @cached_property
    def doubts(self) -> dict[str, Doubt]:
        return open_doubts(self.journal.past, self.id)

    @cached_property
    def inbox(self) -> str:
        return inbox_key(self.id)

    @property
    def lacks_deps(self) -> bool:
        return self.deps is None and self.journal.past.fact("deps") is not None

    async def __aenter__(self) -> None:
        """What the block has the run `hold` is closed at its end."""
        self._entered = RUN_BEGAN.set(RUN_BEGAN.get(time.monotonic()))  # one inside a tool keeps the outer's age

    async def __aexit__(self, *ending: Any) -> None:
        RUN_BEGAN.reset(self._entered)
        await self._resources.__aexit__(*ending)

    async def hold(self, resource: AbstractAsyncContextManager[T]) -> T:
        return await self._resources.enter_async_context(resource)

    def model(self, model: Model | str | None) -> Model:
        if not isinstance(model, str) and model is not None:
            return model
        if model not in self._models:
            self._models[model] = registry.resolve_model(model)
        return self._models[model]

    def pin(self, kind: str, key: str, current: Callable[[], dict[str, Any]]) -> Mapping[str, Any]:
        """Something that may differ in the next process, as it was when the run first asked."""
        if (data := self._pinned.get((kind, key))) is None:
            if (data := self.journal.past.fact(kind, key)) is None:
                self.journal.write(kind, key, data := current())
            self._pinned[kind, key] = data
        return data

    def emit(self, kind: str, step: str, agent: str, text: str = "", replayed: bool = False, /, **data: Any) -> None:
        if self.listeners:
            text = self.hooks.scrub(text)
            event = Event(kind=kind, run_id=self.id, step=step, agent=agent, text=text, data=data, replayed=replayed)
            for listener in self.listeners:
                listener(event)

    def tell(self, kind: str, step: str, agent: str, text: str, *, topic: str | None = None) -> None:
        """A notice or warning, once a run for each topic. It goes to the log if nobody reads the events."""
        if (topic or text) not in self.warned:
            self.warned.add(topic or text)
            self.emit(kind, step, agent, text)
            if not self.streams_text:
                log.warning("%s", text)

    def distrust(self, sources: list[str]) -> None:
        self.untrusted[:] = dict.fromkeys([*self.untrusted, *sources])

    def withdraw_requests(self, key: str) -> None:
        """Nobody need decide for a branch that was cancelled."""
        for request in list(self.pending.values()):
            if not key or request.step.startswith(f"{key}."):
                del self.pending[request.id]
