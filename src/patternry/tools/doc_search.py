"""The `docs` entry: search over a folder, by words and by meaning."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

from patternry.core.base.errors import ConfigError, ToolError
from patternry.core.runtime.registry import resolve_embedder
from patternry.core.types.embedder import Embedder
from patternry.core.types.hooks import Blocked
from patternry.core.types.messages import Message
from patternry.core.types.tool import Tool, ToolContext, tool
from patternry.tools.citations import unreturned
from patternry.tools.doc_index import Found, Index
from patternry.tools.documents import HTML_SUFFIXES, OFFICE_SUFFIXES
from patternry.tools.kit import Count, Seconds, ToolKit
from patternry.tools.workspace import check_folder

_SUFFIXES = (
    *(".txt", ".text", ".md", ".markdown", ".mdx", ".rst", ".adoc", ".csv", ".tsv", ".pdf", ""),
    *HTML_SUFFIXES,
    *OFFICE_SUFFIXES,
)
_READING_SECONDS = 600
_SECONDS_BETWEEN_TRIES = 3600
_MOST_NAMED = 3

log = logging.getLogger("patternry")

_index = lru_cache(maxsize=16)(Index)
_finding = threading.Lock()  # or searches that start together would each build an index


@lru_cache(maxsize=1)
def _default_embedder(_period: float) -> Embedder | None:
    """A hub that is out of reach is not waited for at each search."""
    try:
        return resolve_embedder("local")
    except ConfigError as error:
        log.warning('docs searches by words only, as it does silently with embeddings="none". %s', error)
        return None


@dataclass(frozen=True, kw_only=True, repr=False)
class Docs(ToolKit):
    folder: str | None = None
    """It defaults to the run's workspace."""
    results: Count = 3
    suffixes: tuple[str, ...] = _SUFFIXES
    max_mb: Count = 50
    untrusted: bool = True
    embeddings: str = "auto"
    """A model's name, "none" for words alone, or "auto" for the local model if it can be had."""
    embed_seconds: Seconds = 240
    """How long one search may spend on embedding new passages."""
    citations: Literal["warn", "block", "ignore"] = "warn"
    """What comes of an answer that cites a passage which no search returned."""

    entry = "docs"
    main_setting = "folder"
    path_settings = ("folder",)

    def _make_tools(self) -> Iterator[Tool]:
        check_folder(self.entry, self.folder)
        search = tool(
            self.search_docs,
            read_only=True,
            untrusted=self.untrusted,
            outbound=self.embeddings.partition(":")[0] not in ("auto", "none", "local"),
            timeout=_READING_SECONDS + self.embed_seconds,  # the first search builds the index
        )
        yield search if self.citations == "ignore" else replace(search, answer_check=self._check_citations)

    @property
    def _suffixes(self) -> tuple[str, ...]:
        return tuple(suffix and f".{suffix.lower().lstrip('*.')}" for suffix in self.suffixes)

    def search_docs(self, query: str, context: ToolContext) -> str:
        """Search the documents by keywords."""
        root = (check_folder(self.entry, self.folder) or context.workspace).resolve()
        with _finding:
            index = _index(root, self._suffixes, self.max_mb * 1_000_000, self._embedder())
        found = index.search(query, self.results, self.embed_seconds)
        if index.is_empty:
            kinds = " ".join(filter(None, self._suffixes))
            raise ToolError(" ".join([f"There is no text to search in files ending in {kinds}.", *self._notes(found)]))
        parts = [f"Source: {passage.source}\n{passage.text}" for passage in found.passages]
        return "\n\n".join([*(parts or ["Nothing was found. Try other words."]), *self._notes(found)])

    def _check_citations(self, answer: str, seen: Sequence[Message]) -> str | None:
        if not (missing := unreturned(answer, seen, self._suffixes)):
            return None
        objection = f"The answer cites what no search returned: {_some(missing, '; ')}."
        if self.citations == "block":
            raise Blocked(objection)
        return objection

    def _embedder(self) -> Embedder | None:
        if self.embeddings == "auto":
            return _default_embedder(time.monotonic() // _SECONDS_BETWEEN_TRIES)
        return None if self.embeddings == "none" else resolve_embedder(self.embeddings)

    def _notes(self, found: Found) -> Iterator[str]:
        if found.problems:
            yield f"[Not searched: {_some(found.problems, ' ')}]"
        if found.other_kinds and self.suffixes == _SUFFIXES:  # else they were left out on purpose
            yield f"[Not searched, being of other kinds: {_some(found.other_kinds, ', ')}]"
        if found.why_words_only:
            log.warning("docs searched by words only. %s", found.why_words_only)
            yield f"[Searched by words only. {found.why_words_only}]"


def _some(items: list[str], separator: str) -> str:
    more = len(items) - _MOST_NAMED
    return separator.join(items[:_MOST_NAMED]) + (f" (and {more:,} more)" if more > 0 else "")


docs = Docs()
