"""Python on Monty that keeps its variables from block to block, and asks its host for all that lies outside it."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Callable, Iterable
from datetime import datetime
from hashlib import shake_256
from typing import TYPE_CHECKING, Any, Protocol

from patternry.core.base.json_data import plain
from patternry.tools.kit import require
from patternry.tools.sandbox.confinement import Confinement
from patternry.tools.sandbox.monty_worker import Worker, started
from patternry.tools.sandbox.outcome import Capture, Execution, Limit

if TYPE_CHECKING:
    from pydantic_monty import ExternalResult, FunctionSnapshot, OSPolicy, SyncSnapshot

_ASK_THE_HOST: OSPolicy = {"datetime": "call_host", "sleep": "call_host", "random_start": "call_host"}
_PATIENCE = 10  # times the cap: for a slower machine that retraces the code, and for a worker whose parent is killed
_LARGEST_VALUE = 5_000_000  # characters, roughly
_MOST_RANDOM_BYTES = 2**20


class Raised(Exception):
    """A host raises it to have `error` raised in the code."""

    def __init__(self, error: Exception) -> None:
        self.error = error


class Host(Protocol):
    def is_timed(self) -> bool:
        """Asked each time the code is about to go on. Code that is known to get further is not timed."""

    def has(self, function: str) -> bool: ...
    async def call(self, function: str, args: list[Any], kwargs: dict[str, Any]) -> Any: ...
    async def now(self) -> datetime: ...
    async def seed(self) -> str: ...
    async def sleep(self, seconds: float) -> None: ...


class Repl:
    """Between blocks it has no process, only a copy of the variables. A block that does not end leaves that alone."""

    def __init__(self, caps: Confinement) -> None:
        require("pydantic_monty", "Running code that calls tools")
        self._caps, self._variables = caps, b""

    async def run(self, source: str, host: Host, capture: Capture, functions: Iterable[str] = ()) -> Execution:
        """`functions` are the host's, whatever earlier blocks have assigned to their names."""
        import pydantic_monty as monty

        limits = monty.ResourceLimits(
            max_memory=self._caps.memory_mb << 20,
            max_feed_duration_secs=max(self._caps.seconds * _PATIENCE, 60),
            max_suspensions=10**9,
        )
        try:
            async with started(capture, limits=limits, os_policy=_ASK_THE_HOST) as worker:
                if self._variables:
                    await worker.do(worker.session.load_session, self._variables)
                exit_code = await _Block(worker, host, capture, self._caps.seconds).run(source, functions)
                self._variables = await worker.do(worker.session.dump)
        except _OverLimit as over:
            return capture.finish(1, over.limit)
        except monty.MontyError as error:
            if capture.flooded:
                return capture.finish(1, "output")
            capture.add(f"\nThe interpreter gave up: {error}".encode())
            return capture.finish(1, "memory")  # what else brings it down is a stack or a value that is too large
        return capture.finish(exit_code, None)


class _OverLimit(Exception):
    def __init__(self, limit: Limit) -> None:
        self.limit: Limit = limit


class _Block:
    def __init__(self, worker: Worker, host: Host, capture: Capture, seconds: float) -> None:
        self._worker, self._host, self._capture, self._seconds_left = worker, host, capture, seconds

    async def run(self, source: str, functions: Iterable[str]) -> int:
        import pydantic_monty as monty

        worker, inputs = self._worker, {name: _stand_in(name) for name in functions}
        try:
            step = await self._go(worker.session.feed_start, source, inputs=inputs, print_callback=worker.keep)
            while not isinstance(step, monty.MontyComplete):
                if isinstance(step, monty.NameLookupSnapshot):
                    name = step.variable_name
                    step = await self._go(step.resume, **({"value": _stand_in(name)} if self._host.has(name) else {}))
                else:
                    assert isinstance(step, monty.FunctionSnapshot)  # nothing is ever answered with a future
                    answer = await self._answer(step)
                    step = await (self._go(step.resume, answer) if answer else self._go(step.resume_not_handled))
            if (value := step.output) is not None:
                self._capture.add(f"{as_data(value)}\n".encode())
        except Raised as raised:
            self._capture.add(f"The last line's value is not shown. {raised.error}".encode())
        except (monty.MontyRuntimeError, monty.MontySyntaxError) as error:
            self._capture.add(error.display().encode())
            if isinstance(error.exception(), MemoryError):
                raise _OverLimit("memory") from None
            if error.display("type-msg").startswith("TimeoutError: feed time limit"):
                raise _OverLimit("time") from None
            return 1
        return 0

    async def _go(self, go_on: Callable[..., SyncSnapshot], /, *args: Any, **kwargs: Any) -> SyncSnapshot:
        is_timed, began = self._host.is_timed(), time.monotonic()
        if is_timed and self._seconds_left <= 0:
            raise _OverLimit("time")
        try:
            async with asyncio.timeout(self._seconds_left if is_timed else None):
                step = await self._worker.do(go_on, *args, **kwargs)
        except TimeoutError:
            raise _OverLimit("time") from None
        if self._capture.flooded:
            raise _OverLimit("output")
        self._seconds_left -= (time.monotonic() - began) * is_timed
        return step

    async def _answer(self, call: FunctionSnapshot) -> ExternalResult | None:
        """None for what the host does not offer, such as files."""
        host, name = self._host, str(call.function_name)
        try:
            if not call.is_os_function:
                return {"return_value": await host.call(name, *as_data([call.args, call.kwargs]))}
            match name, call.args:
                case "time.time", _:
                    return {"return_value": (await host.now()).timestamp()}
                case "date.today", _:
                    return {"return_value": (await host.now()).date()}
                case "datetime.now", (zone,):
                    now = await host.now()
                    return {"return_value": now.astimezone(zone) if zone else now.replace(tzinfo=None)}
                case "os.urandom", (size,) if size <= _MOST_RANDOM_BYTES:
                    return {"return_value": shake_256((await host.seed()).encode()).digest(size)}
                case "time.sleep", (seconds,):
                    self._seconds_left -= seconds * host.is_timed()
                    if self._seconds_left < 0:
                        raise _OverLimit("time")
                    await host.sleep(seconds)
                    return {"return_value": None}
        except Raised as raised:
            return {"exception": raised.error}
        return None


def _stand_in(name: str) -> Callable[[], None]:
    """Monty takes only its name: a call to it comes back to us, and so does that name if it is passed as a value."""

    def function() -> None: ...

    function.__name__ = name
    return function


def as_data(value: object) -> Any:
    """A value from the code as plain data that is the same in every process."""
    room = _LARGEST_VALUE

    def walk(part: Any) -> Any:
        nonlocal room
        room -= 10 + (len(part) if isinstance(part, str | bytes) else 0)
        if room < 0:  # a list that holds one long text many times is small until it is written out
            raise Raised(ValueError("The value is too large to leave the code."))
        if isinstance(part := getattr(part, "attributes", part), dict):
            return {str(walk(name)): walk(item) for name, item in part.items()}
        if isinstance(part, set | frozenset):
            items = [*map(walk, part)]
            return sorted(items, key=lambda item: (0, item) if isinstance(item, int | float) else (1, repr(item)))
        if isinstance(part, float):
            return part if math.isfinite(part) else str(part)  # JSON would make it null
        return [*map(walk, part)] if isinstance(part, list | tuple) else plain(part)

    try:
        return walk(value)
    except RecursionError:
        raise Raised(ValueError("The value is nested too deeply to leave the code.")) from None
