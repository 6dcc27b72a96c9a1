"""How a pattern here calls a model: one named step, with one system message and one user message."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from agent_patterns._bridge.prompts import fill
from patternry import Context, ReplyError

T = TypeVar("T")


@dataclass(frozen=True)
class Script:
    load: Callable[[str], Mapping[str, str]]
    """A step's name to its prompt, looked up at each use."""

    def prompt(self, step: str, /, **values: object) -> tuple[str, str]:
        prompt = self.load(step)
        return prompt.get("system", ""), fill(prompt.get("user", ""), values)

    async def text(self, ctx: Context, step: str, role: str | None, /, **values: object) -> str:
        system, user = self.prompt(step, **values)
        return (await ctx.ask(ctx.conversation(user, system=system), role=role, quiet=True)).text

    async def value(
        self, ctx: Context, step: str, role: str | None, read: Callable[[str], T], /, **values: object
    ) -> T:
        system, user = self.prompt(step, **values)
        value: T = (await ctx.ask(ctx.conversation(user, system=system), role=role, read=read, quiet=True)).value
        return value

    async def value_or(
        self, fallback: T, ctx: Context, step: str, role: str | None, read: Callable[[str], T], /, **values: Any
    ) -> T:
        """Programs for this interface expect no error from a reply that cannot be read, so it is only a warning."""
        try:
            return await self.value(ctx, step, role, read, **values)
        except ReplyError as error:
            ctx.warn(f"{step}: {error} The run goes on without it.")
            return fallback
