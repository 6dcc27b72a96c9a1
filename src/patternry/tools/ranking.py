"""BM25 over words that are kept as numbers, eight bytes each, so that no document is split into words twice."""

from __future__ import annotations

import math
import re
import unicodedata
from array import array
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from patternry.tools.kit import require

_K1, _B = 1.5, 0.75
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
        return top(self.shares(query), count)

    def shares(self, query: Sequence[str]) -> Any:
        """Each passage's score, on a scale where one of average length with each of the query's words once has 1."""
        numpy, lengths = self._numpy, self._lengths
        damping = _K1 * (1 - _B + _B * lengths / lengths.mean())
        scores, whole = numpy.zeros(len(lengths)), 0.0
        for word, repeats in Counter(query).items():
            places = numpy.flatnonzero(self._hashes == hash(word))
            found, times = numpy.unique(self._ends.searchsorted(places, side="right"), return_counts=True)
            rarity = math.log(1 + (len(lengths) - len(found) + 0.5) / (len(found) + 0.5))
            scores[found] += repeats * rarity * times / (times + damping[found])
            whole += repeats * rarity / (1 + _K1)
        return scores / (whole or 1)


def top(scores: Any, count: int) -> list[int]:
    """The places of the highest scores above zero."""
    return [int(number) for number in (-scores).argsort(kind="stable")[:count] if scores[number] > 0]
