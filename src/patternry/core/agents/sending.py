"""Sending a message to a run under way, from any process."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from msgspec.structs import replace

from patternry.core.agents.options import StoreLike, check_run_id
from patternry.core.base.errors import ConfigError, RunEnded, RunNotFound
from patternry.core.base.text import clean
from patternry.core.base.threads import block_on
from patternry.core.journal.memory_store import RECENT_RUNS
from patternry.core.journal.recording import Recording
from patternry.core.journal.store import Entry, read_entry
from patternry.core.runtime import registry
from patternry.core.runtime.hooks import NO_HOOKS, Hooks
from patternry.core.runtime.run import inbox_key
from patternry.core.types.hooks import Redact
from patternry.core.types.messages import Task

UNDER_WAY: WeakValueDictionary[str, Hooks] = WeakValueDictionary()
"""The hooks of this process's runs that redact."""


def redaction_record(hooks: Hooks) -> dict[str, Any]:
    """What a sender needs in order to store no match. A pattern that spells out its secret cannot be stored itself."""
    patterns = [pattern for redact in hooks.redactions for pattern in redact.patterns]
    tells = any(pattern.search(pattern.pattern.replace("\\b", " ").replace("\\", "")) for pattern in patterns)
    return {"patterns": None if tells else [[pattern.pattern, pattern.flags] for pattern in patterns]}


def stored_redactions(past: Recording) -> Hooks | None:
    """None if the run has patterns that could not be stored."""
    if (redaction := past.fact("redact")) is None:
        return NO_HOOKS
    if redaction["patterns"] is None:
        return None
    return Hooks([Redact(*(re.compile(*pattern) for pattern in redaction["patterns"]))])


def _redactions_here(run_id: str, past: Recording) -> Hooks:
    if (hooks := stored_redactions(past) or UNDER_WAY.get(run_id)) is None:
        raise ConfigError(f"Run {run_id!r} redacts a fixed secret, so only the process that runs it can send to it.")
    return hooks


async def asend(run_id: str, text: str, *, store: StoreLike | None = None) -> None:
    await deliver(run_id, text, store, partial(_redactions_here, run_id))


async def deliver(run_id: str, text: str, store: StoreLike | None, redactions: Callable[[Recording], Hooks]) -> None:
    check_run_id(run_id)
    if not isinstance(text, str) or not text.strip():
        raise ConfigError("The message is empty. Say what the agent should know.")
    Task(text)._check_size()
    opened = RECENT_RUNS if store is None else registry.resolve_store(store)
    past = Recording(await opened.read(run_id))
    if _is_under_way(past):
        name = f"{time.time_ns():020}-{os.urandom(4).hex()}"
        key = inbox_key(run_id, name)
        await opened.change_entries([Entry(key=key, data={"text": redactions(past).scrub(clean(text))})])
        # The run looks at its inbox once more after it has ended, so one of us sees the other.
        with suppress(RunNotFound):  # one with no store is forgotten when it is done
            past = Recording(await opened.read(run_id))
            if _is_under_way(past) or name in past.sent:
                return
        entry = await read_entry(opened, key)
        if entry.data is None or not await opened.change_entries([replace(entry, data=None)]):
            return
    advice = "Say it in the session's next turn" if past.session else "Start another run with it"
    raise RunEnded(f"Run {run_id!r} has ended, so the message was not sent. {advice}.")


def send(run_id: str, text: str, *, store: StoreLike | None = None) -> None:
    """Add a message to a run that is running or waiting. Its agent reads it before its next model call.

    Raises `RunEnded` if it is too late. One that no model call follows comes back in the run's `Result.unread`.
    """
    block_on(asend(run_id, text, store=store))


def _is_under_way(past: Recording) -> bool:
    return past.end is None or past.end["status"] == "waiting"
