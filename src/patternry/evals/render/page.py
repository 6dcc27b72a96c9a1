"""A report as one HTML page, with no script and no request."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from html import escape

from patternry.core.base.json_data import as_text
from patternry.evals.findings import Candidate, Findings, ScoredRun
from patternry.evals.outcomes import TraceStep
from patternry.evals.render.markup import document, section, table
from patternry.evals.render.plot import cost_plot, range_bar
from patternry.evals.render.text import (
    ROUGH_GUIDE,
    change_rows,
    finding,
    is_graded,
    ranked,
    reliability_table,
    scorer_rows,
    standing,
    subtitle,
)
from patternry.evals.render.words import count, dollars, duration, gap_span, percent, points, span

Tones = Mapping[str, str]

_MOST_CHANGES = 2000
_METHOD = (
    "Accuracy intervals are Wilson's, with the case as the unit. Differences are paired by case (Bonett and Price), "
    "and widened with the number of candidates, so that luck makes the truly best look measurably worse at most one "
    "time in twenty (Bonferroni)."
)


def page(report: Findings) -> str:
    rows = ranked(report)
    tones = {row.name: "tied" if row.name in (report.best, *report.tied) else "worse" for row in rows}
    tones |= {report.recommended: "chosen"} if report.recommended else {}
    models = {row.model for row in rows}
    about = " · ".join([subtitle(report), *(models if len(models) == 1 else ())])
    sections = [
        _verdict(report),
        _checks(report),
        _candidates(report, rows, tones, show_models=len(models) > 1),
        _scorers(report, rows),
        _plot(report, [row for row in rows if row.runs], tones),
        _differences(report, tones),
        _reliability(report, rows),
        _failures(report, rows),
    ]
    return document("Patternry comparison", report.title, about, "".join(sections), _METHOD)


def _verdict(report: Findings) -> str:
    notes = "".join(f"<li>{escape(note)}</li>" for note in report.notes)
    notes = notes and f'<ul class="notes{" provisional" if report.status == "limit" else ""}">{notes}</ul>'
    if report.recommended is None:
        return f'<div class="card verdict"><div><h2>No winner</h2><p>{escape(report.verdict)}</p></div></div>{notes}'
    row = report[report.recommended]
    cost = dollars(row.cost * 1000) if report.cost_unit == "usd" else f"{row.cost:,.0f}"
    figures = [
        ("Accuracy", percent(row.accuracy), span(row.interval)),
        ("Cost", cost, "per 1,000 runs" if report.cost_unit == "usd" else "tokens a run"),
        ("Latency", duration(row.median_seconds), "median"),
    ]
    listed = "".join(f"<div><dt>{a}</dt><dd>{b}<small>{c}</small></dd></div>" for a, b, c in figures)
    label = "Recommended" if report.status == "done" else "Recommended so far"
    return (
        f'<div class="card verdict chosen"><div><p class="label">{label}'
        f"</p><h2>{escape(row.name)}</h2><p>{escape(report.verdict.removeprefix(f'Use {row.name}. '))}</p></div>"
        f"<dl>{listed}</dl></div>{notes}"
    )


def _candidates(report: Findings, rows: Sequence[Candidate], tones: Tones, *, show_models: bool) -> str:
    def cells(row: Candidate) -> list[str]:
        remarks = [row.model] if show_models and row.model not in row.name else []
        remarks += [f"dropped after {count(row.dropped_after, 'case')}"] if row.dropped_after else []
        name = escape(row.name) + "".join(f"<small>{escape(remark)}</small>" for remark in remarks)
        if not row.runs:
            return [name, "not run", *[""] * 9]
        return [
            name,
            f"<b>{percent(row.accuracy)}</b>",
            range_bar(row.accuracy, row.interval),
            span(row.interval),
            f"{row.correct:,}/{row.runs:,}",
            f"{row.mean_score:.3f}" if is_graded(report) else "",
            f'<span class="bad">{row.failed:,}</span>' if row.failed else "",
            dollars(row.cost * 1000) if report.cost_unit == "usd" else "",
            f"{row.tokens / row.runs:,.0f}",
            f"{row.model_calls / row.runs:.1f}",
            f"{duration(row.median_seconds)} <small>/ {duration(row.p95_seconds)}</small>",
        ]

    header = ["Candidate", "Accuracy", "", "95% interval", "Right", "Score", "Failed", "Per 1,000", "Tokens", "Calls"]
    money = ", and money per 1,000 runs" if report.cost_unit == "usd" else ""
    lede = f"Tokens and model calls are per run{money}. A failed run counts as wrong, unless a provider failed it."
    return section("Candidates", lede, table([*header, "Median / p95"], ((tones[r.name], cells(r)) for r in rows)))


def _scorers(report: Findings, rows: Sequence[Candidate]) -> str:
    if not report.scorers:
        return ""
    cells = (("", [*map(escape, row)]) for row in scorer_rows(report, rows))
    lede = "The share of runs that each scorer passed. A run is right if they all pass it."
    return section("Scorers", lede, table(["Candidate", *map(escape, report.scorers)], cells))


def _checks(report: Findings) -> str:
    if not report.checks:
        return ""
    words = [(standing(report, check)[0], check) for check in report.checks]
    verdicts = [(word if check.passed else f'<span class="bad">{word}</span>', check) for word, check in words]
    items = "".join(f"<li><b>{word}</b>: {escape(check.text)}</li>" for word, check in verdicts)
    listed = f'<ul class="notes">{items}</ul>'
    if not report.changed:
        return listed
    cells = (("", [*map(escape, row)]) for row in change_rows(report, _MOST_CHANGES))
    lede = f"{count(len(report.changed), 'result')} changed since the baseline. Losses come first."
    return listed + section("Changed cases", lede, table(["Candidate", "Case", "Was", "Now", "Task"], cells))


def _plot(report: Findings, rows: Sequence[Candidate], tones: Tones) -> str:
    if not rows:
        return ""
    meanings = {"chosen": "recommended", "tied": "not measurably worse than the best", "worse": "measurably worse"}
    used = {tones[row.name] for row in rows} if report.best else set()
    legend = "".join(f'<li class="{tone}">{meaning}</li>' for tone, meaning in meanings.items() if tone in used)
    legend += '<li class="line">frontier</li>' if report.best else ""
    lede = "Up and to the left is better. The frontier is the highest accuracy that each cost has bought."
    drawing = cost_plot(rows, tones, report.cost_unit)
    return section("Accuracy against cost", lede, f'{drawing}<ul class="legend">{legend}</ul>')


def _differences(report: Findings, tones: Tones) -> str:
    if not report.differences:
        return ""
    reach = max(abs(end) for gap in report.differences for end in gap.interval)
    rows = [
        (
            tones[gap.candidate],
            [
                escape(gap.candidate),
                f"<b>{points(gap.difference)}</b>",
                range_bar(gap.difference, gap.interval, reach=reach),
                gap_span(gap.interval),
                f"{gap.wins:,}",
                f"{gap.losses:,}",
                f'<span class="tag">{finding(gap.measurable, gap.difference)}</span>',
            ],
        )
        for gap in sorted(report.differences, key=lambda gap: -gap.difference)
    ]
    lede = (
        f"Each candidate against {report.best}, the most accurate, on the same cases. "
        "Where an interval crosses the line at zero, the data cannot tell the two apart."
    )
    header = ["Candidate", "Points", "", "95% interval", "Cases won", "Lost", "Finding"]
    return section("Paired differences", lede, table(header, rows))


def _reliability(report: Findings, rows: Sequence[Candidate]) -> str:
    header, cells = reliability_table(rows)
    if not cells:
        return ""
    header = ["Candidate", f"Cases right {report.trials} times of {report.trials}", "Steps", *header[3:]]
    return section("Reliability", ROUGH_GUIDE, table(header, (("", [*map(escape, row)]) for row in cells)))


def _failures(report: Findings, rows: Sequence[Candidate]) -> str:
    groups = []
    for row in rows:
        if wrong := row.runs - row.correct:
            shown = [run for run in report.failures if run.candidate == row.name]
            more = f'<p class="more">{wrong - len(shown):,} more are in runs.jsonl.</p>' if wrong > len(shown) else ""
            failed = f'<span class="bad">{row.failed:,} of them failed to answer</span>' if row.failed else ""
            groups.append(
                f"<details><summary><b>{escape(row.name)}</b><small>{wrong:,} wrong of {row.runs:,}</small>{failed}"
                f"</summary>{''.join(_failure(run, report.trials) for run in shown)}{more}</details>"
            )
    lede = "Open one to see its task, its answer and each step that led there."
    return section("Failures", lede, "".join(groups)) if groups else ""


def _failure(run: ScoredRun, trials: int) -> str:
    ending = "" if run.status == "done" else f"{run.status}: {run.reason}"
    expected = "" if run.expected is None else as_text(run.expected)[:4000]
    facts = {"Task": run.task, "Expected": expected, "Answer": run.answer, "Scorer": run.feedback, "Ending": ending}
    body = "".join(f"<dt>{name}</dt><dd><pre>{escape(text)}</pre></dd>" for name, text in facts.items() if text)
    if run.trace:
        body += f'<dt>Trace</dt><dd><ol class="trace">{"".join(map(_step, run.trace))}</ol></dd>'
    name = f"{run.case} · {run.trial}" if trials > 1 else run.case
    gist = (run.answer and run.feedback) or ending or run.answer
    return (
        f'<details class="failure"><summary><small>{escape(name)}</small><span>{escape(run.task[:200])}</span>'
        f'<span class="bad">{escape(gist[:120])}</span></summary><dl>{body}</dl></details>\n'
    )


def _step(step: TraceStep) -> str:
    state = "" if step.state == "done" else f' <span class="bad">{escape(step.state)}</span>'
    texts = "".join(
        f'<pre class="{side}">{escape(text)}</pre>' for side, text in (("in", step.input), ("out", step.output)) if text
    )
    title = f"<small>{escape(step.kind)}</small> <b>{escape(step.name)}</b>{state}"
    return f'<li style="--depth:{min(step.depth, 8)}">{title}{texts}</li>\n'
