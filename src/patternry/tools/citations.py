"""Finds the places that an answer cites and that no search returned."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from patternry.core.base.json_data import as_text
from patternry.core.types.messages import Message

_SOURCE = re.compile(r"(?P<file>.+?)(?::(?P<line>\d{1,9})|, page (?P<page>\d{1,9}))?(?: \(.*\))?")
_NOTE = re.compile(r"\n\n\[(?:Not searched|Searched by words)[^\n]*")
_OUTSIDE = r"""\s"'`*()\[\]<>,;:“”‘’（）【】：，。"""
_NUMBER = r"(\d{1,9})\b"
_PLACE = rf"(?::{_NUMBER}|,? \(?lines? {_NUMBER}|,? \(?(?:pages? |pp?\. ?){_NUMBER})?"
_MARK = r"[\[(【]|\b(?i:sources?|according to)[*:]{0,3} {1,3}"
_QUOTE = r"[`*\"]{0,2}"
_FIRST_WORDS = rf"(?:[^{_OUTSIDE}.]{{1,60}} ){{1,6}}?"
"""Of a name with spaces. They are told from prose by a square bracket, "Source:" or a capital after a parenthesis."""
_OPENING = r"[\[【]|\((?=[A-Z0-9])|\b(?i:sources?)\*{0,2}:\*{0,2} {1,3}"
_LEAD_IN = re.compile(r".*\b(?:see|also|per|from|in|of|the|and) ", re.IGNORECASE)


@dataclass(frozen=True)
class _Place:
    file: str
    lines: range = range(0)
    page: int | None = None

    def covers(self, file: str, line: int | None, page: int | None) -> bool:
        """A cited name may lack its folder, or the words before a space."""
        names = (self.file, self.file.rpartition("/")[2]) if " " in file and "/" not in file else (self.file,)
        is_same = any(_ends_alike(name, file) for name in names)
        return is_same and (line is None or line in self.lines) and page in (None, self.page)


def _ends_alike(one: str, other: str) -> bool:
    shorter, longer = sorted((one.casefold(), other.casefold()), key=len)
    return longer == shorter or (longer.endswith(shorter) and not longer[-len(shorter) - 1].isalnum())


def unreturned(answer: str, seen: Sequence[Message], suffixes: Sequence[str]) -> list[str]:
    """A citation is a file with a line or a page, or a file in brackets or after "Source:".

    One that the task, a passage or another tool spelt out, or of a file that another tool was given, is let pass.
    """
    texts = [_NOTE.sub("", message.text) for message in seen if message.role != "assistant"]
    places = [place for text in texts for place in _places(text)]
    arguments = [call.arguments for message in seen for call in message.calls]
    given = as_text([value for each in arguments for name, value in each.items() if name != "query"])
    kinds = "|".join(re.escape(suffix) for suffix in suffixes if suffix) or "(?!)"
    before = rf"(?:({_MARK}){_QUOTE}|(?:{_OPENING}){_QUOTE}({_FIRST_WORDS}))?"
    cited = re.compile(rf"{before}(?<![^{_OUTSIDE}])(([^{_OUTSIDE}]{{1,255}}(?i:{kinds}))\b{_PLACE})")
    missing = []
    for mark, first_words, citation, file, line, spelt_line, page in cited.findall(answer):
        mark, first_words = mark or first_words, _LEAD_IN.sub("", first_words)
        line = line or spelt_line
        if not (mark or line or page) or file.startswith("//") or file in given:
            continue
        file, citation = first_words + file, first_words + citation
        if any(place.covers(file, int(line) if line else None, int(page) if page else None) for place in places):
            continue
        if not any(re.search(rf"(?<!\w){re.escape(citation)}(?!\d)", text) for text in texts):
            missing.append(citation)
    return list(dict.fromkeys(missing))


def _places(result: str) -> Iterator[_Place]:
    for part in f"\n\n{result}".split("\n\nSource: ")[1:]:
        if source := _SOURCE.fullmatch(part.partition("\n")[0]):
            first = int(source["line"] or 0)
            lines = range(first, first + part.count("\n")) if first else range(0)
            yield _Place(source["file"], lines, int(source["page"]) if source["page"] else None)
