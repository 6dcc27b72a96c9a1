"""How near in meaning a query is to each passage of a folder."""

from __future__ import annotations

import random
import time
from collections.abc import Sequence
from typing import Any

from patternry.core.types.embedder import Embedder
from patternry.core.types.model import ModelError
from patternry.tools.doc_shelf import Shelf
from patternry.tools.kit import require
from patternry.tools.passages import Passage

Entry = tuple[str, Passage]
"""A passage, after the name of its file."""
_BATCH = 32


class Unready(Exception):
    """Why this search has to go by words alone."""


class Meanings:
    def __init__(self, embedder: Embedder, shelf: Shelf) -> None:
        self._embedder, self._shelf = embedder, shelf
        self._numpy = require("numpy", "The docs tool")
        self._vectors: dict[str, bytes] = {}
        self._entries: Sequence[Entry] = ()
        self._matrix: Any = None

    def nearness(self, query: str, entries: Sequence[Entry], deadline: float) -> Any:
        """For each entry, from about 0 up to 1. None if the model cannot read the query. Raises `Unready`."""
        if not query.strip() or not self._embedder.understands(query):
            return None
        try:
            if entries is not self._entries:
                self._complete(entries, deadline)
            [asked] = self._embed([query[:2000]], are_queries=True)
        except ModelError as error:
            raise Unready(str(error)) from None
        cosines = self._numpy.einsum("ij,j->i", self._matrix, asked)  # unlike @, it starts no threads
        return (cosines - self._embedder.unrelated) / (1 - self._embedder.unrelated)

    def _complete(self, entries: Sequence[Entry], deadline: float) -> None:
        missing = self._not_shelved([entry for entry in entries if entry[1].digest not in self._vectors])
        random.Random().shuffle(missing)  # so that processes which start together share the work
        for start in range(0, len(missing), _BATCH):
            if start and time.monotonic() > deadline:
                done = len(entries) - len(missing) + start
                raise Unready(
                    f"{done:,} of {len(entries):,} passages are indexed by meaning, and each search adds more."
                )
            if batch := self._not_shelved(missing[start : start + _BATCH]):
                made = self._embed([passage.searched for _, passage in batch])
                self._vectors |= {passage.digest: row.tobytes() for (_, passage), row in zip(batch, made, strict=True)}
                self._shelf.keep_vectors(batch, self._vectors)
        self._vectors = {passage.digest: self._vectors[passage.digest] for _, passage in entries}
        joined = b"".join(self._vectors[passage.digest] for _, passage in entries)
        self._entries, self._matrix = entries, self._numpy.frombuffer(joined, "<f4").reshape(len(entries), -1)

    def _not_shelved(self, entries: list[Entry]) -> list[Entry]:
        """The others' vectors are taken from the shelf."""
        self._vectors |= (found := self._shelf.vectors(entries))
        return [entry for entry in entries if entry[1].digest not in found]

    def _embed(self, texts: list[str], *, are_queries: bool = False) -> Any:
        rows = self._numpy.asarray(self._embedder.embed(texts, are_queries=are_queries), "<f4")
        return rows / self._numpy.linalg.norm(rows, axis=1, keepdims=True).clip(1e-9)
