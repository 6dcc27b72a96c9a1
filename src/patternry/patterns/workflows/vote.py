"""Vote, or self-consistency (Wang et al. 2022, arXiv 2203.11171): the answer that most samples give."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import msgspec

from patternry.core.agents.agent import Agent
from patternry.core.agents.context import Context
from patternry.core.base.errors import ConfigError, StepError, require_count, unknown_name
from patternry.core.base.json_data import as_text
from patternry.core.types.messages import Task
from patternry.patterns.common.defaults import default_worker
from patternry.patterns.common.function import Worker, as_agent
from patternry.patterns.workflows.answers import NORMALISERS
from patternry.patterns.workflows.outcomes import Outcome, give_up, run_worker


class _Group(msgspec.Struct):
    answer: str
    votes: int
    samples: list[int]


@dataclass(frozen=True)
class Vote(Agent):
    """Sample several answers and return the most common. In a tie, the one that an earlier sample gave wins."""

    agent: Worker | None = None
    samples: int = 5
    normalise: Literal["answer", "number"] | Callable[..., Any] = "answer"
    """Makes equal answers equal. A function takes a sample's output, and returns None if it holds no answer."""
    early_stop: bool = True
    """Draw samples in waves, and none once the winner cannot change. False draws them all at once."""

    roles = ("worker",)
    default_prompts = {"sample": '{task}\n\nThink briefly, then end with "Answer:" and the answer alone.'}

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("samples", self.samples)
        if self.agent is not None:
            as_agent(self.agent)
        if not callable(self.normalise) and self.normalise not in tuple(NORMALISERS):
            raise ConfigError(f"{unknown_name('normaliser', str(self.normalise), NORMALISERS)} Or pass a function.")

    async def solve(self, task: Task, ctx: Context) -> str:
        agent = as_agent(self.agent) if self.agent else await default_worker(ctx, output=self.output)
        if self.agent is None and self.output is None:
            task = task.with_text(ctx.prompt("sample", task=task.text))
        drawn: dict[int, Outcome] = {}
        answers: dict[int, str] = {}

        async def draw(sample: int) -> None:
            drawn[sample] = outcome = await run_worker(ctx, f"sample {sample}", agent, task)
            if outcome.answered and (answer := await self._normalised(ctx, outcome)):
                answers[sample] = answer
            groups = _tally(answers)
            ctx.note(votes=groups, drawn=len(drawn), agreement=groups[0].votes / len(drawn) if groups else 0.0)
            ctx.note(tie=len(groups) > 1 and groups[0].votes == groups[1].votes)
            if groups:
                ctx.draft(drawn[groups[0].samples[0]].text)

        while left := self.samples - len(drawn):
            wave = _fewest_to_decide(_tally(answers), left) if self.early_stop else left
            if not wave:
                break
            await ctx.gather(*(draw(len(drawn) + place) for place in range(1, wave + 1)))
        if not answers:
            give_up(ctx, [drawn[sample] for sample in sorted(drawn)])
        return drawn[_tally(answers)[0].samples[0]].text

    async def _normalised(self, ctx: Context, outcome: Outcome) -> str | None:
        if isinstance(self.normalise, str):
            return NORMALISERS[self.normalise](outcome.text)
        try:
            answer = await ctx.step(self.normalise, outcome.output, name="normalise")
        except StepError as error:
            ctx.warn(f"A sample has no vote: {error}")
            return None
        return None if answer is None else as_text(answer)


def _tally(answers: Mapping[int, str]) -> list[_Group]:
    """The winner first."""
    samples: dict[str, list[int]] = {}
    for sample in sorted(answers):
        samples.setdefault(answers[sample], []).append(sample)
    groups = [_Group(answer, len(voters), voters) for answer, voters in samples.items()]
    return sorted(groups, key=lambda group: -group.votes)


def _fewest_to_decide(groups: list[_Group], left: int) -> int:
    """How many more samples must be drawn, even if they all agree with the leader, before nothing can overtake it."""
    if not groups:
        return (left + 1) // 2
    leader, *rivals = groups
    to_beat = max((rival.votes + (rival.samples[0] < leader.samples[0]) for rival in rivals), default=0)
    return max(0, (to_beat + left - leader.votes + 1) // 2)
