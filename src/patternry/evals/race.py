"""Racing (Maron and Moore 1993): candidates meet the same cases in rounds, and the clearly beaten drop out."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from statistics import fmean

from patternry.evals.statistics import Interval, Tasks, critical_value, difference_interval, repetition

_FIRST_ROUND = 20
_STRICTNESS = 2.45  # standard errors: more than one test needs, because a race looks again after every round

Shares = Mapping[int, float]
"""For each case that a candidate has met, the share of its trials that passed."""


def rounds(cases: int) -> Iterator[slice]:
    """Rounds grow with the race, so that a long one needs few."""
    start = 0
    while start < cases:
        end = min(cases, max(_FIRST_ROUND, start + 10, start + start // 10))
        yield slice(start, end)
        start = end


def differences(first: Shares, second: Shares) -> list[float]:
    return [share - second[case] for case, share in first.items() if case in second]


def gap_interval(first: Shares, second: Shares, z: float, tasks: Tasks | None) -> Interval:
    return difference_interval(differences(first, second), z, repetition(first.keys() & second.keys(), tasks))


def beaten(field: Mapping[str, Shares], entrants: int, margin: float = 0.0, tasks: Tasks | None = None) -> list[str]:
    """Those whom the leader has clearly beaten. The test is never looser than the report's "measurably worse"."""
    leader = max(field.values(), key=lambda shares: fmean(shares.values() or [0]))
    z = max(_STRICTNESS, critical_value(entrants - 1))
    return [name for name, shares in field.items() if gap_interval(shares, leader, z, tasks)[1] < -margin]
