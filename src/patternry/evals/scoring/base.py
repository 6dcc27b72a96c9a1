"""What every scorer is."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from typing import ClassVar

from patternry.core.agents.agent import Agent
from patternry.core.base.errors import ConfigError
from patternry.core.base.json_data import as_text
from patternry.evals.data.cases import Case
from patternry.patterns.common.checks import Evaluation

Consult = Callable[[Agent, str], Awaitable[str]]
"""Asks an agent, under the evaluation's budget. It raises `Unanswered` if that run fails."""


class Unanswered(Exception):
    """A judge or an optimiser gave no usable reply."""


class Scorer(ABC):
    name: ClassVar[str]
    version: ClassVar[int] = 1
    """Raise it when the same answer would get another score, so that stored answers are scored again."""
    pass_mark: ClassVar[float] = 1.0
    """The score from which an answer counts as right."""

    @property
    def label(self) -> str:
        return self.name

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

    @abstractmethod
    async def score(self, answer: str, case: Case, consult: Consult) -> Evaluation: ...


def accepted(case: Case) -> list[str]:
    """The acceptable answers of a case, as text."""
    return [as_text(item) for item in (case.expected if isinstance(case.expected, list | tuple) else [case.expected])]
