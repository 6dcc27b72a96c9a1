"""Vote, or self-consistency (Wang et al. 2022, arXiv 2203.11171): the answer that most samples give."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Literal

import msgspec

from patternry.core.agents.agent import Agent
from patternry.core.agents.context import Context
from patternry.core.agents.first_edition import inherited_branches, inherited_state
from patternry.core.base.errors import ConfigError, StepError, require_count, unknown_name
from patternry.core.base.json_data import as_text
from patternry.core.types.messages import Task
from patternry.patterns.common.answers import NORMALISERS
from patternry.patterns.common.defaults import default_worker
from patternry.patterns.common.function import Worker, as_agent
from patternry.patterns.workflows.outcomes import Outcome, give_up, run_worker

_LARGEST_WAVE = 256  # starting a wave keeps the event loop busy, even if a limit then refuses every call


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
    """Draw samples in waves, and none once the winner cannot change. False draws them all."""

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
        tally: dict[str, _Group] = {}
        groups: list[_Group] = []
        recorded = inherited_state(ctx)  # the first release told answers apart by other rules

        async def draw(sample: int) -> None:
            drawn[sample] = outcome = await run_worker(ctx, f"sample {sample}", agent, task)
            if outcome.answered and (answer := await self._normalised(ctx, outcome)):
                if not answers:
                    ctx.draft(outcome.text)
                answers[sample] = answer

        while left := self.samples - len(drawn):
            wanted = _fewest_to_decide(groups, left) if self.early_stop else left
            size = min(inherited_branches(ctx), left) or min(wanted, _LARGEST_WAVE)
            if not size:
                break
            wave = range(len(drawn) + 1, len(drawn) + size + 1)
            try:
                await ctx.gather(*map(draw, wave))
            finally:  # a limit may end the wave
                groups = _counted(tally, [(sample, answers[sample]) for sample in wave if sample in answers])
                if recorded.get("drawn") == len(drawn):
                    groups = msgspec.convert(recorded["votes"], list[_Group])
                _report(ctx, groups, drawn)
        if not groups:
            give_up(ctx, [drawn[sample] for sample in sorted(drawn)])
        return drawn[groups[0].samples[0]].text

    async def _normalised(self, ctx: Context, outcome: Outcome) -> str | None:
        if isinstance(self.normalise, str):
            return NORMALISERS[self.normalise](outcome.text)
        try:
            answer = await ctx.step(self.normalise, outcome.output, name="normalise")
        except StepError as error:
            ctx.warn(f"A sample has no vote: {error}")
            return None
        return None if answer is None else as_text(answer)


def _counted(tally: dict[str, _Group], votes: Sequence[tuple[int, str]]) -> list[_Group]:
    """Add `votes` to `tally`, and give its groups with the winner first."""
    for sample, answer in votes:
        group = tally.setdefault(answer, _Group(answer, 0, []))
        group.votes += 1
        group.samples.append(sample)
    return sorted(tally.values(), key=attrgetter("votes"), reverse=True)


def _report(ctx: Context, groups: list[_Group], drawn: dict[int, Outcome]) -> None:
    if drawn:
        agreement = groups[0].votes / len(drawn) if groups else 0.0
        tie = len(groups) > 1 and groups[0].votes == groups[1].votes
        ctx.note(votes=groups, drawn=len(drawn), agreement=agreement, tie=tie)
    if groups:
        ctx.draft(drawn[groups[0].samples[0]].text)


def _fewest_to_decide(groups: list[_Group], left: int) -> int:
    """How many more samples must be drawn, even if they all agree with the leader, before nothing can overtake it."""
    if not groups:
        return (left + 1) // 2
    leader, *rivals = groups
    to_beat = max((rival.votes + (rival.samples[0] < leader.samples[0]) for rival in rivals), default=0)
    return max(0, (to_beat + left - leader.votes + 1) // 2)
