"""What the search keeps of the base candidates' runs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from typing import Literal, NamedTuple

from patternry.core.base.json_data import fingerprint
from patternry.core.types.usage import Usage
from patternry.evals.optimizing.plans import Column
from patternry.evals.outcomes import Outcome
from patternry.patterns.common.answers import NORMALISERS

Unit = Literal["usd", "tokens"]


class Answer(NamedTuple):
    readings: dict[str, str | None]
    """A hash of what each normaliser makes of it, as in `Column.labels`."""
    right: bool
    usage: Usage
    failure: str
    only_asked: bool
    """The run did nothing but call models."""

    @classmethod
    def of(cls, outcome: Outcome, pass_mark: float) -> Answer:
        counts = outcome.status in ("done", "limit") and bool(outcome.answer.strip())  # as a step or a sample
        readings = {name: (read(outcome.answer) or "") if counts else None for name, read in NORMALISERS.items()}
        return cls(
            readings={name: reading and fingerprint(reading) for name, reading in readings.items()},
            right=outcome.score >= pass_mark,
            usage=outcome.usage,
            failure="" if outcome.answered else outcome.reason or outcome.status,
            only_asked=all(step.kind in ("model", "agent") for step in outcome.trace),
        )


Row = Sequence[Answer]
"""Every base candidate's answer to one case."""


def unit_of(rows: Sequence[Row]) -> Unit:
    usages = [answer.usage for row in rows for answer in row]
    return "usd" if any(usage.usd for usage in usages) and not any(u.unpriced_calls for u in usages) else "tokens"


def telling_normaliser(rows: Sequence[Row]) -> tuple[str, int]:
    """The one that most often finds right answers equal to each other and not to wrong ones, and by how many pairs."""
    merit = Counter(dict.fromkeys(NORMALISERS, 0))
    for row in rows:
        for first, second in combinations(row, 2):
            for name, reading in first.readings.items():
                if reading and reading == second.readings[name] and (first.right or second.right):
                    merit[name] += 1 if first.right and second.right else -1
    return merit.most_common(1)[0]


def columns_of(rows: Sequence[Row], normaliser: str, unit: Unit) -> list[Column]:
    labels = [_labels([answer.readings[normaliser] for answer in row]) for row in rows]
    return [
        Column(own, [answer.right for answer in answers], [getattr(answer.usage, unit) for answer in answers])
        for own, answers in zip(zip(*labels, strict=True), zip(*rows, strict=True), strict=True)
    ]


def _labels(readings: list[str | None]) -> list[str | None]:
    """Named by who gave them first, so that cases with the same pattern of agreement are decided once."""
    return [reading and str(readings.index(reading)) for reading in readings]
