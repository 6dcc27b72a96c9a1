"""The `docs` entry: BM25 search over a folder."""

from __future__ import annotations

import re
import threading
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PurePosixPath

from patternry.core.base.errors import ToolError
from patternry.core.types.tool import Tool, ToolContext, tool
from patternry.tools.kit import Count, ToolKit
from patternry.tools.passages import Passage, passages_of
from patternry.tools.ranking import Ranker, Words
from patternry.tools.text import NotText
from patternry.tools.workspace import Workspace, check_folder

_SUFFIXES = (".txt", ".text", ".md", ".markdown", ".mdx", ".rst", ".adoc", ".html", ".htm", ".xhtml", ".pdf", "")
_ACCENTS = re.compile("[\u0300-\u036f]")
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # Thai, Japanese, Chinese, Korean
_WORD = re.compile(f"([{_UNSPACED}]+)|((?:[^\\W_{_UNSPACED}]|[\u0900-\u0963\u0966-\u0dff])+)")


def words(text: str) -> list[str]:
    """Without case, accents or a plural s. Scripts that have no spaces give characters and pairs of them."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text)))
    found: list[str] = []
    for run, word in _WORD.findall(text.casefold()):
        if run:
            found += [*run, *(run[i : i + 2] for i in range(len(run) - 1))]
        elif len(word) > 3 and word[-1] == "s" and word[-2] != "s":
            found.append(f"{word[:-3]}y" if word.endswith("ies") else word[:-1])
        else:
            found.append(word)
    return found


@dataclass(frozen=True, slots=True)
class _File:
    version: tuple[int, ...]
    passages: list[Passage]
    words: Words
    problem: str = ""


class Index:
    """Follows its folder: a search first reads whatever has changed."""

    def __init__(self, root: Path, suffixes: tuple[str, ...], max_bytes: int) -> None:
        self._workspace, self._suffixes, self._max_bytes = Workspace(root), suffixes, max_bytes
        self._files: dict[str, _File] = {}
        self._passages: list[Passage] = []
        self._ranker = Ranker([])
        self._lock = threading.Lock()

    def search(self, query: str, count: int) -> tuple[list[Passage], list[str]]:
        """The best passages, and what is wrong with the files that were left out."""
        with self._lock:
            self._refresh()
            ranker, passages, files = self._ranker, self._passages, self._files
        problems = [file.problem for file in files.values() if file.problem]
        if ranker.is_empty:
            kinds = " ".join(filter(None, self._suffixes))
            raise ToolError(" ".join([f"There is no text to search in files ending in {kinds}.", *problems[:3]]))
        return [passages[number] for number in ranker.best(words(query), count)], problems

    def _refresh(self) -> None:
        versions = {
            name: (status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino)
            for name, status in self._workspace.walk()
            if PurePosixPath(name).suffix.lower() in self._suffixes
        }
        if versions == {name: file.version for name, file in self._files.items()}:
            return
        files = {name: self._read(name, version) for name, version in versions.items()}
        passages = [passage for file in files.values() for passage in file.passages]
        ranker = Ranker([file.words for file in files.values()])
        self._files, self._passages, self._ranker = files, passages, ranker

    def _read(self, name: str, version: tuple[int, ...]) -> _File:
        if (known := self._files.get(name)) and known.version == version:
            return known
        try:
            passages = passages_of(name, self._workspace.read(name, self._max_bytes))
        except NotText as error:
            return _File(version, [], Words(), f"{name}: {error}." if PurePosixPath(name).suffix else "")
        except ToolError as error:
            return _File(version, [], Words(), str(error))
        return _File(version, passages, Words(words(f"{passage.title} {passage.text}") for passage in passages))


_index = lru_cache(maxsize=16)(Index)
_finding = threading.Lock()  # or searches that start together would each build an index


@dataclass(frozen=True, kw_only=True, repr=False)
class Docs(ToolKit):
    folder: str | None = None
    """It defaults to the run's workspace."""
    results: Count = 3
    suffixes: tuple[str, ...] = _SUFFIXES
    max_mb: Count = 50
    untrusted: bool = True

    entry = "docs"
    main_setting = "folder"
    path_settings = ("folder",)

    def _make_tools(self) -> Iterator[Tool]:
        check_folder(self.entry, self.folder)
        # The first search builds the index, hence the time.
        yield tool(self.search_docs, read_only=True, untrusted=self.untrusted, timeout=600)

    def search_docs(self, query: str, context: ToolContext) -> str:
        """Search the documents by keywords."""
        root = (check_folder(self.entry, self.folder) or context.workspace).resolve()
        suffixes = tuple(suffix and f".{suffix.lower().lstrip('*.')}" for suffix in self.suffixes)
        with _finding:
            index = _index(root, suffixes, self.max_mb * 1_000_000)
        passages, problems = index.search(query, self.results)
        parts = [f"Source: {passage.source}\n{passage.text}" for passage in passages]
        parts = parts or ["Nothing was found. Try other words."]
        if problems:
            more = f" And {len(problems) - 3} more." if len(problems) > 3 else ""
            parts.append(f"[Not searched: {' '.join(problems[:3])}{more}]")
        return "\n\n".join(parts)


docs = Docs()
