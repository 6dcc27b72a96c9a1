"""`patternry resume`, `approve`, `deny`, `replay` and `fork`."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

import msgspec
from cyclopts import Parameter

from patternry.agentfile.source import AgentSource
from patternry.cli.asking import describe_pending
from patternry.cli.budgets import BudgetOption, parse_budget
from patternry.cli.common import DEFAULT_STORE, JsonOption, LimitOptions, StoreOption, print_json, printable, say
from patternry.cli.live import terminal_approver, watch
from patternry.cli.terminal import decider
from patternry.cluster.decisions import packed, redactions_of, unpacked
from patternry.core.agents.agent import Agent
from patternry.core.agents.replay import copy_until, replay_records
from patternry.core.base.errors import ConfigError, unknown_name
from patternry.core.base.imports import load
from patternry.core.journal.recording import Recording
from patternry.core.journal.session_log import read_whole
from patternry.core.journal.trace import build_trace
from patternry.core.runtime import registry
from patternry.core.steps.approval import pass_on
from patternry.core.types.limits import NO_LIMITS
from patternry.core.types.result import Approve, Decision, Deny, Pending
from patternry.patterns.common.toml import parse_toml
from patternry.stores.exports import read_export

RunId = Annotated[str, Parameter(help="As `patternry runs` lists it.")]
RequestIds = Annotated[str, Parameter(name="REQUEST", help="Needed only if several calls are waiting.")]
AllOption = Annotated[bool, Parameter(name="--all", help="Every call that is waiting.")]
ByOption = Annotated[str | None, Parameter(help="Who decides, for the record. Default: your login name.")]
WorkspaceOption = Annotated[str | None, Parameter(help="The folder that file and code tools work in.")]
_TEXT_FIELDS = ("name", "description", "instructions", "prompts")


@Parameter(name="*", group="Changes to the run's agent")
@dataclass(frozen=True, kw_only=True)
class Changes:
    agent: Annotated[str | None, Parameter(help="An agent file, or file.py:name. Default: the run's own.")] = None
    model: Annotated[str | None, Parameter(help="Such as openai:NAME.")] = None
    settings: Annotated[
        list[str] | None,
        Parameter(name="--set", help="Such as max_steps=20, instructions=TEXT or prompts.STEP=TEXT. May be repeated."),
    ] = None

    def applied_to(self, metadata: dict[str, Any]) -> tuple[Agent, dict[str, Any]]:
        """The agent, and the metadata from which the next command gets the same one."""
        source = self._source(metadata)
        if self.model:
            source = replace(source, model=self.model)
        if self.settings:
            source = replace(source, settings=_with_settings(dict(source.settings), self.settings))
        return source.build(), metadata if self == Changes() else metadata | source.metadata()

    def _source(self, metadata: dict[str, Any]) -> AgentSource:
        if self.agent is None:
            return AgentSource.from_metadata(metadata)
        try:
            before = AgentSource.from_metadata(metadata)
        except ConfigError:
            return AgentSource(file=self.agent)
        return replace(before, pattern=None, file=self.agent, data=None, folder=os.getcwd())


def _with_settings(settings: dict[str, Any], assignments: Sequence[str]) -> dict[str, Any]:
    for assignment in assignments:
        path, is_assignment, text = assignment.partition("=")
        name, _, entry = path.strip().replace("-", "_").partition(".")
        if not is_assignment or not name:
            raise ConfigError(f"--set takes FIELD=VALUE, such as max_steps=20, not {assignment!r}.")
        value = text if name in _TEXT_FIELDS else _value_of(text)
        earlier = settings.get(name)
        settings[name] = (earlier if isinstance(earlier, dict) else {}) | {entry: value} if entry else value
    return settings


def _value_of(text: str) -> Any:
    """As an agent file would read it, but that text needs no quotes."""
    try:
        return parse_toml(f"value = {text}")["value"]
    except ValueError:
        return text


def resume(
    run_id: RunId,
    /,
    *,
    answer: str | None = None,
    request: str | None = None,
    workspace: WorkspaceOption = None,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
    budget: BudgetOption = None,
    changes: Changes | None = None,
    limits: LimitOptions | None = None,
) -> int:
    """Go on with a run: after a crash, a failure or Ctrl-C, with an answer, or under a higher limit.

    Args:
        answer: The answer to the question that the run is waiting on.
        request: Which question, if there are several.
    """
    if request and answer is None:
        raise ConfigError("--request goes with --answer. For a call, use `patternry approve` or `patternry deny`.")
    past = _read(store, run_id)
    decisions: dict[str, Decision] = {}
    if answer is not None:
        decisions = dict.fromkeys(_chosen(run_id, past, [request] if request else [], questions=True), answer)
    return _go_on(run_id, past, store, decisions, changes, limits, as_json, workspace, budget)


def approve(
    run_id: RunId,
    /,
    *requests: RequestIds,
    edit: list[str] | None = None,
    by: ByOption = None,
    every: AllOption = False,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
    changes: Changes | None = None,
    limits: LimitOptions | None = None,
) -> int:
    """Approve a call that a run is waiting for, and go on with the run.

    Args:
        edit: Change an argument first, such as cents=500. May be repeated.
    """
    past = _read(store, run_id)
    chosen = _chosen(run_id, past, requests, every=every)
    if edit and len(chosen) > 1:
        raise ConfigError("--edit changes one call. Name its request.")
    arguments = _edited(past, chosen[0], edit) if edit else None
    decisions: dict[str, Decision] = dict.fromkeys(chosen, Approve(arguments, decider(by)))
    return _go_on(run_id, past, store, decisions, changes, limits, as_json)


def deny(
    run_id: RunId,
    /,
    *requests: RequestIds,
    reason: str = "",
    by: ByOption = None,
    every: AllOption = False,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
    changes: Changes | None = None,
    limits: LimitOptions | None = None,
) -> int:
    """Deny a call that a run is waiting for, and go on with the run.

    Args:
        reason: What to tell the model.
    """
    past = _read(store, run_id)
    chosen = _chosen(run_id, past, requests, every=every)
    decisions: dict[str, Decision] = dict.fromkeys(chosen, Deny(reason, decider(by)))
    return _go_on(run_id, past, store, decisions, changes, limits, as_json)


def _edited(past: Recording, request: str, assignments: Sequence[str]) -> dict[str, Any]:
    """The call's arguments with these changed. A value is JSON, unless its parameter takes text."""
    asked = next(r.data for r in past.records if r.kind == "question" and r.data["pending"]["id"] == request)
    arguments, forms = dict(asked["pending"]["arguments"] or {}), asked.get("parameters", {}).get("properties", {})
    for assignment in assignments:
        name, is_assignment, text = assignment.partition("=")
        if not is_assignment:
            raise ConfigError(f"--edit takes NAME=VALUE, such as cents=500, not {assignment!r}.")
        if name not in forms and name not in arguments:
            raise ConfigError(unknown_name("argument", name, forms | arguments))
        kind = form.get("type") if isinstance(form := forms.get(name), dict) else None
        is_text = kind == "string" if kind else isinstance(arguments.get(name), str)
        try:
            arguments[name] = text if is_text else msgspec.json.decode(text)
        except msgspec.DecodeError:
            arguments[name] = text
    return arguments


def _read(store: str, run_id: str) -> Recording:
    return Recording(asyncio.run(read_whole(registry.resolve_store(store), run_id)))


def _chosen(
    run_id: str, past: Recording, named: Sequence[str], *, every: bool = False, questions: bool = False
) -> list[str]:
    """The ids of the requests that a command is about. It never picks one of several."""
    if named and every:
        raise ConfigError("Name the requests or give --all, not both.")
    waiting = past.open_requests
    fitting = {request.id: request for request in waiting if (request.question is not None) == questions}
    others = {request.id for request in waiting} - fitting.keys()
    if others and (others.intersection(named) or not fitting):
        advice = "approve` or `patternry deny" if questions else "resume RUN_ID --answer TEXT"
        raise ConfigError(f"That request is {'a call' if questions else 'a question'}. Use `patternry {advice}`.")
    for name in named:
        if name not in fitting and name not in past.decisions:
            raise ConfigError(unknown_name("pending request", name, fitting))
    if named:
        return list(named)
    if not fitting:
        raise ConfigError(f"Run {run_id!r} has nothing to decide: its status is {_status(past)}.")
    if len(fitting) > 1 and not every:
        advice = "Name one with --request" if questions else "Name those that you mean, or give --all"
        raise ConfigError("\n".join([f"Several requests are waiting. {advice}:", *map(_line, fitting.values())]))
    return list(fitting)


def _status(past: Recording) -> str:
    return past.end["status"] if past.end else "running"


def _line(request: Pending) -> str:
    return f"{request.id}  {describe_pending(request)}"


def _go_on(
    run_id: str,
    past: Recording,
    store: str,
    decisions: dict[str, Decision],
    changes: Changes | None,
    limits: LimitOptions | None,
    as_json: bool,
    workspace: str | None = None,
    budget: str | None = None,
) -> int:
    changes, higher = changes or Changes(), limits.build() if limits else None
    if "cluster" in past.metadata:
        if changes != Changes() or workspace:
            raise ConfigError("The workers have this run's agent and workspace. To change them, fork the run.")
        hand_back = load("patternry.cli.cluster:hand_back")
        return int(hand_back(run_id, store, past.metadata, decisions, higher, as_json, budget))
    agent, metadata = changes.applied_to(past.metadata)
    if (
        decisions
        and past.end is None
        and changes == Changes()
        and higher in (None, NO_LIMITS)
        and not (workspace or budget)
    ):
        given = unpacked(packed(decisions, redactions_of(past, agent)))
        if asyncio.run(pass_on(registry.resolve_store(store), run_id, given)):
            say("The run goes on in the terminal that was asking.", "green")
            if as_json:
                print_json(build_trace(_read(store, run_id).records, run_id).result.to_dict())
            return 0
    stream = agent.stream(
        run_id=run_id,
        decisions=decisions,
        store=store,
        limits=higher,
        budget=parse_budget(budget),
        workspace=workspace,
        approve=terminal_approver(),
        metadata=metadata,
    )
    return watch(stream, as_json=as_json, store=store)


def replay(
    run: str, /, *, store: StoreOption = DEFAULT_STORE, as_json: JsonOption = False, changes: Changes | None = None
) -> None:
    """Run a recorded run again with no model and no tool, and name the first step that differs.

    Args:
        run: A run's id, or a .jsonl file from `patternry export`.
    """
    changes = changes or Changes()
    if run.lower().endswith(".jsonl"):
        if changes.agent is None:  # the file could name any code, and may be someone else's
            raise ConfigError("Say which agent to replay the file with: --agent FILE.")
        run, records = read_export(run)
        past = Recording(records)
        agent, _ = changes.applied_to({})
    else:
        past = _read(store, run)
        agent, _ = changes.applied_to(past.metadata)
    result = asyncio.run(replay_records(agent, run, past.records))
    if as_json:
        print_json(result.to_dict())
    elif result.text:
        print(printable(result.text), flush=True)
    say(f"The replay took the same steps to the same ending: {result.status}.", "green")


def fork(
    run_id: RunId,
    /,
    *,
    at: str,
    new_id: str | None = None,
    workspace: WorkspaceOption = None,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
    changes: Changes | None = None,
    limits: LimitOptions | None = None,
) -> int:
    """Start a new run that keeps the steps before one of an old run's, and goes on live from there.

    Args:
        at: The first step to take anew, as `patternry show` numbers it.
        new_id: Name the new run.
    """
    past, changes = _read(store, run_id), changes or Changes()
    agent, metadata = changes.applied_to({name: value for name, value in past.metadata.items() if name != "cluster"})
    higher = limits.build() if limits else None
    one_model = bool(changes.model) or past.has_one_model
    new_id = asyncio.run(
        copy_until(store, run_id, at, new_id=new_id, metadata=metadata, one_model=one_model, with_files=not workspace)
    )
    if files := _read(store, new_id).fact("files"):
        say(files["warning"], "yellow")
    stream = agent.stream(run_id=new_id, store=store, limits=higher, workspace=workspace, approve=terminal_approver())
    return watch(stream, as_json=as_json, store=store)
