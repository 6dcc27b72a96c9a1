"""How a session's CPU time and store grow: 100 against 1,000 turns, each in a freshly opened store.

Run it as `python -m benchmarks.sessions`.
"""

import argparse
import gc
import itertools
import statistics
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.long_chat import stored_bytes
from patternry import Message, Model, ReAct, Reply, ToolCall, open_store

SHORT, LONG, ALLOWED = 100, 1000, 12


class Clerk(Model):
    """Looks one thing up and answers, never twice alike: the journal stores equal messages only once."""

    def __init__(self, window, words):
        self.window, self.words, self.numbers = window, words, itertools.count()

    async def complete(self, request, on_text=None):
        number = next(self.numbers)
        if request.tools and request.messages[-1].role == "user":
            return Reply(message=Message(role="assistant", calls=(ToolCall(name="stock", arguments={"part": number}),)))
        return Reply(message=Message(role="assistant", text=f"{number}{' word' * self.words}"))


def stock(part: int) -> str:
    """How many of a part are in stock."""
    return f"{part % 7} of part {part}"


def measure(turns, window, words):
    agent = ReAct([stock], model=Clerk(window, words))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "runs.db")
        gc.collect()
        started = time.process_time()
        for number in range(turns):
            store = open_store(path)
            assert agent.run(f"{number}{' word' * words}", session="chat", store=store).status == "done"
            store.close()
        return time.process_time() - started, stored_bytes(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    measure(10, 8000, 10)  # imports are not the session's cost
    print("| Window | Words a message | CPU s, 100 | CPU s, 1,000 | Ratio | MB, 100 | MB, 1,000 | Ratio |")
    print("|---|---|---|---|---|---|---|---|")
    is_linear = True
    for window, words in [(8000, 3), (8000, 60), (None, 60)]:
        runs = [[measure(turns, window, words) for turns in (SHORT, LONG)] for _ in range(repeats)]
        cells = []
        for meter, unit in enumerate((1, 1e6)):
            short, long = (statistics.median(run[size][meter] for run in runs) / unit for size in (0, 1))
            is_linear &= long <= ALLOWED * short or (meter, window) == (0, None)  # then each request holds every turn
            cells += [f"{short:.2f}", f"{long:.2f}", f"{long / short:.1f}"]
        print(f"| {window or 'none'} | {words} | {' | '.join(cells)} |", flush=True)
    return 0 if is_linear else 1


if __name__ == "__main__":
    sys.exit(main())
