"""FanOut: several workers on one task at once, and one answer made of theirs."""

from __future__ import annotations

from dataclasses import dataclass

from patternry.core.agents.agent import Agent
from patternry.core.agents.context import Context
from patternry.core.types.messages import Task
from patternry.core.types.result import Output
from patternry.patterns.common.defaults import default_worker
from patternry.patterns.common.function import Worker, as_agent
from patternry.patterns.common.workers import Workers, named
from patternry.patterns.workflows.merging import MERGE_PROMPT, Job, work_and_merge

_ANGLES = {
    "brief": "Answer directly and briefly.",
    "stepwise": "Work through the task in short steps, then answer.",
    "sceptical": "Look for the mistake that is easiest to make in this task, avoid it, and answer briefly.",
}


@dataclass(frozen=True)
class FanOut(Agent[Output]):
    """Give the task to several workers in parallel, and merge their answers by code or by a model."""

    workers: Workers = ()
    merge: Worker | None = None
    """A function gets the list of outputs, in the workers' order. An agent gets the `merge` prompt."""

    roles = ("worker", "merger")
    default_prompts = {"merge": MERGE_PROMPT, **_ANGLES}

    def __post_init__(self) -> None:
        super().__post_init__()
        named("workers", self.workers)
        if self.merge is not None:
            as_agent(self.merge)

    async def solve(self, task: Task, ctx: Context) -> object:
        workers = named("workers", self.workers) or {
            angle: await default_worker(ctx, ctx.prompt(angle), name=angle) for angle in _ANGLES
        }
        return await work_and_merge(ctx, [Job(name, agent, task, name) for name, agent in workers.items()], self.merge)
