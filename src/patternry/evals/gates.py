"""The checks that can fail a comparison in CI: a floor under accuracy, and no measurable loss against a baseline."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import TypeVar

import msgspec

from patternry.core.base.text import shorten
from patternry.evals import statistics
from patternry.evals.analysis import paired
from patternry.evals.baselines import Baseline
from patternry.evals.findings import Change, Check, Findings
from patternry.evals.render.words import count, gap_span, percent, points
from patternry.evals.statistics import Tasks

F = TypeVar("F", bound=Findings)

_ENOUGH_SHARED = 20


def checked(report: F, min_accuracy: float | None, baseline: Baseline | None, tasks: Tasks | None) -> F:
    checks = [] if min_accuracy is None else [_floor(report, min_accuracy)]
    changed: list[Change] = []
    if baseline:
        for check, changes in _against(report, baseline, tasks):
            checks.append(check)
            changed += changes
    if report.status != "done":  # the runs that are missing could turn any of them
        checks = [msgspec.structs.replace(check, passed=False) for check in checks]
    return replace(report, checks=checks, changed=changed)


def _floor(report: Findings, least: float) -> Check:
    if report.recommended is None:
        return Check(passed=False, text=f"No candidate is shown to reach the minimum of {percent(least)}.")
    row = report[report.recommended]
    passed = row.reaches(least)
    standing = "which meets" if passed else "below"
    return Check(
        passed=passed, text=f"{row.name} got {percent(row.accuracy)} right, {standing} the minimum of {percent(least)}."
    )


def _against(report: Findings, baseline: Baseline, tasks: Tasks | None) -> Iterator[tuple[Check, list[Change]]]:
    """Candidates meet their namesakes. If there are none, the two recommendations meet."""
    pairs = [(row.name, row.name) for row in report.candidates if row.name in baseline.shares]
    choice = report.candidates[0].name if len(report.candidates) == 1 else report.recommended
    if not pairs and choice and baseline.choice:
        pairs = [(choice, baseline.choice)]
    if not pairs:
        yield Check(passed=False, text="No candidate has a counterpart in the baseline."), []
    z = statistics.critical_value(len(pairs))
    for name, former in pairs:
        before = baseline.shares[former]
        after = {result.index: result.shares[name] for result in report._results if name in result.shares}
        gap = paired(name, former, after, before, z, tasks)
        against = "the baseline" if name == former else f"the baseline's {former}"
        if not gap.cases:
            yield Check(passed=False, text=f"{name} finished no case that {against} has."), []
            continue
        is_loss = gap.measurable and gap.difference < 0
        finding = "measurably worse than" if is_loss else "measurably better than" if gap.measurable else None
        text = (
            f"{name} is {finding or 'not measurably different from'} {against}: {points(gap.difference)} points on "
            f"{count(gap.cases, 'case')} ({gap_span(gap.interval)}), {gap.losses:,} lost and {gap.wins:,} won."
        )
        is_thin = not is_loss and _too_few(after.keys() & before.keys(), len(after), z, tasks)
        if is_thin:
            text = (
                f"{name} shares {gap.cases:,} of its {count(len(after), 'case')} with {against}, too few to judge: "
                f"{gap.losses:,} lost and {gap.wins:,} won. Make a baseline on these cases, or on more."
            )
        if baseline.scorer != report.scorer:
            text += f" The baseline was scored by {baseline.scorer}."
        changes = [
            Change(candidate=name, case=one.case.id, task=shorten(one.case.text, 200), before=was, after=after[at])
            for one in report._results
            if (at := one.index) in after and (was := before.get(at)) is not None and was != after[at]
        ]
        changes.sort(key=lambda change: change.after - change.before)
        yield Check(passed=not (is_loss or is_thin), text=text, difference=gap), changes


def _too_few(shared: Collection[int], cases: int, z: float, tasks: Tasks | None) -> bool:
    """Whether they are a small part of the cases, or so few that losing them all would not be measurable."""
    repeats = statistics.repetition(shared, tasks)
    is_small_part = len(shared) * 2 < cases and len(shared) / repeats < _ENOUGH_SHARED
    return is_small_part or statistics.difference_interval([-1.0] * len(shared), z, repeats)[1] >= 0
