"""LLMCompiler's wall time on random graphs of sleeping tools, against the longest chain of sleeps in each.

The wall time is the whole run's: reading the plan, every call, and the joiner. The model replies at once.
"""

import argparse
import asyncio
import random
import sys
import time

from patternry import LLMCompiler
from patternry.testing import ScriptedModel

MOST_OVERHEAD = 0.05


async def sleep(seconds: float, after: list[float]) -> float:
    await asyncio.sleep(seconds)
    return seconds


def random_graph(seed, size):
    """Each call's seconds, and the earlier calls that it needs."""
    chance = random.Random(seed)
    return [
        (round(chance.uniform(0.05, 0.5), 3), chance.sample(range(place), min(place, chance.randint(0, 3))))
        for place in range(size)
    ]


def critical_path(graph):
    ends = []
    for seconds, needs in graph:
        ends.append(seconds + max((ends[need] for need in needs), default=0))
    return max(ends)


def in_waves(graph):
    """The time that it would take to run each level of the graph after the last has ended."""
    levels, longest = [], {}
    for seconds, needs in graph:
        levels.append(1 + max((levels[need] for need in needs), default=0))
        longest[levels[-1]] = max(seconds, longest.get(levels[-1], 0))
    return sum(longest.values())


async def wall_time(graph):
    plan = "\n".join(
        f"{number}. sleep(seconds={seconds}, after=[{', '.join(f'${need + 1}' for need in needs)}])"
        for number, (seconds, needs) in enumerate(graph, 1)
    )
    agent = LLMCompiler([sleep], model=ScriptedModel([plan, "Done."]))
    started = time.perf_counter()
    result = await agent.arun("Sleep.")
    seconds = time.perf_counter() - started
    assert [call["status"] for call in result.state["calls"]] == ["done"] * len(graph)
    return seconds


async def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--graphs", type=int, default=10)
    parser.add_argument("--size", type=int, default=50)
    options = parser.parse_args()
    await wall_time([(0.0, [])])  # imports are not the scheduler's time
    print("| Seed | In series, s | In waves, s | Critical path, s | Wall time, s | Over |\n|---|---|---|---|---|---|")
    overheads = []
    for seed in range(options.graphs):
        graph = random_graph(seed, options.size)
        least, wall, serial = critical_path(graph), await wall_time(graph), sum(seconds for seconds, _ in graph)
        overheads.append(wall / least - 1)
        print(f"| {seed} | {serial:.2f} | {in_waves(graph):.2f} | {least:.3f} | {wall:.3f} | {overheads[-1]:.1%} |")
    print(f"\nOver the critical path: {sum(overheads) / len(overheads):.1%} on average, {max(overheads):.1%} at worst.")
    return int(max(overheads) > MOST_OVERHEAD)


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
