"""How one long run, and many runs at once, grow. Each function sets a case up, and returns the work to measure."""

import asyncio
import atexit
import subprocess
import sys
from collections.abc import Callable
from itertools import count
from pathlib import Path

from patternry import Message, Model, ReAct, Reply, ToolCall
from patternry.models import ChatModel


async def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b


class Adder(Model):
    """Its calls have no ids, as some servers' do not."""

    def __init__(self, steps: int) -> None:
        self._steps, self._taken = steps, count()

    async def complete(self, request: object, on_text: object = None) -> Reply:
        if (step := next(self._taken)) == self._steps:
            return Reply(message=Message(role="assistant", text="Done."))
        return Reply(message=Message(role="assistant", calls=(ToolCall(name="add", arguments={"a": step, "b": 1}),)))


def long_run(size: int) -> Callable[[], object]:
    def work() -> None:
        assert ReAct([add], model=Adder(size), max_steps=size + 1).run("Add.").usage.tool_calls == size

    return work


def runs_at_once(size: int) -> Callable[[], object]:
    mock = Path(__file__).parents[1] / "overhead" / "mock_llm.py"
    server = subprocess.Popen([sys.executable, mock], stdout=subprocess.PIPE, text=True)
    atexit.register(server.terminate)
    model = ChatModel(name="steps-3-delay-200", base_url=server.stdout.readline().strip(), api_key="mock")

    async def work() -> None:
        agent = ReAct([add], model=model)
        results = await asyncio.gather(*(agent.arun("Add the numbers.") for _ in range(size)))
        assert {result.text for result in results} == {"done 3"}

    return lambda: asyncio.run(work())


CASES = {"steps of ReAct, with calls that have no ids": (long_run, 500), "runs at once": (runs_at_once, 1000)}
