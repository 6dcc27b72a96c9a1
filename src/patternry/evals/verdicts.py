"""A comparison's conclusion and caveats, in words."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from patternry.core.base.text import shorten
from patternry.evals import pricing
from patternry.evals.findings import Candidate, Difference
from patternry.evals.render.words import count, listed, percent, points
from patternry.evals.session import Session
from patternry.evals.statistics import Tasks
from patternry.evals.tally import Tally


def verdict(
    rows: Sequence[Candidate],
    best: Candidate | None,
    choice: Candidate | None,
    tied: Sequence[Candidate],
    gaps: Sequence[Difference],
    margin: float | None = None,
) -> str:
    if best is None or choice is None:
        if not any(row.runs for row in rows):
            return "No run finished, so there is nothing to recommend."
        return (
            "No candidate got a case right, so there is nothing to recommend. Read the failures, and check the scorer."
        )
    if not gaps:
        return f"{best.name} got {percent(best.accuracy)} right. No other candidate ran, so nothing was compared."
    if margin is not None:
        return _by_margin(rows, best, choice, gaps, margin)
    if not tied:
        return f"Use {best.name}. It got {percent(best.accuracy)} right, and every other candidate is measurably worse."
    unsure = f"The data cannot tell {listed([row.name for row in (best, *tied)])} apart."
    if choice is best:
        is_cheapest = all(row.cost >= best.cost for row in tied)
        rivals = "costs least" if is_cheapest else "the cheaper ones got too little right, or mostly failed"
        return (
            f"Use {best.name}. {unsure} Of them, {best.name} scored highest ({percent(best.accuracy)}), and {rivals}."
        )
    gap = next(gap for gap in gaps if gap.candidate == choice.name)
    saving = (
        f"costs {percent(1 - choice.cost / best.cost)} less than" if choice.cost < best.cost else "costs the same as"
    )
    return (
        f"Use {choice.name}. {unsure} Of them, {choice.name} {saving} {best.name}, "
        f"which scored highest ({percent(best.accuracy)} against {percent(choice.accuracy)}). "
        f"On {count(gap.cases, 'case')} it could still be up to "
        f"{points(-gap.interval[0], signed=False)} points worse: more cases would show."
    )


def _by_margin(
    rows: Sequence[Candidate], best: Candidate, choice: Candidate, gaps: Sequence[Difference], margin: float
) -> str:
    within = f"within the {points(margin, signed=False)}-point margin"
    worst = {gap.candidate: points(gap.interval[0], signed=False) for gap in gaps}
    if choice is not best:
        saving = f"{percent(1 - choice.cost / best.cost)} less" if choice.cost < best.cost else "the same"
        return (
            f"Use {choice.name}. It is shown to be {within} of {best.name} ({percent(choice.accuracy)} against "
            f"{percent(best.accuracy)}, at most {worst[choice.name]} points worse), and costs {saving}."
        )
    opening = f"Use {best.name}. It scored highest ({percent(best.accuracy)})"
    if not (cheaper := [row for row in rows if row.runs and row.cost < best.cost]):
        return f"{opening}, and costs least."
    nearest = max(cheaper, key=lambda row: row.accuracy)
    return (
        f"{opening}, and no cheaper candidate is shown to be good enough, {within}: "
        f"{nearest.name} got {percent(nearest.accuracy)}, and could be up to {worst[nearest.name]} points worse."
    )


def outage(session: Session, tallies: Sequence[Tally]) -> str:
    """Why nothing can be recommended, if a provider is the cause."""
    hit = [tally for tally in tallies if tally.is_unmeasured or (session.is_down and tally.outages)]
    if not hit and not session.is_down:
        return ""
    lost, names = sum(tally.outages for tally in hit), listed([tally.entrant.name for tally in hit])
    cause = f"{count(lost, 'run')} of {names} failed at the provider" if hit else "The provider was down"
    return f"{cause}, so nothing is recommended."


def early_mark(session: Session, tallies: Sequence[Tally]) -> str:
    if not session.stopped:
        return ""
    return f"Provisional: stopped early, after {sum(len(t.seconds) for t in tallies):,} of {session.total:,} runs. "


def notes(session: Session, tallies: Sequence[Tally], cases: int, unit: str, tasks: Tasks | None) -> Iterator[str]:
    runs, grid = sum(len(tally.seconds) for tally in tallies), cases * tallies[0].trials * len(tallies)
    if session.stopped:
        again = " Run the same command again to go on." if session.folder else ""
        yield f"Stopped after {runs:,} of {grid:,} runs, so this is provisional. {session.stopped}{again}"
    yield from session.caveats
    if tasks:
        distinct = count(len(set(tasks.values())), "different task")
        yield f"The {cases:,} cases hold only {distinct}. Repeats count in the accuracy, but narrow no interval."
    if dropped := sum(tally.dropped_after is not None for tally in tallies):
        yield (
            f"The race dropped {count(dropped, 'candidate')} and took {runs:,} of {grid:,} runs "
            f"({percent(runs / grid)}). Stopping on a lead makes gaps look a little wider than they are."
        )
    if outages := sum(tally.outages for tally in tallies):
        again = " The same command tries them again." if session.folder else ""
        said = shorten(next(tally.outage_reason for tally in tallies if tally.outages), 300)
        yield f"Left out: {count(outages, 'run')} that a provider failed.{again} One said: {said}"
    if unjudged := sum(tally.unjudged for tally in tallies):
        yield f"The judge gave no verdict on {count(unjudged, 'answer')}, which counted as wrong."
    if limited := sum(tally.limited for tally in tallies):
        yield f"{count(limited, 'run')} reached a limit, and scored by whatever answer there was."
    if unit == "tokens" and any(tally.usage.unpriced_calls for tally in tallies):
        models = sorted(set().union(*(tally.unpriced for tally in tallies))) or ["a model"]
        yield (
            f"Candidates are ranked by tokens, not money, because no price is known for {listed(models)}. "
            f"Give one with {pricing.FLAG}."
        )
    if tallies[0].pass_mark < 1:
        yield f"A score of {tallies[0].pass_mark:g} or more counts as right."
    if session.reused:
        yield f"{count(session.reused, 'run')} came from earlier commands. --fresh starts again."
