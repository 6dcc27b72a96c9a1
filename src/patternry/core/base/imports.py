"""Importing by name, on first use."""

from __future__ import annotations

from importlib import import_module
from typing import Any


def load(target: str) -> Any:
    module, _, attribute = target.partition(":")
    return getattr(import_module(module), attribute)


def plugins(group: str) -> dict[str, str]:
    """What installed packages register under an entry-point group."""
    from importlib.metadata import entry_points

    return {entry.name: entry.value for entry in entry_points(group=group)}
