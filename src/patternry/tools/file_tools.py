"""The `files` entry."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from patternry.core.base.errors import ToolError
from patternry.core.base.text import clean
from patternry.core.runtime.registry import make_workspace
from patternry.core.types.tool import Tool, ToolContext, tool
from patternry.tools.documents import is_pdf, pdf_pages
from patternry.tools.kit import Approval, Count, ToolKit
from patternry.tools.text import NotText, decode, page_of
from patternry.tools.workspace import Workspace, check_folder

_MAX_LISTED = 200
_MAX_MATCHES = 50
_MAX_LINE = 240
_AS_TYPED = str.maketrans("\xa0\u202f‘’“”‑–—", "  ''\"\"---")


@dataclass(frozen=True, kw_only=True, repr=False)
class Files(ToolKit):
    folder: str | None = None
    """It defaults to the run's workspace."""
    read_only: bool = False
    approval: Approval = False
    """For writing. Reading never asks."""
    max_mb: Count = 20

    entry = "files"
    main_setting = "folder"
    path_settings = ("folder",)

    def _make_tools(self) -> Iterator[Tool]:
        if self.read_only:
            check_folder(self.entry, self.folder)
        yield tool(self.read_file, read_only=True)
        if not self.read_only:
            yield tool(self.write_file, read_only=False, approval=self.approval)
        yield tool(self.list_files, read_only=True)
        yield tool(self.search_files, read_only=True)

    def read_file(self, path: str, page: int = 1, *, context: ToolContext) -> str:
        """Read a text file."""
        data = self._open(context).read(path, self.max_mb * 1_000_000)
        try:
            text = "\n\n".join(pdf_pages(data)) if is_pdf(data) else decode(data)
        except NotText as error:
            raise ToolError(f"Cannot read {path}: {error}.") from None
        return page_of(text, page) or "(The file is empty.)"

    def write_file(self, path: str, content: str, *, context: ToolContext) -> str:
        """Write a text file, replacing what it held."""
        data = clean(content).encode()
        if len(data) > self.max_mb * 1_000_000:
            raise ToolError(f"A file can be at most {self.max_mb} MB.")
        self._open(context).write(path, data)
        return f"Wrote {len(content)} characters to {path}."

    def list_files(self, path: str = ".", *, context: ToolContext) -> str:
        """List the files in a folder and below it."""
        lines = (f"{name} ({status.st_size} bytes)" for name, status in self._open(context).walk(path))
        return _first(lines, _MAX_LISTED, "List one folder to see more.") or "(There are no files.)"

    def search_files(self, text: str, path: str = ".", *, context: ToolContext) -> str:
        """Find the lines of files that contain a text."""
        if not text.strip():
            raise ToolError("Give a text to search for.")
        matches = self._matches(self._open(context), _folded(unicodedata.normalize("NFC", text)), path)
        return _first(matches, _MAX_MATCHES, "Search for a longer text, or in one folder.") or "(Nothing was found.)"

    def _matches(self, workspace: Workspace, wanted: str, path: str) -> Iterator[str]:
        for name, _ in workspace.walk(path):
            try:
                text = unicodedata.normalize("NFC", decode(workspace.read(name, self.max_mb * 1_000_000)))
            except NotText:
                continue
            except ToolError as error:
                yield f"[Not searched: {error}]"
                continue
            for number, line in enumerate(text.split("\n"), 1):
                if (column := _folded(line).find(wanted)) >= 0:
                    start = max(0, column - _MAX_LINE // 2) if len(line) > _MAX_LINE else 0
                    yield f"{name}:{number}: {line[start : start + _MAX_LINE].strip()}"

    def _open(self, context: ToolContext) -> Workspace:
        if self.folder and not self.read_only:
            return Workspace(make_workspace(self.folder, context.run_id, None))
        return Workspace(check_folder(self.entry, self.folder) or context.workspace)


def _folded(text: str) -> str:
    """Without letter case, and with spaces, quotes and dashes as a keyboard gives them."""
    return text.translate(_AS_TYPED).casefold()


def _first(lines: Iterator[str], count: int, advice: str) -> str:
    shown = list(islice(lines, count))
    if next(lines, None) is not None:
        shown.append(f"[Only the first {count} are shown. {advice}]")
    return "\n".join(shown)


files = Files()
