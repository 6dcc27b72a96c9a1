"""Hooks: a user's code around each run, model call and tool call. `Redact` and `Quarantine` are ready ones."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from patternry.core.base.errors import ConfigError
from patternry.core.types.messages import Task, ToolCall
from patternry.core.types.model import Reply, Request

T = TypeVar("T")
Outcome: TypeAlias = T | Awaitable[T | None] | None
REDACTED = "[redacted]"


@dataclass(frozen=True, kw_only=True)
class RunInfo:
    """What hooks and instructions know of the run. `agent` is the name of the agent at work."""

    deps: Any
    run_id: str
    session: str | None
    user: str | None
    agent: str


class Blocked(Exception):
    """Raise it in a hook. Around a tool its reason goes to the model; anywhere else the run ends as `needs_human`."""


class Hook:
    """Override any method, sync or async. Each returns a replacement for its first changeable argument, or None.

    The run methods are called once, for the agent that has the hook. The others reach every agent below it too.
    """

    def before_run(self, task: Task, run: RunInfo) -> Outcome[Task | str]:
        return None

    def after_run(self, text: str, run: RunInfo) -> Outcome[str]:
        return None

    def before_model(self, request: Request, run: RunInfo) -> Outcome[Request]:
        return None

    def after_model(self, reply: Reply, run: RunInfo) -> Outcome[Reply | str]:
        return None

    def before_tool(self, call: ToolCall, run: RunInfo) -> Outcome[ToolCall]:
        return None

    def after_tool(self, call: ToolCall, text: str, run: RunInfo) -> Outcome[str]:
        """It sees the text of errors too."""
        return None


@dataclass(frozen=True, init=False)
class Redact(Hook):
    """Matches of these regular expressions reach no model, tool, store, event or trace."""

    patterns: tuple[re.Pattern[str], ...]

    def __init__(self, *patterns: str | re.Pattern[str]) -> None:
        try:
            compiled = tuple(re.compile(pattern) for pattern in patterns)
            if not compiled or any(pattern.fullmatch("") for pattern in compiled):
                raise ConfigError("Redact takes one or more regular expressions, none of which matches empty text.")
        except (re.error, TypeError) as error:
            raise ConfigError(f"Redact takes regular expressions, one by one: {error}.") from None
        if any("\b" in pattern.pattern for pattern in compiled):
            raise ConfigError('A pattern of Redact holds a backspace. Write a word boundary in a raw string: r"\\b".')
        object.__setattr__(self, "patterns", compiled)

    def __call__(self, text: str) -> str:
        """`text` without the matches. Doing it twice changes nothing more."""
        for pattern in self.patterns:
            text = REDACTED.join(pattern.sub(REDACTED, part) for part in text.split(REDACTED))
        return text


@dataclass(frozen=True)
class Quarantine(Hook):
    """Once the run has read an untrusted tool's output, each call that writes or sends something needs approval."""

    allow: Callable[[ToolCall, RunInfo], Any] | None = None
    """Returns True for a call that may run all the same, such as a mail to a known address."""

    def __post_init__(self) -> None:
        if self.allow is not None and not callable(self.allow):
            raise ConfigError("Quarantine's allow is a function that takes the call and the run, and returns a bool.")


def check_hooks(hooks: object) -> None:
    if not isinstance(hooks, list | tuple) or not all(isinstance(hook, Hook) for hook in hooks):
        raise ConfigError(f"hooks is a list of Hook instances, such as [Quarantine()], not {hooks!r}.")
