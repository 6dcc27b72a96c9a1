"""The settings or the file that an object was made from, where that cannot be read back off it."""

from __future__ import annotations

import weakref
from typing import Any, TypeVar

T = TypeVar("T")

_made_from: dict[int, dict[str, Any]] = {}


def remember(made: T, settings: dict[str, Any]) -> T:
    _made_from[id(made)] = settings
    weakref.finalize(made, _made_from.pop, id(made), None)
    return made


def recall(made: object) -> dict[str, Any]:
    return dict(_made_from.get(id(made), {}))


def derived(made: T, original: object) -> T:
    """`made` is a changed copy of `original`, so it comes from the same file."""
    return remember(made, recall(original))
