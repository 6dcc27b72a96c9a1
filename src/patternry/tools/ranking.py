"""BM25 over words that are kept as numbers, eight bytes each, so that no document is split into words twice."""

from __future__ import annotations

import math
from array import array
from collections import Counter
from collections.abc import Iterable, Sequence

from patternry.tools.kit import require

_K1, _B = 1.5, 0.75


class Words:
    """Those of one document's passages, end to end."""

    def __init__(self, passages: Iterable[Sequence[str]] = ()) -> None:
        self.hashes, self.lengths = array("q"), array("q")
        for words in passages:
            self.hashes.extend(map(hash, words))
            self.lengths.append(len(words))


class Ranker:
    def __init__(self, documents: Sequence[Words]) -> None:
        self._numpy = numpy = require("numpy", "The docs tool")
        self._hashes = numpy.frombuffer(b"".join(words.hashes for words in documents), numpy.int64)
        self._lengths = numpy.frombuffer(b"".join(words.lengths for words in documents), numpy.int64)
        self._ends = self._lengths.cumsum()

    @property
    def is_empty(self) -> bool:
        return not len(self._hashes)

    def best(self, query: Sequence[str], count: int) -> list[int]:
        """The passages' numbers, counted through all the documents."""
        numpy, lengths = self._numpy, self._lengths
        damping = _K1 * (1 - _B + _B * lengths / lengths.mean())
        scores = numpy.zeros(len(lengths))
        for word, repeats in Counter(query).items():
            places = numpy.flatnonzero(self._hashes == hash(word))
            found, times = numpy.unique(self._ends.searchsorted(places, side="right"), return_counts=True)
            rarity = math.log(1 + (len(lengths) - len(found) + 0.5) / (len(found) + 0.5))
            scores[found] += repeats * rarity * times / (times + damping[found])
        return [int(number) for number in (-scores).argsort(kind="stable")[:count] if scores[number] > 0]
