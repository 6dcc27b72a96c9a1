"""Runs whose values the first release read by other rules. Run this file on that release to write `runs.json`."""

import asyncio
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec
from pydantic import Field

from patternry import Agent, Direct, MemoryStore, ReAct, Vote
from patternry.testing import ScriptedModel

RUNS = Path(__file__).with_name("runs.json")


@dataclass
class Order:
    count: Annotated[int, Field(ge=1, description="How many")]


@dataclass(frozen=True)
class Confirmed(Agent):
    """Puts a worker's value into the next steps, so that another value makes the run diverge."""

    worker: Agent

    async def solve(self, task, ctx):
        value = (await ctx.run(self.worker, task)).output
        await ctx.ask_human(f"Is {value!r} right?")
        await ctx.ask_human("Sure?")
        return repr(value)


def take(count: Annotated[int, Field(ge=1, description="How many")]) -> str:
    """Take parts from the shelf."""
    return f"Took {count}."


CASES = {
    "leading point": (Direct(output=float), [".5"]),
    "citation": (Direct(output=list[int]), ["By [1], they are [2, 3, 5]"]),
    "restated": (Vote(Direct(), 1, output=Order), ['{"result": {"count": 2}}', '{"count": 3}']),
    "bounded output": (Direct(output=Order), ['{"count": 0}']),
    "bounded tool": (
        ReAct([take], protocol="text"),
        ['Action: take\nAction Input: {"count": 0}', "Final Answer: none"],
    ),
    "stopped early": (Vote(samples=5, normalise="number"), ["Answer: 1/2", "Answer: 1/3", "Answer: 1/3"]),
    "drew more": (Vote(samples=3), ["Answer: 1/2", "Answer: 0.5", "Answer: 0.5"]),
}


async def record():
    runs = {}
    for name, (worker, replies) in CASES.items():
        store, agent = MemoryStore(), Confirmed(worker, model=ScriptedModel(replies))
        waiting = await agent.arun("Which?", store=store, run_id="run")
        runs[name] = {"question": waiting.pending[0].question, "records": await store.read("run")}
    RUNS.write_text(json.dumps(msgspec.to_builtins(runs), separators=(",", ":")) + "\n")


if __name__ == "__main__":
    asyncio.run(record())
