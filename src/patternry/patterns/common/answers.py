"""The answer in a reply that also shows its working, and when two are the same. Everything here takes linear time."""

from __future__ import annotations

import re
import unicodedata
from contextlib import suppress
from fractions import Fraction

import msgspec

from patternry.core.parsing.replies import without_thinking
from patternry.patterns.common.numbers import numbers_in, opening_words, sole_number, spelling

_MARKER = re.compile(
    r"^####(?=[ \t]*[^\sA-Za-z]|[ \t]*\w+[ \t]*\Z)|(?P<box>\\boxed\{)|^[ \t*#>_-]{0,8}A[*_]{0,2}:"
    r"|\b(?:answer|final result)[\"*_ ]{0,4}(?:(?P<prose>is\b)[ *]{0,3}:?|[:=])",
    re.IGNORECASE | re.MULTILINE,
)
_AMOUNT = re.compile(r"(-?)\$?(\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.(\d+))?")
_FORMULA = re.compile(r"\\sqrt|\\pi\b|[√π]|\bsqrt\(|[\d)}]\^[{(]?-?\d")
_WORD = re.compile(r"\\(?:text|mathrm|mbox)|(?<![\\a-zA-Z])(?!sqrt|pi\b)[a-zA-Z]{2}")
_WORKED_ANSWER = {"answer", "reasoning", "reason", "rationale", "explanation", "thought", "thoughts", "working"}
_WRAPPING = " \"'`*_.!$“”‘’"


def stated_answer(text: str) -> str | None:
    """The paragraph after the last `Answer:`, `A:`, `####` or "the answer is", or what is in `\\boxed{}`."""
    text = without_thinking(text).strip()
    markers = list(_MARKER.finditer(text))
    if any(marker["box"] for marker in markers):  # "the answer is" after a box only comments on it
        markers = [marker for marker in markers if not marker["prose"]]
    if not markers:
        return None
    rest = text[markers[-1].end() :]
    if markers[-1]["box"]:
        return _braced(rest)
    rest = rest.lstrip("*_: \t\r\n")
    return (rest if "```" in rest else re.split(r"\n[ \t\r]*\n", rest, maxsplit=1)[0]) or None


def stated_line(text: str) -> str | None:
    return (stated_answer(text) or "").partition("\n")[0] or None


def _braced(text: str) -> str:
    depth = 1
    for brace in re.finditer("[{}]", text):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return text[: brace.start()]
    return text


def _result(text: str) -> str:
    """Of a sum that is written out, what follows the last equals sign."""
    return re.split("[=≈]|\\\\approx", text)[-1].lstrip(_WRAPPING.replace(".", "")).rstrip(f"{_WRAPPING},\r")


def final_formula(text: str) -> str | None:
    """The answer, if it has a root, a power or pi. No single number in it is then its value."""
    stated = stated_line(text)
    formula, *words = _WORD.split(_result(stated or without_thinking(text).strip()), maxsplit=1)
    return formula.strip(" $,") if _FORMULA.search(formula) and (stated or not words) else None


def final_number(text: str) -> Fraction | None:
    """The stated answer's first number, else the last in the text. Words count only where they open the answer."""
    whole, stated = without_thinking(text).strip(), _result(stated_line(text) or "")
    if numbers := numbers_in(stated):
        return numbers[0]
    if (spelt := opening_words(stated)) is not None:
        return spelt
    if numbers := numbers_in(whole):
        return numbers[-1]
    return opening_words(_result(re.split(r"\b(?:is|are|was|were|has|have) ", whole)[-1]))


def plain_form(text: str) -> str:
    """`text` without regard to letter case, spacing, quotes, emphasis, a full stop, or how an amount is written."""
    text = " ".join(unicodedata.normalize("NFC", text).replace("−", "-").replace("\\$", "$").casefold().split())
    text = text.rstrip(_WRAPPING).lstrip(_WRAPPING.replace(".", "")) or text
    amount = _AMOUNT.match(text)
    if amount and text[amount.end() : amount.end() + 1] in ("", " ", "%"):
        digits = f"{amount[1]}{amount[2].replace(',', '') or 0}.{(amount[3] or '').rstrip('0')}".rstrip(".")
        return digits + text[amount.end() :].removesuffix(" dollars")
    return text.removeprefix("(").removesuffix(")") if re.fullmatch(r"\(?\w\)", text) else text


def by_answer(text: str) -> str:
    bare = text.strip().removeprefix("```json").removesuffix("```").strip()
    if bare.startswith(("{", "[")):
        with suppress(msgspec.DecodeError, RecursionError):
            value = msgspec.json.decode(bare)
            is_worked = isinstance(value, dict) and "answer" in value and value.keys() <= _WORKED_ANSWER
            value = value["answer"] if is_worked else value
            return _plain_answer(value) if isinstance(value, str) else _plain_json(value)
    return _plain_answer(text)


def _plain_json(value: object) -> str:
    text = msgspec.json.encode(value, order="sorted").decode()
    return text if isinstance(value, dict | list) else _plain_answer(text)


def _plain_answer(text: str) -> str:
    answer = plain_form(stated_answer(text) or text)
    is_code = re.match(r"0\d", answer)  # 007 is not 7
    return answer if is_code or (number := sole_number(answer)) is None else spelling(number)


def by_number(text: str) -> str | None:
    if formula := final_formula(text):
        return "".join(formula.split())
    return None if (number := final_number(text)) is None else spelling(number)


NORMALISERS = {"answer": by_answer, "number": by_number}
