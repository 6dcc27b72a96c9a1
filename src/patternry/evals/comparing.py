"""Every candidate on every case, or in a race."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

from patternry.core.agents.agent import Agent
from patternry.core.base.errors import ConfigError, require_count
from patternry.core.base.text import clean
from patternry.core.base.threads import block_on
from patternry.core.types.usage import is_amount
from patternry.evals import elsewhere
from patternry.evals import race as racing
from patternry.evals.analysis import analyse
from patternry.evals.baselines import BaselineLike, load_baseline
from patternry.evals.candidates import Candidates, Models, build_candidates
from patternry.evals.data.cases import Data, as_cases
from patternry.evals.data.sampling import repeated_tasks, shuffled
from patternry.evals.gates import checked
from patternry.evals.report import Report
from patternry.evals.scoring.choosing import choose_scorer
from patternry.evals.session import Entrant, EvalOptions, Job, Session, check_options
from patternry.evals.statistics import Tasks
from patternry.evals.tally import Tally


class CompareOptions(EvalOptions, total=False):
    models: Models | None
    """Each candidate runs on each of them."""
    tools: Any
    """Given to every candidate that can use tools."""
    pass_mark: float | None
    margin: float | None
    """A cheaper candidate wins only if it is shown to be at most this far below the best. 0.01 is one point."""
    min_accuracy: float | None
    """The share, from 0 to 1, that the recommended candidate must get right for the report to have `passed`."""
    baseline: BaselineLike | None
    """An earlier report, its report.json or its folder. A measurable loss against it keeps `passed` false."""
    trials: int
    race: bool
    cluster: elsewhere.Workers | None
    """A `Cluster` whose workers do the runs. Each candidate needs its own."""


def compare(data: Data, candidates: Candidates | None = None, **options: Unpack[CompareOptions]) -> Report:
    """Run each candidate on each case, and recommend the cheapest that is not measurably worse than the best.

    Args:
        data: A file, or a list of cases, dicts or (task, answer) pairs.
        candidates: Agents, pattern names or agent files, in a list or by name.
    """
    return block_on(acompare(data, candidates, **options))


async def acompare(data: Data, candidates: Candidates | None = None, **options: Unpack[CompareOptions]) -> Report:
    check_options(options, CompareOptions.__annotations__)
    trials, is_race, sample = options.get("trials", 1), options.get("race", False), options.get("sample")
    require_count("trials", trials)
    cases, agents = as_cases(data), build_candidates(candidates, options.get("models"), options.get("tools"))
    given, margin, floor = thresholds(options)
    scorer = choose_scorer(options.get("scorer"), cases, judge=next(iter(agents.values())).model, pass_mark=given)
    pass_mark = scorer.pass_mark if given is None else given
    order: Sequence[int] = range(len(cases))
    if is_race or sample is not None or options.get("limits"):  # what may end early must not follow a sorted file
        order = shuffled(cases, options.get("seed", 0), sample)
    baseline = None if (earlier := options.get("baseline")) is None else load_baseline(earlier, cases, order)

    source = getattr(cases, "path", None)
    if cluster := options.get("cluster"):
        await elsewhere.check(cluster, list(agents.values()), options)
    session = Session(cases, scorer, source, options)
    session.cluster = cluster
    session.check_names(agents.values())
    tallies = [Tally(entrant, len(cases), trials, pass_mark) for entrant in entrants_of(session, agents)]
    session.total = len(order) * trials * len(tallies)
    session.announce("Racing" if is_race else "Comparing")
    tasks = repeated_tasks({case: cases[case] for case in order})
    if is_race and len(tallies) > 1:
        await _race(session, tallies, order, margin or 0, tasks)
    else:
        await _grid(session, tallies, order)
    title = options.get("title") or (source.name if source else "Comparison")
    report = analyse(session, tallies, tasks, title=clean(title), cases=len(order), margin=margin, min_accuracy=floor)
    report = checked(report, floor, baseline, tasks)
    if session.folder:
        report.save(session.folder)
    return report


def thresholds(options: CompareOptions) -> tuple[float | None, float | None, float | None]:
    """The pass mark, the margin and the least accuracy, each from 0 to 1."""
    mark, margin, floor = options.get("pass_mark"), options.get("margin"), options.get("min_accuracy")
    if mark is not None and not (isinstance(mark, int | float) and 0 < mark <= 1):
        raise ConfigError(f"pass_mark is a score above 0 and at most 1, not {mark!r}.")
    if margin is not None and not (is_amount(margin) and margin < 1):
        raise ConfigError(f"margin is a share of the cases, such as 0.01 for one point, not {margin!r}.")
    if floor is not None and not (is_amount(floor) and floor <= 1):
        raise ConfigError(f"min_accuracy is a share from 0 to 1, such as 0.9, not {floor!r}.")
    return mark, margin, floor


def entrants_of(session: Session, agents: dict[str, Agent]) -> list[Entrant]:
    """Agents that look alike may differ inside a live object, so their names keep their runs apart."""
    entrants = [session.enter(clean(name), agent) for name, agent in agents.items()]
    twins = Counter(entrant.key for entrant in entrants)
    return [replace(one, key=f"{one.key} {one.name}") if twins[one.key] > 1 else one for one in entrants]


async def _grid(session: Session, tallies: Sequence[Tally], order: Sequence[int]) -> None:
    """Case by case, so that a comparison which is cut short is still paired."""
    by_name = {tally.entrant.name: tally for tally in tallies}
    jobs = (
        Job(tally.entrant, case, trial) for case in order for trial in range(tallies[0].trials) for tally in tallies
    )
    await session.perform(jobs, lambda job, outcome: by_name[job.entrant.name].add(job, outcome))


async def _race(
    session: Session, tallies: Sequence[Tally], order: Sequence[int], margin: float, tasks: Tasks | None
) -> None:
    field = {tally.entrant.name: tally for tally in tallies}
    for part in racing.rounds(len(order)):
        await _grid(session, list(field.values()), order[part])
        if session.stopped or part.stop == len(order):
            return
        for name in racing.beaten({name: tally.shares() for name, tally in field.items()}, len(tallies), margin, tasks):
            field.pop(name).dropped_after = part.stop
        to_come = (len(order) - part.stop) * tallies[0].trials * len(field)
        session.total = session.done + (to_come if len(field) > 1 else 0)
        session.announce(f"Racing, {len(field)} left")
        if len(field) == 1:
            return
