"""Copies of a list that grows, without copying all of it each time."""

from __future__ import annotations

from collections.abc import Sequence
from sys import getrefcount
from typing import Generic, TypeVar

Item = TypeVar("Item")


class Copies(Generic[Item]):
    """Whoever gets a copy may keep or change it. If they did neither, the next copy is that list, extended."""

    def __init__(self) -> None:
        self._latest: list[Item] = []
        self._unshared = getrefcount(self._latest)

    def of(self, items: Sequence[Item], size: int) -> list[Item]:
        """The first `size` of `items`."""
        if getrefcount(self._latest) == self._unshared:
            self._latest += items[len(self._latest) : size]
            if len(items) == size and self._latest == items:
                return self._latest
        self._latest = list(items[:size])
        return self._latest
