"""Running a recorded run again: offline to check it, or live from one of its steps."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from patternry.core.agents.agent import Agent
from patternry.core.agents.driving import drive, root_frame
from patternry.core.agents.options import RunOptions, StoreLike, check_options, check_run_id, new_run_id
from patternry.core.agents.resume import hooks_of, keep_metadata
from patternry.core.base.errors import ConfigError, Diverged, PatternryError
from patternry.core.base.threads import block_on, in_thread
from patternry.core.journal.divergence import contrast
from patternry.core.journal.recording import STEP_KINDS, Recording, ancestors, place_in_tree
from patternry.core.journal.session_log import inline_history, read_whole
from patternry.core.journal.store import Record
from patternry.core.journal.writer import Journal
from patternry.core.runtime import registry
from patternry.core.runtime.run import Run, log
from patternry.core.types.agent_spec import with_numbers
from patternry.core.types.hooks import Hook
from patternry.core.types.model import PolicyStop
from patternry.core.types.result import Output, Result


async def replay_records(
    agent: Agent[Output], run_id: str, records: Sequence[Record], *, deps: Any = None, hooks: Sequence[Hook] = ()
) -> Result[Output]:
    past = Recording(records)
    run = Run(id=run_id, journal=Journal(past, None), deps=deps, hooks=hooks_of(agent, {"hooks": hooks}))
    run.session, run.user, run.history, run.journal.is_strict = (
        past.session,
        past.start.get("user"),
        inline_history(past),
        True,
    )
    if past.end is None or past.end["status"] == "cancelled":
        raise ConfigError(
            f"Run {run_id!r} was cut off or is still running, so it has no ending to replay. Resume it first."
        )
    try:
        result = await drive(root_frame(run, with_numbers(agent, past.raised), past.task, past.settings))
    except PatternryError as error:
        if (error.fatal and not isinstance(error, PolicyStop)) or error.result is None:
            raise
        result = error.result  # a recorded failure is an outcome like any other
    run.journal.require_all_taken()
    was, now = (past.end["status"], past.message(past.end["answer"]).text), (result.status, result.text)
    if was != now and not (past.first_edition and was[0] == now[0] == "waiting"):  # it showed a tool's output
        raise Diverged("end", f"the ending {contrast(': '.join(was), ': '.join(now))}")
    return result


async def areplay(
    agent: Agent[Output], run_id: str, *, store: StoreLike, deps: Any = None, hooks: Sequence[Hook] = ()
) -> Result[Output]:
    return await replay_records(
        agent, run_id, await read_whole(registry.resolve_store(store), run_id), deps=deps, hooks=hooks
    )


def replay(
    agent: Agent[Output], run_id: str, *, store: StoreLike, deps: Any = None, hooks: Sequence[Hook] = ()
) -> Result[Output]:
    """Run a recorded run again with no model and no tool. Raises `Diverged` at the first step that differs."""
    return block_on(areplay(agent, run_id, store=store, deps=deps, hooks=hooks))


async def copy_until(
    store: StoreLike,
    run_id: str,
    at: str,
    *,
    new_id: str | None = None,
    metadata: Mapping[str, Any] | None = None,
    one_model: bool = False,
    with_files: bool = True,
) -> str:
    """Store what came before step `at` as a new run, ready to resume, and return its id.

    With `one_model`, the top agent's model takes every new call, also of members and roles that have their own.
    """
    opened = registry.resolve_store(store)
    records = await read_whole(opened, run_id)
    past = Recording(records)
    if not at or (at not in past.steps and at not in past.branching):
        raise ConfigError(f"Run {run_id!r} has no step {at!r}. `patternry show {run_id}` lists its steps.")
    kept = records[: _beginning_of(past, at)]
    check_run_id(new_id := new_id or new_run_id())
    async with await opened.claim(new_id) as lease:
        if lease.records:
            raise ConfigError(f"Run {new_id!r} already exists. Use a new id.")
        journal = Journal(Recording(kept), None)
        if (history := past.fact("history")) and not journal.fact("history"):
            journal.write("history", "", history)
        _carry_over(journal, past, at)
        lifted = [record.data["from"] for record in records[len(kept) :] if record.kind == "supersede"]
        if (since := min([len(kept), *lifted])) < journal.next_seq:
            journal.write("supersede", "", {"from": since})
        journal.write("resume", "", past.settings)
        journal.write("fork", "", {"run": run_id, "at": at})
        keep_metadata(journal, past.metadata if metadata is None else metadata)
        if one_model != journal.past.has_one_model:
            journal.write("one_model", "", {"value": one_model})
        if past.raised != journal.past.raised:
            journal.write("raised", "", past.raised)
        if with_files and past.settings["workspace"] is None:
            fork = journal.reread()
            if doubtful := await in_thread(lambda: registry.copy_files(past, run_id, fork, new_id, opened.folder)):
                names = ", ".join(doubtful[:10]) + (f" and {len(doubtful) - 10} more" if doubtful[10:] else "")
                warning = f"Later steps changed these files, so they may not be as they were at step {at}: {names}."
                journal.write("files", "", {"warning": warning})
        await lease.append([*kept, *journal.unsaved])
    return new_id


def _beginning_of(past: Recording, at: str) -> int:
    """The first record of step `at`, leaving aside other steps that a limit or changed code once put in its place."""
    within = [r for r in past.records if r.kind in STEP_KINDS and (r.key == at or r.key.startswith(f"{at}."))]
    standing = (r for r in within if r.key in past.standing and r.data["digest"] == past.standing[r.key].data["digest"])
    return next(standing, within[0]).seq


def _carry_over(journal: Journal, original: Recording, at: str) -> None:
    """Parallel work that finished after step `at` began: steps that come before it in the tree, and calls in flight.

    They might have depended on that step, so the caller makes them tentative: each is used if asked for again.
    """
    first, kept, above = journal.next_seq, journal.past.steps, set(ancestors(at))
    intents = {record.key: record for record in reversed(original.records) if record.kind == "intent"}
    for key, record in original.standing.items():
        in_flight = key in kept and kept[key].kind == "intent" and key not in original.branching
        if record.seq < first or key in above or not (in_flight or place_in_tree(key) < place_in_tree(at)):
            continue
        data = record.data
        if record.kind == "question" and "tool" not in data:
            if answer := original.fact("decision", data["pending"]["id"]):
                journal.write("question", key, data)
                journal.write("decision", data["pending"]["id"], answer)
        elif record.kind in ("agent", "model", "tool", "step") and "capped" not in data:
            for name in data.keys() & {"task", "thread"}:
                journal.keep_thread(original.thread(data[name]), key.rpartition(".")[0])
            for name in data.keys() & {"reply", "message", "whole"}:
                journal.keep_message(original.message(data[name]))
            if record.kind == "tool" and key in intents and intents[key].seq >= first:
                journal.write("intent", key, intents[key].data)
            journal.write(record.kind, key, data)


async def afork(
    agent: Agent[Output], run_id: str, *, at: str, new_id: str | None = None, **options: Unpack[RunOptions]
) -> Result[Output]:
    check_options(None, run_id, options)
    if (store := options.get("store")) is None:
        raise ConfigError("Pass the store that holds the run.")
    metadata, with_files = options.get("metadata"), not options.get("workspace")
    new_id = await copy_until(store, run_id, at, new_id=new_id, metadata=metadata, with_files=with_files)
    if files := Recording(await registry.resolve_store(store).read(new_id)).fact("files"):
        log.warning("%s", files["warning"])
    return await agent.aresume(new_id, **options)


def fork(
    agent: Agent[Output], run_id: str, *, at: str, new_id: str | None = None, **options: Unpack[RunOptions]
) -> Result[Output]:
    """A new run that keeps the steps before `at` and goes on live. `agent` may have another model or prompts."""
    return block_on(afork(agent, run_id, at=at, new_id=new_id, **options))
