"""Writing a run's beginnings and endings: its start, each resume, and which verdicts a resume lifts."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from patternry.core.agents.options import RunOptions
from patternry.core.agents.sending import redaction_record
from patternry.core.base.errors import ConfigError, RunNotFound
from patternry.core.base.json_data import fingerprint, plain
from patternry.core.budget.tree import required_price
from patternry.core.journal.recording import TITLE_LENGTH, Recording
from patternry.core.journal.store import EDITION, FORMAT, Lease
from patternry.core.journal.trace import build_trace
from patternry.core.journal.writer import Journal
from patternry.core.runtime import registry
from patternry.core.runtime.hooks import NO_HOOKS, Hooks
from patternry.core.steps.approval import take_decisions
from patternry.core.types.agent_spec import AgentSpec, descendants, settings_of
from patternry.core.types.budget import Budget, budget_from, current_period
from patternry.core.types.hooks import Hook
from patternry.core.types.limits import NO_LIMITS, Limits
from patternry.core.types.messages import Task, assistant
from patternry.core.types.model import Model
from patternry.core.types.result import Decision, Result

Allowances = dict[str, Any]
_UNLIMITED = plain(NO_LIMITS)


def existing(run_id: str, lease: Lease) -> Recording:
    if not lease.records:
        raise RunNotFound(f"There is no run {run_id!r} here. Check the id, and pass the store that it ran with.")
    return Recording(lease.records)


def check_same_task(run_id: str, past: Recording, task: Task | None) -> None:
    if task is not None and task != past.task and fingerprint(task.messages) != past.start.get("given"):
        raise ConfigError(f"Run {run_id!r} already exists, with another task. Use a new id.")


def check_same_owner(run_id: str, past: Recording, session: str | None, user: str | None) -> None:
    if session != past.session or user not in (None, past.start.get("user")):
        raise ConfigError(f"Run {run_id!r} already exists, in another session or for another user. Use a new id.")


def require_hooks(past: Recording, given: Sequence[Hook]) -> None:
    """A guard that was given to the run must not lapse because a resume forgot it."""
    if missing := set(past.start.get("hooks", ())) - {type(hook).__name__ for hook in given}:
        raise ConfigError(
            f"This run was given hooks: {', '.join(sorted(missing))}. Resume it from Python with hooks=... again."
        )


def limits_in(settings: Mapping[str, Any]) -> Limits:
    return NO_LIMITS if settings["limits"] in ({}, _UNLIMITED) else Limits(**settings["limits"])


def settings_for(past: Recording, options: RunOptions, batch: Budget | None = None) -> dict[str, Any]:
    earlier, given = past.settings, options.get("workspace")
    limits = (NO_LIMITS if batch else limits_in(earlier))._overridden_by(options.get("limits"))
    workspace = os.path.abspath(os.path.expanduser(given)) if given else earlier["workspace"]
    shared = {name: plain(budget) for name, budget in (("budget", options.get("budget")), ("batch", batch)) if budget}
    return earlier | shared | {"limits": _UNLIMITED if limits is NO_LIMITS else plain(limits), "workspace": workspace}


def hooks_of(agent: AgentSpec, options: RunOptions) -> Hooks:
    return NO_HOOKS.plus([*(options.get("hooks") or ()), *agent.hooks])


async def begin(
    journal: Journal,
    agent: AgentSpec,
    task: Task,
    settings: dict[str, Any],
    options: RunOptions,
    given: Task | None = None,
) -> None:
    """`given` is the task as it came, if the run's hooks have been applied to it already."""
    hooks = hooks_of(agent, options)
    task = hooks.scrub(task)
    data = {
        "format": FORMAT,
        "edition": EDITION,
        "agent": agent.label,
        "pattern": agent.pattern,
        "title": task.text[:TITLE_LENGTH],
        **settings,
    }
    data |= {
        "allowances": _allowances(agent, settings),
        "metadata": hooks.scrub(plain(dict(options.get("metadata") or {}))),
    }
    names = [type(hook).__name__ for hook in options.get("hooks") or ()]
    owner = {"session": options.get("session"), "user": options.get("user"), "hooks": names}
    data |= {name: value for name, value in owner.items() if value}
    data |= {"given": fingerprint(given.messages)} if given and given != task else {}
    start = journal.write("start", "", data)
    start.data["task"] = journal.keep_thread(task.messages, "task")
    if given:
        journal.write("hook", "/before_run", {})
    if hooks.redactions:  # with the start, since a queued run can be sent to
        journal.write("redact", "", redaction_record(hooks))
    await journal.sync()


async def reopen(
    agent: AgentSpec,
    past: Recording,
    lease: Lease,
    decisions: Mapping[str, Decision],
    settings: dict[str, Any],
    hooks: Hooks,
) -> Journal:
    """The journal to go on with. That of a finished run is offline, so that the same id twice is one run."""
    allowances = _allowances(agent, settings)
    journal = Journal(past, lease)
    take_decisions(journal, decisions, hooks)
    if past.has_settled and (allowances == allowances_of(past) or (past.end or {})["status"] == "done"):
        return Journal(past, None)
    require_hooks(past, hooks.all)
    if _limits_money(settings) and not _limits_money(past.settings):
        _require_prices(agent, past)
    if (since := _supersede_from(past, allowances)) is not None:
        journal.write("supersede", "", {"from": since})
    changed = {"allowances": allowances} if allowances != allowances_of(past) else {}
    journal.write("resume", "", settings | changed | {"edition": EDITION})
    await journal.sync()
    return Journal(journal.reread(), lease, ended=past.end)


def _limits_money(settings: Mapping[str, Any]) -> bool:
    return any(holder["limits"].get("usd") is not None for holder in (settings, settings.get("budget", settings)))


def _require_prices(agent: AgentSpec, past: Recording) -> None:
    """Before the limit is recorded: a run keeps its limits, so it would fail in the same way at every resume."""
    models = [agent.model]
    for member in () if past.has_one_model else descendants(agent):
        named = (member.model, *member.models.values())
        models += [*filter(None, named), *(held for held in settings_of(member).values() if isinstance(held, Model))]
    for given in models:
        try:
            model = registry.resolve_model(given)
        except ConfigError:
            continue  # it says so itself, if it is ever called
        required_price(model)


def keep_metadata(journal: Journal, metadata: Mapping[str, Any] | None) -> None:
    if metadata is not None and (data := plain(dict(metadata))) != journal.past.metadata:
        journal.write("metadata", "", {"metadata": data})


def allowances_of(past: Recording) -> Allowances:
    found = (r.data for r in reversed(past.records) if r.kind in ("start", "resume") and "allowances" in r.data)
    return dict(next(found)["allowances"])


def _supersede_from(past: Recording, allowances: Allowances) -> int | None:
    """Where verdicts stop binding: at the failure that ended the run, or at a limit that has changed since."""
    last = past.latest("end", "supersede")
    end = last.data if last and last.kind == "end" else {}
    places = [end.get("retry_from")]
    before = allowances_of(past)
    changed = {name for name in before.keys() | allowances.keys() if before.get(name) != allowances.get(name)}
    if changed:
        # A run that got past a child's limit is not wound back to it, unless it then stopped short.
        stopped_short = end.get("status") in ("limit", "needs_human", "failed")
        only_the_runs = all(name in ("run", "budget", "batch") or name.startswith(".limits.") for name in changed)
        places.append(past.first_verdict(nested=stopped_short and not only_the_runs))
    return min((place for place in places if place is not None), default=None)


def _allowances(agent: AgentSpec, settings: Mapping[str, Any]) -> Allowances:
    shared = {
        name: [data, current_period(budget_from(data))] for name in ("budget", "batch") if (data := settings.get(name))
    }
    return dict(agent._numbers, run=settings["limits"], **shared)


def write_end(journal: Journal, result: Result, *, retry_from: int | None = None, **more: Any) -> None:
    past = journal.past
    if (earlier := past.fact("end")) and not past.fact("turn"):
        journal.continue_thread(earlier["messages"], "end")
    data = {
        "status": result.status,
        "reason": result.reason,
        "answer": journal.keep_message(assistant(result.text)),
        "messages": journal.keep_thread(result.messages, "end"),
        "usage": msgspec.to_builtins(result.usage),
        "pending": msgspec.to_builtins(result.pending),
        "workspace": result.workspace,
        "retry_from": retry_from,
        "unused": [r.seq for key, r in past.steps.items() if r.seq in past.tentative and key not in journal.visited],
    }
    data |= {name: value for name, value in more.items() if value}
    is_text = isinstance(result.output, str) and result.output == result.text
    journal.write("end", "", data if is_text else data | {"output": plain(result.output)})


async def queue_resume(run_id: str, lease: Lease, decisions: Mapping[str, Decision], options: RunOptions) -> bool:
    """Record that the run is to go on, for whoever has its agent. False if it is done."""
    past = existing(run_id, lease)
    journal = Journal(past, lease)
    take_decisions(journal, decisions)
    if (past.end or {}).get("status") == "done":
        return False
    journal.write("resume", "", settings_for(past, options))
    await journal.sync()
    return True


async def record_decisions(run_id: str, lease: Lease, decisions: Mapping[str, Decision]) -> None:
    """Close these requests, and leave the run where it is until something resumes it."""
    past = existing(run_id, lease)
    journal = Journal(past, lease)
    take_decisions(journal, decisions)
    if journal.unsaved and past.end:
        undecided = [request for request in past.end["pending"] if request["id"] not in decisions]
        journal.write("end", "", past.end | {"pending": undecided})
    await journal.sync()


async def mark_ended(
    run_id: str, lease: Lease, status: Any = "cancelled", reason: str = "The run was cancelled."
) -> None:
    """End a run that no process is running: it is waiting, queued, or has crashed. It can still be resumed."""
    past = existing(run_id, lease)
    if past.end and past.end["status"] != "waiting":
        return
    journal, so_far = Journal(past, lease), build_trace(past.records).result
    last = past.latest("end", "supersede")
    journal.visited.update(past.standing)
    ended = dataclasses.replace(so_far, status=status, reason=reason, pending=[])
    write_end(journal, ended, retry_from=last.data.get("retry_from") if last else None)
    await journal.sync()
