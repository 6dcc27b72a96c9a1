"""Reading a list whose items may have details below them: a plan's steps, a report's sections."""

from __future__ import annotations

import re
from typing import Any

from patternry.core.parsing.edition import AS_FIRST_EDITION
from patternry.core.parsing.replies import BULLETS, Unreadable, json_values

_ITEM = re.compile(
    r"(?P<indent>[ \t]*+)(?P<heading>#{1,6}+ ++)?(?:\*\*|__)?"
    r"(?:(?P<number>step ?\d{1,4}+[*_]*+ ?[.):–—-]|\d{1,4}+(?P<part>\.\d{1,4}+)?[.):]?(?<=[.):])"
    r"|\d{1,4}+(?P<sub>\.\d{1,4}+))"
    rf"[*_]*+[ \t]++|(?P<bullet>[{BULLETS}])[ \t]++)?(?P<text>.*)",
    re.IGNORECASE,
)


def read_outline(text: str) -> list[tuple[str, list[str]]]:
    """The outermost items, each with the items below it. Numbers outrank headings, and headings bullets."""
    items = []
    for line in text.splitlines():
        item = _ITEM.fullmatch(line.rstrip())
        if item and item["bullet"] and item["bullet"] not in "-*•+" and AS_FIRST_EDITION.get():
            continue
        if item and (item["number"] or item["heading"] or item["bullet"]) and (words := _bare(item["text"])):
            is_numbered = item["number"] and not (item["part"] or item["sub"])
            kind = 0 if is_numbered else 1 if item["heading"] else 2
            items.append(((kind, len(item["heading"] or "#" * 9), len(item["indent"].expandtabs(4))), words))
    outline: list[tuple[str, list[str]]] = []
    outermost = min((rank for rank, _ in items), default=None)
    for rank, words in items:
        if rank == outermost:
            outline.append((words, []))
        elif outline:
            outline[-1][1].append(words)
    return outline


def _bare(text: str) -> str:
    """Without the bold marks around its start, where a model has put a title."""
    head, mark, rest = text.removeprefix("**").partition("**")
    is_title = mark and (text.startswith("**") or not rest or rest[0] in " :") and "**" not in rest
    return (head + rest if is_title and not head.endswith(" ") else text).strip()


def listed(text: str) -> list[Any] | None:
    """The list in a JSON reply, bare or as a field."""
    start = text.lstrip("` \n").removeprefix("json").lstrip()[:1]
    if start not in ("{", "[") and read_outline(text):
        return None  # brackets inside the lines of a list are not the list
    for value in json_values(text):
        for inner in value.values() if isinstance(value, dict) else [value]:
            if isinstance(inner, list):
                return inner
    return None


def read_steps(text: str) -> list[str]:
    """A JSON list of texts, or the outermost items of a written one, with their details folded in."""
    items = listed(text)
    if items is None:
        items = [f"{step} ({'; '.join(details)})" if details else step for step, details in read_outline(text)]
    if not all(isinstance(item, str) for item in items) or not any(item.strip() for item in items):
        raise Unreadable("it holds no list of steps")
    return [item.strip() for item in items if item.strip()]
