"""One agent on many tasks."""

from __future__ import annotations

import asyncio
import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from msgspec.structs import replace as with_data

from patternry.core.agents.driving import result_behind
from patternry.core.agents.life_cycle import Host, launch
from patternry.core.agents.options import RunOptions, check_options, new_run_id
from patternry.core.base.errors import ConfigError, require_count
from patternry.core.base.json_data import fingerprint
from patternry.core.journal.memory_store import RECENT_RUNS
from patternry.core.journal.store import entry_key
from patternry.core.runtime import registry
from patternry.core.types.agent_spec import AgentSpec
from patternry.core.types.budget import Budget
from patternry.core.types.limits import NO_LIMITS, Limits
from patternry.core.types.messages import Task
from patternry.core.types.result import Result


async def run_batch(
    agent: AgentSpec, tasks: Iterable[str | Task], concurrency: int, options: RunOptions
) -> list[Result]:
    if isinstance(tasks, str | Task):
        raise ConfigError("map takes a list of tasks. For one task, use run.")
    if options.get("session") is not None:
        raise ConfigError("The turns of a session cannot run side by side. Use run for each.")
    require_count("concurrency", concurrency)
    listed = [Task.of(task) for task in tasks]
    for number, task in enumerate(listed, 1):
        try:
            check_options(task, None, options)
        except ConfigError as error:
            raise ConfigError(f"Task {number}: {error}") from None
    is_stored = options.get("store") is not None
    ids = list(_run_ids(agent, listed, options)) if is_stored else [None] * len(listed)
    limits, began = options.get("limits") or NO_LIMITS, time.monotonic()
    name = f"batch-{fingerprint(ids) if is_stored else new_run_id()}"
    shared = replace(limits, seconds=None)
    host = Host(warned=set(), batch=Budget(name, shared))
    results: dict[int, Result] = {}
    left = iter(range(len(listed)))

    async def work() -> None:
        for place in left:
            seconds = limits.seconds and max(limits.seconds - (time.monotonic() - began), 0)
            own: RunOptions = {**options, "limits": None if seconds is None else Limits(seconds=seconds)}
            try:
                results[place] = await launch(agent, listed[place], ids[place], None, own, host)
            except Exception as error:
                if getattr(error, "fatal", False) or (result := result_behind(error)) is None:
                    raise
                results[place] = result
            advance(results[place])

    with registry.progress_bar(agent.label, len(listed)) as advance:
        workers = [asyncio.create_task(work()) for _ in range(min(concurrency, len(listed)))]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.gather(*workers, return_exceptions=True)
    if not is_stored and all(result.status == "done" for result in results.values()):
        account = await RECENT_RUNS.entries(entry_key("budget", name, ""))
        await RECENT_RUNS.change_entries([with_data(entry, data=None) for entry in account])
    return [results[place] for place in range(len(listed))]


def is_batch_budget(name: str) -> bool:
    return re.fullmatch("batch-[0-9a-f]{16,}", name) is not None


def _run_ids(agent: AgentSpec, tasks: Sequence[Task], options: RunOptions) -> Iterator[str | None]:
    """By what is asked and of whom, so that the same batch again, or a longer one, does only what is missing."""
    given = [options.get("hooks") or (), options.get("deps"), options.get("workspace")]
    asked_of = [registry.agent_key(agent, given), options.get("user"), options.get("metadata")]
    seen: Counter[str] = Counter()
    for task in tasks:
        name = fingerprint(asked_of, task.messages)[:16]
        seen[name] += 1
        yield name if seen[name] == 1 else f"{name}-{seen[name]}"
