"""How the `docs` tool grows with the length of a text and with the number of files."""

import itertools
import os
import random
import tempfile
from collections.abc import Callable
from pathlib import Path

from patternry import ReAct
from patternry.testing import ScriptedModel, call
from patternry.tools import docs

_CACHE = tempfile.TemporaryDirectory()


def search(folder: str, query: str, embeddings: str = "none") -> str:
    os.environ["PATTERNRY_CACHE"] = _CACHE.name
    model = ScriptedModel([call("search_docs", query=query), lambda request: request.messages[-1].text])
    text = ReAct([docs(embeddings=embeddings, embed_seconds=3600)], model=model).run("Search", workspace=folder).text
    assert text.startswith("Source:") and query in text, text
    return text


def chinese_text(size: int) -> Callable[[], object]:
    """The first search of a text of `size` bytes, with characters as unevenly used as in prose."""
    folder, chance = tempfile.TemporaryDirectory(), random.Random(0)
    characters = [chr(0x4E00 + rank) for rank in range(3000)]
    weights = list(itertools.accumulate(1 / (rank + 5) for rank in range(3000)))
    with Path(folder.name, "book.txt").open("w", encoding="utf-8") as book:
        book.write("链条需要润滑。\n")
        for _ in range(size // 184):
            book.write("".join(chance.choices(characters, cum_weights=weights, k=60)) + "。\n")
    return lambda: search(folder.name, "链条需要润滑")


def notes(count: int, length: int) -> tempfile.TemporaryDirectory[str]:
    folder, chance = tempfile.TemporaryDirectory(), random.Random(0)
    vocabulary = [f"word{number}" for number in range(20_000)]
    for number in range(count):
        Path(folder.name, f"{number}.txt").write_text(f"note{number} {' '.join(chance.choices(vocabulary, k=length))}")
    return folder


def first_by_meaning(size: int) -> Callable[[], object]:
    folder = notes(size, 4)
    return lambda: search(folder.name, "note0", "local")


def one_more_file(size: int, length: int = 400, embeddings: str = "none") -> Callable[[], object]:
    """A search after one file is added to `size` that have been searched."""
    folder, added = notes(size, length), itertools.count()
    search(folder.name, "note0", embeddings)

    def add_and_search() -> str:
        word = f"added{next(added)}"
        Path(folder.name, f"{word}.txt").write_text(word)
        return search(folder.name, word, embeddings)

    return add_and_search


CASES = {
    "`docs` on a Chinese text, in bytes": (chinese_text, 1_900_000),
    "`docs` after one more file": (one_more_file, 1_000),
    "`docs` by meaning, at the first search": (first_by_meaning, 200),
    "`docs` by meaning, after one more file": (lambda size: one_more_file(size, 4, "local"), 300),
}
