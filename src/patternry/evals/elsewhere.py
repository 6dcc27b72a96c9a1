"""Having a cluster's workers do a comparison's runs. Scoring and the ledger stay here."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

from patternry.core.agents.agent import Agent
from patternry.core.agents.options import new_run_id
from patternry.core.base.errors import ConfigError
from patternry.core.journal.store import Store
from patternry.core.journal.trace import Trace
from patternry.core.types.limits import NO_LIMITS, Limits
from patternry.core.types.messages import Task
from patternry.core.types.result import Result
from patternry.evals import isolation


class Workers(Protocol):
    """What a comparison needs of a `patternry.cluster.Cluster`."""

    @property
    def store(self) -> Store: ...
    async def _arequire_workers(self, agents: Iterable[Agent]) -> None: ...
    async def asubmit(self, agent: Agent, task: Task, *, run_id: str, limits: Limits | None) -> str: ...
    async def aresult(self, run_id: str) -> Result: ...
    async def acancel(self, run_id: str) -> None: ...


async def check(workers: Workers, agents: Sequence[Agent], options: Mapping[str, Any]) -> None:
    """Refuses whatever the workers would ignore, since the report would then describe runs that never happened."""
    for name in ("models", "tools", "approve", "deps"):
        if options.get(name):
            raise ConfigError(f"On a cluster each agent runs as its workers have it, so {name} cannot be given here.")
    if replace(options.get("limits") or NO_LIMITS, seconds=None) != NO_LIMITS:
        raise ConfigError("On a cluster the whole command can be limited only in seconds. Limit each run instead.")
    for agent in agents:
        if isolation.workspace_of(agent, ()):
            raise ConfigError(f"On a cluster the runs of {agent.label} would share its workspace. Leave that out.")
    await workers._arequire_workers(agents)


async def run(workers: Workers, agent: Agent, task: Task, limits: Limits | None) -> Trace:
    """A run that is still going or waiting when the comparison is done with it is cancelled."""
    run_id = new_run_id()
    submitting = asyncio.ensure_future(workers.asubmit(agent, task, run_id=run_id, limits=limits))
    result = None
    try:
        result = await workers.aresult(await asyncio.shield(submitting))
        return Trace(await workers.store.read(run_id), run_id)
    finally:
        if result is None or result.status == "waiting":
            cancelling = asyncio.ensure_future(_cancel(workers, submitting))
            try:
                await asyncio.shield(cancelling)
            finally:  # even if the comparison is stopped just now
                await cancelling


async def _cancel(workers: Workers, submitting: asyncio.Future[str]) -> None:
    await workers.acancel(await submitting)
