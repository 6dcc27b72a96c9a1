"""Reports as lines for a terminal, each with the name of a style."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence

from patternry.evals.findings import Candidate, Check, Findings
from patternry.evals.render.words import count, dollars, duration, gap_span, percent, points, span

Line = tuple[str, str]

ROUGH_GUIDE = (
    "p is the success rate per model call that would explain these runs. Its powers are a rough guide only: "
    "real steps differ in difficulty, fail together, and can repair one another."
)
_BAR = 21
_MOST_REASONS = 5
_MOST_CHANGES = 100


def ranked(report: Findings) -> list[Candidate]:
    return sorted(report.candidates, key=lambda row: (row.dropped_after is not None, -row.accuracy, row.cost))


def subtitle(report: Findings) -> str:
    parts = [count(report.cases, "case"), count(len(report.candidates), "candidate"), f"scored by {report.scorer}"]
    return " · ".join([*parts, count(report.trials, "trial")] if report.trials > 1 else parts)


def is_graded(report: Findings) -> bool:
    return any(abs(row.mean_score * row.runs - row.correct) > 1e-6 for row in report.candidates)


def paragraph(text: str, style: str, width: int) -> Iterator[Line]:
    for line in textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False):
        yield line, style


def table(header: Sequence[str], rows: Sequence[Sequence[str]], styles: Sequence[str] = ()) -> Iterator[Line]:
    """Numbers to the right. A column with nothing in it is left out."""
    cells = [[" ".join(cell.split("\n")) for cell in row] for row in (header, *rows)]
    widths = {at: max(map(len, column)) for at, column in enumerate(zip(*cells, strict=True)) if any(column[1:])}
    yield "", ""
    for row, style in zip(cells, ["dim", *(styles or [""] * len(rows))], strict=True):
        padded = [row[at].rjust(size) if at and header[at] else row[at].ljust(size) for at, size in widths.items()]
        yield "  ".join(padded).rstrip(), style


def report_lines(report: Findings, width: int = 120) -> Iterator[Line]:
    yield f"{report.title} · {subtitle(report)}", "bold"
    rows = ranked(report)
    header = [
        "  candidate",
        "right",
        "accuracy",
        "95% CI",
        "",
        "score",
        "per 1,000",
        "tokens/run",
        "median",
        "failed",
        "",
    ]
    styles = ["green" if row.name == report.recommended else "" for row in rows]
    yield from table(header, [_cells(report, row, width) for row in rows], styles)
    if gaps := sorted(report.differences, key=lambda gap: -gap.difference):
        cells = [
            [f"  {gap.candidate}", points(gap.difference), gap_span(gap.interval), f"{gap.wins:,}", f"{gap.losses:,}"]
            for gap in gaps
        ]
        cells = [[*row, finding(gap.measurable, gap.difference)] for row, gap in zip(cells, gaps, strict=True)]
        yield from table([f"  against {report.best}", "points", "95% CI", "won", "lost", ""], cells)
    if report.scorers:
        yield from _indented(["right by scorer", *report.scorers], scorer_rows(report, rows))
    yield from _reliability(rows, width)
    yield from _errors(report, width)
    yield "", ""
    yield from paragraph(report.verdict, "bold", width)
    for note in report.notes:
        yield from paragraph(note, "dim" if report.status == "done" else "yellow", width)
    yield from check_lines(report, width)


def _indented(header: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[Line]:
    header, *rows = [[f"  {row[0]}", *row[1:]] for row in (header, *rows)]
    return table(header, rows)


def scorer_rows(report: Findings, rows: Sequence[Candidate]) -> list[list[str]]:
    return [[row.name, *(percent(row.scores[name].accuracy) for name in report.scorers)] for row in rows if row.scores]


def change_rows(report: Findings, most: int) -> list[list[str]]:
    def spelt(share: float) -> str:
        return {0.0: "wrong", 1.0: "right"}.get(share) or percent(share)

    changes = sorted(report.changed, key=lambda change: change.after - change.before)[:most]
    return [[c.candidate, c.case, spelt(c.before), spelt(c.after), " ".join(c.task.split())] for c in changes]


def check_lines(report: Findings, width: int) -> Iterator[Line]:
    if report.changed:
        cells = [[*row[:-1], row[-1][: width // 2]] for row in change_rows(report, _MOST_CHANGES)]
        yield from _indented(["changed", "case", "was", "now", ""], cells)
        if more := len(report.changed) - len(cells):
            yield f"  {more:,} more are in report.json.", "dim"
    if report.checks:
        yield "", ""
    for check in report.checks:
        word, style = standing(report, check)
        yield from paragraph(f"{word}: {check.text}", style, width)


def standing(report: Findings, check: Check) -> Line:
    if report.status != "done":
        return "Undecided", "yellow"
    return ("Passed", "green") if check.passed else ("Failed", "red")


def finding(measurable: bool, difference: float) -> str:
    return ("measurably worse" if difference < 0 else "measurably better") if measurable else "cannot tell"


def _cells(report: Findings, row: Candidate, width: int) -> list[str]:
    name = f"{'*' if row.name == report.recommended else ' '} {row.name}"
    if not row.runs:
        return [name, "0/0", *[""] * 9]
    has_room = width >= 100 + max(len(row.name) for row in report.candidates)
    return [
        name,
        f"{row.correct:,}/{row.runs:,}",
        percent(row.accuracy),
        span(row.interval),
        _bar(row) if has_room else "",
        f"{row.mean_score:.3f}" if is_graded(report) else "",
        dollars(row.cost * 1000) if report.cost_unit == "usd" else "",
        f"{row.tokens / row.runs:,.0f}",
        duration(row.median_seconds),
        f"{row.failed:,}" if row.failed else "",
        "" if row.dropped_after is None else "dropped",
    ]


def _bar(row: Candidate) -> str:
    low, middle, high = (round(share * (_BAR - 1)) for share in (row.interval[0], row.accuracy, row.interval[1]))
    return "".join("●" if at == middle else "━" if low <= at <= high else "·" for at in range(_BAR))


def reliability_table(rows: Sequence[Candidate]) -> tuple[list[str], list[list[str]]]:
    known = [(row.name, row.reliability) for row in rows if row.reliability]
    longer = [f"{steps} steps" for _, found in known[:1] for steps in found.predicted]
    cells = [
        [name, percent(found.pass_every_time), f"{found.steps:.1f}", f"{found.step_success:.3f}"]
        + [percent(share) for share in found.predicted.values()]
        for name, found in known
    ]
    return ["reliability", "pass every time", "steps", "p", *longer], cells


def _reliability(rows: Sequence[Candidate], width: int) -> Iterator[Line]:
    header, cells = reliability_table(rows)
    if cells:
        yield from _indented(header, cells)
        yield from ((f"  {line}", style) for line, style in paragraph(ROUGH_GUIDE, "dim", width - 2))


def _errors(report: Findings, width: int) -> Iterator[Line]:
    failed = [run for run in report.failures if run.status != "done" and not (run.status == "limit" and run.answer)]
    reasons = Counter((run.candidate, " ".join((run.reason or run.status)[:1000].split())) for run in failed)
    if reasons:
        yield "", ""
    for (name, reason), times in reasons.most_common(_MOST_REASONS):
        line = f"  {name} failed{f' ×{times}' if times > 1 else ''}: {reason}"
        yield (line if len(line) <= 2 * width else f"{line[: 2 * width - 1]}…"), "red"
