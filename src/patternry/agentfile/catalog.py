"""The names of patterns: the built-in ones, and those that installed packages register."""

from __future__ import annotations

import dataclasses
from functools import cache
from typing import Any

from patternry.core import registry
from patternry.core.agent import Agent
from patternry.core.context import Context
from patternry.core.errors import ConfigError, unknown_name
from patternry.core.messages import Task
from patternry.core.tool import ToolLike, check_tools
from patternry.patterns import BUILT_IN
from patternry.tools.naming import named


def _targets() -> dict[str, str]:
    plugins = registry.plugins("patternry.patterns")
    return BUILT_IN | {name: target for name, target in plugins.items() if name not in BUILT_IN}


def pattern_names() -> list[str]:
    return list(_targets())


def pattern_class(name: str) -> type[Agent]:
    """The class of a pattern. Letter case, hyphens and underscores do not matter, so the class's own name works too."""
    target = BUILT_IN.get(name) or {_bare(known): target for known, target in _targets().items()}.get(_bare(name))
    if target is None:
        raise ConfigError(unknown_name("pattern", name, pattern_names()))
    return agent_class(registry.load(target), target)


def _bare(name: str) -> str:
    return name.casefold().replace("-", "").replace("_", "").strip()


def agent_class(value: object, name: str) -> type[Agent]:
    if not (isinstance(value, type) and issubclass(value, Agent)):
        raise ConfigError(f"{name} is no pattern: it must be a subclass of Agent.")
    return value


def name_of(kind: type[Agent]) -> str | None:
    """The name under which `kind` is registered, if it is."""
    target = f"{kind.__module__}:{kind.__qualname__}"
    if BUILT_IN.get(kind.pattern) == target:
        return kind.pattern
    for name, known in _targets().items():
        if known.endswith(f":{kind.__name__}") and registry.load(known) is kind:
            return name
    return None


def can_use_tools(kind: type[Agent]) -> bool:
    return kind.pattern != "direct"


@cache
def with_tools(kind: type[Agent]) -> type[Agent]:
    """`kind`, if it has a `tools` field. Else the same pattern with one, whose tools it lends to its workers."""
    if any(field.name == "tools" for field in dataclasses.fields(kind)):
        return kind
    if not can_use_tools(kind):
        raise ConfigError(f"The {kind.pattern} pattern uses no tools. Leave them out, or use react.")

    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Lending(kind):  # type: ignore[valid-type, misc]
        tools: ToolLike = ()

        pattern = kind.pattern
        without_tools = kind

        def __post_init__(self) -> None:
            super().__post_init__()
            check_tools(self.tools)

        async def solve(self, task: Task, ctx: Context) -> Any:
            ctx._lent = (self.tools, ctx._lent)
            return await super().solve(task, ctx)

    Lending.__name__, Lending.__qualname__ = kind.__name__, kind.__qualname__
    return Lending


def equip(agent: Agent, tools: list[Any]) -> Agent:
    """`agent`, with `tools` after those that it has."""
    values = {field.name: getattr(agent, field.name) for field in dataclasses.fields(agent) if field.init}
    own = values.get("tools") or ()
    own = list(own) if isinstance(own, list | tuple) else [own]
    own = [named(item) if isinstance(item, str) else item for item in own]
    values["tools"] = (*own, *(item for item in tools if item not in own))
    return with_tools(type(agent))(**values)
