"""What a comparison found, as data."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal

import msgspec

from patternry.core.agents.agent import Agent
from patternry.core.base.errors import ConfigError, unknown_name
from patternry.core.base.json_data import fingerprint, plain
from patternry.core.base.text import clean
from patternry.core.types.usage import Price, Usage
from patternry.evals.data.cases import Case
from patternry.evals.outcomes import TraceStep


class Reliability(msgspec.Struct, frozen=True, kw_only=True):
    """`predicted` maps a number of steps to `step_success` to that power. A step is a model call."""

    pass_every_time: float
    steps: float
    step_success: float
    predicted: dict[int, float]


class Score(msgspec.Struct, frozen=True, kw_only=True):
    """A candidate's runs as one of several scorers saw them."""

    correct: int
    accuracy: float
    mean_score: float


class Candidate(msgspec.Struct, frozen=True, kw_only=True):
    """`correct` and `failed` count runs, of which a case has one for each trial. Usage is the total over them."""

    name: str
    pattern: str
    model: str
    cases: int
    runs: int
    correct: int
    failed: int
    limited: int
    accuracy: float
    interval: tuple[float, float]
    mean_score: float
    usd: float | None
    """None if a price is unknown."""
    tokens: int
    input_tokens: int
    output_tokens: int
    model_calls: int
    tool_calls: int
    cost: float
    """Of one run, in the report's `cost_unit`."""
    median_seconds: float
    p95_seconds: float
    frontier: bool = False
    dropped_after: int | None = None
    reliability: Reliability | None = None
    outages: int = 0
    """Runs that a provider failed. No other figure includes them."""
    scores: dict[str, Score] = {}

    def reaches(self, accuracy: float) -> bool:
        return round(self.accuracy, 9) >= round(accuracy, 9)


class Difference(msgspec.Struct, frozen=True, kw_only=True):
    """`candidate` minus `against`, on the cases that both ran."""

    candidate: str
    against: str
    cases: int
    wins: int
    losses: int
    difference: float
    interval: tuple[float, float]
    measurable: bool


class ScoredRun(msgspec.Struct, frozen=True, kw_only=True):
    candidate: str
    case: str
    trial: int
    task: str
    expected: Any
    answer: str
    correct: bool
    score: float
    feedback: str
    status: str
    reason: str
    usd: float
    tokens: int
    seconds: float
    trace: list[TraceStep]
    scores: dict[str, float] = {}
    """Of several scorers, each one's."""


class Check(msgspec.Struct, frozen=True, kw_only=True):
    passed: bool
    text: str
    difference: Difference | None = None


class Change(msgspec.Struct, frozen=True, kw_only=True):
    """A case that went otherwise in the baseline. `before` and `after` are the shares of its trials that passed."""

    candidate: str
    case: str
    task: str
    before: float
    after: float


class CaseResult(msgspec.Struct, frozen=True):
    index: int
    case: Case
    shares: dict[str, float]
    """By candidate."""


def task_key(text: str) -> str:
    return fingerprint(clean(text))


@dataclass(frozen=True, kw_only=True, repr=False)
class Findings:
    title: str
    status: Literal["done", "limit", "failed"]
    reason: str
    verdict: str
    recommended: str | None
    best: str | None
    tied: list[str]
    """Those that the data cannot tell from the best."""
    cases: int
    trials: int
    scorer: str
    confidence: float
    cost_unit: Literal["usd", "tokens"]
    candidates: list[Candidate]
    differences: list[Difference]
    notes: list[str]
    spent: Usage
    """By this call alone, judges and unfinished runs included."""
    reused: int
    failures: list[ScoredRun]
    """Of very many, the first of each candidate. `runs` has them all."""
    checks: list[Check] = field(default_factory=list)
    """Those of `min_accuracy` and `baseline`."""
    changed: list[Change] = field(default_factory=list)
    _results: Sequence[CaseResult] = field(default=(), compare=False)
    _prices: Mapping[str, Price] = field(default_factory=dict, compare=False)
    _agents: Mapping[str, Agent] = field(compare=False)
    _runs: Callable[[], Iterator[ScoredRun]] = field(compare=False)

    def __getitem__(self, name: str) -> Candidate:
        found = next((candidate for candidate in self.candidates if candidate.name == name), None)
        if found is None:
            raise ConfigError(unknown_name("candidate", str(name), self._agents))
        return found

    @property
    def winner(self) -> Agent | None:
        """The recommended agent."""
        return None if self.recommended is None else self._agents[self.recommended]

    @property
    def scorers(self) -> list[str]:
        """The names in each candidate's `scores`. There are none unless several scorers were used."""
        return list(dict.fromkeys(name for candidate in self.candidates for name in candidate.scores))

    @property
    def passed(self) -> bool:
        """Whether it ran to its end, and every check holds."""
        return self.status == "done" and all(check.passed for check in self.checks)

    def runs(self) -> Iterator[ScoredRun]:
        """Every run, read from the ledger one at a time."""
        return self._runs()

    def to_dict(self) -> dict[str, Any]:
        data = {item.name: plain(getattr(self, item.name)) for item in fields(self) if not item.name.startswith("_")}
        results = [{"case": r.case.id, "task": task_key(r.case.text), "shares": dict(r.shares)} for r in self._results]
        return data | {"spent": self.spent.to_dict(), "passed": self.passed, "results": results}
