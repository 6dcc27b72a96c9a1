"""How a group chat's CPU time and journal grow: 200 against 2,000 turns, five members, an 8,000-token window."""

import argparse
import gc
import itertools
import sqlite3
import statistics
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from patternry import Direct, GroupChat, Message, Model, Reply

NAMES = ("ann", "bob", "cy", "di", "ed")
SHORT, LONG, ALLOWED = 200, 2000, 12


class Talker(Model):
    """Answers at once, and never twice alike: the journal stores equal messages only once."""

    window = 8000

    def __init__(self, words):
        self.words, self.numbers, self.speakers = words, itertools.count(), itertools.cycle(NAMES)

    async def complete(self, request, on_text=None):
        text = next(self.speakers) if request.schema else f"{next(self.numbers)}{' word' * self.words}"
        return Reply(message=Message(role="assistant", text=text))


def measure(turns, selector, words):
    chat = GroupChat([Direct(name=name) for name in NAMES], selector, turns, model=Talker(words))
    with tempfile.TemporaryDirectory() as folder:
        gc.collect()
        started = time.process_time()
        result = chat.run("Plan the regatta.", store=Path(folder, "runs.db"))
        seconds = time.process_time() - started
        assert len(result.state["turns"]) == turns
        return seconds, stored_bytes(Path(folder, "runs.db"))


def stored_bytes(path):
    """The size of the database with its write-ahead log folded in."""
    with closing(sqlite3.connect(path)) as database:
        return database.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    measure(10, "model", 10)  # imports are not the chat's cost
    print("| Selector | Words a message | CPU s, 200 | CPU s, 2,000 | Ratio | MB, 200 | MB, 2,000 | Ratio |")
    print("|---|---|---|---|---|---|---|---|")
    ratios = []
    for selector, words in [("round_robin", 1), ("round_robin", 60), ("model", 60)]:
        runs = [[measure(turns, selector, words) for turns in (SHORT, LONG)] for _ in range(repeats)]
        cells = []
        for meter, unit in enumerate((1, 1e6)):
            short, long = (statistics.median(run[size][meter] for run in runs) / unit for size in (0, 1))
            ratios.append(long / short)
            cells += [f"{short:.2f}", f"{long:.2f}", f"{long / short:.1f}"]
        print(f"| {selector} | {words} | {' | '.join(cells)} |", flush=True)
    return 0 if max(ratios) <= ALLOWED else 1


if __name__ == "__main__":
    sys.exit(main())
