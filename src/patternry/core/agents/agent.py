"""The base of every pattern."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Unpack

from patternry.core.agents.batch import run_batch
from patternry.core.agents.context import Context
from patternry.core.agents.life_cycle import Host, launch
from patternry.core.agents.options import RunOptions
from patternry.core.agents.stream import Stream
from patternry.core.base.threads import block_on
from patternry.core.types.agent_spec import AgentSpec
from patternry.core.types.messages import Task
from patternry.core.types.result import Decision, Output, Result
from patternry.core.types.tool import Tool, ToolOptions, tool


@dataclass(frozen=True, kw_only=True)
class Agent(AgentSpec[Output], ABC):
    """Subclass it as a frozen dataclass and write `solve`. An agent holds no run state, so it serves any number."""

    @abstractmethod
    async def solve(self, task: Task, ctx: Context) -> Any:
        """Return the answer: text, or a value that the runtime writes as JSON."""

    def run(self, task: str | Task, *, run_id: str | None = None, **options: Unpack[RunOptions]) -> Result[Output]:
        """Run to the end. The same `run_id` twice is one run."""
        return block_on(self.arun(task, run_id=run_id, **options))

    async def arun(
        self, task: str | Task, *, run_id: str | None = None, **options: Unpack[RunOptions]
    ) -> Result[Output]:
        return await launch(self, Task.of(task), run_id, None, options)

    def resume(
        self, run_id: str, *, decisions: Mapping[str, Decision] | None = None, **options: Unpack[RunOptions]
    ) -> Result[Output]:
        """Go on with a run that is waiting, crashed, failed, was cancelled or reached a limit that is now higher."""
        return block_on(self.aresume(run_id, decisions=decisions, **options))

    async def aresume(
        self, run_id: str, *, decisions: Mapping[str, Decision] | None = None, **options: Unpack[RunOptions]
    ) -> Result[Output]:
        return await launch(self, None, run_id, decisions, options)

    def stream(
        self,
        task: str | Task | None = None,
        *,
        run_id: str | None = None,
        decisions: Mapping[str, Decision] | None = None,
        **options: Unpack[RunOptions],
    ) -> Stream[Output]:
        """The events of a new run or, with no task, of the resumed run `run_id`."""
        return Stream(
            lambda listener: launch(self, task, run_id, decisions, options, Host(listener=listener)),
            options.get("store"),
        )

    def map(
        self, tasks: Iterable[str | Task], *, concurrency: int = 8, **options: Unpack[RunOptions]
    ) -> list[Result[Output]]:
        """The results, in order. `limits` cover the whole batch. With a store, only what is missing is done."""
        return block_on(self.amap(tasks, concurrency=concurrency, **options))

    async def amap(
        self, tasks: Iterable[str | Task], *, concurrency: int = 8, **options: Unpack[RunOptions]
    ) -> list[Result[Output]]:
        return await run_batch(self, tasks, concurrency, options)

    def as_tool(self, **options: Unpack[ToolOptions]) -> Tool:
        """This agent as a tool that takes a task. It runs inside its caller's run, under the same limits."""
        return tool(self._tool, **options) if options else self._tool

    @cached_property
    def _tool(self) -> Tool:
        def delegate(task: str) -> Any:
            return self.run(task).output

        description = self.description or f"Give a self-contained task to the {self.label} agent."
        return replace(tool(delegate, name=self.label, description=description), agent=self)
