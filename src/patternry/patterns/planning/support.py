"""What a sentence claims that its sources never mention: the figures and names that a writer made up."""

from __future__ import annotations

import re

_FIGURE = re.compile(r"\d++(?:[.,]\d++)*+")
_WORD = re.compile(r"[^\W\d_]++|[^\w\s]")


def unsupported(sentence: str, evidence: str) -> list[str]:
    """Figures of one digit and names of one word are let through: too many of them are only another wording."""
    figures = {_digits(figure) for figure in _FIGURE.findall(evidence)} | set(re.findall(r"\d+", evidence))
    words = set(_WORD.findall(evidence.casefold()))
    missing = [figure for figure in _FIGURE.findall(sentence) if len(figure) > 1 and _digits(figure) not in figures]
    name: list[str] = []
    for word in [*_WORD.findall(sentence.lstrip(" \t>*_-"))[1:], "."]:  # any first word has a capital
        if word.istitle():
            name.append(word)
            continue
        if len(name) > 1 and words.isdisjoint(map(str.casefold, name)):
            missing.append(" ".join(name))
        name = []
    return missing


def _digits(figure: str) -> str:
    return re.sub(r"[.,](?=\d{3}(?!\d))", "", figure).replace(",", ".")
