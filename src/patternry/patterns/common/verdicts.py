"""Critiques, grades and scores: the forms that they are asked for in, and their parts."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from patternry.core.base.json_data import as_text
from patternry.core.parsing.edition import AS_FIRST_EDITION
from patternry.core.parsing.replies import Unreadable, json_values, labelled_parts
from patternry.core.parsing.verdicts import NoVerdict, read_verdict
from patternry.patterns.common.checks import Evaluation
from patternry.patterns.common.first_verdicts import opening_word
from patternry.patterns.common.schemas import TEXT, object_schema

_NUMBER = re.compile(r"[\s*_`\"']*+(\d{1,3}(?:\.\d{1,20})?|\.\d{1,20})(?!\d)[ *]*+(%|(?:/|out of) ?(\d{1,3}))?")
_GRADES = {
    **dict.fromkeys(("correct", "success", "successful", "pass", "passed"), 1.0),
    **dict.fromkeys(("partly", "partially", "partial"), 0.5),
    **dict.fromkeys(("wrong", "incorrect", "failure", "fail", "failed", "unsuccessful"), 0.0),
}
_GRADE_LABELS = ("verdict", "result", "evaluation")
_APPROVALS = {
    **dict.fromkeys(("approve", "approved", "accept", "accepted", "pass"), 1.0),
    **dict.fromkeys(("revise", "reject", "rejected", "fail"), 0.0),
}


CRITIQUE = object_schema(critique=TEXT, verdict={"type": "string", "enum": ["approve", "revise"]})
GRADE = object_schema(feedback=TEXT, verdict={"type": "string", "enum": ["correct", "partly", "wrong"]})
SCORE = object_schema(score={"type": "integer", "enum": list(range(11))})


def fields_of(text: str, *names: str) -> dict[str, Any]:
    """The named fields of a reply, from its JSON or else its labelled lines. Of two with one label, the last counts."""
    with suppress(Unreadable):  # brackets nested too deep are no JSON
        for value in json_values(text):
            folded = {key.lower(): item for key, item in value.items()} if isinstance(value, dict) else {}
            if found := {name: folded[name] for name in names if folded.get(name) is not None}:
                return found
    return {label: value for label, value, _ in labelled_parts(text, names)}


def read_critique(text: str) -> tuple[str, bool]:
    """The critique, and whether it approves. One with no clear verdict does not."""
    found = fields_of(text, "critique", "verdict")
    critique = as_text(found.get("critique") or text)
    if AS_FIRST_EDITION.get():
        return critique, opening_word(text, found.get("verdict"), _APPROVALS) == 1
    return critique, approves(text)


def approves(text: str) -> bool:
    try:
        return read_verdict(text, _APPROVALS) == 1
    except Unreadable:
        return False


def read_grade(text: str) -> Evaluation:
    found = fields_of(text, "feedback", *_GRADE_LABELS, "score")
    try:
        score = _first_grade(text, found) if AS_FIRST_EDITION.get() else read_verdict(text, _GRADES, _GRADE_LABELS)
    except NoVerdict:
        if "score" not in found:
            raise
        score = read_score(text)
    return Evaluation(score=score, feedback=as_text(found.get("feedback", text)))


def _first_grade(text: str, found: Mapping[str, Any]) -> float:
    for stated in (next((found[name] for name in _GRADE_LABELS if name in found), None), None):
        if (score := opening_word(text, stated, _GRADES)) is not None:
            return score
    raise NoVerdict("it gives no verdict")


def read_score(text: str, out_of: int | None = None) -> float:
    """A score as a share of its scale: the one it names, else `out_of`, else 1 or 10, whichever holds it."""
    number = _NUMBER.match(as_text(fields_of(text, "score").get("score", text)))
    if not number:
        raise Unreadable("it gives no score")
    value = float(number[1])
    scale = 100 if number[2] == "%" else int(number[3]) if number[3] else out_of or (1 if value <= 1 else 10)
    if not scale or value > scale:
        raise Unreadable(f"the score must be from 0 to {scale}")
    return value / scale
