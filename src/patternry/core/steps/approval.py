"""Approvals and questions."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from typing import Any, cast

import msgspec

from patternry.core.base.errors import ConfigError, unknown_name
from patternry.core.base.json_data import fingerprint, plain
from patternry.core.base.threads import invoke
from patternry.core.journal.posted import Prompt, decided_elsewhere, hand_over
from patternry.core.journal.recording import Recording
from patternry.core.journal.store import Record, Store
from patternry.core.journal.writer import Journal
from patternry.core.parsing.replies import Unreadable
from patternry.core.parsing.signatures import schema_validator
from patternry.core.runtime.frame import Frame
from patternry.core.runtime.hooks import NO_HOOKS, Hooks
from patternry.core.runtime.run import Run
from patternry.core.runtime.scope import current_scope
from patternry.core.types.result import Approve, Approver, Decision, Deny, Pending
from patternry.core.types.signals import Abandoned, Paused

Data = dict[str, Any]


async def ask_person(frame: Frame, **about: Any) -> bool | str:
    """A step that is nothing but a request: `ctx.approve` or `ctx.ask_human`."""
    about = frame.hooks.scrub(about)
    key, request = current_scope().next_key(), fingerprint("person", about)

    def is_alike(record: Record) -> bool:
        """A built-in pattern may quote its instructions in a question. An approval has to be the very same."""
        return frame.is_built_in and "question" in about and record.data.get("pending", {}).get("question") is not None

    record = frame.journal.recall(key, request, "a request to a person", is_alike)
    value: bool | str = (await decide(frame, key, record, {"digest": request}, about))["value"]
    return value


async def decide(
    frame: Frame, key: str, asked: Record | None, question: dict[str, Any], about: Mapping[str, Any]
) -> Data:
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
            decision = await _ask(run, run.approve, pending)
        if decision is not None:
            data = frame.hooks.scrub(_checked(pending, asked.data if asked else question, decision))
            journal.write("decision", pending.id, data | {"step": pending.step})
            await journal.sync()
            return data
    run.pending[pending.id] = pending
    run.emit("waiting", pending.step, pending.agent, pending=pending)
    raise Paused


async def _ask(run: Run, approve: Approver, pending: Pending) -> Any:
    async def ask_here() -> Any:
        async with run.asking:
            return await invoke(approve, pending)

    if not (isinstance(approve, Prompt) and run.store):
        return await ask_here()
    here = asyncio.create_task(ask_here())
    try:
        given = await decided_elsewhere(run.store, run.id, pending.id, here)
    finally:
        here.cancel()
        await asyncio.wait([here])
    if given is None:
        return here.result()
    verb = "answered" if pending.question is not None else "approved" if given["value"] is True else "denied"
    by = f", by {given['by']}" if "by" in given else ""
    run.emit("notice", pending.step, pending.agent, f"{pending.tool or 'The question'} was {verb} elsewhere{by}.")
    return decision_from(given)


async def pass_on(store: Store, run_id: str, given: Mapping[str, Decision]) -> bool:
    """Give decisions to the process that is asking for them at a prompt. False if there is none."""
    if not given or not await store.is_owned(run_id):
        return False
    take_decisions(Journal(Recording(await store.read(run_id)), None), given)  # refuses a wrong one
    if not all([await hand_over(store, run_id, name, decision_data(each)) for name, each in given.items()]):
        return False
    take_decisions(Journal(Recording(await store.read(run_id)), None), given)  # refuses one that came second
    return True


def decision_data(decision: object) -> Data:
    """A decision as the journal keeps it."""
    if isinstance(decision, bool | str):
        return {"value": plain(decision)}
    if not isinstance(decision, Approve | Deny):
        raise ConfigError(f"A decision is True, False, the reason for a denial, Approve or Deny, not {decision!r}.")
    edits, reason = (decision.arguments, "") if isinstance(decision, Approve) else (None, decision.reason)
    if not (isinstance(decision.by, str) and isinstance(reason, str) and isinstance(edits, Mapping | None)):
        raise ConfigError(f"A decision's reason and by are text, and its arguments a dict, not as in {decision!r}.")
    data = {"value": isinstance(decision, Approve) or reason or False} | ({"by": decision.by} if decision.by else {})
    return dict(plain(data if edits is None else data | {"arguments": dict(edits)}))


def decision_from(data: Mapping[str, Any]) -> Decision:
    value, by = data["value"], data.get("by", "")
    if not by and "arguments" not in data:
        return cast("Decision", value)
    return Approve(data.get("arguments"), by) if value is True else Deny(value or "", by)


def _checked(pending: Pending, question: Mapping[str, Any], decision: object) -> Data:
    if pending.question is not None and not isinstance(decision, str):
        raise ConfigError(f"Request {pending.id} is a question, so its answer must be text, not {decision!r}.")
    data = decision_data(decision)
    if "arguments" in data and "tool" not in question:
        raise ConfigError(f"Request {pending.id} is no tool call, so its arguments cannot be changed.")
    if "arguments" in data and "parameters" in question:
        try:
            schema_validator(question["tool"], question["parameters"])(data["arguments"])
        except Unreadable as problem:
            raise wrong_edit(question["tool"], problem) from None
    return data


def wrong_edit(tool: str, problem: Exception) -> ConfigError:
    return ConfigError(f"The changed arguments do not fit {tool}: {problem}. The request is still open.")


def missing_deps(tool: str) -> ConfigError:
    return ConfigError(f"This run was given deps, and {tool} needs them. Resume it from Python with deps=... again.")


def require_no_deps(past: Recording, given: Mapping[str, Decision]) -> None:
    """Refuse to approve a call that would fail for want of deps, while the request is still open."""
    for request in past.open_requests:
        is_approved = request.id in given and decision_data(given[request.id])["value"] is True
        if is_approved and past.steps[request.step].data.get("needs_deps"):
            raise missing_deps(str(request.tool))


def take_decisions(journal: Journal, given: Mapping[str, Decision], hooks: Hooks = NO_HOOKS) -> None:
    """Record `given`, all of it or none. Repeating a decision is harmless."""
    if not given:
        return
    past, made, new = journal.past, journal.past.decisions, {}
    open_requests = {pending.id: pending for pending in past.open_requests}
    for name, decision in given.items():
        if pending := open_requests.get(name):
            new[name] = hooks.scrub(_checked(pending, past.steps[pending.step].data, decision)) | {"step": pending.step}
        elif name not in made:
            raise ConfigError(unknown_name("pending request", str(name), open_requests))
        elif not is_same_decision(made[name], hooks.scrub(decision_data(decision))):
            raise ConfigError(f"Request {name} was already decided: {decision_from(made[name])!r}.")
    for name, data in new.items():
        journal.write("decision", name, data)


def is_same_decision(one: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    """Whoever made them."""
    return (one["value"], one.get("arguments")) == (other["value"], other.get("arguments"))
