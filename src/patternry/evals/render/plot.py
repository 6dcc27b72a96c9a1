"""The page's drawings, as inline SVG."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from html import escape
from typing import Protocol

from patternry.evals.render.words import dollars, percent, span

_WIDTHS = {"wide": 960, "narrow": 360}
_HEIGHT, _LEFT, _MARGIN, _TOP, _BOTTOM = 400, 60, 20, 14, 350
_ROOM_FOR_A_TICK = 60
_LETTER, _LINE, _LONGEST_NAME = 7.4, 16, 36

Box = tuple[float, float, float, float]


class Plotted(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def accuracy(self) -> float: ...
    @property
    def interval(self) -> tuple[float, float]: ...
    @property
    def cost(self) -> float: ...
    @property
    def frontier(self) -> bool: ...


def range_bar(value: float, interval: tuple[float, float], *, reach: float | None = None) -> str:
    """A dot in its interval: on a scale from 0 to 1, or from -`reach` to `reach`."""
    low, middle, high = (
        f"{100 * (at if reach is None else (at / reach + 1) / 2):.1f}%" for at in (interval[0], value, interval[1])
    )
    zero = "" if reach is None else '<line class="zero" x1="50%" x2="50%" y1="-12" y2="28"/>'
    return (
        f'<svg class="range{"" if reach is None else " wide"}" aria-hidden="true">'
        f'<line class="track" x2="100%" y1="8" y2="8"/>{zero}<line class="band" x1="{low}" x2="{high}" y1="8" y2="8"/>'
        f'<circle class="dot" cx="{middle}" cy="8" r="5"/></svg>'
    )


def _even_ticks(low: float, high: float) -> list[float]:
    rough = (high - low) / 6
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    return [n * step for n in range(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1)]


def _cost_axis(costs: Sequence[float], right: int) -> tuple[list[float], Callable[[float], float], bool]:
    """Ticks, the place of a cost, and whether the scale is logarithmic, as it is where costs differ tenfold."""
    low, high = min(costs), max(costs)
    if not (low > 0 and high / low >= 10):
        ticks = _even_ticks(0, high * 1.05 or 1)
        return ticks, lambda cost: _LEFT + (right - _LEFT) * cost / ticks[-1], False
    start, end = math.log10(low / 1.4), math.log10(high * 1.4)
    factors = (1, 2, 5) if end - start < 4 else (1,)
    ticks = [factor * 10.0**power for power in range(math.floor(start), math.ceil(end)) for factor in factors]
    ticks = [tick for tick in ticks if start <= math.log10(tick) <= end]
    return ticks, lambda cost: _LEFT + (right - _LEFT) * (math.log10(cost) - start) / (end - start), True


def cost_plot(rows: Sequence[Plotted], tones: Mapping[str, str], unit: str) -> str:
    """Drawn twice, since one that was shrunk to fit a phone could not be read. The styles show one."""
    return "".join(_plot(rows, tones, unit, size) for size in _WIDTHS)


def _plot(rows: Sequence[Plotted], tones: Mapping[str, str], unit: str, size: str) -> str:
    width = _WIDTHS[size]
    right = width - _MARGIN
    costs, x, is_log = _cost_axis([row.cost for row in rows], right)
    levels = _even_ticks(min(row.interval[0] for row in rows), max(row.interval[1] for row in rows))

    def y(share: float) -> float:
        return _BOTTOM - (_BOTTOM - _TOP) * (share - levels[0]) / (levels[-1] - levels[0])

    parts = []
    for level in levels:
        parts.append(f'<path class="grid" d="M{_LEFT} {y(level):.1f}H{right}"/>')
        parts.append(_text(_LEFT - 10, y(level) + 4, percent(level), "end"))
    for cost in costs[:: math.ceil(len(costs) * _ROOM_FOR_A_TICK / width)]:
        parts.append(f'<path class="grid" d="M{x(cost):.1f} {_BOTTOM}v5"/>')
        parts.append(_text(x(cost), _BOTTOM + 20, dollars(cost * 1000) if unit == "usd" else f"{cost:,.10g}"))
    caption = "Cost per 1,000 runs" if unit == "usd" else "Tokens per run"
    caption += ", on a logarithmic scale" if is_log else ""
    parts.append(_text((_LEFT + right) / 2, _HEIGHT - 6, caption))
    if corners := sorted((x(row.cost), y(row.accuracy)) for row in rows if row.frontier):
        stairs = "M{:.1f} {:.1f}".format(*corners[0]) + "".join(f"H{a:.1f}V{b:.1f}" for a, b in corners[1:])
        parts.append(f'<path class="under" d="{stairs}H{right}V{_BOTTOM}H{corners[0][0]:.1f}Z"/>')
        parts.append(f'<path class="frontier" d="{stairs}H{right}"/>')
    spots = [(x(row.cost), y(row.accuracy)) for row in rows]
    for row, (across, _) in zip(rows, spots, strict=True):
        low, high = map(y, row.interval)
        parts.append(f'<path class="band {tones[row.name]}" d="M{across:.1f} {low:.1f}V{high:.1f}"/>')
    parts += reversed(list(_points(rows, spots, tones, width)))  # the best on top
    label = "Each candidate's accuracy against its cost"
    frame = f'class="plot {size}" viewBox="0 0 {width} {_HEIGHT}" role="img" aria-label="{label}"'
    return f"<svg {frame}>{''.join(parts)}</svg>"


def _text(x: float, y: float, text: str, anchor: str = "middle", style: str = "tick") -> str:
    return f'<text class="{style}" x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'


def _points(
    rows: Sequence[Plotted], spots: Sequence[tuple[float, float]], tones: Mapping[str, str], width: int
) -> Iterator[str]:
    most = min(_LONGEST_NAME, int(((width - _LEFT) / 2 - 10) / _LETTER))  # it fits on one side of any dot
    taken: list[Box] = [(x - 7, y - 7, x + 7, y + 7) for x, y in spots]
    for row, (x, y) in zip(rows, spots, strict=True):
        name = row.name if len(row.name) <= most else f"{row.name[: most // 2 - 2]}…{row.name[-(most // 2) - 1 :]}"
        left, top, right, bottom = box = _free_box(x, y, len(name) * _LETTER, taken, width)
        taken.append(box)
        edge, middle = (left if left > x else right), (top + bottom) / 2
        leader = f'<path class="leader" d="M{x:.1f} {y:.1f}L{edge:.1f} {middle:.1f}"/>' if abs(middle - y) > 14 else ""
        yield (
            f'<g class="{tones[row.name]}"><title>{escape(row.name)}: {percent(row.accuracy)} ({span(row.interval)})'
            f'</title>{leader}<circle class="dot" cx="{x:.1f}" cy="{y:.1f}" r="6.5"/>'
            f"{_text(edge, middle + 4.5, name, 'start' if left > x else 'end', 'name')}</g>"
        )


def _free_box(x: float, y: float, width: float, taken: Sequence[Box], edge: int) -> Box:
    """The nearest place for a name that covers no dot and no other name."""
    boxes = [
        (left, middle - _LINE / 2, left + width, middle + _LINE / 2)
        for distance in range(11, _HEIGHT, _LINE + 1)
        for middle in (y - distance, y + distance)
        for left in (x + 9, x - 9 - width)
        if _LEFT <= left <= edge - width and _LINE / 2 <= middle <= _BOTTOM - _LINE / 2
    ]
    free = (a for a in boxes if not any(a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3] for b in taken))
    return next(free, boxes[0])
