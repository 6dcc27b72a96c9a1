"""What the shared suite needs to run any pattern's case, and to kill a run."""

import os
import signal
import sys
from dataclasses import dataclass
from importlib import import_module

from msgspec.structs import replace

from patternry import Agent, Lease, MemoryStore, Price, StoreError, tool
from patternry.patterns import BUILT_IN
from patternry.testing import ScriptedModel, call

PRICE = Price(input=1, output=5)


class Case:
    """A module in `cases/`, named as the pattern's own is.

    It has `TASK`, `ANSWER` (part of the right answer), `build(**agent_fields)` and `respond(request)`, which must keep
    no state. If the pattern asks a person, it also has `approve(pending)`.
    """

    def __init__(self, pattern):
        self.pattern = pattern
        module = import_module(f"tests.patterns.cases.{BUILT_IN[pattern].partition(':')[0].rpartition('.')[2]}")
        self.task, self.answer, self.build, self.respond = module.TASK, module.ANSWER, module.build, module.respond
        self.approve = getattr(module, "approve", None)

    def agent(self, respond=None, **fields):
        return self.build(model=ScriptedModel(respond or self.respond, price=PRICE), **fields)

    async def run(self, agent=None, task=None, **options):
        return await (agent or self.agent()).arun(task or self.task, approve=self.approve, **options)

    def is_solved(self, result):
        return result.status == "done" and self.answer in result.text


@dataclass(frozen=True)
class Lender(Agent):
    child: Agent
    tools: list

    lends_tools = True

    async def solve(self, task, ctx):
        return await ctx.run(self.child, task)


class LentCase(Case):
    """The same case with two tools lent to the pattern. A worker that is offered them calls each before it answers."""

    def __init__(self, pattern):
        super().__init__(pattern)
        build, respond = self.build, self.respond
        tools = [tool(lambda: "row 17 of the ledger", name=name, description="Look.") for name in ("first", "second")]

        def use_tools(request):
            made = sum(message.role == "tool" for message in request.messages)
            if made < len(request.tools):
                return call(request.tools[made].name)
            return respond(replace(request, messages=[m for m in request.messages if m.role != "tool" and not m.calls]))

        self.build, self.respond = lambda **fields: Lender(build(), tools, **fields), use_tools


class DyingStore(MemoryStore):
    """Takes `writes` batches of records and no more until it is revived, which is all that a journal sees of a kill."""

    def __init__(self, writes):
        super().__init__()
        self.writes_left, self.died = writes, False

    def revive(self):
        self.writes_left = float("inf")

    async def claim(self, run_id):
        return _DyingLease(self, await super().claim(run_id))


class _DyingLease(Lease):
    def __init__(self, store, lease):
        self.store, self.lease, self.records = store, lease, lease.records

    async def append(self, records):
        if self.store.writes_left <= 0:
            self.store.died = True
            raise StoreError("The process was killed.")
        self.store.writes_left -= 1
        await self.lease.append(records)

    async def release(self):
        await self.lease.release()


def require_pairs(messages):
    owed, ids = [], set()
    for message in messages:
        if message.role == "tool":
            owed.remove(message.call_id)
            continue
        assert not owed
        owed = [made.id for made in message.calls]
        assert ids.isdisjoint(owed)
        ids.update(owed)
    assert not owed


def die_at_call(pattern, number, store):
    case, calls = Case(pattern), []

    def respond(request):
        calls.append(request)
        if len(calls) == int(number):
            os.kill(os.getpid(), signal.SIGKILL)
        return case.respond(request)

    case.agent(respond).run(case.task, run_id="run", store=store, approve=case.approve)


if __name__ == "__main__":
    die_at_call(*sys.argv[1:])
