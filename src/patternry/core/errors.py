"""The errors that callers see, and the signals that unwind a run."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from patternry.core.result import Result, Status
    from patternry.core.usage import Usage


class PatternryError(Exception):
    """The root of our errors. The message says what to do, and `result` holds the work so far."""

    result: Result | None = None
    fatal: ClassVar[bool] = False
    """No other branch can make up for it, so `gather` raises it even when asked to return exceptions."""


class ConfigError(PatternryError, ValueError):
    """An agent, tool, model or argument is set up wrongly."""

    fatal = True


class MissingExtra(ConfigError):
    """A feature needs packages that are not installed."""

    def __init__(self, feature: str, extra: str, *, otherwise: str = "") -> None:
        advice = f"{feature} needs the '{extra}' extra: pip install 'patternry[{extra}]'"
        super().__init__(f"{advice}\n{otherwise}".strip())


class ModelError(PatternryError):
    """A model call failed. The runtime tries again if `retryable`, so adapters never do.

    `billed` says that the provider may have charged for the attempt, as when a stream breaks; `usage` is what it
    reported, if anything.
    """

    def __init__(
        self,
        message: str,
        *,
        status: int | None = None,
        retryable: bool = False,
        retry_after: float | None = None,
        billed: bool = False,
        usage: Usage | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.retryable = retryable
        self.retry_after = retry_after
        self.billed = billed
        self.usage = usage


class ContextOverflow(ModelError):
    """The request does not fit the model's context window."""


class ReplyError(PatternryError):
    """The model refused, or its reply could not be read. Uncaught, it ends the agent as `failed`."""


class StepError(PatternryError):
    """A function run by `ctx.step` raised."""


class ToolError(Exception):
    """Raise it in a tool to send the model exactly this message."""


class Escalation(PatternryError):
    """A child ended as `needs_human` or `failed`. Uncaught, it ends the parent in the same way."""

    def __init__(self, child: Result) -> None:
        super().__init__(child.reason or child.status)
        self.child = child


class StoreError(PatternryError):
    """The journal could not be read or written."""

    fatal = True


class RunNotFound(StoreError):
    """The store holds no run with this id."""


class RunBusy(StoreError):
    """Another live process owns the run."""


class Diverged(PatternryError):
    """The code asked for something other than what the journal holds at `step`."""

    fatal = True

    def __init__(self, step: str, difference: str) -> None:
        super().__init__(
            f"Step {step or 'start'} differs from the recorded run: {difference}. "
            "Use the agent as it was, or fork the run at this step to go on with the changed one."
        )
        self.step = step


class Signal(BaseException):
    """Control flow, not failure. It is no `Exception`, so that a broad `except` cannot swallow it."""


class Stop(Signal):
    """`ctx.stop`: ends the agent that raised it."""

    def __init__(self, status: Status, reason: str, text: str | None) -> None:
        self.status, self.reason, self.text = status, reason, text


class Interrupt(Signal):
    """A branch can go no further. Its siblings run on until they finish or are interrupted too."""


class Paused(Interrupt):
    """A person has to decide or answer."""


class LimitReached(Interrupt):
    """Unwinds to the agent, `depth` levels below the root, whose limit it is. `limit` is its field of `Limits`."""

    def __init__(self, reason: str, depth: int, limit: str) -> None:
        self.reason, self.depth, self.limit = reason, depth, limit

    @property
    def verdict(self) -> dict[str, Any]:
        """As the journal keeps it."""
        return {"reason": self.reason, "depth": self.depth, "limit": self.limit}

    @classmethod
    def of(cls, verdict: Mapping[str, Any]) -> LimitReached:
        return cls(verdict["reason"], verdict["depth"], verdict["limit"])


class Abandoned(Interrupt):
    """A replayed branch has reached the point where it was cancelled."""

    def __init__(self, step: str) -> None:
        self.step = step


def unknown_name(kind: str, name: object, known: Iterable[str]) -> str:
    """Say that `name` is no known `kind`, with the nearest spelling and all the choices."""
    from difflib import get_close_matches

    choices = list(known)
    nearest = get_close_matches(str(name), choices, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return f"Unknown {kind} {name!r}.{hint} Available: {', '.join(choices) or 'none'}."


def require_count(name: str, value: object, *, at_least: int = 1) -> None:
    """Refuse a setting that is not a whole number of at least `at_least`."""
    if isinstance(value, bool) or not isinstance(value, int) or value < at_least:
        raise ConfigError(f"{name} must be a whole number of at least {at_least}, not {value!r}.")
