"""When two answers are the same answer. Everything here takes linear time."""

from __future__ import annotations

import re
import unicodedata

import msgspec

_MARKER = re.compile(
    r"^[ \t>#*_-]{0,8}(?:(?:the )?(?:final )?answer|A)[*_ ]{0,3}:|^####|\b(?:final answer|the answer)(?: is\b:?|:)"
    r"|(?<=[.!?] )answer:",
    re.I | re.M,
)
_BOXED = re.compile(r"\\boxed\{((?:[^{}]|\{[^{}]{0,200}\}){1,200})\}")
_NUMBER = re.compile(r"(?<![\w.])(-?)\$?(\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.(\d+))?")
_WRAPPING = " \"'`*_.!$“”‘’"


def stated_answer(text: str) -> str:
    """What follows the last `Answer:`, `A:`, `####` or "the answer is", or is in `\\boxed{}`; else all of `text`."""
    if boxed := _BOXED.findall(text):
        return str(boxed[-1])
    markers = list(_MARKER.finditer(text))
    stated = text[markers[-1].end() :].lstrip(" \t\r\n*_") if markers else ""
    return (stated if "```" in stated else re.split(r"\n[ \t\r]*\n", stated, maxsplit=1)[0]) or text


def _canonical(number: re.Match[str]) -> str:
    sign, whole, fraction = number[1], number[2].replace(",", ""), (number[3] or "").rstrip("0")
    return f"{sign}{whole or 0}.{fraction}".rstrip(".")


def numbers_in(text: str) -> list[str]:
    """Each number in one spelling: `$1,200.50` is `1200.5`."""
    return [_canonical(number) for number in _NUMBER.finditer(text.replace("−", "-"))]


def plain_form(text: str) -> str:
    """`text` without regard to letter case, spacing, quotes, emphasis, a full stop, or how a number is written."""
    text = " ".join(unicodedata.normalize("NFC", text).replace("−", "-").replace("\\$", "$").casefold().split())
    text = text.rstrip(_WRAPPING).lstrip(_WRAPPING.replace(".", "")) or text
    number = _NUMBER.match(text)
    if number and text[number.end() : number.end() + 1] in ("", " ", "%"):
        return _canonical(number) + text[number.end() :].removesuffix(" dollars")
    return text.removeprefix("(").removesuffix(")") if re.fullmatch(r"\(?\w\)", text) else text


def by_answer(text: str) -> str:
    if text.lstrip().startswith(("{", "[")):
        try:
            return msgspec.json.encode(msgspec.json.decode(text), order="sorted").decode()
        except (msgspec.DecodeError, RecursionError):
            pass
    return plain_form(stated_answer(text))


def by_number(text: str) -> str | None:
    """The first number of the stated answer, else the last in the text."""
    stated = stated_answer(text)
    numbers = numbers_in(stated)
    return numbers[-1 if stated is text else 0] if numbers else None


NORMALISERS = {"answer": by_answer, "number": by_number}
