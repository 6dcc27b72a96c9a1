"""Findings, and the lines in which critics and executors write about them."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

import msgspec

from patternry.core.parsing.edition import AS_FIRST_EDITION
from patternry.core.parsing.replies import Unreadable, json_values, without_thinking
from patternry.patterns.common.endings import Gap
from patternry.patterns.common.verdicts import approves

Severity = Literal["BLOCKER", "WARNING", "SUGGESTION"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
PARTS = ("severity", "category", "location", "root_cause", "fix")

_LEAD = r"[ \t>#*_`|•\[-]{0,12}(?:\d{1,3}[.)][ *_`\[]{1,4})?"
_LABEL = r"(?:F|finding ?|issue ?)\d{1,4}[ *:.)|-]{1,6}|(?:finding|issue|severity)[*_]{0,2}:[ *_]{0,4}"
_FINDING = re.compile(rf"{_LEAD}(?:{_LABEL})?(BLOCKER|WARNING|SUGGESTION)(S?)\b[*_`\] ]{{0,6}}(.*)", re.I | re.S)
_VERDICT = re.compile(
    rf"{_LEAD}(?:(?:final )?verdict[*_` ]{{0,4}}:[*_` ]{{0,6}}(\w+).*"
    r"|(approved?|revise|reject(?:ed)?)[*_`.! ]{0,6}$"
    r"|(?-i:(APPROVE)D?)[*_`]{0,2}(?:[.:!]| [-—]) .*)",
    re.I,
)
_CLOSING_VERDICT = re.compile(r"[.!] [*_]{0,2}VERDICT:[*_ ]{1,5}([A-Z]{1,12})[*_.]{0,3}$")
_ADDRESSED = re.compile(rf"{_LEAD}ADDRESSED[*_` ]{{0,4}}:[*_` \[]{{0,6}}(F\d{{1,4}})\b[*_`\] ]{{0,4}}(?:\|(.*))?", re.I)
_ACKNOWLEDGED = re.compile(rf"{_LEAD}ACKNOWLEDGED[*_` ]{{0,4}}:[*_` ]{{0,6}}(.*\|.*)", re.I)
_NOTHING = ("", "none", "none found", "n/a", "0")
_FILLER = frozenset(
    ["a", "an", "and", "are", "for", "has", "in", "is", "it", "of", "on", "still", "that", "the", "this", "to"]
)


class Finding(msgspec.Struct, frozen=True, kw_only=True):
    """`text` is the critic's own line. `repeats` is the id of an earlier finding that said the same."""

    id: str = ""
    severity: Severity
    category: str
    location: str
    root_cause: str
    fix: str
    text: str
    repeats: str = ""

    @property
    def blocks(self) -> bool:
        return self.severity != "SUGGESTION"

    def likeness(self, category: str, location: str, issue: str) -> float:
        """From 0 to 1: the share of the shorter description's words that the other has too. Elsewhere it is 0."""
        if _place(location) != _place(self.location):
            return 0.0
        ours, theirs = _words(self.root_cause), _words(issue)
        size = min if folded(category) == folded(self.category) else max
        return len(ours & theirs) / max(size(len(ours), len(theirs)), 1)

    def is_about(self, category: str, location: str) -> bool:
        return folded(category) == folded(self.category) and _place(location) == _place(self.location)


def folded(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", name.casefold()))


def _place(location: str) -> str:
    """The file without its line, since edits move lines; else the section."""
    path = next((word for word in re.findall(r"[\w./-]+", location) if re.search(r"\w\.[A-Za-z]|/", word)), "")
    return path.removeprefix("./").rstrip(".").casefold() or folded(location)


def _words(text: str) -> set[str]:
    return {word.removesuffix("s") for word in folded(text).split() if word not in _FILLER}


@dataclass
class Critique:
    findings: list[Finding] = field(default_factory=list)
    incomplete: list[str] = field(default_factory=list)
    approves: bool = False
    """What the critic said. It matters only where there is no finding, to tell approval from nonsense."""


def read_critique(text: str) -> Critique:
    critique, verdicts = Critique(), []  # as the first release read them
    for line in _lines(without_thinking(text)):
        if said := _VERDICT.match(line):
            verdicts.append((said[1] or said[2] or said[3]).upper().startswith("APPROVE"))
        elif start := _FINDING.match(line):
            _read_finding(line, start, critique)
        elif _may_be_a_finding(line):
            critique.incomplete.append(line)
        elif said := _CLOSING_VERDICT.search(line):
            verdicts.append(said[1].startswith("APPROVE"))
    critique.approves = bool(verdicts) and all(verdicts) if AS_FIRST_EDITION.get() else approves(text)
    return critique


def _may_be_a_finding(line: str) -> bool:
    is_row = line.strip("| ").count("|") >= 3 and re.search(r"\w", line) and "severity" not in line[:24].casefold()
    return bool(is_row) or ("|" in line and any(severity in line for severity in SEVERITIES))


def _read_finding(line: str, start: re.Match[str], critique: Critique) -> None:
    rest = line[start.start(3) :]
    if "|" not in rest:
        is_claim = rest[:1] in ":-—(" or start[1].isupper()  # not a sentence that happens to start with the word
        is_field = "severity" in line[: start.start(1)].casefold()  # the other parts are on lines of their own
        if is_field or (is_claim and rest.strip(":-—*_. ").casefold() not in _NOTHING):
            critique.incomplete.append(line)
        return
    body = rest.removeprefix("|" if rest.startswith("|") else ":")
    parts = [part.strip() for part in (body.removesuffix("|") if line.startswith("|") else body).split("|", 3)]
    if len(parts) < 4 or not all(part.strip(".-?*_ ") for part in parts):
        critique.incomplete.append(line)
    else:
        fields = dict(zip(PARTS, [start[1].upper(), *parts], strict=True))
        critique.findings.append(msgspec.convert(fields | {"text": line}, Finding))


def _lines(text: str) -> list[str]:
    """JSON is written out as lines. An indented line that follows a finding belongs to it."""
    entries: list[list[str]] = []
    is_open = False
    for line in re.split(r"\r?\n", text):
        starts = _is_statement(line)
        if is_open and line[:1] in (" ", "\t") and line.strip() and not starts and "|" not in line:
            entries[-1].append(line)
        else:
            entries.append([line])
            is_open = starts and "|" in line
    lines = ["\n".join(entry).strip() for entry in entries]
    from_json = _from_json("\n".join(line for line in lines if not _is_statement(line)))
    return [*filter(_is_statement, lines), *from_json] if from_json else lines


def _is_statement(line: str) -> bool:
    return bool(_FINDING.match(line) or _VERDICT.match(line))


def _from_json(text: str) -> list[str]:
    lines: list[str] = []
    with suppress(Unreadable):
        for value in json_values(text):
            fields = {folded(name): item for name, item in value.items()} if isinstance(value, dict) else {}
            items = fields.get("findings", value) or []
            for item in items if isinstance(items, list) else [items]:
                if "findings" in fields or any(severity in str(item).upper() for severity in SEVERITIES):
                    lines.append(_as_line(item))
            lines += [f"VERDICT: {fields['verdict']}"] if "verdict" in fields else []
    return lines


def _as_line(item: Any) -> str:
    if not isinstance(item, dict):
        return str(item)
    fields = {folded(name): " ".join(str(value or "").split()) for name, value in item.items()}
    return " | ".join(fields.get(folded(part), "").replace("|", "|" if part == "fix" else "/") or "?" for part in PARTS)


@dataclass
class Response:
    """An executor's reply, taken apart."""

    answer: str = ""
    addressed: dict[str, str] = field(default_factory=dict)
    deferrals: list[str] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)


def read_response(text: str) -> Response:
    """The ADDRESSED lines open a revised answer, so what comes before them is commentary, unless nothing follows."""
    response = Response()
    kept: list[str] = []
    start = None
    for line in text.split("\n"):
        if addressed := _ADDRESSED.match(line):
            start = len(kept) if start is None else start
            if how := (addressed[2] or "").strip():
                response.addressed[addressed[1].upper()] = how
        elif acknowledged := _ACKNOWLEDGED.match(line):
            response.deferrals.append(acknowledged[1].strip())
        else:
            kept.append(line)
    answer = "\n".join(kept[start:] if "".join(kept[start:]).strip() else kept)
    response.answer = answer if answer == text else answer.strip("\r\n")
    return response
