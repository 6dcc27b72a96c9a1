"""The base of every pattern."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, ClassVar, Unpack

from patternry.core.context import Context
from patternry.core.errors import ConfigError, unknown_name
from patternry.core.limits import Limits
from patternry.core.messages import Task
from patternry.core.model import Model
from patternry.core.prompts import RUNTIME_PROMPTS, check_overrides
from patternry.core.reopening import numbers_in
from patternry.core.result import Result
from patternry.core.run import Decision
from patternry.core.runner import RunOptions, launch
from patternry.core.shapes import schema_of
from patternry.core.stream import Stream
from patternry.core.threads import block_on
from patternry.core.tool import Tool, ToolOptions, tool


@dataclass(frozen=True, kw_only=True)
class Agent(ABC):
    """Subclass it as a frozen dataclass and write `solve`. An agent holds no run state, so it serves any number."""

    name: str = ""
    description: str = ""
    instructions: str = ""
    model: Model | str | None = None
    models: Mapping[str, Model | str] = field(default_factory=dict)
    prompts: Mapping[str, str] = field(default_factory=dict)
    limits: Limits | None = None
    output: Any = None

    pattern: ClassVar[str] = "agent"
    """Its name on the command line and in files. It defaults to the class's, in kebab case."""
    roles: ClassVar[tuple[str, ...]] = ()
    default_prompts: ClassVar[Mapping[str, str]] = {}
    version: ClassVar[int] = 1
    """Raise it when `solve` makes other calls than before, and keep the old path for `ctx.version`."""

    def __init_subclass__(cls) -> None:
        if "pattern" not in vars(cls):
            cls.pattern = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "-", cls.__name__).lower()

    def __post_init__(self) -> None:
        expected = {"name": str, "description": str, "instructions": str, "models": Mapping, "prompts": Mapping}
        for name, kind in expected.items():
            if not isinstance(getattr(self, name), kind):
                raise ConfigError(f"{name} must be {'text' if kind is str else 'a dict'}, not {getattr(self, name)!r}.")
        for flag in fields(self):
            if flag.type in (bool, "bool") and flag.init and not isinstance(getattr(self, flag.name), bool):
                raise ConfigError(f"{flag.name} is True or False, not {getattr(self, flag.name)!r}.")
        if not isinstance(self.limits, Limits | None):
            raise ConfigError("limits must be a Limits, such as Limits(model_calls=10).")
        for model in (self.model, *self.models.values()):
            if not isinstance(model, Model | str | None):
                raise ConfigError(f'A model is a name such as "openai:NAME" or a Model, not {type(model).__name__}.')
        for role in self.models:
            if role not in self.roles:
                raise ConfigError(f"{type(self).__name__}: {unknown_name('role', role, self.roles)}")
        if self.prompts:
            check_overrides(self.prompts, {**self.default_prompts, **RUNTIME_PROMPTS})
        if self.output is not None:
            if isinstance(self.output, dict | list | str):
                raise ConfigError("output must be a type: a dataclass, a TypedDict, or a msgspec or pydantic model.")
            schema_of(self.output)

    @abstractmethod
    async def solve(self, task: Task, ctx: Context) -> Any:
        """Return the answer: text, or a value that the runtime writes as JSON."""

    @property
    def label(self) -> str:
        return self.name or self.pattern

    def run(self, task: str | Task, *, run_id: str | None = None, **options: Unpack[RunOptions]) -> Result:
        """Run to the end. The same `run_id` twice is one run."""
        return block_on(self.arun(task, run_id=run_id, **options))

    async def arun(self, task: str | Task, *, run_id: str | None = None, **options: Unpack[RunOptions]) -> Result:
        return await launch(self, Task.of(task), run_id, None, options)

    def resume(
        self, run_id: str, *, decisions: Mapping[str, Decision] | None = None, **options: Unpack[RunOptions]
    ) -> Result:
        """Go on with a run that is waiting, crashed, failed, was cancelled or reached a limit that is now higher."""
        return block_on(self.aresume(run_id, decisions=decisions, **options))

    async def aresume(
        self, run_id: str, *, decisions: Mapping[str, Decision] | None = None, **options: Unpack[RunOptions]
    ) -> Result:
        return await launch(self, None, run_id, decisions, options)

    def stream(
        self,
        task: str | Task | None = None,
        *,
        run_id: str | None = None,
        decisions: Mapping[str, Decision] | None = None,
        **options: Unpack[RunOptions],
    ) -> Stream:
        """The events of a new run or, with no task, of the resumed run `run_id`."""
        return Stream(lambda listener: launch(self, task, run_id, decisions, options, listener))

    def as_tool(self, **options: Unpack[ToolOptions]) -> Tool:
        """This agent as a tool that takes a task. It runs inside its caller's run, under the same limits."""
        return tool(self._tool, **options) if options else self._tool

    @cached_property
    def _numbers(self) -> dict[str, object]:
        return dict(numbers_in(self, ""))

    @cached_property
    def _tool(self) -> Tool:
        def delegate(task: str) -> Any:
            return self.run(task).output

        description = self.description or f"Give a self-contained task to the {self.label} agent."
        return replace(tool(delegate, name=self.label, description=description), agent=self)
