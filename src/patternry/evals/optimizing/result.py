"""What optimising found, as data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from patternry.core.agents.agent import Agent
from patternry.core.base.json_data import plain
from patternry.core.types.usage import Price, Usage
from patternry.evals.findings import Difference
from patternry.evals.optimizing.answers import Unit
from patternry.evals.optimizing.choosing import Goal

Finding = Literal["better", "cheaper", "unproven", "worse", "baseline", "unaffordable", "untested"]


@dataclass(frozen=True, kw_only=True)
class Point:
    """An agent's accuracy, and the mean cost of a case."""

    name: str
    description: str
    cases: int
    accuracy: float
    interval: tuple[float, float]
    cost: float
    frontier: bool = False
    agent: Agent = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        return {item.name: plain(getattr(self, item.name)) for item in fields(self) if item.name != "agent"}


@dataclass(frozen=True, kw_only=True)
class Proof:
    """The test: real runs, on cases that had no part in the choice. `change` is `chosen` minus `baseline`."""

    chosen: Point
    baseline: Point
    change: Difference
    is_cheaper: bool
    """Measurably."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Results:
    agent: Agent
    """The one to use: the chosen agent, or the baseline if the test showed the chosen one to be worse."""
    baseline: Agent
    """The most accurate base candidate."""
    frontier: list[Point]
    """Cheapest first, on the search and validation cases. Picked from many, so its accuracies are flattering."""
    candidates: list[Point]
    """The base candidates, on the same cases."""
    chosen: Point | None
    test: Proof | None
    title: str
    status: Literal["done", "limit", "failed"]
    finding: Finding
    verdict: str
    goal: Goal
    margin: float
    max_cost: float | None
    min_accuracy: float | None
    cost_unit: Unit
    compositions: int
    prompts: dict[str, str]
    """Those that tuning changed."""
    split: dict[str, list[str]]
    """The ids of the search, validation and test cases."""
    notes: list[str]
    spent: Usage
    _prices: Mapping[str, Price] = field(default_factory=dict, compare=False)

    @property
    def gain(self) -> bool:
        """Whether the test showed `agent` to be more accurate than the baseline, or as good and cheaper."""
        return self.finding in ("better", "cheaper")

    @property
    def passed(self) -> bool:
        """Whether `agent` reached `min_accuracy` in the test, if one was asked for."""
        if self.min_accuracy is None or self.test is None:
            return self.min_accuracy is None
        tested = self.test.chosen if self.agent is self.test.chosen.agent else self.test.baseline
        return tested.accuracy >= self.min_accuracy - 1e-9

    def to_dict(self) -> dict[str, Any]:
        shown = [item.name for item in fields(self) if item.name not in ("agent", "baseline", "_prices")]
        return {name: _as_data(getattr(self, name)) for name in shown} | {"gain": self.gain, "passed": self.passed}


def _as_data(value: Any) -> Any:
    if isinstance(value, Proof):
        return {item.name: _as_data(getattr(value, item.name)) for item in fields(value)}
    if isinstance(value, list):
        return [_as_data(item) for item in value]
    return value.to_dict() if isinstance(value, Point | Usage) else plain(value)
