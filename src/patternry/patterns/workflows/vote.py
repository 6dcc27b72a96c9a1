"""Vote, or self-consistency (Wang et al. 2022, arXiv 2203.11171): the answer that most samples give."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from patternry.core.agents.agent import Agent
from patternry.core.agents.context import Context
from patternry.core.agents.first_edition import inherited_branches, inherited_state
from patternry.core.base.errors import ConfigError, require_count
from patternry.core.types.messages import Task
from patternry.core.types.result import Output
from patternry.patterns.common.defaults import default_worker
from patternry.patterns.common.function import Worker, as_agent
from patternry.patterns.workflows.agreement import Ballot, Group
from patternry.patterns.workflows.outcomes import Outcome, give_up, run_worker
from patternry.patterns.workflows.sameness import (
    SAMPLE_PROMPT,
    Normaliser,
    check_normaliser,
    end_if_cut_short,
    normalised,
)


@dataclass(frozen=True)
class Vote(Agent[Output]):
    """Sample several answers and return the most common. In a tie, the one that an earlier sample gave wins."""

    agent: Worker[Output] | Sequence[Worker[Output]] | None = None
    """One to sample, or a list in which each has one vote."""
    samples: int = 5
    normalise: Normaliser = "answer"
    """Makes equal answers equal. A function takes a sample's output, and returns None if it holds no answer."""
    early_stop: bool = True
    """Draw samples in waves, and none once the winner cannot change. False draws them all."""
    confidence: float | None = None
    """Also stop once the leader is this likely to stay ahead, such as 0.95."""

    roles = ("worker",)
    default_prompts = {"sample": SAMPLE_PROMPT}

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("samples", self.samples)
        check_normaliser(self.normalise)
        voters = self._voters()
        if isinstance(self.agent, list | tuple):
            if not voters:
                raise ConfigError("A vote among agents needs at least one.")
            if self.samples not in (Vote.samples, len(voters)):
                raise ConfigError("Each agent in a list has one vote, so leave out samples. For more, list it again.")
        if self.confidence is not None and not (isinstance(self.confidence, float) and 0.5 < self.confidence < 1):
            raise ConfigError(f"confidence is above 0.5 and below 1, such as 0.95, not {self.confidence!r}.")

    def _voters(self) -> list[Agent]:
        if isinstance(self.agent, list | tuple):
            return [as_agent(voter) for voter in self.agent]
        return [] if self.agent is None else [as_agent(self.agent)]  # type: ignore[arg-type]

    def _answerers(self) -> Sequence[object]:
        return self._voters()

    async def solve(self, task: Task, ctx: Context) -> str:
        voters = self._voters() or [await default_worker(ctx, output=self.output)]
        if self.agent is None and self.output is None:
            task = task.with_text(ctx.prompt("sample", task=task.text))
        samples = len(voters) if isinstance(self.agent, list | tuple) else self.samples
        ballot = Ballot(samples, self.early_stop, self.confidence)
        drawn: dict[int, Outcome] = {}
        answers: dict[int, str] = {}
        recorded = inherited_state(ctx)  # the first release told answers apart by other rules

        async def draw(sample: int) -> None:
            voter = voters[(sample - 1) % len(voters)]
            drawn[sample] = outcome = await run_worker(ctx, f"sample {sample}", voter, task)
            if answer := await normalised(ctx, self.normalise, outcome):
                if not answers:
                    ctx.draft(outcome.text)
                answers[sample] = answer

        while size := min(inherited_branches(ctx), samples - ballot.drawn) or ballot.next_wave():
            wave = range(ballot.drawn + 1, ballot.drawn + size + 1)
            try:
                await ctx.gather(*map(draw, wave))
            finally:  # a limit may end the wave
                ballot.count(map(answers.get, wave))
                if recorded.get("drawn") == len(drawn):
                    ballot.groups = msgspec.convert(recorded["votes"], list[Group])
                _report(ctx, ballot.groups, drawn)
        if not ballot.groups:
            give_up(ctx, [drawn[sample] for sample in sorted(drawn)])
        winners = [drawn[sample] for sample in ballot.groups[0].samples]
        await end_if_cut_short(ctx, winners[0].text, winners)
        return winners[0].text


def _report(ctx: Context, groups: list[Group], drawn: dict[int, Outcome]) -> None:
    if drawn:
        agreement = groups[0].votes / len(drawn) if groups else 0.0
        tie = len(groups) > 1 and groups[0].votes == groups[1].votes
        ctx.note(votes=groups, drawn=len(drawn), agreement=agreement, tie=tie)
    if groups:
        ctx.draft(drawn[groups[0].samples[0]].text)
