"""The closing answer: one last call, from allowance that was held back for it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from patternry.core.errors import LimitReached, ModelError, ReplyError, Stop
from patternry.core.scope import current_scope

if TYPE_CHECKING:
    from patternry.core.context import Context


class Closing:
    __slots__ = ("_answer", "_ctx")

    def __init__(self, ctx: Context, answer: Callable[[], Awaitable[str]]) -> None:
        self._ctx, self._answer = ctx, answer

    async def __aenter__(self) -> None:
        _count_closer(self._ctx, 1)

    async def __aexit__(self, _kind: object, ending: BaseException | None, _traceback: object) -> None:
        _count_closer(self._ctx, -1)
        if isinstance(ending, LimitReached):
            await _close(self._ctx, self._answer, ending.depth)
        elif isinstance(ending, Stop) and ending.status == "limit" and ending.text is None:
            await _close(self._ctx, self._answer, self._ctx._budget.depth)


def _count_closer(ctx: Context, change: int) -> None:
    ctx._budget.own_closers += change
    for budget in ctx._budget.chain:
        budget.closers += change


def _has_outer_closer(ctx: Context, depth: int) -> bool:
    """The outermost agent under the limit knows the most, so the one held-back call is its own."""
    above = ctx._parent
    while above and above._budget.depth >= depth:
        if above._budget.own_closers:
            return True
        above = above._parent
    return False


def _pass_up(ctx: Context, text: str, depth: int) -> None:
    """An agent above that has no draft should end with this answer, not with what its last child happened to hold."""
    above = ctx._parent
    while above and above._budget.depth >= depth and above._quiet == ctx._quiet and above._draft is None:
        above._offer(text, closing=True)
        above = above._parent


async def _close(ctx: Context, answer: Callable[[], Awaitable[str]], depth: int) -> None:
    if _has_outer_closer(ctx, depth):
        return
    scope = current_scope()
    before, scope.closing = scope.closing, depth
    try:
        if (text := await answer()).strip():
            ctx.draft(text)
            _pass_up(ctx, text, depth)
    except LimitReached as limit:
        if limit.depth < depth:
            await _close(ctx, answer, limit.depth)
            raise
    except (ModelError, ReplyError) as error:
        ctx.warn(f"There is no closing answer. {error}")
    finally:
        scope.closing = before
