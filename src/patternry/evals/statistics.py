"""Intervals, paired differences and reliability. The task is the unit: its trials and repeats are not independent."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from statistics import NormalDist, fmean

CONFIDENCE = 0.95

Interval = tuple[float, float]
Tasks = Mapping[int, int]
"""For each case, the number of its task."""


def critical_value(rivals: int = 1) -> float:
    """The z of a two-sided interval, raised until luck seldom lets any of `rivals` beat the truly best (Bonferroni)."""
    return NormalDist().inv_cdf(1 - (1 - CONFIDENCE) / max(rivals, 2))


def repetition(cases: Iterable[int], tasks: Tasks | None) -> float:
    """How many of these cases are worth one independent case, if those with the same task go alike (Kish)."""
    sizes = Counter(tasks[case] for case in cases).values() if tasks else ()
    return sum(size * size for size in sizes) / sum(sizes) if sizes else 1.0


def accuracy_interval(shares: Sequence[float], runs: int, repeats: float = 1.0) -> Interval:
    """Wilson's interval. `shares` holds, for each case, the share of its trials that passed."""
    if not shares:
        return 0.0, 1.0
    mean, z = fmean(shares), critical_value()
    size = _effective_size(shares, runs) / repeats
    centre = (mean + z * z / (2 * size)) / (1 + z * z / size)
    half = z * math.sqrt(mean * (1 - mean) / size + z * z / (4 * size * size)) / (1 + z * z / size)
    return (max(0.0, centre - half) if mean else 0.0), (min(1.0, centre + half) if mean < 1 else 1.0)


def _effective_size(shares: Sequence[float], runs: int) -> float:
    """How many independent runs the trials are worth: from one a case, if they always agree, to all of them."""
    cases, mean = len(shares), fmean(shares)
    if runs == cases or mean in (0, 1):
        return cases
    # Two imagined cases whose trials all agree keep a small sample from looking more even than it is.
    spread = (sum((share - mean) ** 2 for share in shares) + 2 * mean * (1 - mean)) / (cases + 1)
    return min(max(cases * mean * (1 - mean) / spread, cases), runs)


def difference_interval(differences: Sequence[float], z: float, repeats: float = 1.0) -> Interval:
    """For the mean of paired differences, after Bonett and Price (2012): one imagined win and one loss are added."""
    if not differences:
        return -1.0, 1.0
    size, total = len(differences) / repeats + 2, sum(differences)
    mean, seen = total / repeats / size, total / len(differences)
    half = z * math.sqrt(((sum(d * d for d in differences) / repeats + 2) / size - mean * mean) / size)
    return max(-1.0, min(mean - half, seen)), min(1.0, max(mean + half, seen))


def step_success(runs: Iterable[tuple[int, bool]]) -> float:
    """The likeliest p, if a run of n steps passes with probability p to the power n. Each run is (steps, passed)."""
    counts = Counter((max(steps, 1), passed) for steps, passed in runs)
    endings = {passed for _, passed in counts}
    if len(endings) < 2:
        return float(True in endings)
    low, high = 0.0, 1.0
    for _ in range(40):  # the likelihood's slope falls as p rises
        p = (low + high) / 2
        slope = sum(count * n * (1 if passed else -(p**n) / (1 - p**n)) for (n, passed), count in counts.items())
        low, high = (p, high) if slope > 0 else (low, p)
    return (low + high) / 2


def percentile(values: Sequence[float], share: float) -> float:
    return sorted(values)[math.ceil(share * len(values)) - 1] if values else 0.0
