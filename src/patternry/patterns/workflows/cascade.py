"""Cascade: cheap agents first, and dearer ones only while they disagree."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from patternry.core.agents.agent import Agent
from patternry.core.agents.context import Context
from patternry.core.base.errors import ConfigError, require_count
from patternry.core.types.messages import Task
from patternry.core.types.result import Output
from patternry.patterns.common.checks import Check, evaluate
from patternry.patterns.common.defaults import default_worker
from patternry.patterns.common.endings import Gap, end_if_incomplete, end_unaccepted
from patternry.patterns.common.function import Worker
from patternry.patterns.common.workers import named
from patternry.patterns.workflows.agreement import Quorum
from patternry.patterns.workflows.outcomes import Outcome, give_up, run_worker
from patternry.patterns.workflows.sameness import (
    SAMPLE_PROMPT,
    Normaliser,
    check_normaliser,
    end_if_cut_short,
    normalised,
)

_PASS_MARK = 0.5


@dataclass(frozen=True)
class Cascade(Agent[Output]):
    """Run agents in order, cheapest first, until enough answers are the same. Else the last one's answer stands."""

    steps: Sequence[Worker[Output]] = ()
    """Each gets the task alone, and no earlier answer."""
    agree: int | None = 2
    """How many answers must be the same. None leaves it to `accept`."""
    normalise: Normaliser = "answer"
    """Makes equal answers equal. A function takes a step's output, and returns None if it holds no answer."""
    accept: Check | None = None
    """An evaluator. An answer that it passes needs no other to agree."""

    roles = ("worker", "stronger")
    default_prompts = {"sample": SAMPLE_PROMPT}

    def __post_init__(self) -> None:
        super().__post_init__()
        named("steps", self.steps)
        check_normaliser(self.normalise)
        if self.accept is not None and not callable(self.accept):
            raise ConfigError(f"accept is a function that takes an answer and returns a bool, not {self.accept!r}.")
        if self.agree is not None:
            require_count("agree", self.agree)
        elif self.accept is None:
            raise ConfigError("With agree=None only accept can end a cascade. Give one of them.")

    def _answerers(self) -> Sequence[object]:
        return list(named("steps", self.steps).values())

    async def solve(self, task: Task, ctx: Context) -> str:
        steps = named("steps", self.steps)
        if not steps:
            steps = named("steps", [await default_worker(ctx, output=self.output)] * ((self.agree or 1) + 1))
            task = task if self.output else task.with_text(ctx.prompt("sample", task=task.text))
        quorum, outcomes, answers = Quorum(self.agree), list[Outcome](), list[str | None]()
        for name, agent in steps.items():
            role = "stronger" if len(outcomes) == len(steps) - 1 else "worker"
            outcomes.append(outcome := await run_worker(ctx, name, agent, task, role))
            if _has_answer(outcome):
                ctx.draft(outcome.text)
            answers.append(answer := await normalised(ctx, self.normalise, outcome))
            ctx.note(steps=[one.to_state() for one in outcomes], settled_by=None)
            is_agreed = quorum.is_reached_by(answer)
            if is_agreed or await self._accepts(ctx, outcome, task):
                ctx.note(settled_by="agreement" if is_agreed else "check")
                givers = [one for one, given in zip(outcomes, answers, strict=True) if given == answer]
                await end_if_cut_short(ctx, outcome.text, givers if is_agreed else [outcome])
                return outcome.text
        return await self._unsettled(ctx, outcomes)

    async def _accepts(self, ctx: Context, outcome: Outcome, task: Task) -> bool:
        if self.accept is None or not _has_answer(outcome):
            return False
        return (await evaluate(ctx, self.accept, outcome.output, task)).score > _PASS_MARK

    async def _unsettled(self, ctx: Context, outcomes: Sequence[Outcome]) -> str:
        last, answered = outcomes[-1], [outcome for outcome in outcomes if _has_answer(outcome)]
        if not answered:
            give_up(ctx, outcomes)
        text = answered[-1].text
        if self.accept is not None:
            await end_unaccepted(ctx, text, "The check accepted no answer, and too few were the same.")
        if last is not answered[-1] or last.status != "done":
            gap = Gap(f"The last step, {last.worker},", last.status, last.reason or "Its answer was empty.")
            await end_if_incomplete(ctx, text, [gap])
        ctx.note(settled_by="last")
        return text


def _has_answer(outcome: Outcome) -> bool:
    return outcome.answered and bool(outcome.text.strip())
