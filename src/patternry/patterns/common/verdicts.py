"""Reading a model's judgement. Only an explicit one counts, and none is ever assumed."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, TypeVar

from patternry.core.base.json_data import as_text
from patternry.core.parsing.replies import Unreadable, json_values, labelled_parts
from patternry.patterns.common.checks import Evaluation
from patternry.patterns.common.schemas import TEXT, object_schema

T = TypeVar("T")

_NUMBER = re.compile(r"[\s*_`\"']*+(\d{1,3}(?:\.\d{1,20})?|\.\d{1,20})(?!\d)[ *]*+(%|(?:/|out of) ?(\d{1,3}))?")
_DRESSING = " \t\r\n*_`\"'[]()<>#.!"
_GRADES = {
    **dict.fromkeys(("correct", "success", "successful", "pass", "passed"), 1.0),
    **dict.fromkeys(("partly", "partially", "partial"), 0.5),
    **dict.fromkeys(("wrong", "incorrect", "failure", "fail", "failed", "unsuccessful"), 0.0),
}
_APPROVALS = {
    **dict.fromkeys(("approve", "approved", "accept", "accepted", "pass"), True),
    **dict.fromkeys(("revise", "reject", "rejected", "fail"), False),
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


def _verdict(text: str, stated: object, meanings: Mapping[str, T]) -> T | None:
    """The word that opens the stated verdict, or else one that stands apart at the start or the end of the reply."""
    if stated is not None:
        return meanings.get(re.split(r"[^a-z]", as_text(stated).lower().lstrip(_DRESSING), maxsplit=1)[0])
    lines = text.lower().strip().splitlines() or [""]
    words = [re.split(r"[:.,!–—]| - ", line, maxsplit=1)[0].strip(_DRESSING) for line in (lines[0], lines[-1])]
    found = {meanings[word] for word in words if word in meanings}
    return found.pop() if len(found) == 1 else None


def read_critique(text: str) -> tuple[str, bool]:
    """The critique, and whether it approves. One with no verdict does not."""
    found = fields_of(text, "critique", "verdict")
    return as_text(found.get("critique") or text), _verdict(text, found.get("verdict"), _APPROVALS) is True


def read_grade(text: str) -> Evaluation:
    found = fields_of(text, "feedback", "verdict", "result", "evaluation", "score")
    stated = next((found[name] for name in ("verdict", "result", "evaluation") if name in found), None)
    score = _verdict(text, stated, _GRADES)
    if score is None:
        score = _verdict(text, None, _GRADES)
    if score is None and "score" not in found:
        raise Unreadable("it gives no verdict")
    return Evaluation(score=read_score(text) if score is None else score, feedback=as_text(found.get("feedback", text)))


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
