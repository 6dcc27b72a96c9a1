"""What every scorer is."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from patternry.core.agents.agent import Agent
from patternry.core.base.errors import ConfigError
from patternry.core.base.json_data import as_text
from patternry.core.types.usage import Usage
from patternry.evals.data.cases import Case
from patternry.evals.outcomes import Call, Mark, Outcome, calls_of
from patternry.patterns.common.checks import Evaluation

Consult = Callable[[Agent, str], Awaitable[str]]
"""Asks an agent, under the evaluation's budget. It raises `Unanswered` if that run fails."""


class Unanswered(Exception):
    """A judge or an optimiser gave no usable reply."""


class Unreachable(Unanswered):
    """Its provider failed."""


@dataclass(frozen=True, kw_only=True)
class Run:
    """What a scorer sees of a run. Of a case with several turns it covers them all, and ends as the last did."""

    answer: str
    status: str
    reason: str
    calls: list[Call]
    usage: Usage
    seconds: float
    earlier_answers: list[str]
    answered: bool

    @property
    def tools(self) -> list[str]:
        """The name of each call, in order."""
        return [call.name for call in self.calls]


def run_of(outcome: Outcome) -> Run:
    same = ("answer", "status", "reason", "usage", "seconds", "earlier_answers", "answered")
    return Run(calls=calls_of(outcome) or [], **{name: getattr(outcome, name) for name in same})


class Scorer:
    """Subclasses write `score`, or `score_run` and `sees_run`."""

    name: ClassVar[str]
    version: ClassVar[int] = 1
    """Raise it when the same answer would get another score, so that stored answers are scored again."""
    pass_mark: ClassVar[float] = 1.0
    """The score from which an answer counts as right."""

    @property
    def label(self) -> str:
        return self.name

    @property
    def sees_run(self) -> bool:
        return False

    def prepared(self, cases: Sequence[Case]) -> Scorer:
        """The scorer for these cases. It refuses those that it could not score, before anything is spent."""
        if missing := [case for case in cases if case.expected is None]:
            if len(missing) == len(cases):
                raise ConfigError(f"The {self.name} scorer needs answers. Name their column with --answer-column.")
            raise ConfigError(
                f"The answer in {missing[0].place} is empty ({len(missing)} in all). Fill it in, or delete that row. "
                "A formula has a value only once its workbook has been saved by a spreadsheet program."
            )
        return self

    async def score(self, answer: str, case: Case, consult: Consult) -> Evaluation:
        raise NotImplementedError

    async def score_run(self, run: Run, case: Case, consult: Consult) -> Evaluation:
        return await self.score(run.answer, case, consult)

    async def grade(self, run: Run, case: Case, consult: Consult) -> Mark:
        """To stop for a person can be the right thing to do, so a scorer that sees the run is asked about that too."""
        if not run.answered and not (self.sees_run and run.status in ("waiting", "needs_human")):
            return Mark(score=0.0, passed=False)
        verdict = await self.score_run(run, case, consult)
        return Mark(score=verdict.score, passed=verdict.score >= self.pass_mark, feedback=verdict.feedback)


def accepted(case: Case) -> list[str]:
    """The acceptable answers of a case, as text."""
    return [as_text(item) for item in (case.expected if isinstance(case.expected, list | tuple) else [case.expected])]
