"""Numbers as every form of the report spells them."""

from __future__ import annotations

from collections.abc import Sequence


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else "".join(names)


def percent(share: float) -> str:
    return f"{share * 100:.1f}".removesuffix(".0") + "%"


def points(share: float, *, signed: bool = True) -> str:
    text = f"{share * 100:+.1f}".removesuffix(".0").replace("-", "−")
    return text if signed and text[1:] != "0" else text[1:]


def span(interval: tuple[float, float]) -> str:
    return f"{interval[0] * 100:.0f}–{interval[1] * 100:.0f}%"


def gap_span(interval: tuple[float, float]) -> str:
    return f"{points(interval[0])} to {points(interval[1])}"


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    if amount == 0 or amount >= 0.1:
        return f"${amount:,.2f}".removesuffix(".00")
    places = 1 - int(f"{amount:e}".partition("e")[2])  # two significant digits
    return f"${amount:.{places}f}".removesuffix("0")


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.{int(seconds < 0.01)}f} ms" if seconds < 1 else f"{seconds:.1f} s"
