"""The passages of a folder, ranked by their words and their meaning."""

from __future__ import annotations

import threading
import time
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

from patternry.core.base.errors import MissingExtra, ToolError
from patternry.core.types.embedder import Embedder
from patternry.tools.doc_meaning import Entry, Meanings, Unready
from patternry.tools.doc_shelf import Shelf, Version
from patternry.tools.passages import Passage, passages_of
from patternry.tools.ranking import Ranker, Words, top, words
from patternry.tools.text import NotText
from patternry.tools.workspace import Workspace

_WEIGHT_OF_WORDS = 0.7
"""What holding all of a query's words adds to a passage's nearness. The share is cubed, as a few meet by chance."""
_WEIGHT_OF_CODES = 0.2
"""The same for its words with a digit, such as part numbers, which the model can hardly tell apart."""
_NEAR_ENOUGH = 0.25
"""The nearness from which a passage is found without a word in common."""
_ASKING = {
    *words("a about an and are at be by can did do does for from has have how i in is it me my of on or that the"),
    *words("there this to was we were what when where which who whom whose why with you"),
}
"""Some are rare in documents, and would weigh as much as what is asked for."""


@dataclass(frozen=True, slots=True)
class _File:
    version: Version
    entries: list[Entry]
    words: Words
    problem: str = ""

    @classmethod
    def of(cls, name: str, version: Version, passages: list[Passage]) -> _File:
        gaps = " ".join(f"{passage.source}: {passage.text}." for passage in passages if passage.is_gap)
        passages = [passage for passage in passages if not passage.is_gap]
        entries = [(name, passage) for passage in passages]
        return cls(version, entries, Words(words(passage.searched) for passage in passages), gaps)


@dataclass(frozen=True, kw_only=True)
class Found:
    passages: list[Passage]
    problems: list[str]
    """What is wrong with each file that could not be read."""
    other_kinds: list[str]
    """The files whose suffix is not searched."""
    why_words_only: str = ""


class Index:
    """Follows its folder: a search first reads whatever has changed. With an embedder it is also kept on disk."""

    def __init__(self, root: Path, suffixes: tuple[str, ...], max_bytes: int, embedder: Embedder | None) -> None:
        self._workspace, self._suffixes, self._max_bytes = Workspace(root), suffixes, max_bytes
        self._shelf = embedder and Shelf(root, embedder.identity)
        self._meanings = Meanings(embedder, self._shelf) if embedder and self._shelf else None
        self._files: dict[str, _File] = {}
        self._entries: list[Entry] = []
        self._ranker = Ranker([])
        self._lock = threading.Lock()

    def search(self, query: str, count: int, embed_seconds: float) -> Found:
        deadline = time.monotonic() + embed_seconds
        with self._lock:
            other_kinds = self._refresh()
            problems = [file.problem for file in self._files.values() if file.problem]
            if self._ranker.is_empty:
                return Found(passages=[], problems=problems, other_kinds=other_kinds)
            try:
                nearness, why = self._meanings and self._meanings.nearness(query, self._entries, deadline), ""
            except Unready as unready:
                nearness, why = None, str(unready)
            passages = [self._entries[number][1] for number in top(self._scores(words(query), nearness), count)]
        return Found(passages=passages, problems=problems, other_kinds=other_kinds, why_words_only=why)

    def _scores(self, asked: list[str], nearness: Any) -> Any:
        if nearness is None:
            return self._ranker.shares(asked)
        shares = self._ranker.shares([word for word in asked if word not in _ASKING] or asked)
        codes = self._ranker.shares([word for word in asked if len(word) > 2 and any(map(str.isdigit, word))])
        scores = nearness.clip(0) + _WEIGHT_OF_WORDS * shares**3 + _WEIGHT_OF_CODES * codes
        return scores * ((shares > 0) | (nearness >= _NEAR_ENOUGH))

    @property
    def is_empty(self) -> bool:
        return self._ranker.is_empty

    def _refresh(self) -> list[str]:
        """Returns the files of other kinds."""
        present = {
            name: (status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
            for name, status in self._workspace.walk()
        }
        versions = {name: present[name] for name in present if PurePosixPath(name).suffix.lower() in self._suffixes}
        known = {name: file.version for name, file in self._files.items()}
        if versions != known:
            changed = self._load({name: version for name, version in versions.items() if known.get(name) != version})
            if self._shelf:
                self._shelf.keep_only(present)
            files = {name: changed.get(name) or self._files[name] for name in versions}
            entries = [entry for file in files.values() for entry in file.entries]
            self._files, self._entries, self._ranker = files, entries, Ranker([file.words for file in files.values()])
        return [name for name in present if name not in versions]

    def _load(self, versions: dict[str, Version]) -> dict[str, _File]:
        small = {name: version for name, version in versions.items() if version[0] <= self._max_bytes}
        shelved = self._shelf.passages(small) if self._shelf else {}
        read: dict[str, tuple[Version, list[Passage]]] = {}
        problems = {}
        for name in versions.keys() - shelved.keys():
            try:
                read[name] = versions[name], passages_of(name, self._workspace.read(name, self._max_bytes))
            except (NotText, ToolError, MissingExtra) as error:
                read[name] = versions[name], []
                problems[name] = str(error) if isinstance(error, ToolError) else f"{name}: {error}."
        if self._shelf:
            self._shelf.keep_passages(read)
        files = {name: _File.of(name, versions[name], shelved.get(name) or read[name][1]) for name in versions}
        return files | {name: replace(files[name], problem=problem) for name, problem in problems.items()}
