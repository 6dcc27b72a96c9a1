"""LATS against greedy restarts on the Game of 24, puzzles 901 to 1000, with the same stand-in model and calls.

The stand-in proposes seeded random legal moves. It scores a position 7 if 24 can still be reached and 3 if not, plus
Gaussian noise that is drawn anew for each call. So this measures the search, and says nothing about any real model.
"""

import argparse
import asyncio
import csv
import itertools
import random
import re
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, partial
from pathlib import Path

from patternry import LATS, Limits, tool
from patternry.testing import ScriptedModel

DATA = Path(__file__).resolve().parents[2] / "shared" / "data" / "game24" / "24.csv"
CALLS = 400
NOISE = 2.0
SAMPLES = 5


def numbers_of(text):
    return tuple(sorted(map(Fraction, text.split())))


@cache
def moves(numbers):
    """Each legal move, with the numbers that it leaves."""
    found = {}
    for i, j in itertools.permutations(range(len(numbers)), 2):
        a, b = numbers[i], numbers[j]
        rest = [number for place, number in enumerate(numbers) if place not in (i, j)]
        outcomes = {"-": a - b} | ({"/": a / b} if b else {}) | ({"+": a + b, "*": a * b} if i < j else {})
        found |= {f"{a} {sign} {b}": tuple(sorted([*rest, value])) for sign, value in outcomes.items()}
    return found


@cache
def can_reach_24(numbers):
    return numbers == (24,) or any(map(can_reach_24, moves(numbers).values()))


@tool(read_only=True)
async def combine(numbers: str, move: str) -> str:
    """Combine two of the numbers."""
    return f"left: {' '.join(map(str, moves(numbers_of(numbers))[move]))}"


def is_solution(answer, task: str):
    """Plays the answer's moves from the start, so that no claim is taken on trust."""
    numbers = numbers_of(task.removeprefix("left: "))
    for move in answer.split("; "):
        numbers = moves(numbers).get(move, ())
    return numbers == (24,)


def stand_in(seed, noise):
    chance = random.Random(seed)

    def respond(request):
        prompt = request.messages[-1].text
        steps = prompt.partition("Tried already")[0]  # it takes no hint from what was tried
        position = re.findall(r"left: ([-\d/ ]+)", steps)[-1]
        numbers = numbers_of(position)
        if "from 0 to 10" in prompt:
            return {"score": min(max(round(chance.gauss(7 if can_reach_24(numbers) else 3, noise)), 0), 10)}
        if len(numbers) == 1 or "No more steps" in prompt:
            return {"answer": "; ".join(re.findall(r'"move":"([^"]+)"', steps)) or "none"}
        return {"tool": "combine", "arguments": {"numbers": position, "move": chance.choice(list(moves(numbers)))}}

    return ScriptedModel(respond)


def searcher(model, rollouts, **settings):
    """The stand-in cannot learn from a reflection, so none is asked for."""
    return LATS(
        [combine], is_solution, samples=SAMPLES, rollouts=rollouts, max_depth=4, memory=0, model=model, **settings
    )


async def tree_search(task, model, calls, **settings):
    return await searcher(model, rollouts=calls, **settings).arun(task, limits=Limits(model_calls=calls))


async def greedy_restarts(task, model, calls):
    """One rollout is a greedy descent: sample moves, score each, follow the best. Each restart begins with nothing."""
    while True:
        result = await searcher(model, rollouts=1).arun(task, limits=Limits(model_calls=calls - len(model.requests)))
        if is_solution(result.text, task) or len(model.requests) >= calls:
            return result


METHODS = {"LATS": tree_search, "LATS, prune=0": partial(tree_search, prune=0), "Greedy restarts": greedy_restarts}


@dataclass
class Tally:
    solved: int = 0
    calls: int = 0


def read_puzzles(path):
    with open(path, newline="", encoding="utf-8") as file:
        return [row["Puzzles"] for row in csv.DictReader(file) if 901 <= int(row["Rank"]) <= 1000]


def compare(puzzles, calls, seed, noise=NOISE):
    tallies = {name: Tally() for name in METHODS}
    for puzzle, (name, method) in itertools.product(puzzles, METHODS.items()):
        task, model = f"left: {puzzle}", stand_in(f"{seed} {puzzle}", noise)
        result = asyncio.run(method(task, model, calls))
        tallies[name].solved += is_solution(result.text, task)
        tallies[name].calls += len(model.requests)
    return tallies


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--data", type=Path, default=DATA, help="24.csv of princeton-nlp/tree-of-thought-llm")
    parser.add_argument("--calls", type=int, nargs="+", default=[CALLS], help="model calls allowed for each puzzle")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--noise", type=float, default=NOISE, help="the standard deviation of a score")
    options = parser.parse_args()
    if not options.data.is_file():
        parser.error(f"{options.data} does not exist; name the puzzles with --data")
    puzzles = read_puzzles(options.data)
    print(f"| Calls allowed | Seed | Method | Solved of {len(puzzles)} | Calls used |\n|---|---|---|---|---|")
    for calls, seed in itertools.product(options.calls, options.seeds):
        for name, tally in compare(puzzles, calls, seed, options.noise).items():
            print(f"| {calls} | {seed} | {name} | {tally.solved} | {tally.calls} |", flush=True)


if __name__ == "__main__":
    main()
