"""The test of the chosen agent beside the baseline, and what may be said of it."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean, stdev

from patternry.evals import statistics
from patternry.evals.analysis import paired
from patternry.evals.optimizing.answers import Unit
from patternry.evals.optimizing.choosing import Goal
from patternry.evals.optimizing.outages import Outages
from patternry.evals.optimizing.result import Finding, Point, Proof
from patternry.evals.outcomes import Outcome
from patternry.evals.render.words import count, gap_span, percent, points
from patternry.evals.session import Entrant, Job, Session

Side = tuple[Point, Entrant]


async def put_to_test(
    session: Session, chosen: Side, baseline: Side, cases: Sequence[int], trials: int, pass_mark: float, unit: Unit
) -> Proof | None:
    """Case by case, so that a test which is cut short is still paired."""
    entrants = {entrant.key: entrant for _, entrant in (baseline, chosen)}
    runs: defaultdict[tuple[str, int], list[tuple[bool, float]]] = defaultdict(list)

    outages = Outages(session)

    def take(job: Job, outcome: Outcome) -> None:
        if not outages.hit(job, outcome):
            runs[job.entrant.key, job.case].append((outcome.score >= pass_mark, getattr(outcome.usage, unit)))

    session.total = session.done + len(cases) * trials * len(entrants)
    session.announce("Testing")
    jobs = (Job(one, case, trial) for case in cases for trial in range(trials) for one in entrants.values())
    await session.perform(jobs, take)
    outages.settle()
    if not (whole := [case for case in cases if all(len(runs[key, case]) == trials for key in entrants)]):
        return None

    def measured(side: Side) -> tuple[Point, dict[int, float], list[float]]:
        point, entrant = side
        shares = {case: fmean(right for right, _ in runs[entrant.key, case]) for case in whole}
        costs = [fmean(cost for _, cost in runs[entrant.key, case]) for case in whole]
        interval = statistics.accuracy_interval(list(shares.values()), len(whole) * trials)
        accuracy, cost = fmean(shares.values()), fmean(costs)
        return replace(point, cases=len(whole), accuracy=accuracy, interval=interval, cost=cost), shares, costs

    (ours, our_shares, our_costs), (theirs, their_shares, their_costs) = measured(chosen), measured(baseline)
    z, savings = statistics.critical_value(), [b - a for a, b in zip(our_costs, their_costs, strict=True)]
    return Proof(
        chosen=ours,
        baseline=theirs,
        change=paired(ours.name, theirs.name, our_shares, their_shares, z),
        is_cheaper=len(savings) > 1 and fmean(savings) > z * stdev(savings) / math.sqrt(len(savings)),
    )


def finding_of(proof: Proof, goal: Goal, margin: float) -> Finding:
    if proof.chosen.agent is proof.baseline.agent:
        return "baseline"
    (low, high), bar = proof.change.interval, -margin if goal == "cheapest" else 0.0
    if low > 0:
        return "better"
    if goal == "cheapest" and low >= bar and proof.is_cheaper:
        return "cheaper"
    return "worse" if high < bar else "unproven"


def verdict_of(proof: Proof, finding: Finding, goal: Goal, margin: float, *, is_capped: bool) -> str:
    """`is_capped`: the baseline costs more than is allowed."""
    chosen, baseline, change = proof.chosen, proof.baseline, proof.change
    cases, within = count(change.cases, "untouched test case"), f"within {_points(margin)}"
    if finding == "baseline":
        aim = f"to be cheaper and {within} of it" if goal == "cheapest" else "to be more accurate"
        return f"Keep {baseline.name}: nothing was shown {aim}. It gets {percent(baseline.accuracy)} of {cases}."
    cost = f", at {percent(chosen.cost / baseline.cost)} of its cost" if baseline.cost else ""
    figures = (
        f"On {cases} it gets {percent(chosen.accuracy)}, against {percent(baseline.accuracy)} for {baseline.name}"
        f"{cost}: {points(change.difference)} points (95% interval {gap_span(change.interval)})."
    )
    if finding == "better":
        return f"Use {chosen.description}. {figures} It is measurably more accurate."
    if finding == "cheaper":
        return f"Use {chosen.description}. {figures} It is shown to be {within}, and cheaper."
    if finding == "worse" and is_capped:
        return f"The best found within the cost allowed is {chosen.description}. {figures} It is measurably worse."
    if finding == "worse":
        return f"Keep {baseline.name}. The search chose {chosen.description}, which failed the test. {figures}"
    low, bar = change.interval[0], -margin if goal == "cheapest" else 0.0
    question = "more accurate" if goal == "best" else within if low < bar else "cheaper"
    advice = ""
    if low < bar < change.difference - 1e-9:
        needed = change.cases * ((change.difference - low) / (change.difference - bar)) ** 2
        advice = f" At this difference it would take about {float(f'{needed:.2g}'):,.0f} test cases."
    return (
        f"The best guess is {chosen.description}. {figures} "
        f"There are too few cases to know whether it is {question}.{advice}"
    )


def _points(margin: float) -> str:
    return f"{margin * 100:g} point{'' if math.isclose(margin, 0.01) else 's'}"
