"""A plain function where an agent is expected."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from patternry.core.agent import Agent
from patternry.core.context import Context
from patternry.core.errors import ConfigError
from patternry.core.messages import Task
from patternry.core.threads import invoke

Worker = Agent | Callable[..., Any]


@dataclass(frozen=True)
class Function(Agent):
    """Calls `function` with the task's text, or with the task if its parameter is annotated as one."""

    function: Callable[..., Any]

    async def solve(self, task: Task, ctx: Context) -> Any:
        async def call(text: str) -> Any:
            return await invoke(self.function, task if _takes_task(self.function) else text)

        return await ctx.step(call, task.text, name=self.label)


def _takes_task(function: Callable[..., Any]) -> bool:
    try:
        first = next(iter(inspect.signature(function).parameters.values()), None)
    except ValueError:  # some built-ins have no signature
        return False
    return first is not None and first.annotation in (Task, "Task")


def as_agent(worker: Worker) -> Agent:
    if isinstance(worker, Agent):
        return worker
    if not callable(worker) or (isinstance(worker, type) and issubclass(worker, Agent)):
        raise ConfigError(f"{worker!r} is neither an agent nor a function. Pass an instance, such as Direct().")
    name = getattr(worker, "__name__", None) or getattr(worker, "name", type(worker).__name__)
    return Function(worker, name=str(name).strip("<>"), description=(inspect.getdoc(worker) or "").partition("\n\n")[0])
