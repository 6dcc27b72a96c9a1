"""The one way in to a run: claims its session and its journal, and starts or resumes it."""

from __future__ import annotations

import dataclasses
import threading
from collections.abc import Mapping
from contextlib import nullcontext

from patternry.core.agents import resume
from patternry.core.agents.driving import drive, root_frame
from patternry.core.agents.options import RunOptions, check_options, new_run_id
from patternry.core.agents.sending import UNDER_WAY, redaction_record
from patternry.core.agents.sessions import open_turn, require_owner
from patternry.core.agents.starting import turn_to_start
from patternry.core.base.errors import ConfigError, HookError, StoreError
from patternry.core.base.json_data import fingerprint
from patternry.core.budget.tree import BudgetNode
from patternry.core.journal.memory_store import RECENT_RUNS
from patternry.core.journal.recording import NO_PAST
from patternry.core.journal.session_log import SessionLog
from patternry.core.journal.store import Lease, Store
from patternry.core.journal.writer import Journal
from patternry.core.runtime import registry
from patternry.core.runtime.frame import Frame
from patternry.core.runtime.run import Run
from patternry.core.steps.approval import require_no_deps, take_decisions
from patternry.core.types.agent_spec import AgentSpec, with_numbers
from patternry.core.types.budget import Budget
from patternry.core.types.events import Listener
from patternry.core.types.hooks import Blocked, RunInfo
from patternry.core.types.messages import Task
from patternry.core.types.result import Decision, Result


@dataclasses.dataclass(frozen=True, kw_only=True)
class Host:
    """What a program that runs agents for others, such as a server or a worker, adds to the user's options."""

    listener: Listener | None = None
    handover: threading.Event | None = None
    """Setting it leaves the run unfinished in the store, for another process: calls in flight finish, and the next
    step raises `Suspended`. Cancelling after that cuts them short, and records no ending either."""
    lease: Lease | None = None
    """The run, if the host has claimed it. Then a failure that could not be stored raises the store's error."""
    budget: BudgetNode | None = None
    """Limits above the run's own, shared with other runs."""
    warned: set[str] | None = None
    """Shared by runs that should give each warning once among them."""
    batch: Budget | None = None
    """The limits of the batch that the run belongs to."""
    follows_up: bool = True
    """Whether a message that came too late for a session's turn starts the next one here. Else the host sees to it."""
    holds_session: bool = False
    """Whether the host has taken the lock of the run's session."""
    raises: Mapping[str, float] = dataclasses.field(default_factory=dict)
    """Higher numbers for the resumed agent, by place, such as `.members.0.max_steps`. The run keeps them."""


_NO_HOST = Host()


async def launch(
    agent: AgentSpec,
    task: str | Task | None,
    run_id: str | None,
    decisions: Mapping[str, Decision] | None,
    options: RunOptions,
    host: Host = _NO_HOST,
) -> Result:
    """Start a run, or go on with the one that has this id. Without a `task` it has to exist."""
    check_options(task, run_id, options)
    if not isinstance(decisions, Mapping | None):
        raise ConfigError("decisions maps the id of each pending request to its decision.")
    await turn_to_start()
    is_named, run_id = run_id is not None, run_id or new_run_id()
    store = RECENT_RUNS if (given := options.get("store")) is None else registry.resolve_store(given)
    session = options.get("session")
    if task is None and store is not RECENT_RUNS:  # asking first also keeps a mistyped path from making a new store
        session = (await store.summary(run_id)).session
    log = SessionLog(session, store) if session else None
    if log and host.holds_session:
        await log.read_head()
    async with log.locked() if log and not host.holds_session else nullcontext():
        if log and (task is not None or options.get("user") is not None):
            require_owner(log, options.get("user"))
        async with nullcontext(host.lease) if host.lease else await store.claim(run_id) as lease:
            frame = await _open(agent, task, run_id, store, lease, log, decisions or {}, options, host)
            result = await _carry_out(frame, log, host)
            if store is RECENT_RUNS and not is_named and result.status == "done":
                RECENT_RUNS.discard(run_id)  # nobody can have a use for it
    if log and result.unread and host.follows_up and not host.lease:
        turn: RunOptions = {**options, "session": session, "user": frame.run.user}
        following = await launch(agent, "\n\n".join(result.unread), follow_up_id(run_id), None, turn, host)
        return dataclasses.replace(result, follow_up=following)
    return result


def follow_up_id(run_id: str) -> str:
    """Fixed, so that the turn is started once however often its predecessor is asked for."""
    return fingerprint("after", run_id)[:16]


async def _open(
    agent: AgentSpec,
    task: str | Task | None,
    run_id: str,
    store: Store,
    lease: Lease,
    log: SessionLog | None,
    decisions: Mapping[str, Decision],
    options: RunOptions,
    host: Host,
) -> Frame:
    hooks, refusal = resume.hooks_of(agent, options), None
    session = log.id if log else None
    if task is not None and not lease.records:
        journal, settings = Journal(NO_PAST, lease), resume.settings_for(NO_PAST, options, host.batch)
        take_decisions(journal, decisions)  # a new run has nothing to decide: this refuses any
        task, given, user = Task.of(task), None, options.get("user")
        if log:
            await log.begin(run_id, user)
        if "before_run" in hooks.points:  # ahead of the first record, which would hold the task as it came
            info = RunInfo(deps=options.get("deps"), run_id=run_id, session=session, user=user, agent=agent.label)
            try:
                given, task = hooks.scrub(task), await hooks.apply("before_run", task, info)
            except Blocked as blocked:
                given, refusal = None, str(blocked)
            except HookError as error:
                error.result = Result(text="", output=None, status="failed", reason=str(error), run_id=run_id)
                raise
        await resume.begin(journal, agent, task, settings, options, given)
        if refusal:
            journal.write("hook", "/before_run", {"blocked": refusal})
    else:
        past = resume.existing(run_id, lease)
        resume.check_same_task(run_id, past, None if task is None else hooks.scrub(Task.of(task)))
        resume.check_same_owner(run_id, past, options.get("session") or session, options.get("user"))
        if options.get("deps") is None:
            require_no_deps(past, decisions)
        agent = with_numbers(agent, raised := past.raised | dict(host.raises))
        journal = await resume.reopen(
            agent, past, lease, decisions, resume.settings_for(past, options, host.batch), hooks
        )
        if raised != past.raised:
            journal.write("raised", "", raised)
        resume.keep_metadata(journal, hooks.scrub(options.get("metadata")))
        task, settings, user = past.task, journal.past.settings, past.start.get("user")
        if log and not journal.offline:
            await log.begin(run_id, user)
    journal.handover = host.handover
    run = Run(
        id=run_id,
        journal=journal,
        store=store,
        is_stored=store is not RECENT_RUNS,
        session=session,
        user=user,
        hooks=hooks,
        deps=options.get("deps"),
        approve=None if journal.offline else options.get("approve"),
        folder=store.folder,
        listeners=[*filter(None, (host.listener, None if journal.offline else registry.tracer(journal)))],
        streams_text=host.listener is not None,
        warned=set() if host.warned is None else host.warned,
    )
    if run.deps is not None:
        run.pin("deps", "", dict)
    if hooks.redactions:
        UNDER_WAY[run_id] = hooks
        if journal.fact("redact") is None:
            journal.write("redact", "", redaction_record(hooks))
            await journal.sync()
    return root_frame(run, agent, task, settings, host.budget)


async def _carry_out(frame: Frame, log: SessionLog | None, host: Host) -> Result:
    run, journal = frame.run, frame.journal
    if log:
        await log.catch_up(but=run.id)
    if log or journal.past.fact("turn"):
        await open_turn(frame, log)
    try:
        return await drive(frame)
    except Exception:
        if host.lease and isinstance(journal.broken, StoreError):
            raise journal.broken from None
        raise
    finally:
        if log and not isinstance(journal.broken, StoreError) and not journal.suspending:
            await log.take_in(run.id, journal.past if journal.offline else journal.reread())
