"""An earlier report's result on each of today's cases."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import msgspec

from patternry.core.base.errors import ConfigError
from patternry.core.base.text import decoded
from patternry.evals.data.cases import Case
from patternry.evals.data.files import read_bytes
from patternry.evals.findings import Findings, task_key

BaselineLike = Findings | str | os.PathLike[str]


@dataclass(frozen=True)
class Baseline:
    shares: dict[str, dict[int, float]]
    """For each candidate and each of today's cases that it met, the share of its trials that passed."""
    choice: str | None
    scorer: str


class _Result(msgspec.Struct):
    case: str
    task: str
    shares: dict[str, float]


class _Run(msgspec.Struct):
    candidate: str
    case: str
    task: str
    correct: bool


class _Row(msgspec.Struct):
    name: str
    cases: int
    runs: int
    correct: int


class _Saved(msgspec.Struct):
    candidates: list[_Row]
    failures: list[_Run]
    recommended: str | None
    scorer: str
    trials: int
    results: list[_Result] | None = None
    """The first release has none."""


def load_baseline(source: BaselineLike, cases: Sequence[Case], order: Sequence[int]) -> Baseline:
    """From a report, its report.json or its folder. `order` holds the cases that will run."""
    if isinstance(source, Findings):
        saved = msgspec.convert(source.to_dict(), _Saved)
        return _matched(saved, saved.results or (), cases, order)
    if not isinstance(source, str | os.PathLike):
        raise ConfigError(f"A baseline is a report, its report.json or its folder, not {source!r}.")
    path = Path(source).expanduser()
    path = path / "report.json" if path.is_dir() else path.with_suffix(".json") if path.suffix == ".html" else path
    try:
        saved = msgspec.json.decode(decoded(read_bytes(path), "replace"), type=_Saved)
        results = saved.results or _from_runs(saved, path) or _from_failures(saved, [cases[case] for case in order])
        return _matched(saved, results, cases, order)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ConfigError(f"The baseline {path} is not the report.json of a comparison: {error}.") from None
    except ConfigError as error:
        raise ConfigError(f"The baseline {path}: {error}") from None


def _from_runs(saved: _Saved, report: Path) -> list[_Result]:
    """Nothing, unless the runs.jsonl beside the report is that report's."""
    path = report.with_name(report.stem.replace("report", "runs", 1) + ".jsonl")
    marks: dict[tuple[str, str, str], list[bool]] = defaultdict(list)
    try:
        with path.open("rb") as lines:
            for run in (msgspec.json.decode(line, type=_Run) for line in lines if line.strip()):
                marks[run.candidate, run.case, task_key(run.task)].append(run.correct)
    except (OSError, msgspec.DecodeError):
        return []
    for row in saved.candidates:
        own = [mark for (name, _, _), trials in marks.items() if name == row.name for mark in trials]
        if (len(own), sum(own)) != (row.runs, row.correct):
            return []
    return [_Result(case, task, {name: fmean(trials)}) for (name, case, task), trials in marks.items()]


def _from_failures(saved: _Saved, cases: Sequence[Case]) -> Iterator[_Result]:
    """A report that lists every failure on these very cases shows that the rest were right."""
    wrong = Counter((run.candidate, run.case) for run in saved.failures)
    totals, starts = Counter(run.candidate for run in saved.failures), {case.id: case.text[:1000] for case in cases}
    is_whole = len(starts) == len(cases) and all(
        row.runs == len(cases) * saved.trials and totals[row.name] == row.runs - row.correct for row in saved.candidates
    )
    if not is_whole or any(starts.get(run.case) != run.task[:1000] for run in saved.failures):
        raise ConfigError("It does not tell how each of these cases went. Keep its runs.jsonl beside it.")
    for case in cases:
        shares = {row.name: (saved.trials - wrong[row.name, case.id]) / saved.trials for row in saved.candidates}
        yield _Result(case.id, task_key(case.text), shares)


def _matched(saved: _Saved, results: Iterable[_Result], cases: Sequence[Case], order: Sequence[int]) -> Baseline:
    """By task, so that rows may be added or moved. Only cases that have the same task need their ids."""
    places: dict[str, dict[str, int]] = defaultdict(dict)
    for index in order:
        places[task_key(cases[index].text)][cases[index].id] = index
    shares: dict[str, dict[int, float]] = defaultdict(dict)
    for result in results:
        by_id = places.get(result.task, {})
        if result.case in by_id:
            for name, share in result.shares.items():
                shares[name][by_id[result.case]] = share
        elif len(by_id) == 1:
            for name, share in result.shares.items():
                shares[name].setdefault(next(iter(by_id.values())), share)
    if not shares:
        raise ConfigError("It has no result for any of these cases.")
    choice = saved.recommended if len(shares) > 1 else next(iter(shares))
    return Baseline(dict(shares), choice if choice in shares else None, saved.scorer)
