"""Finds a tool call that a server left in a reply's text, and tells it from markup that an answer only quotes."""

from __future__ import annotations

import re
from typing import NamedTuple

from patternry.core.parsing.call_markup import Call, Signatures, read_markup
from patternry.core.parsing.edition import AS_FIRST_EDITION
from patternry.core.parsing.names import match_name
from patternry.core.parsing.replies import Unreadable

LEAKED = (
    "it holds a tool call written as text, which did not run. Make the call properly if tools are on offer, and "
    "otherwise answer without it. Markup that you only mean to show belongs in a code fence"
)
PLAIN_JSON = '"name"'
_LEAD = 200  # characters before the markup that say what it is there for
_QUOTED = (
    r"(?<![`~])(?P<fence>`{3,}+|~{3,}+)[^`~\n]*+\n(?s:.*?)(?:(?P=fence)|\Z)|(?<!`)`++[^`\n]*+`++"
    r'|(?<![\w\\])"(?:[^"\\\n]|\\.)*+"|(?:^ {0,3}>|(?<=\n\n)(?: {4}|\t)).*+(?:\n(?: {4}|\t).*+)*+'
)
_TOKEN = (
    r"<(?:\w{1,12}:|[|｜]DSML[|｜] ?)?(?:tool_?calls?|function_?calls?)>|<\|tool_call>|<start_function_call>"
    r"|<[|｜](?:tool[_▁]calls?(?:[_▁](?:section_)?(?:begin|start))?|python_start|start_action|action_start)[|｜]>"
    r"|\[TOOL_CALLS\]|^```tool_(?:code|call)$"
)
_OPENING = (
    rf"(?:{_TOKEN})(?=\s*+(?:[{{\[<]|\Z|[\w.:-]{{1,128}}+(?:[<{{(\[]|\n|\Z)))|<\|python_tag\|>(?! [a-z])"
    r'|<function=[\w.-]++>|<(?:function|invoke) name="[\w.-]++">(?=\s*+<(?:parameter|/))|^functools(?=\[\{)'
    r"|(?:<\|start\|>)?(?:assistant)?(?:<\|channel\|>)?(?:(?:commentary|analysis)? |^)to=functions\."
    r'|<\|channel\|>(?:commentary|analysis) to=|\A\{\s*+"tool_calls": ?\[\s*+\{'
)
_UNMARKED = (
    r'(?:\[\s*+)?\{\s*+(?:"type": ?"function",\s*+(?:"function": ?\{\s*+)?)?"(?:name|tool)": ?"(?P<json>[^"\n]++)"'
    r'(?=,\s*+"(?:arg|param)|[\s,"]*+\Z)|\[(?P<python>\w++)\((?=\s*+(?:\w++ ?=|\)\s*+[,\]]|\Z))'
)
_MARKS = re.compile(f"(?P<opening>{_OPENING})|{_UNMARKED}|{_QUOTED}", re.IGNORECASE | re.MULTILINE)
_SENTENCE_END = re.compile(r"(?<!e\.g)[.!?。！]\s|\n")
_SHOWING = re.compile(
    r"\b(?:examples?|e\.g|for instance|such as|like (?:this|so)|looks?(?: \w+)? like|as follows|format|syntax|markup"
    r"|template|tags?|writes|emits?|says|said|reads|contains?|contained)\b",
    re.IGNORECASE,
)
_ACTING = re.compile(r"\b(?:let me|let['’]s|I['’]ll|I will|I need|I['’]m going|I am going|calling)\b", re.IGNORECASE)
_AT_WORK = re.compile(r"^\W*+(?:\w+ing|now|first|next)\b|\b(?:I|we)\b", re.IGNORECASE)
_HOLDING_BACK = re.compile(
    r"\b(?:example|show|quot|illustrat|would\b|never\b|not (?:run|call))|n['’]t (?:run|call)", re.I
)
_PLAN_LINE = re.compile(
    r"(?:#E\d{1,4} ?=|\d{1,4}\.) ?(?P<tool>[\w.-]+)[(\[].*[)\]]$|Action:[ *]*+(?P<action>[\w.-]+)|(?P<more>Replan:)"
    r"|(?:Thought|Plan|Action Input):"
)


class Leak(NamedTuple):
    start: int
    mark: str
    """What it opens with."""
    calls: list[Call]
    """Empty if it is broken, or might be a quotation: then it can neither run nor stand as an answer."""


def find_leak(text: str, tools: Signatures) -> Leak | None:
    """JSON or Python with no markup around it is a call only for an agent that has `tools`."""
    if AS_FIRST_EDITION.get() or not any(sign in text for sign in ("<", "[", "{", "```tool_", "to=")):
        return None
    at, has_quoted = 0, False
    while found := _MARKS.search(text, at):
        start, at, name = found.start(), found.end(), found["json"] or found["python"]
        if not (found["opening"] or (name and match_name(name, tools) and not _is_nested(text, start))):
            continue
        is_meant = _is_meant(text, start)
        if is_meant is not False:
            return Leak(start, found[0], read_markup(text, start, tools) if is_meant and not has_quoted else [])
        at, has_quoted = text.find("\n\n", at) % (len(text) + 1), True  # the quotation runs to the paragraph's end
    return _whole_json(text, tools) if tools else None


def _is_nested(text: str, start: int) -> bool:
    """Whether it is part of a larger piece of data."""
    return text[max(start - _LEAD, 0) : start].rstrip().endswith(("[", "},", '":'))


def _is_meant(text: str, start: int) -> bool | None:
    """Whether the words around the markup make it a call or a quotation. None if they could mean either."""
    before = text[max(start - _LEAD, 0) : start]
    lead = before.rstrip()
    if not lead:
        line = text[start : start + 10 * _LEAD].partition("\n")[0]
        return not re.search(r'[>}\]] (?:is|are|means|tells|shows) [^<>{}\]"]*+$', line)
    sentence = _SENTENCE_END.split(lead)[-1]
    shows, acts = _SHOWING.search(sentence), _ACTING.search(sentence)
    ends_in_markup = text[-_LEAD:].rstrip().endswith((">", "}", "]"))
    is_finished = lead.endswith((*".!?。！…", "|>", "</think>", "[/THINK]")) and not lead.endswith("e.g.")
    if is_finished or acts:
        return None if shows or _HOLDING_BACK.search(lead) else True
    if shows:
        return None if _AT_WORK.search(sentence) and ends_in_markup else False
    if lead.endswith((":", "：")):
        return None
    if "\n" in before[len(lead) :]:
        return None if _HOLDING_BACK.search(lead) else True
    return None if ends_in_markup else False  # in mid-sentence


def _whole_json(text: str, tools: Signatures) -> Leak | None:
    """A reply that is nothing but a call, with its keys in another order or to a tool that does not exist."""
    if not text.lstrip().startswith(("{", "[")) or '"name"' not in text or not re.search('"(?:argu|param)', text):
        return None
    calls = read_markup(text, 0, tools)
    return Leak(0, PLAIN_JSON, calls if all(name in tools for name, _ in calls) else []) if calls else None


def has_markup(text: str) -> bool:
    """Whether quoted or not."""
    return not AS_FIRST_EDITION.get() and bool(re.search(_OPENING, text, re.IGNORECASE))


def refuse_leak(answer: str, tools: Signatures | None = None) -> str:
    """An answer that was taken out of a larger reply must be no call either."""
    if find_leak(answer, tools or {}):
        raise Unreadable(LEAKED)
    return answer


def refuse_plan(answer: str, tools: Signatures) -> str:
    """Nor is it an answer if it only asks for calls in one of our own notations."""
    lines = [line.strip(" \t\r*`") for line in answer.split("\n") if line.strip(" \t\r*`")]
    steps = [_PLAN_LINE.match(line) for line in lines]
    if (
        not AS_FIRST_EDITION.get()
        and all(steps)
        and any(step["tool"] in tools or step["action"] in tools or step["more"] for step in steps if step)
    ):
        raise Unreadable("it asks for calls in a form that does not run here; make them as offered, or else answer")
    return answer
