"""Runs a model's code so that it can be run again: all that it learns from outside is a step of the run.

A resumed run executes every block again, and those steps return what they did before. A cap alone depends on the
machine, so each block ends with a step that says how it ended.
"""

from __future__ import annotations

import asyncio
import secrets
from collections import deque
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import msgspec

from patternry.core.agents import retracing
from patternry.core.agents.context import Context, call_for_value
from patternry.core.base.errors import unknown_name
from patternry.core.base.json_data import as_text, fingerprint, plain
from patternry.core.base.text import shorten
from patternry.core.types.messages import ToolCall
from patternry.core.types.tool import Tool, ToolResult
from patternry.patterns.reasoning.code_functions import (
    PARALLEL,
    RESERVED,
    Function,
    python_names,
    return_type,
    signature,
)
from patternry.patterns.reasoning.code_replies import Outline
from patternry.tools.sandbox.confinement import Confinement
from patternry.tools.sandbox.outcome import Capture
from patternry.tools.sandbox.repl import Raised, Repl

_ENDING = "code"
_AT_ONCE = 16
_CALLS_TOLD, _CALL_CHARS = 10, 200
_NOT_ASYNC = f"Nothing ran. Nothing here is async: call functions plainly, or several at once with {PARALLEL}."
_HOW_TO_PARALLEL = f'{PARALLEL} takes a list of pairs: {PARALLEL}([(function, {{"argument": value}}), ...])'


class Ending(msgspec.Struct, frozen=True):
    output: str
    ok: bool = False
    stopped: bool = False
    """A cap ended it, and its variables were dropped."""


class _Stopped(Exception):
    pass


class CodeRunner:
    """One agent's interpreter, with its tools as functions."""

    def __init__(self, ctx: Context, tools: Mapping[str, Tool], caps: Confinement, max_calls: int) -> None:
        self.ctx, self.tools, self.caps, self.max_calls = ctx, tools, caps, max_calls
        self.repl = Repl(caps)
        self.functions = python_names(tools, RESERVED)
        """Each tool's name, by its name in the code."""
        self.declared: list[str] = []
        """The functions that the model has been told of."""
        self.cache: dict[str, ToolResult] = {}
        self.is_unsettled = False
        """A write has failed. If it timed out, it can take effect at any moment."""

    def declare(self) -> str:
        """The signatures that the model has yet to see: at first all, and later those of tools that it has found."""
        shown = self.ctx.shown(self.tools)
        new = {word: name for word, name in self.functions.items() if name in shown and word not in self.declared}
        if not new:
            return ""
        types = {name: return_type(self.tools[name]) for name in new.values()}
        types = retracing.as_last_seen(self.ctx, "returns", retracing.coming_key(), types)
        self.declared += new
        return "\n".join(signature(word, self.tools[name], types.get(name, "")) for word, name in new.items())


class CodeBlock:
    """One block, and the host of its code."""

    def __init__(self, runner: CodeRunner, code: str) -> None:
        self.calls = self._failures = 0
        self._runner, self._ctx, self._code = runner, runner.ctx, code
        self._key, self._capture = retracing.coming_key(), Capture(runner.caps)
        self._learnt = fingerprint(code)
        """A hash of the code and of every answer that it has had. Its ending follows from them."""
        self._requests, self._is_live = 0, False
        self._latest: deque[str] = deque(maxlen=_CALLS_TOLD)
        self._edits: list[str] = []
        self._used: dict[str, Function] = {}
        """By the tool's name."""

    async def run(self) -> Ending:
        now = await self._execute()
        key = retracing.coming_key()
        ending: Ending = await self._ctx.step(_giving(now), self._learnt, name=_ENDING, returns=Ending)
        if (ending.ok, ending.stopped) != (now.ok, now.stopped):  # later blocks would find other variables
            raise retracing.divergence(self._ctx, key, f"the code now ends otherwise: {shorten(now.output, 300)}")
        return ending

    def so_far(self) -> str:
        """For a block that one of the run's limits has ended."""
        return self._report(f"{self._capture.finish(0, None).output}\n[The code did not finish.]", is_whole=False)

    async def _execute(self) -> Ending:
        outline = Outline.of(self._code)
        if outline.is_async:
            return Ending(_NOT_ASYNC)
        if name := next(filter(self._meaning, outline.defined), None):
            return Ending(f"Nothing ran. The function {name} exists already: call it, and do not define it.")
        functions = [name for name in dict.fromkeys(outline.called) if self._meaning(name)]
        try:
            done = await self._runner.repl.run(self._code, self, self._capture, functions)
        except _Stopped as stop:
            output, ok, stopped = f"{self._capture.finish(0, None).output}\n{stop}", False, True
        else:
            output, ok, stopped = done.output, done.ok, done.limit is not None
        if stopped:
            output += "\n[Variables are as they were before this block.]"
        return Ending(self._report(output, is_whole=ok), ok, stopped)

    def _report(self, output: str, *, is_whole: bool) -> str:
        """Code that broke off is likely to be written again, so the model has to know what it has done already."""
        lines = [output.strip("\n"), *self._edits[-_CALLS_TOLD:]]
        if self.calls and not is_whole:
            failed = f" Besides those, failed or refused: {self._failures}." if self._failures else ""
            made = f"Calls made before that, which are not undone: {self.calls - self._failures}.{failed}"
            lines += [f"[{made} The latest:]", *self._latest]
        return "\n".join(filter(None, lines))

    def is_timed(self) -> bool:
        recorded = retracing.coming_value(self._ctx, _ENDING, self._learnt)
        if recorded and recorded["stopped"]:
            raise _Stopped
        self._is_live = not recorded and not retracing.retraces(self._ctx, "running code")
        return self._is_live

    def has(self, function: str) -> bool:
        return function == PARALLEL or self._meaning(function) is not None

    def _meaning(self, name: str) -> Function | None:
        """As when this block first ran: a deploy may since have added the tool, removed it or changed it."""

        def current() -> Any:
            tool = self._runner.tools.get(self._runner.functions.get(name, ""))
            return plain(Function.of(tool)) if tool else None

        if name in RESERVED:
            return None
        meant = retracing.pinned(self._ctx, "function", f"{self._key}/{name}", current)
        return msgspec.convert(meant, Function) if meant else None

    async def call(self, function: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if function == PARALLEL:
            return await self._in_parallel(args, kwargs)
        [result] = await self._perform([self._bound(function, args, kwargs)])
        if result.is_error:
            raise Raised(RuntimeError(result.text))
        return result.value

    async def _in_parallel(self, args: list[Any], kwargs: dict[str, Any]) -> list[Any]:
        keeps_errors = kwargs.pop("return_exceptions", False)
        calls = []
        match [*args, *kwargs.values()]:
            case [list(pairs)] if all(map(_is_pair, pairs)):
                calls = [self._bound(function, [], arguments) for function, arguments in pairs]
            case _:
                raise Raised(TypeError(_HOW_TO_PARALLEL))
        results = await self._perform(calls)
        failed = [_told(call, result) for call, result in zip(calls, results, strict=True) if result.is_error]
        if failed and not keeps_errors:
            summary = f"{len(failed)} of {len(calls)} calls failed, and the others have run:"
            raise Raised(RuntimeError("\n".join([summary, *failed[:_CALLS_TOLD]])))
        return [RuntimeError(result.text) if result.is_error else result.value for result in results]

    def _bound(self, name: str, args: list[Any], kwargs: dict[str, Any]) -> ToolCall:
        if (function := self._meaning(name)) is None:
            raise Raised(NameError(unknown_name("function", name, self._runner.declared)))
        self._used[function.tool] = function
        try:
            return function.bind(args, kwargs)
        except TypeError as error:
            raise Raised(error) from None

    async def _perform(self, calls: list[ToolCall]) -> list[ToolResult]:
        runner, tools = self._runner, self._runner.tools
        writes = [self._used[call.name].writes for call in calls]
        if any(writes):
            runner.cache.clear()
        identities = [fingerprint(call.name, call.arguments) for call in calls]
        cached = [place for place, call in enumerate(calls) if self._used[call.name].cache]
        results = {place: runner.cache[identities[place]] for place in cached if identities[place] in runner.cache}
        due = [place for place in range(len(calls)) if place not in results]
        self._count(len(due))
        slots = asyncio.Semaphore(_AT_ONCE)

        async def make(place: int) -> None:
            async with slots:
                results[place] = await call_for_value(self._ctx, calls[place], tools)

        try:
            if due:
                await (make(due[0]) if len(due) == 1 else self._ctx.gather(*map(make, due)))
        finally:
            for place in filter(results.__contains__, due):
                self._note(calls[place], results[place])
                runner.is_unsettled |= writes[place] and results[place].is_error
        for place in () if any(writes) or runner.is_unsettled else cached:
            if not results[place].is_error:
                runner.cache[identities[place]] = results[place]
        return [results[place] for place in range(len(calls))]

    def _note(self, call: ToolCall, result: ToolResult) -> None:
        self.calls += 1
        self._failures += result.is_error
        self._learn([result.value, result.is_error])
        self._latest.append(_told(call, result))
        if result.text.startswith("[A person changed the arguments") and result.text != result.value:
            self._edits.append(_told(call, result))

    def _count(self, requests: int) -> None:
        self._requests += requests
        if self._is_live and self._requests > (most := self._runner.max_calls):
            raise _Stopped(f"[Stopped: one block may make at most {most} calls.]")

    def _learn(self, answer: object) -> None:
        self._learnt = fingerprint(self._learnt, answer)

    async def _ask(self, name: str, function: Any, *args: Any) -> Any:
        self._count(1)
        self._learn(answer := await self._ctx.step(function, *args, name=name))
        return answer

    async def now(self) -> datetime:
        try:
            return datetime.fromisoformat(await self._ask("clock", lambda: datetime.now(UTC).isoformat()))
        except ValueError:
            raise Raised(RuntimeError("The time was redacted.")) from None

    async def seed(self) -> str:
        return str(await self._ask("random", secrets.token_urlsafe))

    async def sleep(self, seconds: float) -> None:
        await self._ask("sleep", asyncio.sleep, seconds)


def _giving(ending: Ending) -> Any:
    async def give(_learnt: str) -> Ending:
        return ending

    return give


def _is_pair(item: object) -> bool:
    return isinstance(item, list) and [*map(type, item)] == [str, dict]


def _told(call: ToolCall, result: ToolResult) -> str:
    arguments = shorten(as_text(call.arguments), _CALL_CHARS)
    return f"{call.name} {arguments} {'failed' if result.is_error else 'gave'}: {shorten(result.text, _CALL_CHARS)}"
