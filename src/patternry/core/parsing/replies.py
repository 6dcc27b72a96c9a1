"""The one place where replies are read: JSON where it came, else labelled text. Every reader takes linear time."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

import msgspec

from patternry.core.parsing.edition import AS_FIRST_EDITION
from patternry.core.parsing.names import SEPARATORS, bare_name, match_name

MAX_DEPTH = 100
_MAX_REPAIRED = 20_000  # characters; json-repair is not linear
_THINKING = re.compile(r"\s*<(think|thinking)>", re.IGNORECASE)
_JSON_MARKS = re.compile(r'\\.|["{}\[\]]', re.DOTALL)
BULLETS = "-*+•◦▪▫‣⁃∙·●○■□►▸▶➤→–—"
# Any bullet or emoji may lead a label. What marks code or a quotation may not.
_LEAD = r"""(?:[^\w\n"'“‘{}/|<.$@]|_|<b>|<strong>){0,12}+"""
_LABEL_DRESSING = (
    rf"{_LEAD}(?:(?:step ?)?\d{{1,3}}[.)]{_LEAD})?",
    r"(?:[*_` \]]|</b>|</strong>){0,4}[:：](?:</b>|</strong>)?",
)
_FIRST_LABEL_DRESSING = (r"[ \t>#*_`-]{0,12}(?:\d{1,3}[.)] [ *_`]{0,4})?", "[*_` ]{0,4}:")
_decode_object = msgspec.json.Decoder(dict[str, Any]).decode


class Unreadable(ValueError):
    """A reader raises it, or any `ValueError`, with what to tell the model."""


def without_thinking(text: str) -> str:
    """Drop a leading `<think>` block. An unclosed one takes the whole text with it."""
    if "<" not in text:
        return text
    if opened := _THINKING.match(text):
        closed = re.search(f"</{opened[1]}>", text, re.IGNORECASE)
        return text[closed.end() :].lstrip() if closed else ""
    before, mark, after = text.partition("\n</think>")  # some chat templates open the block themselves
    return after.lstrip() if mark and "<think>" not in before else text


def _bracketed(text: str) -> Iterator[str]:
    """The outermost balanced `{…}` and `[…]` spans. A span that never closes yields nothing: it was cut off."""
    depth, start, quoted = 0, 0, False
    for mark in _JSON_MARKS.finditer(text):
        char = mark[0]
        if char == '"':
            quoted = depth > 0 and not quoted
        elif quoted:
            continue
        elif char in "{[":
            start = start if depth else mark.start()
            depth += 1
            if depth > MAX_DEPTH:
                raise Unreadable(f"it is nested more than {MAX_DEPTH} levels deep")
        elif char in "}]" and depth:
            depth -= 1
            if not depth:
                yield text[start : mark.end()]


def json_values(text: str) -> Iterator[Any]:
    """Each JSON object or array in `text`, in order. Slips such as single quotes are repaired; truncation never is."""
    repairable = _MAX_REPAIRED
    for span in _bracketed(without_thinking(text)):
        try:
            yield msgspec.json.decode(span)
        except (msgspec.DecodeError, UnicodeError):
            repairable -= max(len(span), 200)
            if repairable >= 0 and ('"' in span or "'" in span or (span[0] == "{" and ":" in span)):
                import json_repair

                try:
                    yield msgspec.json.decode(json_repair.repair_json(span, skip_json_loads=True))
                except (ValueError, RecursionError):
                    continue


def read_object(text: str) -> dict[str, Any]:
    """The first JSON object in `text`."""
    for value in json_values(text):
        if isinstance(value, dict):
            return value
    raise Unreadable("it holds no complete JSON object")


def read_arguments(raw: object) -> tuple[dict[str, Any], str]:
    """A call's arguments as servers send them (an object, JSON text or nothing), and the problem with them, if any."""
    if isinstance(raw, dict):
        return raw, ""
    if isinstance(raw, str) and len(raw) <= 2 * MAX_DEPTH:  # too short to be nested too deep
        try:
            return _decode_object(raw), ""
        except ValueError:
            pass
    if raw is None or (isinstance(raw, str) and raw.strip() in ("", "null")):
        return {}, ""
    if isinstance(raw, str):
        try:
            if raw[0] == '"':  # encoded twice
                raw = msgspec.json.decode(raw, type=str)
            return read_object(raw), ""
        except ValueError:
            pass
    return {}, "The arguments were cut off or are not a JSON object, so nothing ran. Send the call again in full."


@lru_cache(maxsize=256)
def _label_pattern(labels: tuple[str, ...], as_first_edition: bool) -> re.Pattern[str]:
    by_length = sorted(enumerate(labels), key=lambda entry: -len(entry[1]))
    names = "|".join(f"(?P<n{i}>{'[ _-]?'.join(map(re.escape, re.split('[ _]', label)))})" for i, label in by_length)
    lead, colon = _FIRST_LABEL_DRESSING if as_first_edition else _LABEL_DRESSING
    return re.compile(rf"^{lead}(?:{names})(?: ?\d{{1,4}})?{colon}(?:\*\*|__|[*`](?=\s))?", re.I | re.M)


def labelled_parts(text: str, labels: Iterable[str]) -> list[tuple[str, str, int]]:
    """Each `Label: value` as (label, value, offset), in order. A value runs to the next label.

    Bullets, markdown, letter case and a number after the label (`Action 2:`) are ignored.
    """
    names = tuple(labels)
    found = list(_label_pattern(names, AS_FIRST_EDITION.get()).finditer(text))
    ends = [match.start() for match in found[1:]] + [len(text)]
    return [
        (names[int(str(match.lastgroup)[1:])], text[match.end() : end].strip(), match.start())
        for match, end in zip(found, ends, strict=False)
    ]


def read_labels(text: str, labels: Iterable[str]) -> dict[str, str]:
    """The first value of each label that `text` has."""
    return {label: value for label, value, _ in reversed(labelled_parts(without_thinking(text), labels))}


def read_list(text: str) -> list[str]:
    """A JSON array of strings, or else the numbered or bulleted lines."""
    text = without_thinking(text)
    bullets = "-*•" if AS_FIRST_EDITION.get() else BULLETS
    items = re.findall(rf"^[ \t*]{{0,8}}(?:(?:step ?)?\d{{1,4}}[.):]\**|[{bullets}])[ \t]+(\S.*)", text, re.I | re.M)
    if not items:
        for value in json_values(text):
            for inner in value.values() if isinstance(value, dict) else [value]:
                if isinstance(inner, list) and inner and all(isinstance(item, str) for item in inner):
                    return [item.strip() for item in inner]
        raise Unreadable("it holds no numbered list")
    return [item.strip() for item in items]


def read_choice(text: str, names: Iterable[str]) -> str:
    """The one name that `text` picks: all of the text, else the only whole name in it, longest names first."""
    choices = list(names)
    text = without_thinking(text).strip()
    if name := match_name(text, choices) or match_name(bare_name(text), choices):
        return name
    spellings = "|".join(map(_spellings, sorted(choices, key=len, reverse=True)))
    mentions = set(re.findall(rf"(?<![\w-])(?:{spellings})(?!\w|-\w)", text, re.IGNORECASE))
    named = {match_name(mention, choices) for mention in mentions if mention}
    if len(named) != 1 or (name := named.pop()) is None:
        raise Unreadable(f"it must name exactly one of: {', '.join(choices)}")
    return name


def _spellings(name: str) -> str:
    words = [name] if AS_FIRST_EDITION.get() else SEPARATORS.split(name)
    return "[ _-]?".join(map(re.escape, words))
