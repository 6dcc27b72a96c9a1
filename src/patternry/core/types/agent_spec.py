"""An agent's settings: all that the runtime knows of it, apart from its `solve`."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, ClassVar, TypeVar

from patternry.core.base.errors import ConfigError, unknown_name
from patternry.core.base.json_data import plain
from patternry.core.base.templates import check_overrides
from patternry.core.parsing.schemas import schema_of
from patternry.core.types.checkers import NO_OUTPUT, Generic, InstructionsFunction, OutputType
from patternry.core.types.hooks import Hook, check_hooks
from patternry.core.types.limits import Limits
from patternry.core.types.model import Model
from patternry.core.types.result import Output

A = TypeVar("A", bound="AgentSpec")

MAX_NESTING = 50
RUNTIME_PROMPTS = {
    "output_format": "Reply with JSON only, matching this schema:\n{schema}",
    "output_repair": "Task:\n{task}\n\nAnswer:\n{answer}\n\nThat answer is not in the required form: {problem}. "
    "Restate it.",
    "ask_again": "Your reply could not be used: {problem}. Write it again in the form that was asked for.",
    "continue_lines": "Your reply broke off there. Those lines stand. Write only the lines that follow them.",
    "summarise": "Summarise this part of a conversation in at most {words} words. Keep the facts found, exact names "
    "and figures, the decisions made and what is still open.\n\n{conversation}",
    "summary": "Summary of the earlier conversation:\n{summary}",
}
"""The runtime's own steps. Every agent has them, and can override them like its pattern's."""


@dataclass(frozen=True, kw_only=True)
class _Arguments(Generic[Output]):
    """The settings, with the types that a constructor takes."""

    name: str = ""
    description: str = ""
    instructions: str | InstructionsFunction = ""
    model: Model | str | None = None
    models: Mapping[str, Model | str] = field(default_factory=dict)
    prompts: Mapping[str, str] = field(default_factory=dict)
    limits: Limits | None = None
    output: OutputType[Output] = NO_OUTPUT
    hooks: Sequence[Hook] = ()


class AgentSpec(_Arguments[Output]):
    # This is no dataclass, so these two change only how the fields read. In a run, instructions have become text.
    instructions: str
    output: Any

    pattern: ClassVar[str] = "agent"
    """Its name on the command line and in files. It defaults to the class's, in kebab case."""
    roles: ClassVar[tuple[str, ...]] = ()
    default_prompts: ClassVar[Mapping[str, str]] = {}
    version: ClassVar[int] = 1
    """Raise it when `solve` makes other calls than before, and keep the old path for `ctx.version`."""
    lends_tools: ClassVar[bool] = False
    """Whether its `tools` field is for the agents below it."""

    def __init_subclass__(cls) -> None:
        if "pattern" not in vars(cls):
            cls.pattern = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "-", cls.__name__).lower()

    def __post_init__(self) -> None:
        expected = {"name": str, "description": str, "instructions": str, "models": Mapping, "prompts": Mapping}
        for name, kind in expected.items():
            if not isinstance(getattr(self, name), kind) and not (
                name == "instructions" and callable(self.instructions)
            ):
                raise ConfigError(f"{name} must be {'text' if kind is str else 'a dict'}, not {getattr(self, name)!r}.")
        for flag in fields(self):
            if flag.type in (bool, "bool") and flag.init and not isinstance(getattr(self, flag.name), bool):
                raise ConfigError(f"{flag.name} is True or False, not {getattr(self, flag.name)!r}.")
        check_hooks(self.hooks)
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

    @property
    def label(self) -> str:
        return self.name or self.pattern

    @cached_property
    def _numbers(self) -> dict[str, object]:
        return dict(_numbers_in(self, ""))

    def children(self) -> dict[str, Any]:
        """The agents in its settings, tools included, by their place: `writer`, `members.0`, `routes.billing`."""
        held = {place: _agent_in(value) for place, value in settings_of(self).items()}
        return {place: agent for place, agent in held.items() if agent}

    def _answerers(self) -> Sequence[object]:
        """The workers of a pattern that gives one of their answers, unchanged, as its own."""
        return ()


def output_type(agent: object) -> Any:
    """The type of an agent's `Result.output`: its own, else the one that all its answerers have. None for text."""
    if not isinstance(agent, AgentSpec):
        return None
    if agent.output is not None:
        return agent.output
    kinds = [output_type(worker) for worker in agent._answerers()]
    return kinds[0] if kinds and all(kind == kinds[0] for kind in kinds) else None


def _agent_in(value: object) -> AgentSpec | None:
    agent = value if isinstance(value, AgentSpec) else getattr(value, "agent", None)
    return agent if isinstance(agent, AgentSpec) else None


def _changed(value: Any, place: str, change: Callable[[str, Any], Any]) -> Any:
    if isinstance(value, Mapping):
        return {name: _changed(item, f"{place}.{name}", change) for name, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_changed(item, f"{place}.{index}", change) for index, item in enumerate(value))
    return change(place, value)


def settings_of(holder: AgentSpec | Limits) -> dict[str, Any]:
    """Each value in its fields, lists and dicts opened, by place."""
    found: dict[str, Any] = {}
    for setting in fields(holder):
        _changed(getattr(holder, setting.name), setting.name, found.setdefault)
    return found


def descendants(agent: A) -> list[A]:
    """`agent`, and every agent at any depth below it."""
    found = [agent]
    for member in found:
        found += member.children().values()
    return found


def with_children(agent: A, children: Mapping[str, AgentSpec]) -> A:
    """A copy with other agents at these places."""

    def put(place: str, old: Any) -> Any:
        if place not in children:
            return old
        return children[place] if isinstance(old, AgentSpec) else replace(old, agent=children[place])

    names = {place.partition(".")[0] for place in children} & {
        setting.name for setting in fields(agent) if setting.init
    }
    return replace(agent, **{name: _changed(getattr(agent, name), name, put) for name in names})


def with_numbers(holder: Any, least: Mapping[str, float], path: str = "") -> Any:
    """A copy of an agent whose numbers at these places, as `_numbers` names them, are at least these."""

    def put(place: str, old: Any) -> Any:
        here = f"{path}.{place}"
        if type(old) in (int, float):
            return max(old, least.get(here, old))
        if isinstance(old, AgentSpec | Limits):
            return with_numbers(old, least, here)
        return replace(old, agent=with_numbers(old.agent, least, here)) if _agent_in(old) else old

    names = {place.removeprefix(f"{path}.").partition(".")[0] for place in least if place.startswith(f"{path}.")}
    names &= {setting.name for setting in fields(holder) if setting.init}
    return replace(holder, **{name: _changed(getattr(holder, name), name, put) for name in names}) if names else holder


def _numbers_in(holder: AgentSpec | Limits, path: str, depth: int = 0) -> Iterator[tuple[str, object]]:
    """Every number among the settings of a tree of agents: `max_steps`, `rounds`, their limits and so on."""
    if depth > 2 * MAX_NESTING:  # running them is refused sooner, but a deep branch may never run
        raise ConfigError(f"Agents are nested more than {MAX_NESTING} deep. Use a flatter tree.")
    children = holder.children() if isinstance(holder, AgentSpec) else {}
    for place, value in settings_of(holder).items():
        if type(value) in (int, float):
            yield f"{path}.{place}", plain(value)
        elif isinstance(value, Limits) or place in children:
            yield from _numbers_in(children.get(place, value), f"{path}.{place}", depth + 1)
