"""Runs on three workers while workers are killed and frozen and both servers crash.

python -m benchmarks.cluster.chaos [--runs 500] [--rounds 3] [--seed 1]
"""

import argparse
import asyncio
import math
import random
import signal
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from benchmarks.cluster import clerk
from benchmarks.cluster.servers import Postgres, Temporal, Worker
from patternry import ConfigError, PatternryError
from patternry.cluster import Cluster

STEPS = 3
FREEZE_SECONDS = 12  # long enough for a takeover
RECORDING_SECONDS = 2  # a call is in flight from when its intent is stored until its result is


@dataclass
class Fault:
    kind: str
    pid: int | None
    began: float
    ended: float

    def caught(self, attempt):
        during = attempt["start"] - RECORDING_SECONDS < self.ended
        during &= attempt.get("end", math.inf) + RECORDING_SECONDS > self.began
        return during and self.pid in (None, attempt["pid"])


class Storm:
    def __init__(self, postgres, temporal, workers, *, runs, rounds, seed):
        self.servers, self.workers = {"postgres": postgres, "temporal": temporal}, workers
        self.cluster = Cluster(postgres.url(), temporal.address)
        self.random = random.Random(seed)
        self.log = postgres.folder / f"calls-{seed}.jsonl"
        self.tasks = {
            f"run-{n}": clerk.task(self.log, steps=STEPS, pays=n % 2 == 0, think=0.1, work=0.5) for n in range(runs)
        }
        self.plan = ["kill", "freeze"] * rounds + ["postgres", "temporal"]
        self.random.shuffle(self.plan)
        self.faults, self.approvals = [], defaultdict(set)

    async def run(self):
        """Each fault gets a share of the runs, so that none strikes an idle cluster."""
        approving = asyncio.create_task(self.approve_all())
        try:
            for number, kind in enumerate(self.plan):
                share = list(self.tasks)[number :: len(self.plan)]
                for run_id in share:
                    await self.submit(run_id)
                await asyncio.to_thread(self.strike, kind, await self.busy_worker())
            return {run_id: await self.finished(run_id) for run_id in self.tasks}
        finally:
            approving.cancel()

    async def submit(self, run_id):
        for _ in range(20):
            with suppress(PatternryError):
                return await self.cluster.asubmit(clerk.agent, self.tasks[run_id], run_id=run_id)
            await asyncio.sleep(0.5)
        await self.cluster.asubmit(clerk.agent, self.tasks[run_id], run_id=run_id)

    async def busy_worker(self):
        for _ in range(600):
            attempts = [attempt for call in self.calls().values() for attempt in call]
            pids = {a["pid"] for a in attempts if "end" not in a and a["start"] > time.time() - 0.3}
            if busy := [worker for worker in self.workers if worker.process.pid in pids]:
                return self.random.choice(busy)
            if not await self.cluster.store.runs(status="running"):
                break
            await asyncio.sleep(0.05)
        return self.random.choice(self.workers)

    def strike(self, kind, worker):
        began, pid = time.time(), worker.process.pid
        if kind == "freeze":
            worker.process.send_signal(signal.SIGSTOP)
            time.sleep(FREEZE_SECONDS)
            worker.process.send_signal(signal.SIGCONT)
        else:
            victim = self.servers.get(kind, worker)
            victim.stop()
            victim.start()
        # Workers reconnect to Temporal with a back-off, so its absence is felt for longer than it lasts.
        ended = time.time() + FREEZE_SECONDS * (kind == "temporal")
        self.faults.append(Fault(kind, None if kind in self.servers else pid, began, ended))

    async def approve_all(self):
        while True:
            with suppress(PatternryError):
                for run in await self.cluster.store.runs(status="waiting", limit=1000):
                    self.approvals[run.run_id].update(request.id for request in run.pending)
                    with suppress(ConfigError):
                        await self.cluster.aresume(run.run_id, decisions={p.id: True for p in run.pending})
            await asyncio.sleep(0.3)

    async def finished(self, run_id):
        async with asyncio.timeout(240):
            while (result := await self.cluster.aresult(run_id)).status in ("waiting", "running"):
                await asyncio.sleep(0.2)
        return result

    def calls(self):
        """From the tools' own log: the attempts at each call."""
        calls = defaultdict(list)
        for entry in clerk.entries(self.log):
            attempts = calls[entry["run"], entry["step"]]
            if entry["event"] == "start":
                attempts.append({"pid": entry["pid"], "key": entry["key"], "start": entry["at"]})
            else:
                next(a for a in attempts if a["pid"] == entry["pid"] and "end" not in a)["end"] = entry["at"]
        return calls

    def violations(self, results):
        for run_id, task in self.tasks.items():
            if (results[run_id].status, results[run_id].text) != ("done", clerk.answer(task)):
                yield f"{run_id} ended as {results[run_id].status}: {results[run_id].text} {results[run_id].reason}"
        calls = self.calls()
        if len({attempts[0]["key"] for attempts in calls.values()}) != len(self.tasks) * STEPS + len(self.approvals):
            yield "a call is missing, or two share a key"
        for (run_id, step), attempts in calls.items():
            if len({attempt["key"] for attempt in attempts}) > 1:
                yield f"{run_id}, call {step} was repeated with another key"
            if sum(not any(fault.caught(attempt) for fault in self.faults) for attempt in attempts) > 1:
                yield f"{run_id}, call {step} was repeated, though it was not in flight at a failure"
            if step == "pay" and len(attempts) > len(self.approvals[run_id]):
                yield f"{run_id} paid {len(attempts)} times on {len(self.approvals[run_id])} approvals"

    def repeats(self):
        """By the first fault that caught an attempt."""
        return Counter(
            next((fault.kind for attempt in attempts for fault in self.faults if fault.caught(attempt)), "none")
            for attempts in self.calls().values()
            for _ in attempts[1:]
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"runs": 500, "rounds": 3, "seed": 1}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    with ExitStack() as stack:
        postgres, temporal = stack.enter_context(Postgres()), stack.enter_context(Temporal())
        workers = [stack.enter_context(Worker(postgres.url(), temporal.address, "--concurrency", 8)) for _ in range(3)]
        storm, began = Storm(postgres, temporal, workers, **vars(parser.parse_args())), time.monotonic()
        results = asyncio.run(storm.run())
        violations, calls = list(storm.violations(results)), storm.calls()
        print(f"{dict(Counter(r.status for r in results.values()))} in {time.monotonic() - began:.0f} s")
        print("Faults:", ", ".join(storm.plan))
        print(f"{len(calls)} calls. Repeated, by fault: {dict(storm.repeats())}")
        payments = sum(len(attempts) for (_, step), attempts in calls.items() if step == "pay")
        print(f"{payments} gated calls on {sum(map(len, storm.approvals.values()))} approvals")
        print(f"{len(violations)} violations", *violations, sep="\n")
    raise SystemExit(bool(violations))


if __name__ == "__main__":
    main()
