"""How the `docs` tool grows with the length of a text and with the number of files."""

import itertools
import random
import tempfile
from collections.abc import Callable
from pathlib import Path

from patternry import ReAct
from patternry.testing import ScriptedModel, call


def search(folder: str, query: str) -> str:
    model = ScriptedModel([call("search_docs", query=query), lambda request: request.messages[-1].text])
    text = ReAct(["docs"], model=model).run("Search", workspace=folder).text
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


def one_more_file(size: int) -> Callable[[], object]:
    """A search after one file is added to `size` that have been searched."""
    folder, chance, added = tempfile.TemporaryDirectory(), random.Random(0), itertools.count()
    vocabulary = [f"word{number}" for number in range(20_000)]
    for number in range(size):
        Path(folder.name, f"{number}.txt").write_text(f"note{number} {' '.join(chance.choices(vocabulary, k=400))}")
    search(folder.name, "note0")

    def add_and_search() -> str:
        word = f"added{next(added)}"
        Path(folder.name, f"{word}.txt").write_text(word)
        return search(folder.name, word)

    return add_and_search


CASES = {
    "`docs` on a Chinese text, in bytes": (chinese_text, 1_900_000),
    "`docs` after one more file": (one_more_file, 1_000),
}
