"""Reading a judge's verdict. One that is missing, negated, hedged, quoted or contradicted is unreadable."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence

from patternry.core.base.json_data import as_text
from patternry.core.parsing.replies import Unreadable, json_values, without_thinking

Scale = Mapping[str, float]
"""What each word, in lower case, is worth: 1 accepts and 0 rejects."""

REJECTIONS: Scale = dict.fromkeys(
    ("block", "blocked", "fail", "failed", "failure", "incorrect", "reject", "rejected", "revise", "wrong"), 0.0
)
_NEAR = 300  # characters on each side that bear on a verdict
_OPENING = re.compile(r"[\s*_`\"'\[(<#]{0,12}([a-z]+)[*_`\"'\])> \t]{0,8}(.*)", re.I | re.S)
_BULLET = r"[ \t#*_•-]{0,12}(?:\d{1,3}[.)] )?"
_BREAK = re.compile(r"$|[\r\n:;.,!(–—]|- |because\b")
_STARTS_STATEMENT = re.compile(rf"(?:^|\n){_BULLET}`?\[?$|[.!:]\s[\s*_]*$|```(?:json)?\s*$")
_REPORTS = re.compile(
    r"(?:\b(?:says?|said|reads?|wrote|writes?|states?|claims?|contains?|includes?|quot\w+|ends? (?:with|in)|example"
    r"|not|cannot|would|if)|n['’]t)\b[^.!\n]{0,60}(?::[\s*_]*(?:```\w*\s*)?|,\s*)$",
    re.I,
)
_HEDGE = re.compile(
    r"\A\W*(?:(?:not|never|is|was|would|only|but|however|unless|if|actually|wait)\b|(?:no|false|none)\W*(?:\n|\Z))"
    r"|\A[^\n]*?(?:\?|\b(?:but|if|unless|provided|assuming|however|(?:al)?though|except|maybe|perhaps|probably"
    r"|unsure|(?<!nothing )(?:is|are) (?:wrong|incorrect)|(?-i:BLOCK|FAIL|REJECT|REVISE))\b)",
    re.I,
)


class NoVerdict(Unreadable):
    """The reply does not even try to give one."""


def read_verdict(text: str, scale: Scale, labels: Sequence[str] = ("verdict",)) -> float:
    """What the verdict is worth. It is a JSON field, a labelled line, or a word that stands apart."""
    scale = {**REJECTIONS, **scale}
    found = set(_verdicts(without_thinking(text).strip(), scale, labels))
    if not found:
        raise NoVerdict("it gives no verdict of its own")
    if len(found) > 1 or (worth := found.pop()) is None:
        raise Unreadable("its verdict must be one word, stated once and with no condition")
    return worth


def _verdicts(text: str, scale: Scale, labels: Sequence[str]) -> Iterator[float | None]:
    """The worth of each statement, or None for one that is unclear. Labels after the first may also head prose."""
    objects = [value for value in json_values(text) if isinstance(value, dict)]
    fields = [(key.lower(), as_text(item)) for value in objects for key, item in value.items() if key.lower() in labels]
    if stated := [item for key, item in fields if key == labels[0] or _worth(item, scale) is not None]:
        before, after = text[: text.find("{")], text[text.rfind("}") + 1 :]
        yield from (_worth(item, scale) for item in stated)
        if not _is_own(before) or _HEDGE.search(after[:_NEAR].lstrip("` \r\n")):
            yield None
        text = f"{before}\n{after}"
    pieces = text.split("```")
    text = "\n".join(pieces[::2] if "".join(pieces[::2]).strip() else pieces).strip()  # beside prose, a block quotes

    for label in re.finditer(rf"\b(?:(?:final|my|overall) )?({'|'.join(labels)})[*_` ]{{0,4}}:", text, re.I):
        worth = _worth(text[label.end() : label.end() + _NEAR], scale)
        is_meant = worth is not None or (label[1].lower() == labels[0] and not stated)
        if is_meant and _is_own(text[max(0, label.start() - _NEAR) : label.start()]):
            yield worth
    for line in re.finditer(rf"^{_BULLET}[`\[(<]?([a-z]+)([^\n]*)", text, re.I | re.M):
        is_at_an_end = line.start() == 0 or line.end() == len(text)
        if line[1].lower() in scale and (is_at_an_end or not line[2].strip("*_`.! \r")):
            worth = _worth(text[line.start(1) : line.start(1) + _NEAR], scale)
            if worth is not None and _is_own(text[max(0, line.start() - _NEAR) : line.start()]):
                yield worth


def _is_own(before: str) -> bool:
    """Whether what follows starts a statement, and is not introduced as another's words."""
    before = before[-_NEAR:]
    return bool(_STARTS_STATEMENT.search(before)) and not _REPORTS.search(before)


def _worth(statement: str, scale: Scale) -> float | None:
    opening = _OPENING.match(statement[:_NEAR])
    if not opening or (worth := scale.get(opening[1].lower())) is None:
        return None
    if worth < 1:  # what follows can only explain it
        return worth if _BREAK.match(opening[2]) or opening[1].isupper() or worth else None
    return worth if _BREAK.match(opening[2]) and not _HEDGE.search(opening[2]) else None
