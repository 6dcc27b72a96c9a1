"""Documents as short passages that know where they came from."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import PurePosixPath

from patternry.core.base.json_data import fingerprint
from patternry.core.base.text import clean
from patternry.tools.documents import HTML_SUFFIXES, MOSTLY_PICTURE, OFFICE_SUFFIXES, document_text, is_pdf, pdf_pages

_SIZE = 1000
_HEADING = re.compile(r"#{1,6} +(\S.*)")
_MARKDOWN = (".md", ".markdown", ".mdx")
_TABLES = (".csv", ".tsv")
_RULE = re.compile(r"\|(?: *:?-+:? *\|)+")
_CELL = re.compile(r"[^|]+")
_FIELD = re.compile(r'"[^"]*"|[^,;|\t]+')
_NOT_READ = re.compile(r"\n\[Not read: (.+)\.\]\Z")
_LONGEST_HEADER = 500
_MOST_TITLE_ROWS = 10


@dataclass(frozen=True)
class Passage:
    source: str
    title: str
    """The file's name and the heading above the passage. They are searched with it."""
    text: str
    is_gap: bool = False
    """It stands for a part that could not be read, and its text says which."""

    @property
    def searched(self) -> str:
        return f"{self.title} {self.text}"

    @cached_property
    def digest(self) -> str:
        return fingerprint(self.searched)


def passages_of(name: str, data: bytes) -> list[Passage]:
    """Raises `NotText` for a file of another kind."""
    path = PurePosixPath(name := clean(name))
    suffix = path.suffix.lower()
    if is_pdf(data):
        return _of_pages(name, path.stem, pdf_pages(data))
    whole = document_text(name, data)
    is_converted = suffix in HTML_SUFFIXES + OFFICE_SUFFIXES  # so its lines are not the file's
    gap = _NOT_READ.search(whole) if suffix in OFFICE_SUFFIXES else None
    whole = whole[: gap.start()] if gap else whole
    headers = _headers(whole.split("\n"), is_table=suffix in _TABLES)
    passages = [
        Passage(
            _cite(name if is_converted else f"{name}:{line}", heading), f"{path.stem} {heading}", headers[line] + text
        )
        for line, heading, text in _split(whole, has_headings=is_converted or suffix in _MARKDOWN)
    ]
    return [*passages, Passage(name, "", f"its {gap[1]}", is_gap=True)] if gap else passages


def _of_pages(name: str, title: str, pages: list[str]) -> list[Passage]:
    passages = [
        Passage(f"{name}, page {number}", title, clean(text))
        for number, page in enumerate(pages, 1)
        for _, _, text in _split(page)
    ]
    if blank := [str(at) for at, page in enumerate(pages, 1) if not page.strip() or page.endswith(MOSTLY_PICTURE)]:
        listed = ", ".join(blank[:10]) + (" and more" if blank[10:] else "")
        passages.append(Passage(name, "", f"its pages without text, which may be scans ({listed})", is_gap=True))
    return passages


def _headers(lines: list[str], *, is_table: bool) -> list[str]:
    """By line number, the header of the table that the line is a row of. Rows mean little without it."""
    headers = [""]
    for is_rows, group in groupby(lines, lambda line: is_table or line.startswith("|")):
        rows = list(group)
        has_header = is_table or (is_rows and any(map(_RULE.fullmatch, rows[1:2])))
        height, header = _header(rows, _FIELD if is_table else _CELL) if has_header else (len(rows), "")
        headers += [""] * height + [header] * (len(rows) - height)
    return headers


def _header(rows: list[str], cell: re.Pattern[str]) -> tuple[int, str]:
    """The number of rows down to the columns' names, and their text. A row of one cell above those is a title."""
    filled = {
        at: count
        for at, row in enumerate(rows[:_MOST_TITLE_ROWS])
        if (count := sum(bool(each.strip(' "')) for each in cell.findall(row))) and not _RULE.fullmatch(row)
    }
    if not filled:
        return len(rows), ""
    last = next((at for at, count in filled.items() if count > 1), min(filled))
    below = next((at for at in filled if at > last), last)
    if filled[below] > filled[last] and not re.search(r"\d", rows[below]):  # that was a row of merged group names
        last = below
    titles = "".join(f"{rows[at].strip()}\n" for at in filled if at < last)
    names = rows[last].strip()[:_LONGEST_HEADER]
    return last + 1, f"{titles if len(titles) <= _LONGEST_HEADER else ''}{names}\n"


def _cite(place: str, heading: str) -> str:
    return f"{place} ({heading})" if heading else place


def _split(text: str, *, has_headings: bool = False) -> Iterator[tuple[int, str, str]]:
    """Each passage's first line number, heading and text. One ends at a heading, or at a paragraph once half full."""
    start, heading, size, fenced = 1, "", 0, False
    lines: list[str] = []
    for number, line in _short_lines(text):
        fenced ^= line.lstrip().startswith(("```", "~~~"))
        opens = _HEADING.match(line) if has_headings and not fenced else None
        has_body = len(lines) > 2 or any(kept.strip() and not kept.startswith("#") for kept in lines)
        if lines and has_body and (opens or size + len(line) > _SIZE or (size > _SIZE // 2 and not line.strip())):
            yield start, heading, "\n".join(lines).strip()
            lines, size = [], 0
        if opens:
            heading = opens[1].strip("# ")[:100]
        if lines or line.strip():
            start = start if lines else number
            lines.append(line)
            size += len(line) + 1
    if lines:
        yield start, heading, "\n".join(lines).strip()


def _short_lines(text: str) -> Iterator[tuple[int, str]]:
    """Lines, with the long ones broken after a sentence or else a word."""
    for number, line in enumerate(text.split("\n"), 1):
        start = 0
        while len(line) - start > _SIZE:
            window = (start + _SIZE // 2, start + _SIZE)
            end = next(filter(None, (line.rfind(mark, *window) + 1 for mark in (". ", "。", " "))), window[1])
            yield number, line[start:end]
            start = end
        yield number, line[start:]
