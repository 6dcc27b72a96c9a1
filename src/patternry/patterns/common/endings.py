"""How a pattern ends when its answer is not all that was asked for. docs/limits.md states the rule."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple, NoReturn

from patternry.core.agents.context import Context, restated, retraces_first_edition
from patternry.core.base.json_data import as_text


class Gap(NamedTuple):
    """A part of the work that was not finished, and how its worker ended."""

    part: str
    status: str
    reason: str


async def end_unaccepted(ctx: Context, answer: object, reason: str) -> NoReturn:
    ctx.stop("needs_human", reason, await _typed(ctx, answer))


async def end_if_incomplete(ctx: Context, answer: object, gaps: Sequence[Gap]) -> None:
    if gaps:
        is_only_limits = all(gap.status == "limit" for gap in gaps)
        reason = "\n".join(f"{gap.part} was not finished. {gap.reason}".strip() for gap in gaps)
        ctx.stop("limit" if is_only_limits else "needs_human", reason, await _typed(ctx, answer))


async def _typed(ctx: Context, answer: object) -> str:
    """An empty answer is left empty: asked to restate it, a model would make one up."""
    ctx.draft(text := "" if answer is None else as_text(answer))
    return await restated(ctx, text) if text.strip() or retraces_first_edition(ctx) else text


async def restated_by_the_rules(
    ctx: Context, answer: str, objection: Callable[[str], Awaitable[str | None]], task: str | None = None
) -> str:
    """`answer` has passed the rules. If its `output` type makes a model write it anew, that has to pass them too."""
    text = await restated(ctx, answer, task)
    if text != answer and not retraces_first_edition(ctx) and (reason := await objection(text)):
        ctx.stop("needs_human", f"Restated in its output type, the answer was blocked: {reason}")
    return text
