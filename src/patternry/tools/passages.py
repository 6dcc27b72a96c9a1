"""Documents as short passages that know where they came from."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from patternry.tools.documents import html_source, html_text, is_pdf, pdf_pages
from patternry.tools.text import decode

_SIZE = 1000
_HEADING = re.compile(r"#{1,6} +(\S.*)")
_MARKDOWN = (".md", ".markdown", ".mdx")
_HTML = (".html", ".htm", ".xhtml")


@dataclass(frozen=True, slots=True)
class Passage:
    source: str
    title: str
    """The file's name and the heading above the passage. They are searched with it."""
    text: str


def passages_of(name: str, data: bytes) -> list[Passage]:
    """Raises `NotText` for a file of another kind."""
    path = PurePosixPath(name)
    suffix = path.suffix.lower()
    if is_pdf(data):
        pages = enumerate(pdf_pages(data), 1)
        return [Passage(f"{name}, page {n}", path.stem, text) for n, page in pages for _, _, text in _split(page)]
    if suffix in _HTML:
        parts = _split(html_text(html_source(data)), has_headings=True)
        return [Passage(_cite(name, heading), f"{path.stem} {heading}", text) for _, heading, text in parts]
    parts = _split(decode(data), has_headings=suffix in _MARKDOWN)
    return [Passage(_cite(f"{name}:{line}", heading), f"{path.stem} {heading}", text) for line, heading, text in parts]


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
