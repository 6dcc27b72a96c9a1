"""A run with nested, parallel, streamed and gated calls, whose tools and model keep a log of their own.

The database in format_1 holds runs of it, so its steps must stay as they are.
"""

import asyncio
import json
import os
import time
from dataclasses import dataclass

from patternry import Agent, Message, Model, ReAct, Reply, ToolContext, Usage, tool
from patternry.testing import call

PLAN = ["spokes", "tyres", "cables"]
TURNS = {
    "front": [
        [call("stock", part="fork"), call("order", part="fork"), call("weigh", part="wheel")],
        [call("mechanic", task="brakes"), call("order", part="gold bell")],
    ],
    "rear": [[call("invoice", part="hub"), call("stock", part="hub")], [call("order", part="cassette")]],
    "brakes": [[call("weigh", part="disc"), call("order", part="pads")], [call("stock", part="fluid")]],
}


def log(*entry):
    """One write to a file in append mode, so a kill cannot tear it."""
    descriptor = os.open(os.environ["WORKSHOP_LOG"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.write(descriptor, json.dumps(entry).encode() + b"\n")
    os.close(descriptor)


async def stock(part: str, ctx: ToolContext) -> str:
    log("start", f"stock {part}", ctx.idempotency_key)
    await asyncio.sleep(0.002)
    return f"stock {part}"


def weigh(part: str, ctx: ToolContext) -> str:
    log("start", f"weigh {part}", ctx.idempotency_key)
    time.sleep(0.001)
    return f"weigh {part}"


@tool(approval=True)
async def order(part: str, ctx: ToolContext) -> str:
    log("start", f"order {part}", ctx.idempotency_key)
    await asyncio.sleep(0.002)
    return f"order {part}"


@tool(once=True)
def invoice(part: str, ctx: ToolContext) -> str:
    log("start", f"invoice {part}", ctx.idempotency_key)
    return f"invoice {part}"


def person(pending):
    if pending.question:
        return "green"
    if pending.arguments["part"] == "gold bell":
        return "Too dear."
    log("approved", f"{pending.tool} {pending.arguments['part']}", pending.id)
    return True


class Foreman(Model):
    """Its reply follows from the request alone, so it is the same in every process."""

    async def complete(self, request, on_text=None):
        task = next(message.text for message in request.messages if message.role == "user")
        said = [message for message in request.messages if message.role == "assistant"]
        results = [message.text for message in request.messages if message.role == "tool"]
        for result in results:
            log("used", result, "")
        if task == "plan":
            left = PLAN[len(said[0].text.splitlines()) if said else 0 :]
            for line in left:
                await on_text(f"{line}\n")
                await asyncio.sleep(0.001)
            message = Message(role="assistant", text="".join(f"{line}\n" for line in left))
        else:
            log("start", f"model {task} {len(said)}", "")
            log("used", f"model {task} {len(said) - 1}", "")
            await asyncio.sleep(0.001)
            calls = TURNS[task][len(said)] if request.tools and len(said) < len(TURNS[task]) else ()
            message = Message(role="assistant", text="" if calls else f"{task}{results}", calls=tuple(calls))
        return Reply(message=message, usage=Usage(input_tokens=10, output_tokens=5))


@dataclass(frozen=True)
class Workshop(Agent):
    async def solve(self, task, ctx):
        tools = [stock, weigh, order, invoice]
        mechanic = ReAct([*tools, ReAct(tools, name="mechanic")], name="mechanic")
        ticket = await ctx.step(self.take_ticket)
        log("used", "ticket", "")

        checks = []
        await ctx.ask("plan", on_line=lambda part: checks.append(ctx.spawn(ctx.call(stock, {"part": part}))))
        painting = ctx.spawn(ctx.ask_human("Which colour?"))
        front, rear = await ctx.gather(ctx.run(mechanic, "front"), ctx.run(mechanic, "rear"))
        checked = []
        async for check in ctx.as_completed(checks):
            checked.append((await check).value)
            log("used", checked[-1], "")
        await ctx.step(len, checked)  # a resume that saw another order would diverge here
        return f"{ticket} {sorted(checked)} {await painting} {front.text} {rear.text}"

    def take_ticket(self):
        log("start", "ticket", "")
        return 41


agent = Workshop(model=Foreman())
