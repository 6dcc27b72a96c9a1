"""The structured answers of a desk's helpers, and how code settles figures on which they differ."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Annotated, Any

import msgspec

from patternry.core.agents.context import Context, retraces_first_edition
from patternry.core.base.json_data import as_text
from patternry.core.parsing.schemas import read_value
from patternry.core.types.messages import Task
from patternry.patterns.common.answers import plain_form
from patternry.patterns.common.checks import Check
from patternry.patterns.common.numbers import numbers_in

Settle = Sequence[str] | Callable[..., Any] | None

_MAX_FIGURES = 8
_NO_FIGURE = ("", "n/a", "null", "unknown")


class Report(msgspec.Struct, frozen=True):
    answer: str
    figures: dict[str, int | float | str | None] = {}


class _Figure(msgspec.Struct, frozen=True):
    name: str
    value: int | float | str | None


class _ListedReport(msgspec.Struct, frozen=True):
    answer: str
    figures: Annotated[list[_Figure], msgspec.Meta(max_length=_MAX_FIGURES)] = []


@lru_cache(maxsize=256)
def report_form(names: tuple[str, ...]) -> Any:
    """What a model is asked for. It has no open object, which a small model fills without end."""
    if not names:
        return _ListedReport
    slots = {f"figure_{place}": name for place, name in enumerate(names)}
    fields: list[Any] = [(slot, int | float | str | None, None) for slot in slots]
    figures = msgspec.defstruct("Figures", fields, rename=slots)
    return msgspec.defstruct("Report", [("answer", str), ("figures", figures, msgspec.field(default_factory=figures))])


class Conflict(msgspec.Struct, frozen=True):
    figure: str
    values: dict[str, Any]
    settled: Any


def read_report(ctx: Context, text: str) -> Report:
    """A function, or a helper that stopped short, may give plain text."""
    read = partial(read_value, text, first_edition=retraces_first_edition(ctx))
    with suppress(ValueError):
        return read(Report)  # type: ignore[no-any-return]
    with suppress(ValueError):
        listed = read(_ListedReport)
        return Report(listed.answer, {figure.name: figure.value for figure in listed.figures})
    return Report(text)


def _same(value: object) -> str:
    return plain_form(as_text(value))


async def settle_figures(
    ctx: Context, reports: Mapping[str, Report], rule: Settle
) -> tuple[dict[str, Any], list[Conflict]]:
    """Every figure with its one value, and the conflicts. Where the rule gives no value, `settled` is None."""
    claims: dict[str, dict[str, Any]] = {}
    for helper, report in reports.items():
        for name, value in report.figures.items():
            if value is not None and _same(value) not in _NO_FIGURE:
                claims.setdefault("_".join(name.casefold().replace("-", " ").split()), {})[helper] = value
    figures, conflicts = {}, []
    for name, values in claims.items():
        if len(set(map(_same, values.values()))) == 1:
            figures[name] = next(iter(values.values()))
            continue
        if callable(rule):
            figures[name] = await ctx.step(rule, name, values, name="settle")
        else:
            figures[name] = next((values[helper] for helper in rule or () if helper in values), None)
        conflicts.append(Conflict(name, values, figures[name]))
    return figures, conflicts


def keeps_to(figures: Mapping[str, Any], conflicts: Sequence[Conflict]) -> Check:
    """A rule that blocks a number which was overruled, unless it is also a settled figure or the user's own."""

    def settled_figures(answer: object, task: Task) -> str | None:
        allowed = numbers_in(
            " ".join([task.text, *(file.text for file in task.files), *map(as_text, figures.values())])
        )
        stated = set(numbers_in(as_text(answer))).difference(allowed)
        wrong = [c for c in conflicts if any(stated.intersection(numbers_in(as_text(v))) for v in c.values.values())]
        return " ".join(f"{c.figure} is {as_text(c.settled)}: give no other value for it." for c in wrong) or None

    return settled_figures
