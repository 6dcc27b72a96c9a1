"""Requests that a run's process is asking a person about, posted so that another process can decide them first.

Only a run's owner writes its journal. So a decision from elsewhere goes into the request's entry, and the owner takes
the entry down before it acts on any decision. The entry's version lets only one of the two win.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from patternry.core.base.errors import RunNotFound, StoreError
from patternry.core.journal.recording import Recording
from patternry.core.journal.store import Store, entry_key, read_entry
from patternry.core.types.result import Decision, Pending

Data = dict[str, Any]
_POLL_SECONDS = 0.2
_PATIENCE_SECONDS = 5


@dataclass(frozen=True)
class Prompt:
    """An approver that is cancelled when its request is decided elsewhere."""

    ask: Callable[[Pending], Awaitable[Decision | None]]

    def __call__(self, pending: Pending) -> Awaitable[Decision | None]:
        return self.ask(pending)


def _key(run_id: str, request: str) -> str:
    return entry_key("asked", run_id, request)


async def decided_elsewhere(store: Store, run_id: str, request: str, here: asyncio.Future[Any]) -> Data | None:
    """Keep a request posted until `here` is done, or another process gives the decision that this returns."""
    key = _key(run_id, request)
    try:
        while not await store.change_entries([replace(await read_entry(store, key), data={"run": run_id})]):
            pass
        while True:
            entry = await read_entry(store, key)
            given: Data | None = (entry.data or {}).get("decision")
            if (given or here.done()) and await store.change_entries([replace(entry, data=None)]):
                return given
            await asyncio.wait([here], timeout=_POLL_SECONDS)
    except asyncio.CancelledError:
        with suppress(StoreError):
            await store.change_entries([replace(await read_entry(store, key), data=None)])
        raise


async def hand_over(store: Store, run_id: str, request: str, decision: Data) -> bool:
    """Whether the process that posted the request has recorded a decision since: this one, or one that came first."""
    entry = await read_entry(store, key := _key(run_id, request))
    if entry.data is None or not await store.is_owned(run_id):
        return False
    is_ours = "decision" not in entry.data
    is_ours = is_ours and await store.change_entries([replace(entry, data=entry.data | {"decision": decision})])
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        is_owned = await store.is_owned(run_id)
        if request in Recording(await store.read(run_id)).decisions:
            return True
        if not is_owned or time.monotonic() > deadline:  # it was suspended, perhaps, and must not act on this later
            entry = await read_entry(store, key)
            if not is_ours or (entry.data and await store.change_entries([replace(entry, data={"run": run_id})])):
                return False
            if not is_owned or time.monotonic() > deadline + _PATIENCE_SECONDS:
                return False
        await asyncio.sleep(_POLL_SECONDS / 2)


async def posted_requests(store: Store, open_in: Callable[[str], Awaitable[list[Pending]]]) -> dict[str, list[Pending]]:
    """The open requests of each run that has posted one. What a killed process left behind is cleared once decided."""
    found: dict[str, list[Pending]] = {}
    for entry in await store.entries(entry_key("asked", "")):
        run_id = (entry.data or {})["run"]
        with suppress(RunNotFound):
            found[run_id] = await open_in(run_id)
        if not found.get(run_id) and not await store.is_owned(run_id):
            await store.change_entries([replace(entry, data=None)])
    return found
