"""The calls of one turn run together, but a write waits for those before it and holds back those after it."""

from __future__ import annotations

import asyncio

from patternry.core.types.tool import Tool


class Place:
    """One call's place among the others. Make the call inside `with`."""

    def __init__(self, behind: list[Place]) -> None:
        self._behind = behind
        self._left = asyncio.Event()
        self._cut_short: BaseException | None = None

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self._cut_short = error
        self._left.set()

    async def wait(self) -> BaseException | None:
        """Wait for the calls ahead. If one did not finish, as when it waits for a person, return what stopped it."""
        for place in self._behind:
            await place._left.wait()
        return next((place._cut_short for place in self._behind if place._cut_short), None)


class CallOrder:
    def __init__(self) -> None:
        self._all: list[Place] = []
        self._writes: list[Place] = []

    def join(self, tool: Tool | None) -> Place:
        writes = tool is not None and tool.read_only is False
        place = Place([*(self._all if writes else self._writes)])
        self._all.append(place)
        self._writes += [place] * writes
        return place
