"""What the toolbox's entries have in common."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import MISSING, dataclass, fields, replace
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, ClassVar, Self, cast, get_origin, get_type_hints

import msgspec

from patternry.core.base.errors import ConfigError, MissingExtra, unknown_name
from patternry.core.types.tool import ApprovalRule, Tool

Count = Annotated[int, msgspec.Meta(ge=1)]
Seconds = Annotated[float, msgspec.Meta(gt=0, le=86_400)]
Approval = bool | ApprovalRule


@dataclass(frozen=True, repr=False)
class Kit:
    """Checked settings. Calling it gives a copy with other settings."""

    entry: ClassVar[str]
    main_setting: ClassVar[str | None] = None
    """The one that may be given without its name."""
    path_settings: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        for name, kind in _kinds(cast("Hashable", type(self))).items():
            try:
                value = _as_kind(getattr(self, name), kind)
            except msgspec.ValidationError as error:
                raise ConfigError(f"{self.entry}: the setting {name} is wrong: {error}.") from None
            object.__setattr__(self, name, value)

    def __call__(self, main: Any = None, /, **settings: Any) -> Self:
        known = [field.name for field in fields(self)]
        if main is not None:
            if self.main_setting is None:
                raise ConfigError(f"{self.entry} takes settings as NAME=VALUE. Available: {', '.join(known)}.")
            settings[self.main_setting] = main
        for name in settings.keys() - known:
            raise ConfigError(f"{self.entry}: {unknown_name('setting', name, known)}")
        return replace(self, **settings)

    def __repr__(self) -> str:
        # Tables are left out: they hold variables and headers, which may be secret.
        shown = (f"{name}={'...' if isinstance(v, dict) else repr(v)}" for name, v in self._settings().items())
        return f"{self.entry}({', '.join(shown)})"

    def _settings(self) -> dict[str, Any]:
        """Those that differ from the defaults."""
        defaults = {f.name: f.default if f.default_factory is MISSING else f.default_factory() for f in fields(self)}
        changed = {name: getattr(self, name) for name, default in defaults.items() if getattr(self, name) != default}
        return {name: list(value) if isinstance(value, tuple) else value for name, value in changed.items()}

    def _based_at(self, base: Path) -> Self:
        """With relative paths made to start at `base`."""

        def locate(path: Any) -> Any:
            if isinstance(path, list):
                return [locate(item) for item in path]
            return os.path.abspath(base / os.path.expanduser(path))

        paths = {name: locate(value) for name, value in self._settings().items() if name in self.path_settings}
        return replace(self, **paths)


@dataclass(frozen=True, repr=False)
class ToolKit(Kit, ABC):
    """Iterate over it for its tools, or pick one by name."""

    @abstractmethod
    def _make_tools(self) -> Iterable[Tool]: ...

    @cached_property
    def _tools(self) -> dict[str, Tool]:
        return {made.name: made for made in self._make_tools()}

    def __iter__(self) -> Iterator[Tool]:
        return iter(self._tools.values())

    def __getitem__(self, name: str) -> Tool:
        if name not in self._tools:
            raise ConfigError(f"{self.entry}: {unknown_name('tool', name, self._tools)}")
        return self._tools[name]


@cache
def _kinds(kit: Any) -> Mapping[str, Any]:
    hints = get_type_hints(kit, include_extras=True)
    return {field.name: hints[field.name] for field in fields(kit)}


def _as_kind(value: Any, kind: Any) -> Any:
    if kind == Approval:
        return value if callable(value) else msgspec.convert(value, bool, strict=False)
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if get_origin(kind) is tuple:
        items = [value] if isinstance(value, str) else value
        if isinstance(items, list | tuple):
            value = [os.fspath(item) if isinstance(item, os.PathLike) else item for item in items]
    return msgspec.convert(value, kind, strict=False)


def require(module: str, feature: str, extra: str = "tools") -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtra(feature, extra) from error
