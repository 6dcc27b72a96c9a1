"""The `files` entry."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

from patternry.core.base.errors import MissingExtra, ToolError
from patternry.core.base.text import clean
from patternry.core.runtime.registry import make_workspace
from patternry.core.types.messages import Image, image_kind
from patternry.core.types.tool import FileChange, Tool, ToolContext, tool
from patternry.tools.documents import HTML_SUFFIXES, OFFICE_SUFFIXES, document_text, is_office, is_pdf
from patternry.tools.editing import edited
from patternry.tools.file_search import Search, regex_finder, text_finder
from patternry.tools.kit import Approval, Count, ToolKit
from patternry.tools.text import NotText, decode, lines_of, page_of
from patternry.tools.workspace import Workspace, check_folder

_MAX_IMAGE_BYTES = 3_750_000  # 5 MB in base64, the least that a provider allows
_ONLY_TEXT = "[This is the page's text. To see or change its HTML, read it with start_line=1.]"
_NEVER_TEXT = (".docx", ".docm", ".pptx", ".pptm", ".xlsx", ".xlsm", ".xlsb", ".odt", ".odp", ".ods", ".epub")
_FIRST_EDITION = {
    "read_file": ("Read a text file.", ("path", "page")),
    "list_files": ("List the files in a folder and below it.", ("path",)),
    "search_files": ("Find the lines of files that contain a text.", ("text", "path")),
}
_writing = threading.Lock()  # or of two agents that edit one file at once, one would undo the other's change


@dataclass(frozen=True, kw_only=True, repr=False)
class Files(ToolKit):
    folder: str | None = None
    """It defaults to the run's workspace."""
    read_only: bool = False
    approval: Approval = False
    """For writing and editing. Reading never asks."""
    max_mb: Count = 20

    entry = "files"
    main_setting = "folder"
    path_settings = ("folder",)
    _shows_markup: ClassVar[bool] = False

    def _make_tools(self) -> Iterator[Tool]:
        if self.read_only:
            check_folder(self.entry, self.folder)
        yield _reader(tool(self.read_file, read_only=True))
        if not self.read_only:
            write = tool(self.write_file, read_only=False, approval=self.approval)
            edit = tool(self.edit_file, read_only=False, approval=self.approval)
            yield replace(write, _change=self._change_by_writing)
            yield replace(edit, _change=self._change_by_editing, _stands_for=write, _first_edition=lambda _: None)
        yield _reader(tool(self.list_files, read_only=True))
        yield _reader(tool(self.search_files, read_only=True))

    def __getitem__(self, name: str) -> Tool:
        """`edit_file` that is picked by name is meant, whatever else the agent has."""
        picked = super().__getitem__(name)
        return replace(picked, _stands_for=None) if picked._stands_for else picked

    def read_file(
        self, path: str, page: int = 1, start_line: int = 0, end_line: int = 0, *, context: ToolContext
    ) -> str | list[str | Image]:
        """Read a text file or a document, or only some of its lines."""
        data = self._open(context).read(path, self._max_bytes)
        is_range = bool(start_line or end_line)
        try:
            if path.lower().endswith(HTML_SUFFIXES):
                text = decode(data) if is_range or self._shows_markup else _page_text(path, data)
            else:
                text = document_text(path, data)
        except NotText as error:
            if image_kind(data) and len(data) <= _MAX_IMAGE_BYTES:
                return [f"{path} is an image, not a text file.", Image.of(data)]
            raise ToolError(f"Cannot read {path}: {error}.") from None
        except MissingExtra as error:
            raise ToolError(f"Cannot read {path}. {error}") from None
        if not text:
            return "(The file is empty.)"
        return lines_of(text, start_line, end_line, page) if is_range else page_of(text, page)

    def write_file(self, path: str, content: str, *, context: ToolContext) -> str:
        """Write a text file, replacing what it held."""
        workspace = self._open(context)
        with _writing:
            self._spare_documents(workspace, path, content)
            workspace.write(path, self._fitting(clean(content).encode()))
        return f"Wrote {len(content)} characters to {path}."

    def edit_file(self, path: str, old: str, new: str, *, context: ToolContext) -> str:
        """Replace the exact text `old`, which must occur once in the file, with `new`."""
        workspace = self._open(context)
        with _writing:
            data, line = self._edited(path, workspace.read(path, self._max_bytes), old, new)
            workspace.write(path, data)
        return f"Changed {path} at line {line}."

    def list_files(self, path: str = ".", glob: str = "", *, context: ToolContext) -> str:
        """List the files in a folder and below it, or those that match a glob such as *.py."""
        return Search(self._open(context), path, glob).listing()

    def search_files(
        self, text: str, path: str = ".", regex: bool = False, glob: str = "", *, context: ToolContext
    ) -> str:
        """Find the lines of files that contain a text, or match it as a regular expression."""
        if not text.strip():
            raise ToolError("Give a text to search for.")
        find = regex_finder(text) if regex else text_finder(text)
        return Search(self._open(context), path, glob).matches(find, self._max_bytes)

    def _change_by_writing(self, path: str, content: str, *, context: ToolContext) -> FileChange:
        workspace = self._open(context)
        self._spare_documents(workspace, path, content)
        before: str | None = None
        try:
            if os.path.lexists(workspace.root / workspace.locate(path)):
                before = _plain_text(workspace.read(path, self._max_bytes))
        except (ToolError, NotText) as error:
            before = f"(What it holds cannot be shown: {str(error).rstrip('.')}.)\n"
        return FileChange(path, before, content.replace("\r\n", "\n"))

    def _change_by_editing(self, path: str, old: str, new: str, *, context: ToolContext) -> FileChange:
        data = self._open(context).read(path, self._max_bytes)
        after, _ = self._edited(path, data, old, new)
        return FileChange(path, decode(data), decode(after))

    def _spare_documents(self, workspace: Workspace, path: str, content: str) -> None:
        """A model that has read a workbook as text may write that text back, which would destroy it."""
        if _is_document(clean(content[:1024]).encode()):  # PDF and RTF can be written as text
            return
        is_document = path.lower().endswith(_NEVER_TEXT)
        if not is_document and path.lower().endswith((".pdf", *OFFICE_SUFFIXES)):
            try:
                is_document = _is_document(workspace.read(path, self._max_bytes))
            except ToolError:
                is_document = os.path.isfile(workspace.root / workspace.locate(path))
        if is_document:
            raise ToolError(f"Cannot write {path}: it is not a text file. Write a .txt, .md, .csv or .html file.")

    def _edited(self, path: str, data: bytes, old: str, new: str) -> tuple[bytes, int]:
        try:
            _plain_text(data)
            after, line = edited(data, old, new)
            _plain_text(after)
        except (NotText, ToolError) as error:
            raise ToolError(f"Cannot edit {path}: {error}{'.' * isinstance(error, NotText)}") from None
        return self._fitting(after), line

    def _fitting(self, data: bytes) -> bytes:
        if len(data) > self._max_bytes:
            raise ToolError(f"A file can be at most {self.max_mb} MB.")
        return data

    @property
    def _max_bytes(self) -> int:
        return self.max_mb * 1_000_000

    def _open(self, context: ToolContext) -> Workspace:
        if self.folder and not self.read_only:
            return Workspace(make_workspace(self.folder, context.run_id, None))
        return Workspace(check_folder(self.entry, self.folder) or context.workspace)


def _is_document(data: bytes) -> bool:
    return is_pdf(data) or is_office(data)


def _plain_text(data: bytes) -> str:
    if _is_document(data):
        raise NotText("it is not a text file")
    return decode(data)


def _page_text(path: str, data: bytes) -> str:
    """A model that took the text for the file would write it back without its markup, so it is told first."""
    try:
        text = document_text(path, data)
    except MissingExtra:
        text = ""
    return f"{_ONLY_TEXT}\n{text}" if text else decode(data)


def _reader(made: Tool) -> Tool:
    return replace(made, _first_edition=partial(_as_first_released, made.name, made.description))


def _as_first_released(name: str, description: str, made: Tool) -> Tool:
    first, kept = _FIRST_EDITION[name]
    properties = {key: form for key, form in made.parameters["properties"].items() if key in kept}
    is_ours = made.description == description
    return replace(
        made,
        description=first if is_ours else made.description,
        parameters=made.parameters | {"properties": properties},
    )


files = Files()
