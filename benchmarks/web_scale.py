"""How long the web UI takes to open a large store's list and a long run, in Chromium.

python benchmarks/web_scale.py [--runs 100000] [--steps 10000] [--store FILE_OR_URL]
"""

import argparse
import asyncio
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass

import msgspec
from playwright.sync_api import sync_playwright

from patternry import Agent, Direct, ReAct
from patternry.core.runtime.registry import resolve_store
from patternry.testing import ScriptedModel, call

CALLS_EACH = 49  # with the worker itself and its answer, 100 steps
REPEATS = 5

# Timed inside the page, from the change of address to the frame after the one that shows `selector`.
TIME_IT = """async ([address, selector]) => {
  const frame = () => new Promise(requestAnimationFrame);
  const began = performance.now();
  location.hash = address;
  while (!document.querySelector(selector)) await frame();
  await frame();
  return performance.now() - began;
}"""


def look_up(number: int) -> str:
    """Look a part up."""
    return f"Part {number} is in stock, in aisle {number % 7}."


def next_move(request):
    done = sum(message.role == "tool" for message in request.messages)
    return call("look_up", number=done) if done < CALLS_EACH else "All are in stock."


@dataclass(frozen=True, kw_only=True)
class Stocktake(Agent):
    workers: int

    async def solve(self, task, ctx):
        worker = ReAct([look_up], max_steps=CALLS_EACH + 1)
        await ctx.gather(*(ctx.run(worker, f"Check shelf {number}") for number in range(self.workers)))
        return "Counted."


async def fill(store, runs, steps):
    """The short runs are copies of one real run, each with its own task and time."""
    await Direct(model=ScriptedModel(["Done."])).arun("The needle", store=store, run_id="short-0")
    start, *rest = await store.read("short-0")

    async def copy(number):
        first = msgspec.structs.replace(start, at=time.time(), data=start.data | {"title": f"Check invoice {number}"})
        async with await store.claim(f"short-{number}") as lease:
            await lease.append([first, *rest])

    for first in range(1, runs, 200):
        await asyncio.gather(*map(copy, range(first, min(first + 200, runs))))
    agent = Stocktake(workers=steps // 100, model=ScriptedModel(next_move))
    await agent.arun("Count the stock", store=store, run_id="long")


def measure(browser, store, folder):
    """On a new server, which has read no run yet."""
    screens = {
        "The list of runs": ("#/runs", "tbody tr"),
        "A search that only the oldest run matches": ("#/runs?search=needle", "tbody tr"),
        "A status that no run has": ("#/runs?status=failed", ".empty"),
        "The long run, to its answer": ("#/runs/long", ".answer"),
        "From there to its steps": ("#/runs/long", ".step"),
        "The long run again": ("#/runs/long", ".step"),
    }
    command = [sys.executable, "-m", "patternry", "serve", "--port", "0", "--store", store]
    environment = {name: value for name, value in os.environ.items() if name != "PATTERNRY_TOKEN"}
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            page, times = browser.new_page(bypass_csp=True), {}
            page.goto(server.stdout.readline().split()[-1])
            for name, screen in screens.items():
                if not name.startswith("From there"):
                    page.evaluate(TIME_IT, ["#/agents", ".agents"])
                times[name] = page.evaluate(TIME_IT, screen)
            steps = page.locator(".steps-head h2 + span").inner_text()
            page.close()
            return times, steps
        finally:
            server.terminate()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--steps", type=int, default=10_000)
    parser.add_argument("--store", help="Filled if it is empty, and kept. Default: a temporary SQLite file.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        store = options.store or os.path.join(folder, "runs.db")
        store = store if "://" in store else os.path.abspath(store)
        if not asyncio.run(resolve_store(store).runs(limit=1)):
            asyncio.run(fill(resolve_store(store), options.runs, options.steps))
        with sync_playwright() as playwright:
            flags = ["--disable-gpu", "--disable-background-networking"]
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
            rounds, steps = zip(*(measure(browser, store, folder) for _ in range(REPEATS)), strict=True)
    print(f"{options.runs:,} runs, one of {steps[0]} steps; load average {os.getloadavg()[0]:.1f}\n")
    print("| Screen | Median | Range |\n|---|---|---|")
    for name in rounds[0]:
        times = [each[name] for each in rounds]
        print(f"| {name} | {statistics.median(times):,.0f} ms | {min(times):,.0f} to {max(times):,.0f} ms |")


if __name__ == "__main__":
    main()
