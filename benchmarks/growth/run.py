"""CPU and memory at one and ten times the size, for work that must grow in line with it.

    python benchmarks/growth/run.py [WORD ...]

Each measurement has a process of its own, with the collector as Python sets it. Memory is the process's peak.
Words pick the cases whose names hold them. Keep the machine idle.
"""

import json
import resource
import statistics
import subprocess
import sys
import time
from importlib import import_module

MODULES = ("runs", "workflows", "measuring", "serving", "documents")
LEAST_ROUNDS, LEAST_SECONDS, MOST_GROWTH = 3, 30, 12


def measure(module: str, name: str, size: str) -> None:
    prepare, base = import_module(module).CASES[name]
    prepare(max(base // 50, 2))()  # lazy imports would flatter the smaller size
    work, began = prepare(int(size)), time.process_time()
    work()
    print(json.dumps([time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024]))


def measured(module: str, name: str, size: int) -> list[float]:
    command = [sys.executable, __file__, "--measure", module, name, str(size)]
    figures: list[float] = json.loads(subprocess.check_output(command, text=True).splitlines()[-1])
    return figures


def medians(module: str, name: str, size: int) -> list[float]:
    """A quick case is noisier, and gets more rounds."""
    rounds, until = [], time.monotonic() + LEAST_SECONDS
    while len(rounds) < LEAST_ROUNDS or time.monotonic() < until:
        rounds.append([*measured(module, name, size), *measured(module, name, 10 * size)])
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


def main(words: list[str]) -> int:
    print("| | Size | CPU s | At ten times | Growth | Peak MB | At ten times |\n" + "|---" * 7 + "|")
    worst = 0.0
    for module in MODULES:
        for name, (_, size) in import_module(module).CASES.items():
            if all(word in name for word in words):
                cpu, memory, more_cpu, more_memory = medians(module, name, size)
                worst = max(worst, more_cpu / cpu, more_memory / memory)
                cells = f"{cpu:.2f} | {more_cpu:.2f} | {more_cpu / cpu:.1f} | {memory:.0f} | {more_memory:.0f}"
                print(f"| {name} | {size:,} | {cells} |", flush=True)
    return worst > MOST_GROWTH


if __name__ == "__main__":
    sys.exit(measure(*sys.argv[2:]) if sys.argv[1:2] == ["--measure"] else main(sys.argv[1:]))
