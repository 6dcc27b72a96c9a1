"""The search for better prompts. It is given training and validation cases, and never the test cases."""

from __future__ import annotations

import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

import msgspec

from patternry.core.agents.agent import Agent
from patternry.core.base.templates import placeholders
from patternry.core.types.agent_spec import descendants
from patternry.core.types.hooks import Redact
from patternry.core.types.model import Model
from patternry.evals.outcomes import Outcome, lost_too_many
from patternry.evals.scoring.base import Unanswered
from patternry.evals.session import Job, Session, Stopped
from patternry.evals.tuning import optimiser
from patternry.evals.tuning.slots import INSTRUCTIONS, is_template, prompts_of, with_prompt
from patternry.patterns.reasoning.direct import Direct

_EXAMPLES = 3
_HISTORY = 20
_UNANSWERED = "the optimiser gave no usable prompt"


class Attempt(msgspec.Struct, kw_only=True):
    """One proposed prompt. `training` and `to_beat` are mean scores on the same cases."""

    round: int
    prompt: str
    text: str = ""
    feedback: str = ""
    training: float | None = None
    to_beat: float | None = None
    validation: float | None = None
    kept: bool = False
    verdict: str = "the budget ran out"


async def measure(session: Session, agent: Agent, cases: Sequence[int]) -> dict[int, Outcome]:
    """The outcomes that could be had, without their traces. Those that a provider failed say nothing of a prompt."""
    entrant, outcomes, outages = session.enter(agent.label, agent), {}, []

    def take(job: Job, outcome: Outcome) -> None:
        if outcome.outage:
            outages.append(outcome.reason)
        else:
            outcomes[job.case] = msgspec.structs.replace(outcome, trace=[], calls=None)

    await session.perform((Job(entrant, case) for case in cases), take)
    if lost_too_many(len(outages), len(cases)):
        session.note_down(f"{len(outages)} of {len(cases)} runs failed at the provider: {outages[0]}")
    return outcomes


@dataclass(kw_only=True)
class Search:
    session: Session
    agent: Agent
    """The best so far."""
    training: Sequence[int]
    validation: Sequence[int]
    model: Model | str | None
    batch: int
    seed: int
    names: Sequence[str] = ()
    attempts: list[Attempt] = field(default_factory=list)
    validation_scores: list[float] = field(default_factory=list)
    """The original's, then that of each agent that replaced it."""
    _originals: dict[str, dict[str, float]] = field(default_factory=dict)

    async def run(self, method: str, rounds: int) -> None:
        baseline = await self._outcomes(self.agent, self.validation)
        self.validation_scores.append(_mean(baseline))
        used = {name for outcome in baseline.values() for name in outcome.prompts}
        wanted = self.names or [INSTRUCTIONS, *(name for name in self.agent.default_prompts if name in used)]
        self.names = [name for name in wanted if name in prompts_of(self.agent)]
        for number in range(1, rounds + 1):
            if self.validation_scores[-1] == 1 or not self.names:
                return  # nothing could be kept
            self.session.announce(f"Round {number} of {rounds}")
            attempt = Attempt(round=number, prompt=self.names[(number - 1) % len(self.names)])
            self.attempts.append(attempt)
            try:
                await (self._opro if method == "opro" else self._feedback)(
                    attempt, random.Random(f"{self.seed} {number}")
                )
            except Unanswered as error:
                attempt.verdict = f"{_UNANSWERED}: {error}"

    @property
    def was_unanswered(self) -> bool:
        return bool(self.attempts) and all(attempt.verdict.startswith(_UNANSWERED) for attempt in self.attempts)

    @property
    def _redactions(self) -> list[Redact]:
        """The optimiser reads the cases, and must not see what the agent's own model may not."""
        return [hook for member in descendants(self.agent) for hook in member.hooks if isinstance(hook, Redact)]

    async def _outcomes(self, agent: Agent, cases: Sequence[int]) -> dict[int, Outcome]:
        outcomes = await measure(self.session, agent, cases)
        if self.session.stopped and len(outcomes) < len(cases):
            raise Stopped
        return outcomes

    async def _opro(self, attempt: Attempt, chance: random.Random) -> None:
        """Yang et al. 2023: the optimiser sees earlier prompts with their scores, and no critique."""
        current, name = prompts_of(self.agent)[attempt.prompt], attempt.prompt
        attempt.to_beat = _mean(await self._outcomes(self.agent, self.training))
        earlier = [one for one in self.attempts if one.prompt == name]
        scores = {one.text: one.training for one in earlier if one.training is not None}
        scores = self._originals.setdefault(name, {current: attempt.to_beat}) | scores
        history = sorted(scores.items(), key=lambda entry: entry[1])[-_HISTORY:]
        examples = chance.sample(self.training, min(_EXAMPLES, len(self.training)))
        request = optimiser.opro_request(name, history, [self.session.cases[case] for case in examples])
        await self._try(attempt, request, self.training)

    async def _feedback(self, attempt: Attempt, chance: random.Random) -> None:
        """TextGrad's two steps: criticise the prompt from failed traces, then rewrite it from the criticism."""
        order, cases = chance.sample(self.training, len(self.training)), self.session.cases
        for start in range(0, len(order), self.batch):
            batch = order[start : start + self.batch]
            outcomes = await self._outcomes(self.agent, batch)
            if wrong := [case for case in batch if case in outcomes and outcomes[case].score < 1]:
                break
        else:
            attempt.verdict = "no training case had a mistake to learn from"
            return
        entrant, current = self.session.enter(self.agent.label, self.agent), prompts_of(self.agent)[attempt.prompt]
        failures = [(cases[case], self.session.stored(Job(entrant, case)) or outcomes[case]) for case in wrong]
        request = optimiser.critique_request(attempt.prompt, current, failures[:_EXAMPLES])
        attempt.feedback = await self.session.consult(
            Direct(name="critic", model=self.model, hooks=self._redactions), request, salt=attempt.round
        )
        attempt.to_beat = _mean(outcomes)
        examples = [case for case, _ in failures[:2]]
        await self._try(attempt, optimiser.rewrite_request(attempt.prompt, current, attempt.feedback, examples), batch)

    async def _try(self, attempt: Attempt, request: str, batch: Sequence[int]) -> None:
        """GEPA's rule: a proposal must beat its parent on the training batch to earn a validation run."""
        current = prompts_of(self.agent)[attempt.prompt]
        slots = tuple(placeholders(current)) if is_template(attempt.prompt) else None
        writer = optimiser.PromptWriter(name="optimiser", model=self.model, slots=slots, hooks=self._redactions)
        attempt.text = await self.session.consult(writer, request, salt=attempt.round)
        if attempt.text == current:
            attempt.verdict = "the same as before"
            return
        child = with_prompt(self.agent, attempt.prompt, attempt.text)
        attempt.training = _mean(await self._outcomes(child, batch))
        if attempt.training <= (attempt.to_beat or 0):
            attempt.verdict = "no better in training"
            return
        attempt.validation = _mean(await self._outcomes(child, self.validation))
        attempt.kept = attempt.validation > self.validation_scores[-1]
        attempt.verdict = "kept" if attempt.kept else "no better in validation"
        if attempt.kept:
            self.agent = child
            self.validation_scores.append(attempt.validation)


def _mean(outcomes: dict[int, Outcome]) -> float:
    return fmean(outcome.score for outcome in outcomes.values())
