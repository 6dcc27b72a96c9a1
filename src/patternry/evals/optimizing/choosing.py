"""Which plan to put to the test. Among thousands some look good by luck, so one must clear its bar three times."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Literal

from patternry.evals import statistics
from patternry.evals.optimizing.plans import Column, Plan, Trial, compositions, frontier, simulate, single
from patternry.evals.render.words import percent, points

Goal = Literal["cheapest", "best"]

FEWEST_VALIDATION_CASES = 10
_FINALISTS = 10
_LEAST_SAVING = 0.05
_ROUNDING = 1e-9
_ONE_SIDED = NormalDist().inv_cdf(statistics.CONFIDENCE)


@dataclass(frozen=True, kw_only=True)
class Choice:
    trials: list[Trial]
    """Every plan, on the search and validation cases together. The base candidates come first, in their order."""
    baseline: Trial
    winner: Trial | None
    """None if nothing is affordable."""
    near_miss: tuple[Trial, str] | None = None
    """If the baseline stays: its most accurate rival on the frontier, and the bar that this missed."""


def choose(
    columns: Sequence[Column],
    searched: int,
    *,
    goal: Goal,
    margin: float,
    max_cost: float | None,
    may_compose: Callable[[Plan], bool],
) -> Choice:
    """The first `searched` cases of each column are search cases, and the rest are for validation."""
    plans = [single(member) for member in range(len(columns))]
    early = [Column(labels[:searched], right[:searched], costs[:searched]) for labels, right, costs in columns]
    members = [simulate(plan, early) for plan in plans if searched and may_compose(plan)]
    trials = [simulate(plan, columns) for plan in (*plans, *filter(may_compose, compositions(members)))]
    baseline = _most_accurate(trials[: len(plans)])
    affordable = [trial for trial in trials if max_cost is None or trial.cost <= max_cost + _ROUNDING**2]
    singles = [trial for trial in affordable if trial.plan.kind == "single"]
    winner = _most_accurate(singles) if singles else None
    if winner and len(baseline.right) - searched >= FEWEST_VALIDATION_CASES:
        cheaper = _cheapest_as_good(affordable, baseline, searched, margin) if goal == "cheapest" else None
        if cheaper is None and (goal == "best" or winner is not baseline):
            winner = _surely_better(affordable, winner, searched) or winner
        winner = cheaper or winner
        if winner is baseline:
            miss = _near_miss(affordable, baseline, searched, goal, margin)
            return Choice(trials=trials, baseline=baseline, winner=winner, near_miss=miss)
    return Choice(trials=trials, baseline=baseline, winner=winner)


def _near_miss(
    trials: Sequence[Trial], baseline: Trial, searched: int, goal: Goal, margin: float
) -> tuple[Trial, str] | None:
    if goal == "best":
        rival = frontier(trials)[-1]
        return (rival, _not_surely_better(rival, baseline, searched)) if rival.accuracy > baseline.accuracy else None
    if not (cheaper := [trial for trial in frontier(trials) if trial.cost < baseline.cost and trial.accuracy]):
        return None
    return cheaper[-1], _not_as_good(cheaper[-1], baseline, searched, margin)


def _most_accurate(trials: Sequence[Trial]) -> Trial:
    return max(trials, key=lambda trial: (trial.accuracy, -trial.cost))


def _cheapest_as_good(trials: Sequence[Trial], baseline: Trial, searched: int, margin: float) -> Trial | None:
    ranked = sorted(trials, key=lambda trial: (round(trial.cost, 12), -trial.accuracy))
    return next((one for one in ranked if one.accuracy and not _not_as_good(one, baseline, searched, margin)), None)


def _not_as_good(trial: Trial, baseline: Trial, searched: int, margin: float) -> str:
    """The first bar that it misses, if any."""
    if trial.cost >= baseline.cost * (1 - _LEAST_SAVING):
        return f"it saves under {percent(_LEAST_SAVING)} of the cost"
    leads = {
        "on the search cases it is": _lead(trial, baseline, slice(searched)),
        "on the validation cases it is": _lead(trial, baseline, slice(searched, None)),
        "allowing for luck, it could be": _least_lead(trial, baseline, _ONE_SIDED),
    }
    for where, lead in leads.items():
        if lead < -margin - _ROUNDING:
            return f"{where} {points(lead, signed=False)} points behind, which is outside the margin"
    return ""


def _not_surely_better(trial: Trial, baseline: Trial, searched: int) -> str:
    if _lead(trial, baseline, slice(searched, None)) <= 0:
        return "it is not ahead on the validation cases"
    if _least_lead(trial, baseline, statistics.critical_value(_FINALISTS)) <= 0:
        return f"on {len(trial.right):,} cases its lead could be luck"
    return f"it is not among the {_FINALISTS} most accurate on the search cases"


def _surely_better(trials: Sequence[Trial], rival: Trial, searched: int) -> Trial | None:
    """The search cases name a few finalists, and the bar is raised for their number."""
    ranked = sorted(trials, key=lambda trial: (-trial.right.count(1, 0, searched), trial.cost))
    distinct: dict[bytes, Trial] = {}
    for trial in ranked:  # of plans that get the very same cases right, only the cheapest matters
        distinct.setdefault(trial.right, trial)
    z = statistics.critical_value(_FINALISTS)
    finalists = [
        trial for trial in list(distinct.values())[:_FINALISTS] if _lead(trial, rival, slice(searched, None)) > 0
    ]
    surest = max(finalists, key=lambda trial: (_least_lead(trial, rival, z), -trial.cost), default=None)
    return surest if surest and _least_lead(surest, rival, z) > 0 else None


def _lead(trial: Trial, rival: Trial, cases: slice) -> float:
    ours, theirs = trial.right[cases], rival.right[cases]
    return (ours.count(1) - theirs.count(1)) / max(len(ours), 1)


def _least_lead(trial: Trial, rival: Trial, z: float) -> float:
    """The lead on all cases, less `z` standard errors of the paired difference."""
    differing = (int.from_bytes(trial.right) ^ int.from_bytes(rival.right)).bit_count()
    return trial.accuracy - rival.accuracy - z * math.sqrt(differing) / len(trial.right)
