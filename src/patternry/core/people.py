"""Approvals and questions."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import msgspec

from patternry.core.errors import Abandoned, ConfigError, Paused, unknown_name
from patternry.core.journal import Journal
from patternry.core.plain import clean, fingerprint
from patternry.core.result import Pending
from patternry.core.run import Decision
from patternry.core.scope import current_scope
from patternry.core.threads import invoke

if TYPE_CHECKING:
    from patternry.core.context import Context


async def ask_person(ctx: Context, **about: Any) -> Decision:
    """A step that is nothing but a request: `ctx.approve` or `ctx.ask_human`."""
    key, request = current_scope().next_key(), fingerprint("person", about)
    record = ctx._run.journal.recall(key, request, "a request to a person")
    if record:
        return await decide(ctx, msgspec.convert(record.data["pending"], Pending), request, 0, asked=True)
    pending = Pending(id=fingerprint(key, request)[:12], step=key, agent=ctx.agent.label, **about)
    return await decide(ctx, pending, request, 0, asked=False)


async def decide(ctx: Context, pending: Pending, request: str, attempt: int, *, asked: bool) -> Decision:
    """The decision on `pending`: from the journal, else from the run's callback. With neither, the branch pauses."""
    run, journal = ctx._run, ctx._run.journal
    if pending.id in run.decisions:
        return run.decisions[pending.id]
    if journal.was_cancelled(pending.step):
        raise Abandoned(pending.step)
    ctx._budget.check_time()
    if not asked:
        journal.go_live(pending.step, "a request to a person")
        data = {"digest": request, "attempt": attempt, "pending": msgspec.to_builtins(pending)}
        journal.write("question", pending.step, data)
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


def take_decisions(journal: Journal, given: Mapping[str, Decision]) -> dict[str, Decision]:
    """Record `given`, all of it or none, and return every decision of the run. Repeating one is harmless."""
    past = journal.past
    made = {key: record.data["value"] for (kind, key), record in past.facts.items() if kind == "decision"}
    asked = [msgspec.convert(r.data["pending"], Pending) for r in past.steps.values() if r.kind == "question"]
    open_requests = {pending.id: pending for pending in asked if pending.id not in made}
    for name, decision in given.items():
        if name in open_requests:
            _checked(open_requests[name], decision)
        elif name not in made:
            raise ConfigError(unknown_name("pending request", str(name), open_requests))
        elif made[name] != decision:
            raise ConfigError(f"Request {name} was already decided: {made[name]!r}.")
    return made | {name: _record(journal, open_requests[name], given[name]) for name in given if name not in made}
