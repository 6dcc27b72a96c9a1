import asyncio
import math
import sqlite3
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass

import pytest

from patternry import Agent, MemoryStore, ToolContext, replay, tool
from patternry.core.types.tool import ToolSource
from patternry.testing import call
from tests.patterns.callers import caller


def count(context: ToolContext) -> str:
    return f"<{context.deps.execute('select 41 + 1').fetchone()[0]}>"


@pytest.fixture
def database():
    with closing(sqlite3.connect(":memory:")) as connection:
        yield connection


def test_a_connection_used_from_another_thread_names_the_way_out(database, caplog):
    result = caller("react", [count], [[call("count")]]).run("Count", deps=database)
    assert "inline=True" in result.text and "inline=True" in caplog.text


def counter():
    return caller("react", [tool(count, inline=True)], [[call("count"), call("count")]])


def test_an_inline_tool_runs_on_the_callers_thread(database):
    assert counter().run("Count", deps=database).text.count("<42>") == 2
    assert [*counter().stream("Count", deps=database)][-1].result.text.count("<42>") == 2


async def test_it_does_so_under_a_running_loop_too(database):
    assert (await counter().arun("Count", deps=database)).text.count("<42>") == 2
    assert counter().run("Count", deps=database).text.count("<42>") == 2


@pytest.mark.parametrize("wrap", [lambda n: n, lambda n: {"product": [n]}])
def test_a_number_too_long_for_str_reaches_the_model(wrap, tmp_path):
    agent = caller("react", [tool(lambda: wrap(math.factorial(2000)), name="big")], [[call("big")]])
    result = agent.run("Multiply", store=tmp_path / "runs.db")
    assert result.status == "done" and "3316275092450633" in result.text


class Server(ToolSource):
    """It lists its tools in another order each time."""

    def __init__(self, *names):
        self.tools = [tool(lambda: "Done.", name=name, approval=True) for name in names]

    @asynccontextmanager
    async def connect(self):
        self.tools.reverse()
        yield list(self.tools)


@pytest.mark.parametrize("pattern", ["react", "rewoo"])
def test_a_source_may_list_its_tools_in_another_order_on_resume(pattern):
    agent, store = caller(pattern, [Server("open", "close")], [[call("open")]]), MemoryStore()
    [request] = agent.run("Open it", store=store, run_id="run").pending
    assert agent.resume("run", store=store, decisions={request.id: True}).status == "done"


def test_branches_may_reach_their_sources_in_another_order_in_a_replay():
    @dataclass(frozen=True)
    class Both(Agent):
        async def solve(self, task, ctx):
            async def names(wait, source):
                await ctx.step(asyncio.sleep, wait)
                return list(await ctx.tools(source))

            return await ctx.gather(names(0.02, Server("slow")), names(0, Server("quick")))

    store = MemoryStore()
    assert Both().run("List", store=store, run_id="run").text == replay(Both(), "run", store=store).text
