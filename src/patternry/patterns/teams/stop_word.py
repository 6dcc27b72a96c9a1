"""TERMINATE, as a speaker's deliberate signal that the conversation is over."""

from __future__ import annotations

import re

from patternry.patterns.common.fences import find_blocks

STOP_WORD = "TERMINATE"
_TAIL = 200  # characters; the signal is at the very end, so the rest is never searched
_LAST_WORD = re.compile(rf"(?<![\w/-])[*_`\"'\[(<]*{STOP_WORD}[*_`\"'\])>.!]*\Z")
_NEGATED = re.compile(r"(?:\bnot|\bnever|\bcannot|n['’]t)(?: +(?:yet|to|say|write|send|reply|with))* *\Z", re.I)


def split_stop_word(text: str) -> tuple[str, bool]:
    """The message without its signal, and whether it had one."""
    text = text.rstrip()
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
