"""Finds the answer in a reply that also shows its working. Every reader takes linear time."""

from __future__ import annotations

import re
import string
import unicodedata
from fractions import Fraction

from patternry.core.parsing.replies import without_thinking

_MARKER = re.compile(
    r"^####(?=[ \t]*[^\sA-Za-z])|\\boxed\{|^[ \t*#>]{0,8}A:"
    r"|\b(?:answer|final result)[\"*_ ]{0,4}(?:is\b[ *]{0,3}:?|[:=])",
    re.IGNORECASE | re.MULTILINE,
)
_NUMBER = re.compile(
    r"(?P<sign>(?<![\w)%])-[$€£]?)?(?<![\d.])(?<![A-Za-z_^])"
    r"(?P<digits>\d{1,3}(?:[,'’\xa0\u202f]\d{3}){1,12}(?!\d)(?:\.\d{1,40})?|\d{1,200}(?:\.\d{1,40})?|\.\d{1,40})"
    r"(?P<exponent>[eE][-+]?\d{1,3}(?!\d))?(?:/(?P<divisor>[1-9]\d{0,30})(?![\d/]))?"
)
_FRACTION = re.compile(r"\\[dt]?frac\{(-?\d{1,30})\}\{(\d{1,30})\}")
HALF_WIDTH = {ord(wide): narrow for wide, narrow in zip("０１２３４５６７８９．－", "0123456789.-", strict=True)}
_WRAPPING = "\"'`*_.!,;:“”‘’。 \t\n"


def marked_answer(text: str) -> str | None:
    """The line after the last `####`, `Answer:`, `the answer is` or `\\boxed{`."""
    text = without_thinking(text)
    markers = list(_MARKER.finditer(text))
    if not markers:
        return None
    rest = text[markers[-1].end() :]
    if markers[-1][0].endswith("{"):
        return _braced(rest)
    return rest.lstrip("*_: \t\n").partition("\n")[0] or None


def _braced(text: str) -> str:
    depth = 1
    for brace in re.finditer("[{}]", text):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return text[: brace.start()]
    return text


def numbers_in(text: str) -> list[Fraction]:
    text = _FRACTION.sub(r"\1/\2", text.translate(HALF_WIDTH)).replace("−", "-").replace("{,}", ",").replace("\\$", "$")
    return [_value(match) for match in _NUMBER.finditer(text)]


def _value(match: re.Match[str]) -> Fraction:
    value = Fraction(re.sub(r"[^\d.]", "", match["digits"]) + (match["exponent"] or "")) / int(match["divisor"] or 1)
    return -value if match["sign"] else value


def final_number(text: str) -> Fraction | None:
    """The marked answer's number (its result, if it is a sum), else the last number in the text."""
    marked = numbers_in((marked_answer(text) or "").rpartition("=")[2])
    return marked[0] if marked else next(reversed(numbers_in(without_thinking(text))), None)


def normal(text: str) -> str:
    """Without letter case, extra spaces, and the quotes, emphasis or full stop around it."""
    folded = " ".join(unicodedata.normalize("NFKC", text).replace("’", "'").casefold().split())
    bare = folded.strip(_WRAPPING)
    return f".{bare}" if bare[:1].isdigit() and folded.lstrip(_WRAPPING.replace(".", ""))[0] == "." else bare or folded


def words(text: str) -> list[str]:
    """As SQuAD and HotpotQA count them: without punctuation and articles."""
    bare = normal(text).translate(str.maketrans("", "", string.punctuation)).split()
    return [word for word in bare if word not in ("a", "an", "the")] or bare


def has_phrase(text: str, phrase: str) -> bool:
    """Whether `phrase` is in `text`, and not as part of a longer word or number."""
    before = r"(?<![a-z0-9])(?<!\d[.,])" if phrase[:1].isalnum() else ""
    after = r"(?![a-z0-9]|[.,]\d)" if phrase[-1:].isalnum() else ""
    return bool(re.search(before + re.escape(phrase) + after, text))
