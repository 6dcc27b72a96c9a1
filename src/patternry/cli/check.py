"""`patternry check`: tries each feature against a live model."""

from __future__ import annotations

import asyncio
import secrets
import struct
import zlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from patternry.cli.common import describe_usage, one_line, say
from patternry.core.agents.agent import Agent
from patternry.core.base.errors import PatternryError
from patternry.core.journal.memory_store import MemoryStore
from patternry.core.runtime.registry import resolve_model
from patternry.core.types.limits import Limits
from patternry.core.types.messages import Task, user
from patternry.core.types.model import Model, Request
from patternry.core.types.result import Result
from patternry.core.types.tool import tool
from patternry.core.types.usage import Usage
from patternry.patterns.reasoning.direct import Direct
from patternry.patterns.reasoning.react import ReAct

_LIMITS = Limits(tokens=20_000)
_REPLY_CAP = 2000  # room for a reasoning model to think


class _Unmet(Exception):
    """What came instead of what was due."""


@dataclass
class _Harbour:
    town: str
    berths: int


def check(model: str, /) -> int:
    """Try each feature against a live model. It makes about a dozen small, billed calls.

    Args:
        model: Such as anthropic:NAME.
    """
    return asyncio.run(_check_all(_Probes(resolve_model(model))))


async def _check_all(probes: _Probes) -> int:
    await probes.model.prepare(say)
    failures = 0
    for place, (name, probe) in enumerate(probes.by_name().items()):
        try:
            await probe()
            print(f"ok      {name}", flush=True)
        except (_Unmet, PatternryError) as error:
            if place == 0 and isinstance(
                error, PatternryError
            ):  # the key or the address: the rest would only repeat it
                raise
            failures += 1
            print(f"FAILED  {name}: {one_line(str(error), 500)}", flush=True)
    say(describe_usage(probes.spent), "dim")
    if not (probes.model.pricing() or probes.model.list_price()):
        say("No price is known for this model, so Limits(usd=...) needs one from you.")
    return 1 if failures else 0


class _Probes:
    def __init__(self, model: Model) -> None:
        self.model, self.spent = model, Usage()

    def by_name(self) -> dict[str, Callable[[], Awaitable[None]]]:
        return {
            "plain reply, with usage": partial(self.reply, streamed=False),
            "streamed reply, with usage": partial(self.reply, streamed=True),
            "cut-off reply": self.cut_off,
            "tool calls, paused and resumed": self.tools,
            "closing answer at a limit": self.closing,
            "typed output": self.typed,
            "image": self.image,
        }

    async def reply(self, *, streamed: bool) -> None:
        pieces: list[str] = []

        async def collect(piece: str) -> None:
            pieces.append(piece)

        request = Request(messages=[user("Say hello.")], max_tokens=_REPLY_CAP)
        reply = await self.model.complete(request, collect if streamed else None)
        self._count(reply.usage)
        if not reply.text.strip() or (streamed and "".join(pieces) != reply.message.text):
            raise _Unmet(f"the text was {reply.text!r}, in {len(pieces)} pieces")
        if not (reply.usage and reply.usage.input_tokens and reply.usage.output_tokens):
            raise _Unmet("the server gave no token counts, so usage will be estimated")

    async def cut_off(self) -> None:
        reply = await self.model.complete(Request(messages=[user("Count from 1 to 200.")], max_tokens=32))
        self._count(reply.usage)
        if reply.finish != "length":
            raise _Unmet(f"counting to 200 in 32 tokens gave {reply.text[:200]!r}, which is not marked as cut off")

    async def tools(self) -> None:
        agent, codes, store = *self._clerk(approval=True), MemoryStore()
        result = await agent.arun("Look up the codes of the rope and the anchor.", store=store, limits=_LIMITS)
        if result.status == "waiting":
            result = await agent.aresume(result.run_id, store=store, approve=lambda _: True)
        self._expect(result, *codes)

    async def closing(self) -> None:
        agent, codes = self._clerk(max_steps=1)
        self._expect(await agent.arun("Look up the code of the rope.", limits=_LIMITS), codes[0])

    async def typed(self) -> None:
        agent = Direct(model=self.model, output=_Harbour)
        self._expect(await agent.arun("Describe this harbour: Bergen has 12 berths.", limits=_LIMITS), "Bergen", "12")

    async def image(self) -> None:
        task = Task("What colour is this image? Answer in one word.", images=[_green_square()])
        self._expect(await Direct(model=self.model).arun(task, limits=_LIMITS), "green")

    def _clerk(self, *, approval: bool = False, max_steps: int = 4) -> tuple[Agent, list[str]]:
        """An agent whose tool holds codes that no model can guess, under a name that has to be mapped."""
        codes = [str(100_000 + secrets.randbelow(900_000)) for _ in range(2)]

        def look_up(item: str) -> str:
            """Look up the code of one item."""
            return codes["rope" not in item.lower()]

        tools = [tool(look_up, name="stock.code", approval=approval)]
        return ReAct(tools, model=self.model, max_steps=max_steps), codes

    def _count(self, usage: Usage | None) -> None:
        price = self.model.pricing()
        cost = price.cost(usage) if price and usage and not usage.usd else 0.0
        self.spent += (usage or Usage()) + Usage(model_calls=1, usd=cost)

    def _expect(self, result: Result, *parts: str) -> None:
        self.spent += result.usage
        if missing := [part for part in parts if part.lower() not in result.text.lower()]:
            raise _Unmet(f"{missing[0]!r} is not in the answer {result.text[:200]!r}. {result.reason}")


def _green_square(side: int = 64) -> bytes:
    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header, rows = struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0), (b"\0" + b"\x00\xa0\x00" * side) * side
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
