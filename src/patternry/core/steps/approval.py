"""Approvals and questions."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import msgspec

from patternry.core.base.errors import ConfigError, unknown_name
from patternry.core.base.json_data import fingerprint
from patternry.core.base.text import clean
from patternry.core.base.threads import invoke
from patternry.core.journal.recording import Recording
from patternry.core.journal.store import Record
from patternry.core.journal.writer import Journal
from patternry.core.runtime.frame import Frame
from patternry.core.runtime.scope import current_scope
from patternry.core.types.result import Decision, Pending
from patternry.core.types.signals import Abandoned, Paused


async def ask_person(frame: Frame, **about: Any) -> Decision:
    """A step that is nothing but a request: `ctx.approve` or `ctx.ask_human`."""
    key, request = current_scope().next_key(), fingerprint("person", about)
    record = frame.journal.recall(key, request, "a request to a person")
    return await decide(frame, key, record, {"digest": request}, about)


async def decide(
    frame: Frame, key: str, asked: Record | None, question: dict[str, Any], about: Mapping[str, Any]
) -> Decision:
    """The decision on a request: from the journal, else from the run's callback. With neither, the branch pauses.

    `asked` is the record of the request if it was made before, and `question` what to record with it otherwise.
    """
    run, journal = frame.run, frame.journal
    if asked:
        pending = msgspec.convert(asked.data["pending"], Pending)
    else:
        # Each asking has an id of its own, so no other run, fork or second try inherits its approval.
        earlier = journal.past.steps.get(key)
        name = fingerprint(run.id, key, question, earlier and earlier.seq)[:12]
        pending = Pending(id=name, step=key, agent=frame.label, **about)
    if pending.id in run.decisions:
        return run.decisions[pending.id]
    if journal.was_cancelled(pending.step):
        raise Abandoned(pending.step)
    frame.budget.check_time()
    if not asked:
        journal.go_live(pending.step, "a request to a person")
        journal.write("question", key, question | {"pending": msgspec.to_builtins(pending)})
        await journal.sync()
    if run.approve:
        with journal.clock.stopped():
            async with run.asking:
                decision = await invoke(run.approve, pending)
        if decision is not None:
            decision = _record(journal, pending, decision)
            await journal.sync()
            return decision
    run.pending[pending.id] = pending
    run.emit("waiting", pending.step, pending.agent, pending=pending)
    raise Paused


def _checked(pending: Pending, decision: object) -> Decision:
    if pending.question is not None and not isinstance(decision, str):
        raise ConfigError(f"Request {pending.id} is a question, so its answer must be text, not {decision!r}.")
    if not isinstance(decision, bool | str):
        raise ConfigError(f"A decision is True, False, or the reason for a denial, not {decision!r}.")
    return clean(decision) if isinstance(decision, str) else decision


def _record(journal: Journal, pending: Pending, decision: object) -> Decision:
    checked = _checked(pending, decision)
    journal.write("decision", pending.id, {"value": checked, "step": pending.step})
    return checked


def missing_deps(tool: str) -> ConfigError:
    return ConfigError(f"This run was given deps, and {tool} needs them. Resume it from Python with deps=... again.")


def require_no_deps(past: Recording, given: Mapping[str, Decision]) -> None:
    """Refuse to approve a call that would fail for want of deps, while the request is still open."""
    for request in past.open_requests:
        if given.get(request.id) is True and past.steps[request.step].data.get("needs_deps"):
            raise missing_deps(str(request.tool))


def take_decisions(journal: Journal, given: Mapping[str, Decision]) -> None:
    """Record `given`, all of it or none. Repeating a decision is harmless."""
    if not given:
        return
    made = journal.past.decisions
    open_requests = {pending.id: pending for pending in journal.past.open_requests}
    for name, decision in given.items():
        if name in open_requests:
            _checked(open_requests[name], decision)
        elif name not in made:
            raise ConfigError(unknown_name("pending request", str(name), open_requests))
        elif made[name] != decision:
            raise ConfigError(f"Request {name} was already decided: {made[name]!r}.")
    for name, decision in given.items():
        if name in open_requests:
            _record(journal, open_requests[name], decision)
