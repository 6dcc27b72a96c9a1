"""The hooks that reach one agent: those of the run, of the agents above it, and its own, in that order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace as with_fields
from typing import Any, TypeVar

from msgspec.structs import replace

from patternry.core.base.errors import HookError
from patternry.core.base.text import clean
from patternry.core.base.threads import invoke
from patternry.core.types.hooks import Blocked, Hook, Quarantine, Redact, RunInfo
from patternry.core.types.messages import Document, Message, Task, ToolCall
from patternry.core.types.model import Reply, Request, ToolSpec

T = TypeVar("T")
_RETURNS: dict[str, type] = {
    "before_run": Task,
    "after_run": str,
    "before_model": Request,
    "after_model": Reply,
    "before_tool": ToolCall,
    "after_tool": str,
}


class Hooks:
    def __init__(self, hooks: Sequence[Hook] = ()) -> None:
        self.all = [*{id(hook): hook for hook in hooks}.values()]
        self.redactions = [hook for hook in self.all if isinstance(hook, Redact)]
        self.quarantines = [hook for hook in self.all if isinstance(hook, Quarantine)]
        self.points = {point for hook in self.all for point in _RETURNS if _overrides(hook, point)}
        self._scrubbed: dict[str, Message] = {}

    def plus(self, own: Sequence[Hook]) -> Hooks:
        return Hooks([*self.all, *own]) if own else self

    async def apply(self, point: str, value: T, run: RunInfo, *before: Any, only: Sequence[Hook] | None = None) -> T:
        """Pass `value` through each hook. One that is listed ahead of `Redact` still sees the matches."""
        for hook in self.all:
            if isinstance(hook, Redact):
                value = self.scrub(value)
            if not _overrides(hook, point) or (only is not None and not any(hook is own for own in only)):
                continue
            name = f"{type(hook).__name__}.{point}"
            try:
                outcome = await invoke(getattr(hook, point), *before, value, run)
            except Blocked as blocked:
                raise Blocked(self.scrub(clean(str(blocked))) or f"{name} blocked it.") from None
            except Exception as error:
                raise HookError(self.scrub(clean(f"{name} raised {type(error).__name__}: {error}"))) from error
            if outcome is not None:
                value = _replacement(name, _RETURNS[point], value, outcome)
        return self.scrub(value)

    def scrub(self, value: T) -> T:
        """Text, plain data, or a task, message, call, request or reply, without what `Redact` matches."""
        scrubbed: T = self._scrub(value) if self.redactions else value
        return scrubbed

    def _scrub(self, value: Any) -> Any:
        match value:
            case str():
                for redact in self.redactions:
                    value = redact(value)
            case int() | float() if not isinstance(value, bool) and (text := self._scrub(str(value))) != str(value):
                return text
            case list() | tuple():
                return type(value)(map(self._scrub, value))
            case dict():
                return {self._scrub(name): self._scrub(item) for name, item in value.items()}
            case Message():
                if value.digest not in self._scrubbed:
                    self._scrubbed[value.digest] = self._scrub_message(value)
                return self._scrubbed[value.digest]
            case ToolCall():
                return replace(value, name=self._scrub(value.name), arguments=self._scrub(value.arguments))
            case ToolSpec() if (description := self._scrub(value.description)) != value.description:
                return replace(value, description=description)
            case Task():
                text, history, files = self._scrub((value.text, value.history, value.files))
                return with_fields(value, text=text, history=history, files=files)
            case Document():  # a PDF's bytes cannot be scrubbed, and may show what its text does not
                return replace(value, name=self._scrub(value.name), text=self._scrub(value.text), pdf="")
            case Request():
                return replace(value, messages=self._scrub([*value.messages]), tools=self._scrub([*value.tools]))
            case Reply():
                return replace(value, message=self._scrub(value.message))
        return value

    def _scrub_message(self, message: Message) -> Message:
        if message.files:
            message = replace(message, files=self._scrub(message.files))
        parts = (message.text, message.calls, message.opaque)
        text, calls, opaque = self._scrub(parts)
        # A provider's blocks are signed, and may repeat the text: they can only be kept whole or dropped.
        return message if (text, calls, opaque) == parts else replace(message, text=text, calls=calls, opaque=None)


NO_HOOKS = Hooks()


def _overrides(hook: Hook, point: str) -> bool:
    return getattr(getattr(hook, point), "__func__", None) is not getattr(Hook, point)


def _replacement(name: str, kind: type, old: Any, new: Any) -> Any:
    if isinstance(new, str) and kind in (str, Task):
        return clean(new) if kind is str else old.with_text(new)
    if isinstance(new, str) and kind is Reply:
        new = replace(old, message=replace(old.message, text=clean(new)))
    if not isinstance(new, kind):
        raise HookError(f"{name} must return a {kind.__name__} or None, not {type(new).__name__}.")
    if isinstance(new, Reply) and new.message != old.message and new.message.opaque == old.message.opaque:
        return replace(new, message=replace(new.message, opaque=None))  # it may hold the old text
    return new
