"""The cluster's speed and cost, on Linux: python -m benchmarks.cluster.measure [takeover] [waiting] [scaling] [cost]"""

import asyncio
import re
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.cluster import clerk
from benchmarks.cluster.servers import Postgres, Temporal, Worker, sql, wait_for
from patternry.cluster import Cluster


class Bench:
    def __init__(self, stack):
        self.stack = stack
        self.postgres, self.temporal = stack.enter_context(Postgres()), stack.enter_context(Temporal())
        self.url, self.log = self.postgres.url(), self.postgres.folder / "calls.jsonl"
        self.cluster = Cluster(self.url, self.temporal.address)

    def worker(self, concurrency):
        return self.stack.enter_context(Worker(self.url, self.temporal.address, "--concurrency", concurrency))

    def submit(self, count, **plan):
        async def submit_all():
            room = asyncio.Semaphore(8)

            async def submit_one():
                async with room:
                    return await self.cluster.asubmit(clerk.agent, clerk.task(self.log, **plan))

            return await asyncio.gather(*(submit_one() for _ in range(count)))

        return asyncio.run(submit_all())

    def settle(self):
        while asyncio.run(self.cluster.store.runs(status="running", limit=1)):
            time.sleep(0.5)


def takeover(bench):
    """From the kill until the last of ten runs is working again, with the default settings."""
    worker, delays = bench.worker(10), []
    for trial in range(5):
        gate = bench.log.with_name(f"gate-{trial}")
        bench.log.unlink(missing_ok=True)
        bench.submit(10, steps=1, hold=str(gate))
        wait_for(lambda: len(clerk.entries(bench.log)) == 10)
        victim, worker = worker, bench.worker(10)
        killed = time.time()
        victim.stop()
        wait_for(lambda: len(clerk.entries(bench.log)) == 20)
        delays.append(clerk.entries(bench.log)[-1]["at"] - killed)
        gate.touch()
        bench.settle()
    print("A killed worker's ten runs had all moved after", ", ".join(f"{delay:.1f}" for delay in delays), "s")


def waiting(bench):
    worker = bench.worker(8)

    def idle(label):
        time.sleep(5)
        before = worker.cpu_seconds()
        time.sleep(30)
        memory = int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{worker.process.pid}/status").read_text())[1])
        [(held,)] = sql(bench.url, "SELECT count(owner) FROM patternry.runs")
        print(f"{label}: {worker.cpu_seconds() - before:.2f} s of CPU in 30 s, {memory // 1024} MB, {held} runs held")

    bench.submit(200, steps=1)
    bench.settle()
    idle("None waiting")
    bench.submit(1000, steps=0, pays=True)
    bench.settle()
    idle(f"{len(asyncio.run(bench.cluster.store.runs(status='waiting', limit=5000)))} waiting")


def scaling(bench):
    """The same 48 runs of three 3 s model calls, four at once on each worker.

    With a faster model, this would measure Temporal's development server, which shares the machine.
    """
    rates = []
    for more in (1, 2):
        for _ in range(more):
            bench.worker(4)
        began = time.time()
        ids = bench.submit(48, steps=2, think=3.0)
        bench.settle()
        runs = [asyncio.run(bench.cluster.store.summary(run_id)) for run_id in ids]
        assert all(run.status == "done" for run in runs)
        rates.append(60 * len(runs) / (max(run.updated for run in runs) - began))
    print(f"Runs a minute: {rates[0]:.0f} on one worker, {rates[1]:.0f} on three: {rates[1] / rates[0]:.2f} times")


def cost(bench):
    """Runs of 1 and of 21 steps give the cost of a run and of a step: a 50 ms model call and a tool call."""
    parts = {"worker": bench.worker(32), "Postgres": bench.postgres, "Temporal": bench.temporal}
    size = "SELECT pg_total_relation_size('patternry.runs') + pg_total_relation_size('patternry.batches')"

    def totals():
        spent = {f"{name} CPU, ms": 1000 * part.cpu_seconds() for name, part in parts.items()}
        return spent | {
            "submitter CPU, ms": 1000 * time.process_time(),
            "Postgres, kB": sql(bench.url, size)[0][0] / 1e3,
        }

    def each_run(steps, runs=300):
        before = totals()
        bench.submit(runs, steps=steps, think=0.05)
        bench.settle()
        return {name: (value - before[name]) / runs for name, value in totals().items()}

    bench.submit(30)
    bench.settle()
    short, long = each_run(1), each_run(21)
    print("| | A run of 1 step | Each further step |")
    for name in short:
        print(f"| {name} | {short[name]:.1f} | {(long[name] - short[name]) / 20:.2f} |")


if __name__ == "__main__":
    measures = {measure.__name__: measure for measure in (takeover, waiting, scaling, cost)}
    for name in sys.argv[1:] or measures:
        with ExitStack() as stack:
            measures[name](Bench(stack))
