"""A model that says what it was told to."""

from __future__ import annotations

import inspect
import re
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, Self

from patternry.core.base.json_data import as_text
from patternry.core.steps.model_request import estimate_tokens
from patternry.core.types.messages import Message, ToolCall, assistant
from patternry.core.types.model import Model, OnText, Reply, Request
from patternry.core.types.usage import Price, Usage


class ScriptError(AssertionError):
    """The agent asked for more replies than the script has, or for fewer."""

    fatal = True


def call(name: str, /, **arguments: Any) -> ToolCall:
    """A scripted tool call."""
    return ToolCall(name=name, arguments=arguments)


def as_reply(entry: object) -> Reply:
    """Text, a call, a list of calls, a message, a reply, data to send as JSON, or an exception to raise."""
    if isinstance(entry, BaseException):
        raise entry
    if isinstance(entry, ToolCall):
        entry = [entry]
    if isinstance(entry, list | tuple) and entry and all(isinstance(item, ToolCall) for item in entry):
        entry = Message(role="assistant", calls=tuple(entry))
    if isinstance(entry, Reply):
        return entry
    return Reply(message=entry if isinstance(entry, Message) else assistant(as_text(entry)))


class Script:
    """The entries that a scripted model or a fake provider has yet to give."""

    def __init__(self, replies: Sequence[object] | Callable[[Request], object]) -> None:
        self._function = replies if callable(replies) else None
        self._left = deque(() if callable(replies) else [replies] if isinstance(replies, str) else replies)

    def take(self, request: Request, number: int) -> object:
        """The entry for a request, which may have to be awaited."""
        try:
            entry = self._function or self._left.popleft()
        except IndexError:
            raise ScriptError(f"The script has no reply for request {number}: {request.messages[-1]!r}") from None
        return entry(request) if callable(entry) else entry

    def assert_finished(self) -> None:
        if self._left:
            raise ScriptError(f"{len(self._left)} scripted replies were never asked for, first: {self._left[0]!r}")


def usage_of(reply: Reply, request: Request) -> Usage:
    written = min(reply.message.tokens, request.max_tokens or reply.message.tokens)
    return reply.usage or Usage(input_tokens=estimate_tokens(request), output_tokens=written)


class ScriptedModel(Model):
    """Gives `replies` in order. One that is a function is called with the request; given alone, it answers them all.

    Running out of replies is an error. Used in a `with` block, so is leaving some unused.
    """

    backoff = 0.0

    def __init__(
        self,
        replies: Sequence[object] | Callable[[Request], object],
        *,
        name: str = "scripted",
        native_tools: bool = True,
        window: int | None = None,
        price: Price | None = None,
    ) -> None:
        self.name, self.native_tools, self.window, self.price = name, native_tools, window, price
        self.requests: list[Request] = []
        self._script = Script(replies)

    @property
    def prompts(self) -> list[str]:
        """Each request's messages as one text."""
        return ["\n".join(message.text for message in request.messages) for request in self.requests]

    async def complete(self, request: Request, on_text: OnText | None = None) -> Reply:
        self.requests.append(request)
        entry = self._script.take(request, len(self.requests))
        reply = as_reply(await entry if inspect.isawaitable(entry) else entry)
        if on_text:
            for piece in re.findall(r"\S+\s*|\s+", reply.message.text):
                await on_text(piece)
        return Reply(message=reply.message, finish=reply.finish, usage=usage_of(reply, request))

    def assert_finished(self) -> None:
        self._script.assert_finished()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.assert_finished()
