"""`file.py:name` and `package.module:name`, to objects and back."""

from __future__ import annotations

import importlib.util
import os
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from patternry.core.base.errors import ConfigError, unknown_name
from patternry.core.base.json_data import digest

_NAME = r"[^\W\d]\w*(?:\.[^\W\d]\w*)*"
_IN_FILE = re.compile(rf"[^\n]+\.py:{_NAME}")
_IN_MODULE = re.compile(rf"{_NAME}:{_NAME}")
_LONGEST = 1000

_imported: dict[str, ModuleType] = {}
_importing = threading.RLock()


def names_file(text: str) -> bool:
    return len(text) <= _LONGEST and bool(_IN_FILE.fullmatch(text))


def is_reference(text: str) -> bool:
    return names_file(text) or (len(text) <= _LONGEST and bool(_IN_MODULE.fullmatch(text)))


def locate(path: str | os.PathLike[str], folder: Path) -> Path:
    return Path(os.path.abspath(folder / os.path.expanduser(path)))


def relative(path: str | os.PathLike[str], folder: Path | None) -> str:
    """A path as a file in `folder` should spell it, so that the two can move together."""
    absolute = os.path.abspath(path)
    if folder is not None:
        with suppress(ValueError):  # on another drive
            if os.path.commonpath([absolute, os.path.abspath(folder)]) != Path(absolute).anchor:
                return Path(os.path.relpath(absolute, folder)).as_posix()
    return Path(absolute).as_posix()


def resolve(reference: str, folder: Path) -> Any:
    """Import what `reference` names. Relative files, and modules that are not installed, are looked for in `folder`."""
    if not is_reference(reference):
        raise ConfigError(f"{reference!r} names no Python object. Write file.py:name or package.module:name.")
    home, _, name = reference.rpartition(":")
    try:
        with _importing:
            value: Any = _import_file(locate(home, folder)) if home.endswith(".py") else _import_module(home, folder)
    except ConfigError as error:
        raise ConfigError(f"Cannot import {home}: {error}") from error
    except (Exception, SystemExit) as error:
        raise ConfigError(f"Cannot import {home}: {type(error).__name__}: {error}") from error
    for part in name.split("."):
        if not hasattr(value, part):
            public = [known for known in dir(value) if not known.startswith("_")]
            raise ConfigError(f"In {home}: {unknown_name('name', part, public)}")
        value = getattr(value, part)
    return value


def _search_too(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))  # last, so that a user's file never shadows a library


def _import_module(name: str, folder: Path) -> ModuleType:
    top = name.partition(".")[0]
    if top not in sys.modules and importlib.util.find_spec(top) is None:
        _search_too(folder)
    return _imported.setdefault(name, import_module(name))


def _import_file(path: Path) -> ModuleType:
    if str(path) in _imported:
        return _imported[str(path)]
    if not path.is_file():
        raise ConfigError(f"there is no file {path}.")
    for name in ("__main__", path.stem):  # a second copy would have its own classes and state
        if (file := getattr(sys.modules.get(name), "__file__", None)) and os.path.abspath(file) == str(path):
            return _imported.setdefault(str(path), sys.modules[name])
    _search_too(path.parent)
    name = path.stem
    if not name.isidentifier() or name in sys.modules or _origin_of(name) not in (None, str(path)):
        name = f"_patternry_file_{digest(os.fsencode(path))}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return _imported.setdefault(str(path), module)


def _origin_of(name: str) -> str | None:
    spec = importlib.util.find_spec(name)
    return (spec.origin or "a namespace package") if spec else None


def reference_to(value: object, folder: Path | None) -> str | None:
    """How another process can import `value`, or None if it has no name at the top of a module."""
    for module, name in _homes(value):
        file = getattr(module, "__file__", None)
        is_script = module.__name__ == "__main__" or not (module.__package__ or _is_installed(file))
        if not is_script:
            return f"{module.__name__}:{name}"
        if file and file.endswith(".py"):
            return f"{relative(file, folder)}:{name}"
    return None


def _is_installed(file: str | None) -> bool:
    return file is None or any(Path(file).is_relative_to(Path(root, "lib")) for root in (sys.prefix, sys.base_prefix))


def _homes(value: object) -> Iterator[tuple[ModuleType, str]]:
    inner = getattr(value, "function", value)  # @tool leaves a Tool under its function's name
    own = sys.modules.get(getattr(inner, "__module__", None) or "")
    with suppress(AttributeError):
        if own and reduce(getattr, inner.__qualname__.split("."), own) == value:  # type: ignore[attr-defined]
            yield own, inner.__qualname__  # type: ignore[attr-defined]
    for module in filter(None, (own, *_imported.values(), sys.modules.get("__main__"))):
        yield from ((module, name) for name, known in list(vars(module).items()) if known is value)
