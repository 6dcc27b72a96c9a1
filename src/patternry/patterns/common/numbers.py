"""The numbers in a text, however they are written. Everything here takes linear time."""

from __future__ import annotations

import re
import unicodedata
from decimal import Context, Decimal
from fractions import Fraction

HALF_WIDTH = {ord(wide): narrow for wide, narrow in zip("０１２３４５６７８９．－−", "0123456789.--", strict=True)}
SCALES = {"hundred": 10**2, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}

_UNITS = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = {word: value for value, word in enumerate(f"{_UNITS} seventeen eighteen nineteen".split())}
_WORDS |= {word: 10 * value for value, word in enumerate(_TENS.split(), 2)}
_SCALE = "|".join(SCALES)
_SMALL = rf"(?:(?:{_TENS.replace(' ', '|')})[ -])?(?:{'|'.join(_WORDS)})\b"
_SPELT = re.compile(rf"(minus |negative )?({_SMALL}(?:(?: (?:{_SCALE})\b){{1,2}}(?:,? (?:and )?{_SMALL})?){{0,8}})")
_GOES_ON = re.compile(
    rf"[ -](?:{_SMALL}|(?:and|or|to|of|out|point|over|dozen|half|halves|thirds?|quarters?|[a-z]{{2,9}}ths?)\b)"
)
_NUMBER = re.compile(
    r"(?P<sign>(?<![\w)%])-[$€£]?)?(?<![\d.])(?<![A-Za-z_^])"
    r"(?P<digits>\d{1,3}(?:[,'’\xa0\u202f]\d{3}){1,12}(?!\d)(?:\.\d{1,40})?|\d{1,200}(?:\.\d{1,40})?|\.\d{1,40})"
    r"(?P<exponent>[eE][-+]?\d{1,3}(?!\d))?"
    r"(?: ?/ ?(?P<divisor>[1-9]\d{0,30})(?![\d/]|[.,]\d)| (?P<part>\d{1,3}/[1-9]\d{0,2})(?![\d/]))?"
    rf"(?: (?P<scale>(?i:{_SCALE}))\b)?"
)
_FRACTION = re.compile(r"(\d ?)?\\[dt]?frac(?:\{(-?\d{1,30})\}|(\d))(?:\{(\d{1,30})\}|(\d))")
_VULGAR = re.compile(r"(\d ?)?([¼-¾⅐-⅞])")


def _in_ascii(text: str) -> str:
    def whole(match: re.Match[str]) -> str:
        return f"{match[1].strip()} " if match[1] else ""

    text = _FRACTION.sub(lambda m: f"{whole(m)}{m[2] or m[3]}/{m[4] or m[5]}", text.translate(HALF_WIDTH))
    text = _VULGAR.sub(lambda m: whole(m) + unicodedata.normalize("NFKC", m[2]).replace("⁄", "/"), text)
    return text.replace("{,}", ",").replace("\\$", "$")


def _value(match: re.Match[str]) -> Fraction:
    value = Fraction(re.sub(r"[^\d.]", "", match["digits"]) + (match["exponent"] or "")) / int(match["divisor"] or 1)
    value = (value + Fraction(match["part"] or 0)) * SCALES.get((match["scale"] or "").casefold(), 1)
    return -value if match["sign"] else value


def numbers_in(text: str) -> list[Fraction]:
    """Those written with digits: `$1,200.50`, `1 1/2`, `\\frac{1}{3}`, `2.5 million`."""
    return [_value(match) for match in _NUMBER.finditer(_in_ascii(text))]


def opening_words(text: str) -> Fraction | None:
    """The whole number that opens `text` in English words. "Two thirds" and "two or three" are not 2."""
    text = text.casefold()
    match = _SPELT.match(text)
    if match is None or _GOES_ON.match(text, match.end()):
        return None
    total = group = 0
    for word in re.findall("[a-z]+", match[2]):
        if word == "hundred":
            group *= 100
        elif word in SCALES:
            total, group = total + group * SCALES[word], 0
        else:
            group += _WORDS.get(word, 0)
    return Fraction(-(total + group) if match[1] else total + group)


def sole_number(text: str) -> Fraction | None:
    """The number, if `text` is nothing else."""
    if _SPELT.fullmatch(text.casefold()):
        return opening_words(text)
    match = _NUMBER.fullmatch(_in_ascii(text))
    return _value(match) if match else None


def spelling(number: Fraction) -> str:
    """One for each value: a decimal where that is exact, else a fraction."""
    decimal = Context(prec=300).divide(Decimal(number.numerator), Decimal(number.denominator))
    return f"{decimal:f}" if Fraction(decimal) == number else str(number)
