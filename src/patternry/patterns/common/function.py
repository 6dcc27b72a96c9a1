"""A plain function where an agent is expected."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, get_type_hints

from patternry.core.agents.agent import Agent
from patternry.core.agents.context import Context, admit_worker
from patternry.core.base.errors import ConfigError
from patternry.core.base.threads import invoke
from patternry.core.parsing.schemas import read_value
from patternry.core.types.messages import Task
from patternry.core.types.result import Output
from patternry.core.types.tool import Tool

Worker = Agent[Output] | Callable[..., Any]


@dataclass(frozen=True)
class Function(Agent):
    """Calls `function` with the task's text. A parameter annotated as `Task`, or as a data type, gets that instead."""

    function: Callable[..., Any]

    async def solve(self, task: Task, ctx: Context) -> Any:
        async def call(_text: str) -> Any:
            return await invoke(self.function, _as_wanted(self.function, task))

        if isinstance(self.function, Tool):
            await admit_worker(ctx, self.function)
        return await ctx.step(call, task.text, name=self.label)


def _as_wanted(function: Callable[..., Any], task: Task) -> object:
    try:
        first = next(iter(inspect.signature(function).parameters.values()))
    except (ValueError, StopIteration):  # some built-ins have no signature
        return task.text
    kind = first.annotation
    if isinstance(kind, str):
        with suppress(NameError, TypeError):
            kind = get_type_hints(function).get(first.name, kind)
    if kind in (Task, "Task"):
        return task
    return (
        task.text if isinstance(kind, str) or kind in (str, Any, object, first.empty) else read_value(task.text, kind)
    )


def as_agent(worker: Worker) -> Agent:
    if isinstance(worker, Agent):
        return worker
    if not callable(worker) or (isinstance(worker, type) and issubclass(worker, Agent)):
        raise ConfigError(f"{worker!r} is neither an agent nor a function. Pass an instance, such as Direct().")
    name = getattr(worker, "__name__", None) or getattr(worker, "name", type(worker).__name__)
    return Function(worker, name=str(name).strip("<>"), description=(inspect.getdoc(worker) or "").partition("\n\n")[0])
