"""The names of patterns: the built-in ones, and those that installed packages register."""

from __future__ import annotations

import dataclasses
from functools import cache
from typing import Any

from patternry.core.agents.agent import Agent
from patternry.core.base.errors import ConfigError, unknown_name
from patternry.core.base.imports import load, plugins
from patternry.core.runtime.toolsets import check_tools
from patternry.core.types.tool import ToolLike
from patternry.patterns import BUILT_IN
from patternry.tools.naming import named


def _targets() -> dict[str, str]:
    installed = plugins("patternry.patterns")
    return BUILT_IN | {name: target for name, target in installed.items() if name not in BUILT_IN}


def pattern_names() -> list[str]:
    return list(_targets())


def pattern_class(name: str) -> type[Agent]:
    """The class of a pattern. Letter case, hyphens and underscores do not matter, so the class's own name works too."""
    target = BUILT_IN.get(name) or {_bare(known): target for known, target in _targets().items()}.get(_bare(name))
    if target is None:
        raise ConfigError(unknown_name("pattern", name, pattern_names()))
    return agent_class(load(target), target)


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
        if known.endswith(f":{kind.__name__}") and load(known) is kind:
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
        lends_tools = True

        def __post_init__(self) -> None:
            super().__post_init__()
            check_tools(self.tools)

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
