"""The errors that callers see."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any, ClassVar


class PatternryError(Exception):
    """The root of our errors. The message says what to do, and `result` is a `Result` with the work so far."""

    result: Any = None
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


class ReplyError(PatternryError):
    """The model refused, or its reply could not be read. Uncaught, it ends the agent as `failed`."""


class StepError(PatternryError):
    """A function run by `ctx.step` raised."""


class HookError(PatternryError):
    """A hook, or a function that gives instructions, raised or returned the wrong thing."""

    fatal = True


class RunEnded(PatternryError):
    """A message was sent to a run that is over."""


class ToolError(Exception):
    """Raise it in a tool to send the model exactly this message."""


class OutcomeUnknown(ToolError):
    """The call may or may not have taken effect. An identical one is then a second try at it, with the same key."""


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

    def __init__(self, step: str, difference: str, advice: str = "") -> None:
        advice = advice or "Use the agent as it was, or fork the run at this step to go on with the changed one."
        super().__init__(f"Step {step or 'start'} differs from the recorded run: {difference}. {advice}")
        self.step = step


def unknown_name(kind: str, name: object, known: Iterable[str], *, cutoff: float = 0.6) -> str:
    """Say that `name` is no known `kind`, with the nearest spelling and all the choices."""
    from difflib import get_close_matches

    choices = list(known)
    nearest = get_close_matches(str(name), choices, n=1, cutoff=cutoff)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return f"Unknown {kind} {name!r}.{hint} Available: {', '.join(choices) or 'none'}."


def require_name(what: str, name: object) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"[^\x00-\x1f\x7f-\x9f\ud800-\udfff]{1,200}", name):
        raise ConfigError(f"{what} is text of 1 to 200 printable characters, not {name!r}.")


def require_count(name: str, value: object, *, at_least: int = 1) -> None:
    """Refuse a setting that is not a whole number of at least `at_least`."""
    if isinstance(value, bool) or not isinstance(value, int) or value < at_least:
        raise ConfigError(f"{name} must be a whole number of at least {at_least}, not {value!r}.")
