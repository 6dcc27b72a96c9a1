"""Finding files by name, and lines by their text."""

from __future__ import annotations

import os
import time
import unicodedata
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

from patternry.core.base.errors import MissingExtra, ToolError
from patternry.tools.documents import document_text, is_office, is_pdf
from patternry.tools.globs import Ignored, globs_of
from patternry.tools.kit import require
from patternry.tools.text import NotText, decode
from patternry.tools.workspace import Workspace

Finder = Callable[[str], int]
"""Gives the column of a line's first match, or -1."""

_MAX_LISTED = 200
_MAX_MATCHES = 50
_MAX_LINE = 240
_MAX_NAMED = 10
_MAX_SECONDS = 60
_AS_TYPED = str.maketrans("\xa0\u202f‘’“”‑–—", "  ''\"\"---")


class Search:
    """One look through the files under `path`. Its answer ends by saying what it passed over."""

    def __init__(self, workspace: Workspace, path: str, glob: str) -> None:
        self._workspace, self._path, self._globs = workspace, path, globs_of(glob) if glob else []
        self._ignored = Ignored(workspace)
        self._unread: list[str] = []
        self._deadline = time.monotonic() + _MAX_SECONDS

    def listing(self) -> str:
        lines = (f"{name} ({status.st_size} bytes)" for name, status in self._files())
        return self._report(lines, _MAX_LISTED, "(There are no files.)", "List one folder to see more.")

    def matches(self, find: Finder, max_bytes: int) -> str:
        advice = "Search for a longer text, or in one folder."
        return self._report(self._lines(find, max_bytes), _MAX_MATCHES, "(Nothing was found.)", advice)

    def _files(self) -> Iterator[tuple[str, os.stat_result]]:
        start = self._workspace.locate(self._path)
        is_asked_for = any(Ignored(self._workspace)(place, True) for place in (start, *start.parents))

        def is_ignored(place: Path, is_folder: bool) -> bool:
            self._check_time()
            return not is_asked_for and self._ignored(place, is_folder)

        for name, status in self._workspace.walk(self._path, is_ignored):
            parts = Path(name).parts
            below = parts[len(start.parts) :]
            if not self._globs or any(glob.matches(parts) or glob.matches(below) for glob in self._globs):
                yield name, status

    def _lines(self, find: Finder, max_bytes: int) -> Iterator[str]:
        for name, _ in self._files():
            try:
                data = self._workspace.read(name, max_bytes)
                text = document_text(name, data) if is_pdf(data) or is_office(data) else decode(data)
            except (NotText, MissingExtra) as error:
                self._unread.append(f"{name}: {str(error).rstrip('.')}.")
                continue
            except ToolError as error:
                self._unread.append(str(error))
                continue
            for number, line in enumerate(unicodedata.normalize("NFC", text).split("\n"), 1):
                self._check_time()
                if (column := find(line)) >= 0:
                    start = max(0, column - _MAX_LINE // 2) if len(line) > _MAX_LINE else 0
                    yield f"{name}:{number}: {line[start : start + _MAX_LINE].strip()}"

    def _check_time(self) -> None:
        if time.monotonic() > self._deadline:
            raise _OutOfTime

    def _report(self, lines: Iterator[str], most: int, nothing: str, advice: str) -> str:
        shown: list[str] = []
        try:
            shown.extend(islice(lines, most))
            if next(lines, None) is not None:
                shown.append(f"[Only the first {most} are shown. {advice}]")
        except _OutOfTime:
            shown.append(f"[Stopped after {_MAX_SECONDS} seconds, before the last file. Look in one folder.]")
        shown = shown or [nothing]
        if unread := self._unread:
            more = f" And {len(unread) - _MAX_NAMED} more." if len(unread) > _MAX_NAMED else ""
            shown.append(f"[Not searched: {' '.join(unread[:_MAX_NAMED])}{more}]")
        if count := self._ignored.count:
            shown.append(f"[Files and folders left out by .gitignore: {count}. To look in one, give its path.]")
        return "\n".join(shown)


class _OutOfTime(Exception):
    pass


def text_finder(text: str) -> Finder:
    wanted = _folded(unicodedata.normalize("NFC", text))
    return lambda line: _folded(line).find(wanted)


def regex_finder(pattern: str) -> Finder:
    """RE2 takes linear time. Python's `re` can take years over one line, and nothing can stop its thread."""
    try:
        re2 = require("re2", "Searching by regular expression")
    except MissingExtra as error:
        raise ToolError(f"{error} Search for plain text instead.") from None
    options = re2.Options()
    options.log_errors = False
    try:
        compiled = re2.compile(unicodedata.normalize("NFC", pattern), options)
    except re2.error as error:
        problem = os.fsdecode(error.args[0])
        raise ToolError(f"Wrong regular expression ({problem}). RE2 has no lookaround or backreferences.") from None
    return lambda line: found.start() if (found := compiled.search(line)) else -1


def _folded(text: str) -> str:
    """Without letter case, and with spaces, quotes and dashes as a keyboard gives them."""
    return text.translate(_AS_TYPED).casefold()
