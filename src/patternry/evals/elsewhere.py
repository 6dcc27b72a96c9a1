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
from patternry.evals.allowance import limits_met
from patternry.evals.candidates import listed
from patternry.evals.portions import Portions
from patternry.evals.pricing import read_prices
from patternry.evals.remodelling import has_fallbacks
from patternry.evals.variants import Variant, was_ignored


class Workers(Protocol):
    """What a comparison needs of a `patternry.cluster.Cluster`."""

    @property
    def store(self) -> Store: ...
    async def _arequire_workers(self, agents: Iterable[Agent]) -> None: ...
    async def asubmit(
        self, agent: Agent, task: Task, *, run_id: str, limits: Limits | None, metadata: Mapping[str, Any]
    ) -> str: ...
    async def aresult(self, run_id: str) -> Result: ...
    async def acancel(self, run_id: str) -> None: ...


async def check(workers: Workers, agents: Sequence[Agent], options: Mapping[str, Any]) -> None:
    """Refuses whatever the workers would ignore, since the report would then describe runs that never happened."""
    for name in ("approve", "deps"):
        if options.get(name):
            raise ConfigError(f"On a cluster each agent runs as its workers have it, so {name} cannot be given here.")
    if (options.get("limits") or NO_LIMITS).per_tool:
        raise ConfigError("On a cluster a tool's calls can be limited only in each run.")
    for agent in agents:
        _variant(agent, options)
        if isolation.workspace_of(agent, ()):
            raise ConfigError(f"On a cluster the runs of {agent.label} would share its workspace. Leave that out.")
    # One agent on several models needs one queue. The models vary fastest.
    await workers._arequire_workers(agents[:: len(listed(options.get("models"))) or 1])


def _variant(agent: Agent, options: Mapping[str, Any]) -> Variant:
    model: Any = agent.model if options.get("models") else None
    tools, prices = tuple(listed(options.get("tools"))), read_prices(options.get("price"))
    return Variant(model=model, tools=tools, prices=prices, fallbacks=not has_fallbacks(agent))


async def run(
    workers: Workers, agent: Agent, task: Task, options: Mapping[str, Any], portions: Portions, among: int
) -> Trace:
    """A run that outgrows its portion of the budget starts again with all that is left, or raises `LimitReached`."""
    own = (agent.limits or NO_LIMITS)._overridden_by(options.get("run_limits"))
    async with portions.take(among) as portion:
        lowered: dict[str, Any] = {
            meter: amount
            for meter, amount in portion.amounts.items()
            if getattr(own, meter) is None or amount < getattr(own, meter)
        }
        limits = replace(options.get("run_limits") or NO_LIMITS, **lowered)
        trace = await _submit(workers, agent, task, limits, _variant(agent, options).metadata())
        portions.allowance.note_spent(trace.result.usage)
    if was_ignored(trace.metadata):
        why = trace.result.reason or "Upgrade Patternry there."
        raise ConfigError(f"A worker of {agent.label} did not take the model, tools or prices. {why}")
    reached = next((limit for limit in limits_met(trace.past.records, 0) if limit.limit in lowered), None)
    if reached and portion.is_all:
        raise reached
    return await run(workers, agent, task, options, portions, 1) if reached else trace


async def _submit(workers: Workers, agent: Agent, task: Task, limits: Limits, metadata: Mapping[str, Any]) -> Trace:
    """A run that is still going or waiting when the comparison is done with it is cancelled."""
    run_id = new_run_id()
    submitting = asyncio.ensure_future(workers.asubmit(agent, task, run_id=run_id, limits=limits, metadata=metadata))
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
