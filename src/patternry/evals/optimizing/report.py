"""The result of `optimize`, for a terminal, a browser and a folder."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path

from patternry.agentfile.files import write_text
from patternry.core.base.errors import StoreError
from patternry.evals.optimizing.result import Point, Results
from patternry.evals.render import markup
from patternry.evals.render.plot import cost_plot, range_bar
from patternry.evals.render.saving import save_agent, set_aside
from patternry.evals.render.text import Line, paragraph, table
from patternry.evals.render.words import count, dollars, percent, span

AGENT_FILE, PAGE_FILE, DATA_FILE = "optimized.toml", "optimized.html", "optimized.json"

_FLATTERING = "On the search and validation cases. The frontier was picked from many, so its accuracies are flattering."


class Optimization(Results):
    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the agent file and the report. Earlier ones are kept, as optimized.1.toml and so on."""
        try:
            set_aside(Path(folder), (AGENT_FILE, PAGE_FILE, DATA_FILE))
            if self.chosen and self.status != "failed":
                save_agent(self.agent, Path(folder, AGENT_FILE), self.notes, self._prices)
            write_text(Path(folder, PAGE_FILE), self.to_html())
            write_text(Path(folder, DATA_FILE), json.dumps(self.to_dict(), indent=2))
        except OSError as error:
            raise StoreError(f"Cannot write the results to {os.fspath(folder)}: {error.strerror}.") from None

    def to_html(self) -> str:
        notes = "".join(f"<li>{escape(note)}</li>" for note in self.notes)
        sections = [
            f'<div class="card verdict{" chosen" if self.gain else ""}"><div><p>{escape(self.verdict)}</p></div></div>',
            notes and f'<ul class="notes">{notes}</ul>',
        ]
        if tested := _tested(self):
            lede = "Real runs, on cases that had no part in the choice."
            sections.append(markup.section("The test", lede, _html_table(self, tested)))
        if searched := _searched(self):
            drawing = cost_plot(searched, {point.name: _tone(self, point) for point in searched}, self.cost_unit)
            meanings = {"chosen": "chosen", "tied": "on the frontier", "worse": "other base candidates"}
            legend = "".join(f'<li class="{tone}">{meaning}</li>' for tone, meaning in meanings.items())
            sections.append(markup.section("The frontier", _FLATTERING, f'{drawing}<ul class="legend">{legend}</ul>'))
            sections.append(markup.section("Candidates", "Cheapest first.", _html_table(self, searched)))
        footer = "Accuracy intervals are Wilson's. The test's difference is paired by case (Bonett and Price)."
        return markup.document("Patternry optimisation", self.title, _subtitle(self), "".join(sections), footer)

    def __str__(self) -> str:
        return "\n".join(line for line, _ in optimization_lines(self))

    __repr__ = __str__


def optimization_lines(found: Results, width: int = 120) -> Iterator[Line]:
    yield f"{found.title} · {_subtitle(found)}", "bold"
    for title, shown in {"search and validation": _searched(found), "test": _tested(found)}.items():
        rows = [
            [
                f"{'*' if _tone(found, point) == 'chosen' else ' '} {point.name}",
                percent(point.accuracy),
                span(point.interval),
                _cost(found, point),
            ]
            for point in shown
        ]
        styles = ["green" if row[0].startswith("*") else "" for row in rows]
        yield from table([f"  {title}", "accuracy", "95% CI", _cost_heading(found)], rows, styles) if rows else ()
    if composed := [point for point in _searched(found) if point.description != point.name]:
        yield "", ""
    for point in composed:
        yield from ((f"  {line}", "dim") for line, _ in paragraph(f"{point.name}: {point.description}", "", width - 2))
    for name, text in found.prompts.items():
        yield from [("", ""), (f"  {name}:", "dim"), *((f"    {line}", "") for line in text.splitlines())]
    yield "", ""
    yield from paragraph(found.verdict, "bold", width)
    for note in found.notes:
        yield from paragraph(note, "dim" if found.status == "done" else "yellow", width)


def _subtitle(found: Results) -> str:
    sizes = ", ".join(f"{len(ids):,} {part}" for part, ids in found.split.items())
    tried = f"{count(len(found.candidates), 'base candidate')}, {count(found.compositions, 'composition')}"
    return f"goal: {found.goal} · {tried} · {sizes} cases"


def _searched(found: Results) -> list[Point]:
    points = [*found.frontier, *found.candidates, *([found.chosen] if found.chosen else [])]
    return sorted({point.name: point for point in points}.values(), key=lambda point: point.cost)


def _tested(found: Results) -> list[Point]:
    tested = (found.test.chosen, found.test.baseline) if found.test else ()
    return list({point.name: point for point in tested}.values())


def _tone(found: Results, point: Point) -> str:
    is_chosen = point.name in [one.name for one in (found.chosen, found.test and found.test.chosen) if one]
    return "chosen" if is_chosen else "tied" if point.frontier else "worse"


def _cost_heading(found: Results) -> str:
    return "per 1,000" if found.cost_unit == "usd" else "tokens/run"


def _cost(found: Results, point: Point) -> str:
    return dollars(point.cost * 1000) if found.cost_unit == "usd" else f"{point.cost:,.0f}"


def _html_table(found: Results, shown: Sequence[Point]) -> str:
    def cells(point: Point) -> list[str]:
        remark = "" if point.description == point.name else f"<small>{escape(point.description)}</small>"
        figures = f"<b>{percent(point.accuracy)}</b>", range_bar(point.accuracy, point.interval), span(point.interval)
        return [escape(point.name) + remark, *figures, _cost(found, point)]

    header = ["Agent", "Accuracy", "", "95% interval", _cost_heading(found).capitalize()]
    return markup.table(header, ((_tone(found, point), cells(point)) for point in shown))
