"""Run jobs side by side and make one answer of them: the second half of FanOut and Orchestrator."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from patternry.core.agents.agent import Agent
from patternry.core.agents.context import Context
from patternry.core.types.messages import Task
from patternry.patterns.common.endings import end_if_incomplete
from patternry.patterns.common.function import Worker
from patternry.patterns.workflows.outcomes import (
    Outcome,
    answer_of,
    gaps_among,
    give_up,
    retrying_on_resume,
    run_worker,
)

MERGE_PROMPT = (
    "Workers gave these results.\n\n{results}\n\n"
    "Use them to give one answer to the task. Take each part from a worker who knew it. "
    "Say so if a part that it needs is missing.\n\nTask: {task}"
)
_MOST_UPDATES = 20  # each one lists every result so far


@dataclass(frozen=True)
class Job:
    worker: str
    agent: Agent
    task: Task
    title: str


async def work_and_merge(ctx: Context, jobs: Sequence[Job], merge: Worker | None) -> object:
    """The agent must have a `merge` prompt, and the roles `worker` and `merger`."""
    ended: dict[int, Outcome] = {}
    batch = 1 + len(jobs) // _MOST_UPDATES

    def outcomes() -> list[Outcome]:
        return [ended[place] for place in sorted(ended)]

    def brief() -> Task:
        texts = {place: outcome.text for place, outcome in ended.items() if outcome.answered}
        results = [f"[{job.title}]\n{texts.get(place, '(no result)')}" for place, job in enumerate(jobs)]
        return ctx.task.with_text(ctx.prompt("merge", results="\n\n".join(results), task=ctx.task.text))

    async def work(place: int, job: Job) -> None:
        ended[place] = outcome = await run_worker(ctx, job.worker, job.agent, job.task)
        if not outcome.answered:
            ctx.warn(f"Worker {job.worker!r} gave no result. {outcome.reason}")
        if len(ended) % batch == 0:
            publish()

    def publish() -> None:
        ctx.note(results=[outcome.to_state() for outcome in outcomes()])
        ctx.draft("\n\n".join(outcome.text for outcome in outcomes() if outcome.answered))

    async def work_all() -> None:
        try:
            await ctx.gather(*(work(place, job) for place, job in enumerate(jobs)))
        finally:
            if len(ended) % batch:
                publish()

    async def merge_by_model() -> str:
        return (await ctx.ask(brief(), role="merger", output=ctx.agent.output, final=True)).text

    if merge is None:
        async with ctx.closing(merge_by_model):
            await work_all()
    else:
        await work_all()
    if not any(outcome.answered for outcome in outcomes()):
        give_up(ctx, outcomes())

    with retrying_on_resume(outcomes()):
        if merge is None:
            answer = await merge_by_model()
        elif isinstance(merge, Agent):
            answer = answer_of(ctx, await ctx.run(merge, brief(), role="merger", final=True))
        else:
            answer = await ctx.step(merge, [o.output for o in outcomes() if o.answered], name="merge")
    ctx.draft(answer)
    for outcome in outcomes():
        if outcome.status == "needs_human":
            ctx.stop("needs_human", f"{outcome.worker}: {outcome.reason}")
    await end_if_incomplete(ctx, answer, gaps_among(outcomes(), (f"The part {job.title!r}" for job in jobs)))
    return answer
