"""TERMINATE, as a speaker's deliberate signal that the conversation is over."""

from __future__ import annotations

import re

from patternry.patterns.common.fences import find_blocks

STOP_WORD = "TERMINATE"
_TAIL = 200  # characters; the signal is at the very end, so the rest is never searched
_LAST_WORD = re.compile(rf"(?<![\w/-])[*_`\"'\[(<]*{STOP_WORD}[*_`\"'\])>.!]*\Z")
_NEGATED = re.compile(r"(?:\bnot|\bnever|\bcannot|n['’]t)(?: +(?:yet|to|say|write|send|reply|with))* *\Z", re.I)
_WORD = rf"[*_\[(<]{{0,3}}{STOP_WORD}[*_\])>]{{0,3}}"
_EARLIER = re.compile(
    r"(?P<fence>`{3,}+|~{3,}+)(?s:.*?)(?:(?P=fence)|\Z)|:[ \t\r]*+\n\s*+.*+"  # code, or what a colon introduces
    rf"|(?P<signal>(?:^|(?<=[.!] )){_WORD}(?:[.!]?[*_]*+[ \t\r]*+$|[.!][*_]*+ )"
    rf"|\A{_WORD}(?:[:,][*_]*+ | [-–—] | (?=[A-Z][a-z ]|\d)))",
    re.MULTILINE,
)


def split_stop_word(text: str, *, only_last: bool = False) -> tuple[str, bool]:
    """The message without its signal, and whether it had one: as its last word, or standing alone before that."""
    text, ends = _split_last_word(text.rstrip())
    earlier = (
        None if only_last else next((found for found in _EARLIER.finditer(text.lstrip()) if found["signal"]), None)
    )
    if not earlier:
        return text, ends
    before, after = earlier.string[: earlier.start()], earlier.string[earlier.end() :]
    return (before + after.lstrip("\r\n")).strip(), True


def _split_last_word(text: str) -> tuple[str, bool]:
    found = _LAST_WORD.search(text, max(len(text) - _TAIL, 0))
    if not found:
        return text, False
    before = text[: found.start()]
    if found[0].startswith("```"):  # it follows a closing fence with no space between
        before += "```"
    blocks = find_blocks(text)
    is_code = bool(blocks) and blocks[-1].code.endswith(STOP_WORD) and (not blocks[-1].closed or text.endswith("```"))
    if is_code or _NEGATED.search(before[-_TAIL:]):
        return text, False
    return before.rstrip(), True
