"""What each field of a class may hold, read from its type hints."""

from __future__ import annotations

import collections.abc
import dataclasses
import inspect
import os
import sys
import types
import typing
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import msgspec

from patternry.core.agents.agent import Agent
from patternry.core.types.agent_spec import AgentSpec
from patternry.core.types.hooks import Hook
from patternry.core.types.model import Model
from patternry.core.types.tool import ToolLike

REQUIRED: Any = object()


class Tools:
    """Stands for `ToolLike`, which is recursive and has its own spelling in a file."""


@dataclasses.dataclass(frozen=True)
class Field:
    name: str
    hint: Hint
    default: Any


@dataclasses.dataclass(frozen=True)
class Hint:
    """The members of a union."""

    options: tuple[Any, ...]

    @classmethod
    def of(cls, annotation: Any) -> Hint:
        annotation = getattr(annotation, "__value__", annotation)  # a `type X = ...` alias
        if get_origin(annotation) in (Union, types.UnionType):
            return cls(tuple(option for member in get_args(annotation) for option in cls.of(member).options))
        if get_origin(annotation) is Annotated:
            return cls.of(get_args(annotation)[0])
        if getattr(annotation, "__forward_arg__", annotation) == ToolLike:
            return cls((Tools,))
        return cls((Any if annotation is object else annotation,))

    def first(self, *bases: Any) -> Any:
        """The first option that is a subclass of one of `bases`, else None."""
        for option in self.options:
            kind = get_origin(option) or option
            if isinstance(kind, type) and issubclass(kind, bases):
                return option
        return None

    def has(self, *kinds: Any) -> bool:
        return any((get_origin(option) or option) in kinds for option in self.options)

    @property
    def takes_agent(self) -> bool:
        return self.first(Agent) is not None

    @property
    def takes_function(self) -> bool:
        return self.has(collections.abc.Callable, type)

    @property
    def takes_hooks(self) -> bool:
        return self.items is not None and self.items.has(Hook)

    @property
    def takes_path(self) -> bool:
        return self.first(os.PathLike) is not None

    @property
    def words(self) -> list[Any]:
        return [word for option in self.options if get_origin(option) is Literal for word in get_args(option)]

    @property
    def record(self) -> type | None:
        """The dataclass or struct that a table would be, other than an agent or a model."""
        records = [o for o in self.options if isinstance(o, type) and not issubclass(o, Agent | Model)]
        return next((o for o in records if dataclasses.is_dataclass(o) or issubclass(o, msgspec.Struct)), None)

    @property
    def items(self) -> Hint | None:
        """What a list may hold, or None if it may be no list."""
        abc = collections.abc
        lists = (list, tuple, set, frozenset, abc.Sequence, abc.Iterable, abc.Collection, abc.Set)
        return self._inside(lists, slice(None))

    @property
    def values(self) -> Hint | None:
        """What a table of free keys may hold, or None if it may be none."""
        return self._inside((dict, collections.abc.Mapping), slice(1, None))

    def _inside(self, containers: tuple[Any, ...], part: slice) -> Hint | None:
        inner = [
            member
            for option in self.options
            if (get_origin(option) or option) in (*containers, Any)
            for member in get_args(option)[part] or [Any]
            if member is not ...
        ]
        return Hint(tuple(option for member in inner for option in Hint.of(member).options)) if inner else None


@cache
def fields_of(kind: type) -> dict[str, Field]:
    """The settings of a dataclass or struct, in order."""
    declared: Any = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else msgspec.structs.fields(kind)
    return {
        field.name: Field(field.name, _hint(kind, field.name), _default(field))
        for field in declared
        if getattr(field, "init", True) and not field.name.startswith("_")
    }


def _default(field: Any) -> Any:
    unset = (dataclasses.MISSING, msgspec.NODEFAULT)
    if not any(field.default_factory is nothing for nothing in unset):
        return field.default_factory()
    return REQUIRED if any(field.default is nothing for nothing in unset) else field.default


def _hint(kind: type, name: str) -> Hint:
    """One field at a time, so that a name imported only for type checkers spoils no other field."""
    owner = next(base for base in kind.__mro__ if name in inspect.get_annotations(base))
    annotation = inspect.get_annotations(owner)[name]
    if (owner, name) == (AgentSpec, "instructions"):  # words may end in file.py:name, so a function is { python = ... }
        return Hint((str,))
    if annotation == ToolLike:
        return Hint((Tools,))
    common = {"Agent": Agent, "Model": Model, "Path": Path, "os": os, **vars(typing), **vars(collections.abc)}
    names = common | getattr(sys.modules.get(owner.__module__), "__dict__", {}) | {"ToolLike": Tools}
    try:
        return Hint.of(typing.get_type_hints(types.SimpleNamespace(__annotations__={name: annotation}), names)[name])
    except (NameError, TypeError, AttributeError):
        return Hint((Any,))
