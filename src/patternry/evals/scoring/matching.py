"""The scorers that compare text."""

from __future__ import annotations

import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

from patternry.core.base.errors import ConfigError
from patternry.core.parsing.replies import json_values, without_thinking
from patternry.evals.data.cases import Case
from patternry.evals.scoring.base import Consult, Scorer, accepted
from patternry.evals.scoring.formulas import can_read_formulas, value_of
from patternry.evals.scoring.phrases import has_phrase, normal, words
from patternry.patterns.common.answers import final_formula, final_number, stated_line
from patternry.patterns.common.checks import Evaluation
from patternry.patterns.common.numbers import SCALES, numbers_in, sole_number

_TOLERANCE = Fraction(1, 10**6)
_ROUNDING = Fraction(1, 10**13)
_LETTER = re.compile(r"\(?([A-Za-z])[).]?")
_OPTION = re.compile(r"(?:^[ \t]{0,8}\(?|[ \t]\()([A-Z])[).:][ \t]+((?:(?![ \t]\([A-Z]\))[^\n]){1,300})", re.MULTILINE)
_IN_BRACKETS = re.compile(r"\([^\w\s]?[\d.,]{1,40}\)")  # negative to an accountant, and a label to anyone else
NO_VALUE = re.compile(r"n/?a|nan|null|[-+]?inf(?:inity)?|#n/a|#[a-z][a-z/0]{2,9}[!?]|[-?]", re.IGNORECASE)
_PAIRS = (("yes", "no"), ("true", "false"))
_MOST_LABELS = 200

log = logging.getLogger("patternry")


def _readings(answer: str) -> list[str]:
    return list(filter(None, (without_thinking(answer), stated_line(answer))))


@dataclass(frozen=True)
class Exact(Scorer):
    reads_formulas: bool = False

    name = "exact"
    version = 2

    def prepared(self, cases: Sequence[Case]) -> Scorer:
        super().prepared(cases)
        has_formulas = any(final_formula(text) for case in cases for text in accepted(case))
        if has_formulas and not can_read_formulas():
            log.warning("Formulas are compared as text. To compare their values: pip install 'patternry[evals]'")
        return Exact(has_formulas and can_read_formulas())

    async def score(self, answer: str, case: Case, consult: Consult) -> Evaluation:
        if isinstance(case.expected, dict | list) and case.expected == next(_json_in(answer), None):
            return Evaluation(score=1.0)
        given, wanted = {*map(normal, _readings(answer))}, {*map(normal, accepted(case))}
        return Evaluation(score=float(bool(given & wanted) or any(self._is_worth(a, b) for a in given for b in wanted)))

    def _is_worth(self, given: str, wanted: str) -> bool:
        """Digits alone are compared as text, since they may be a code or a version: 1.10 is not 1.1."""
        if not re.search(r"[a-z]{3}|[\\√π^]", given + wanted):
            return False
        first, second = self._value(given), self._value(wanted)
        return first is not None and second is not None and abs(first - second) <= abs(second) * _ROUNDING

    def _value(self, text: str) -> Fraction | None:
        formula = final_formula(text) if self.reads_formulas else None
        return value_of(formula) if formula else sole_number(text.strip("$"))


def _json_in(answer: str) -> Iterator[object]:
    try:
        yield from json_values(answer)
    except ValueError:
        return


@dataclass(frozen=True)
class Contains(Scorer):
    name = "contains"

    async def score(self, answer: str, case: Case, consult: Consult) -> Evaluation:
        return Evaluation(score=float(contains(answer, case)))


def contains(answer: str, case: Case) -> bool:
    text = normal(without_thinking(answer))
    return any(has_phrase(text, phrase) for phrase in map(normal, accepted(case)) if phrase)


@dataclass(frozen=True)
class F1(Scorer):
    name = "f1"
    version = 2
    pass_mark = 0.5

    async def score(self, answer: str, case: Case, consult: Consult) -> Evaluation:
        scores = [_f1(words(given), words(wanted)) for given in _readings(answer) for wanted in accepted(case)]
        return Evaluation(score=max(scores, default=0.0))


def _f1(given: list[str], wanted: list[str]) -> float:
    shared = (Counter(given) & Counter(wanted)).total()
    return 2 * shared / (len(given) + len(wanted)) if shared else 0.0


@dataclass(frozen=True)
class Number(Scorer):
    name = "number"
    version = 2

    def prepared(self, cases: Sequence[Case]) -> Scorer:
        super().prepared(cases)
        for case in cases:
            for text in accepted(case):
                if expected_number(text) is None:
                    advice = "If the comma is its decimal mark, pass --decimal ," if re.search(r"\d,\d", text) else ""
                    if _IN_BRACKETS.fullmatch(text.strip()):
                        advice = "Brackets may or may not mean that it is negative: write it without them."
                    raise ConfigError(
                        f"The answer {text[:60]!r} in {case.place} is not one number. "
                        f"{advice or 'Correct it, or choose another --scorer.'}"
                    )
        return self

    async def score(self, answer: str, case: Case, consult: Consult) -> Evaluation:
        given = final_number(answer)
        if formula := final_formula(answer):
            given = value_of(formula) if can_read_formulas() else None
            if given is None:
                advice = "" if can_read_formulas() else " Formulas need the 'evals' extra."
                return Evaluation(score=0.0, feedback=f"The answer {formula[:60]} was not worked out.{advice}")
        if given is None:
            return Evaluation(score=0.0, feedback="The answer holds no number.")
        targets = [wanted for wanted in map(expected_number, accepted(case)) if wanted is not None]
        if any(_close(given, wanted * unit) for wanted in targets for unit in _units(answer, case)):
            return Evaluation(score=1.0)
        shown = str(given) if given.denominator == 1 or abs(given) > 1e300 else f"{float(given):.10g}"
        return Evaluation(score=0.0, feedback=f"The answer was read as {shown}.")


def _units(answer: str, case: Case) -> list[int]:
    """Where the task speaks of millions, "2.5 million" may be expected as 2.5."""
    stated, task = (stated_line(answer) or answer).casefold(), case.text.casefold()
    return [1, *(scale for word, scale in SCALES.items() if word in stated and word in task)]


def _close(given: Fraction, wanted: Fraction) -> bool:
    return given == wanted or (given.denominator * wanted.denominator > 1 and abs(given - wanted) <= _slack(wanted))


def _slack(wanted: Fraction) -> Fraction:
    return min(abs(wanted), Fraction(1)) * _TOLERANCE


def expected_number(text: str) -> Fraction | None:
    """The number that a cell gives: alone, with a unit, or marked at the end of a worked solution."""
    text = (stated_line(text) or text).strip()
    if _IN_BRACKETS.fullmatch(text) or NO_VALUE.fullmatch(text):  # a spreadsheet's #DIV/0! is not 0
        return None
    if formula := final_formula(text):
        return value_of(formula)
    if re.fullmatch(r"[\d.,]{1,40}-", text):  # as ledgers write it
        text = f"-{text[:-1]}"
    numbers = numbers_in(re.sub(r"(?<=\d) (?=\d{3}(?!\d))", ",", text))
    return numbers[0] if len(numbers) == 1 else None


@dataclass(frozen=True)
class Choice(Scorer):
    """An option's letter, or one of the labels that the data set uses."""

    labels: tuple[str, ...] = ()

    name = "choice"
    version = 2

    def prepared(self, cases: Sequence[Case]) -> Scorer:
        super().prepared(cases)
        labels = {normal(text) for case in cases for text in accepted(case) if not _LETTER.fullmatch(text.strip())}
        labels |= {label for pair in _PAIRS if labels & set(pair) for label in pair}
        if len(labels) > _MOST_LABELS and not all(options_of(case) for case in cases):
            raise ConfigError(f"There are {len(labels)} different answers, too many for choices. Try --scorer exact.")
        return Choice(tuple(sorted(labels)) if len(labels) <= _MOST_LABELS else ())

    async def score(self, answer: str, case: Case, consult: Consult) -> Evaluation:
        options = options_of(case)
        letters = {_letter_for(text, options) for text in accepted(case)}
        marked, whole = stated_line(answer) or "", without_thinking(answer)
        if None in letters:
            given = _label(marked, self.labels) or _label(whole, self.labels)
            right = given in [normal(text) for text in accepted(case)]
        else:
            given = _letter(marked, options) or _letter(whole, options)
            right = given in letters
        choices = ", ".join(self.labels if None in letters else options)[:200] or "the letters"
        feedback = f"The choice was read as {given}." if given else f"The answer does not pick one of {choices}."
        return Evaluation(score=float(right), feedback="" if right else feedback)


def options_of(case: Case) -> dict[str, str]:
    """The lettered options that a task lists."""
    options = {letter: normal(text) for letter, text in _OPTION.findall(case.text)}
    return options if {"A", "B"} <= options.keys() else {}


def _letter_for(expected: str, options: dict[str, str]) -> str | None:
    if bare := _LETTER.fullmatch(expected.strip()):
        return bare[1].upper()
    return next((letter for letter, text in options.items() if text == normal(expected)), None)


def _letter(text: str, options: dict[str, str]) -> str | None:
    bold = re.findall(r"\*\*([A-Z])\*\*(?! is (?:not|wrong|incorrect))", text)
    text = text.replace("*", "").strip()
    if bare := _LETTER.fullmatch(text.strip(".\"'`[]")):
        return bare[1].upper()
    marks = re.findall(
        r"\(([A-Z])\)|^([A-Z])(?:[).:,]| is\b(?! (?:not|wrong|incorrect))| -)|\b(?:[Oo]ption|[Cc]hoice) ([A-Z])\b",
        text,
        re.M,
    )
    named = {letter for letter in map("".join, marks) if letter in options or not options}
    named = named or {letter for letter in bold if letter in options or not options}
    if not named:
        folded = normal(text)
        named = {letter for letter, option in options.items() if option and has_phrase(folded, option)}
    if not named:  # "A" and "I" are words too, unless they end the sentence
        named = set(re.findall(r"\b([B-HJ-Z]\b(?!'| is (?:not|wrong|incorrect))|[AI](?=\.|$))", text)) & options.keys()
    if len(named) > 1 and "\n" in text:
        conclusion = text.rpartition("\n")[2]
        return None if _OPTION.match(conclusion) else _letter(conclusion, options)  # a list of options picks none
    return named.pop() if len(named) == 1 else None


def _label(text: str, labels: Sequence[str]) -> str | None:
    """The only label in the text, else the one that opens it ("No, …") or that it concludes with ("… is false")."""
    folded = normal(text)
    if folded in labels:
        return folded
    present = [label for label in labels if label and has_phrase(folded, label)]
    present = [label for label in present if not any(label != other and label in other.split() for other in present)]
    for label in present:
        if re.match(rf"{re.escape(label)}\**[.,:;!]", folded):
            return label
    if len(present) == 1:
        return None if has_phrase(folded, f"not {present[0]}") and len(folded) < 200 else present[0]
    ending = re.compile(r"(?:\bis|\bto|\bbe|[=:])[ *`\"']{1,4}$")
    return next((label for label in present if folded.endswith(label) and ending.search(folded[: -len(label)])), None)
