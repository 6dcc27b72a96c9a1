"""From tallies to a report: intervals, the frontier, paired differences and the recommendation."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from statistics import fmean
from typing import Literal

from msgspec.structs import replace

from patternry.core.base.json_data import plain
from patternry.core.base.text import shorten
from patternry.evals import statistics, verdicts
from patternry.evals.findings import CaseResult, Score
from patternry.evals.identity import named_models
from patternry.evals.race import Shares, differences, gap_interval
from patternry.evals.report import Candidate, Difference, Reliability, Report, ScoredRun
from patternry.evals.session import Session
from patternry.evals.statistics import Tasks
from patternry.evals.tally import Tally

MOST_FAILURES = 2000
_MOST_TEXT = 4000
_LONGER_RUNS = (5, 10, 20, 50)


def analyse(
    session: Session,
    tallies: Sequence[Tally],
    tasks: Tasks | None,
    *,
    title: str,
    cases: int,
    margin: float | None = None,
    min_accuracy: float | None = None,
) -> Report:
    is_priced = not any(tally.usage.unpriced_calls for tally in tallies) and any(t.usage.usd for t in tallies)
    unit: Literal["usd", "tokens"] = "usd" if is_priced else "tokens"
    shares = {tally.entrant.name: tally.shares() for tally in tallies}
    rows = [_candidate(tally, shares[tally.entrant.name], unit, tasks) for tally in tallies]
    rows = [replace(row, frontier=_is_on_frontier(row, rows)) for row in rows]
    best = _best(rows, shares)
    others = [row for row in rows if best and row.runs and row is not best]
    z = statistics.critical_value(len(others))
    gaps = [paired(row.name, best.name, shares[row.name], shares[best.name], z, tasks) for row in others if best]
    worse = {gap.candidate for gap in gaps if gap.measurable and gap.difference < 0}
    tied = [row for row in others if row.name not in worse and row.dropped_after is None]
    # On few cases even a broken candidate is "not measurably worse", and breaking early is cheap.
    fit = [row for row in (best, *tied) if row and (row is best or (row.correct and row.failed * 2 <= row.runs))]
    if margin is not None:
        within = {gap.candidate for gap in gaps if gap.interval[0] >= -margin}
        fit = [row for row in rows if row is best or (row.name in within and row.correct and row.dropped_after is None)]
    fit = [row for row in fit if row.reaches(min_accuracy or 0)] or fit
    outage = verdicts.outage(session, tallies)
    choice = min([] if outage else fit, key=lambda row: (row.cost, row.tokens / row.runs, -row.accuracy), default=None)
    is_down = bool(outage) or 0 < sum(row.runs for row in rows) == sum(row.failed for row in rows)
    return Report(
        title=title,
        status="failed" if is_down else "limit" if session.stopped else "done",
        reason=session.stopped or outage or ("Every run failed." if is_down else ""),
        verdict=outage
        or verdicts.early_mark(session, tallies) + verdicts.verdict(rows, best, choice, tied, gaps, margin),
        recommended=choice.name if choice else None,
        best=best.name if best else None,
        tied=[row.name for row in tied],
        cases=cases,
        trials=tallies[0].trials,
        scorer=session.scorer.label,
        confidence=statistics.CONFIDENCE,
        cost_unit=unit,
        candidates=rows,
        differences=gaps,
        notes=list(verdicts.notes(session, tallies, cases, unit, tasks)),
        spent=session.allowance.spent,
        reused=session.reused,
        failures=list(_failures(session, tallies)),
        _results=_results(session, shares),
        _prices=session.prices,
        _agents={tally.entrant.name: tally.entrant.agent for tally in tallies},
        _runs=partial(_all_runs, session, tallies),
    )


def _results(session: Session, shares: Mapping[str, Shares]) -> list[CaseResult]:
    return [
        CaseResult(case, session.cases[case], {name: own[case] for name, own in shares.items() if case in own})
        for case in sorted(set().union(*shares.values()))
    ]


def _candidate(tally: Tally, shares: Shares, unit: str, tasks: Tasks | None) -> Candidate:
    slots, usage, agent = list(tally.slots()), tally.usage, tally.entrant.agent
    model = named_models(agent)[0]
    return Candidate(
        name=tally.entrant.name,
        pattern=agent.pattern,
        model=model if isinstance(model, str) else model.name,
        cases=len(shares),
        runs=len(slots),
        correct=sum(map(tally.passed, slots)),
        failed=len(tally.failed),
        limited=tally.limited,
        accuracy=fmean(shares.values()) if shares else 0.0,
        interval=statistics.accuracy_interval(list(shares.values()), len(slots), statistics.repetition(shares, tasks)),
        mean_score=fmean(map(tally.score, slots)) if slots else 0.0,
        usd=None if usage.unpriced_calls else round(usage.usd, 10),
        tokens=usage.tokens,
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        model_calls=usage.model_calls,
        tool_calls=usage.tool_calls,
        cost=round(getattr(usage, unit) / max(len(slots), 1), 12),  # the order of a sum must not break a tie
        median_seconds=round(statistics.percentile(tally.seconds, 0.5), 4),
        p95_seconds=round(statistics.percentile(tally.seconds, 0.95), 4),
        dropped_after=tally.dropped_after,
        reliability=_reliability(tally, slots, shares),
        outages=tally.outages,
        scores={
            name: Score(correct=right, accuracy=right / len(slots), mean_score=tally.score_sums[name] / len(slots))
            for name, right in tally.passes.items()
        },
    )


def _reliability(tally: Tally, slots: Sequence[int], shares: Shares) -> Reliability | None:
    whole = [case for case, count in Counter(slot // tally.trials for slot in slots).items() if count == tally.trials]
    if tally.trials == 1 or not whole:
        return None
    p = statistics.step_success((tally.calls(slot), tally.passed(slot)) for slot in slots)
    return Reliability(
        pass_every_time=fmean(shares[case] == 1 for case in whole),
        steps=fmean(map(tally.calls, slots)),
        step_success=round(p, 6),
        predicted={steps: round(p**steps, 6) for steps in _LONGER_RUNS},
    )


def _is_on_frontier(row: Candidate, rows: Sequence[Candidate]) -> bool:
    """Whether no other is at least as good in both accuracy and cost, and better in one."""
    rivals = [(other.accuracy, other.cost) for other in rows if other.runs]
    return row.correct > 0 and not any(
        accuracy >= row.accuracy and cost <= row.cost and (accuracy, cost) != (row.accuracy, row.cost)
        for accuracy, cost in rivals
    )


def _best(rows: Sequence[Candidate], shares: dict[str, dict[int, float]]) -> Candidate | None:
    """Judged on the cases that all have met, which in a comparison that was cut short are not all the cases."""
    field = [row for row in rows if row.correct and row.dropped_after is None]
    if not field:
        return None
    common = set(shares[field[0].name]).intersection(*(shares[row.name] for row in field))
    return max(field, key=lambda row: (round(sum(shares[row.name][c] for c in common), 9), row.accuracy, -row.cost))


def paired(
    candidate: str, against: str, first: Shares, second: Shares, z: float, tasks: Tasks | None = None
) -> Difference:
    gaps = differences(first, second)
    low, high = gap_interval(first, second, z, tasks)
    return Difference(
        candidate=candidate,
        against=against,
        cases=len(gaps),
        wins=sum(gap > 0 for gap in gaps),
        losses=sum(gap < 0 for gap in gaps),
        difference=fmean(gaps) if gaps else 0.0,
        interval=(low, high),
        measurable=high < 0 or low > 0,
    )


def _failures(session: Session, tallies: Sequence[Tally]) -> Iterator[ScoredRun]:
    for tally in tallies:
        wrong = (slot for slot in tally.slots() if not tally.passed(slot) and slot not in tally.failed)
        slots = islice([*sorted(tally.failed), *wrong], max(MOST_FAILURES // len(tallies), 1))
        for run in _runs(session, tally, slots):
            yield replace(run, task=shorten(run.task, _MOST_TEXT), answer=shorten(run.answer, _MOST_TEXT))


def _all_runs(session: Session, tallies: Sequence[Tally]) -> Iterator[ScoredRun]:
    for tally in tallies:
        yield from _runs(session, tally, tally.slots())


def _runs(session: Session, tally: Tally, slots: Iterable[int]) -> Iterator[ScoredRun]:
    for slot in slots:
        job = tally.job(slot)
        if outcome := session.stored(job):
            case = session.cases[job.case]
            yield ScoredRun(
                candidate=job.entrant.name,
                case=case.id,
                trial=job.trial + 1,
                task=plain(case.text),
                expected=plain(case.expected),
                answer=outcome.answer,
                correct=tally.passed(slot),
                score=tally.score(slot),
                feedback=outcome.feedback,
                status=outcome.status,
                reason=outcome.reason,
                usd=outcome.usage.usd,
                tokens=outcome.usage.tokens,
                seconds=round(outcome.seconds, 4),
                trace=outcome.trace,
                scores={name: mark.score for name, mark in outcome.marks.items()},
            )
