"""CSV in which no cell can become a formula."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable, Iterator

import msgspec

from patternry.core.base.json_data import as_text
from patternry.evals.findings import Findings, ScoredRun

# After a semicolon or a tab too: in many countries a spreadsheet splits there, whatever the quotes say.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[ \"\xa0\x00-\x08]{0,200}[=+\-@＝＋－＠])")
_NUMBER = re.compile(r"-\d{1,40}(?:\.\d{1,40})?")


def _cell(value: object) -> object:
    if value is None or isinstance(value, int | float):
        return value
    text = as_text(value).replace("\0", "").strip()
    return text if _NUMBER.fullmatch(text) else _FORMULA.sub(r"\1'", text)


def csv_line(cells: Iterable[object]) -> str:
    text = io.StringIO()
    csv.writer(text).writerow(map(_cell, cells))
    return text.getvalue()


def candidate_lines(report: Findings) -> Iterator[str]:
    for number, candidate in enumerate(report.candidates):
        row = msgspec.structs.asdict(candidate)
        low, high = row.pop("interval")
        reliability, outages, scores = row.pop("reliability"), row.pop("outages"), row.pop("scores")
        row |= {"accuracy_low": low, "accuracy_high": high, "recommended": candidate.name == report.recommended}
        row |= {name: getattr(reliability, name, None) for name in ("pass_every_time", "step_success")}
        row |= {"outages": outages}
        row |= {f"accuracy_{name}": getattr(scores.get(name), "accuracy", None) for name in report.scorers}
        if number == 0:
            yield csv_line(row)
        yield csv_line(row.values())


def run_lines(report: Findings) -> Iterator[str]:
    names = [name for name in ScoredRun.__struct_fields__ if name not in ("trace", "scores")]
    scorers = report.scorers
    yield csv_line([*names, *(f"score_{name}" for name in scorers)])
    for run in report.runs():
        yield csv_line([*(getattr(run, name) for name in names), *map(run.scores.get, scorers)])
