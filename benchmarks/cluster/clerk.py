"""An agent with a fake model that follows its task, and tools that keep their own log."""

import asyncio
import json
import os
import time
from pathlib import Path

from patternry import ReAct, ToolContext, tool
from patternry.testing import ScriptedModel, call


def task(log, *, steps=2, pays=False, think=0.0, work=0.0, hold=None):
    """`steps` calls to `count`, then perhaps a gated one. With `hold`, the last count waits for that file."""
    return json.dumps({"log": str(log), "steps": steps, "pays": pays, "think": think, "work": work, "hold": hold})


def answer(text, paid="paid"):
    plan = json.loads(text)
    return " ".join([*(str(step * step) for step in range(plan["steps"])), *[paid] * plan["pays"]])


def entries(log):
    return [json.loads(line) for line in Path(log).read_text().splitlines()] if Path(log).exists() else []


async def respond(request):
    plan = json.loads(next(message.text for message in request.messages if message.role == "user"))
    results = ["denied" if turn.is_error else turn.text for turn in request.messages if turn.role == "tool"]
    await asyncio.sleep(plan["think"])
    if len(results) < plan["steps"]:
        hold = plan["hold"] if len(results) == plan["steps"] - 1 else None
        return call("count", step=len(results), log=plan["log"], seconds=plan["work"], hold=hold)
    if plan["pays"] and len(results) == plan["steps"]:
        return call("pay", log=plan["log"], seconds=plan["work"])
    return " ".join(results)


def note(log, context, step, event):
    entry = {"run": context.run_id, "step": step, "event": event, "key": context.idempotency_key}
    with open(log, "a") as file:
        file.write(json.dumps(entry | {"pid": os.getpid(), "at": time.time()}) + "\n")


@tool(timeout=None)
async def count(step: int, log: str, seconds: float, hold: str | None, context: ToolContext) -> int:
    """Square a number."""
    note(log, context, step, "start")
    try:
        await asyncio.sleep(seconds)
        while hold and not os.path.exists(hold):
            await asyncio.sleep(0.05)
    except asyncio.CancelledError:
        note(log, context, step, "cancelled")
        raise
    note(log, context, step, "end")
    return step * step


@tool(approval=True)
async def pay(log: str, seconds: float, context: ToolContext) -> str:
    """Pay for the work."""
    note(log, context, "pay", "start")
    await asyncio.sleep(seconds)
    note(log, context, "pay", "end")
    return "paid"


class Forgetful(ScriptedModel):
    async def complete(self, request, on_text=None):
        self.requests.clear()  # a worker would otherwise keep every request
        return await super().complete(request, on_text)


agent = ReAct([count, pay], name="clerk", model=Forgetful(respond), max_steps=50)
