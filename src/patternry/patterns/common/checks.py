"""Users' rules and evaluators, run as journaled steps."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import msgspec

from patternry.core.agents.context import Context
from patternry.core.base.errors import ConfigError
from patternry.core.base.threads import invoke
from patternry.core.types.messages import Task

Check = Callable[..., Any]
"""Takes the answer and, if it has a second required parameter or one named `task`, the task. It may be async."""


class Evaluation(msgspec.Struct, frozen=True, kw_only=True):
    score: float
    feedback: str = ""


async def _apply(ctx: Context, check: Check, answer: object, task: Task) -> Any:
    try:
        rest = list(inspect.signature(check).parameters.values())[1:]
    except ValueError:  # some built-ins have no signature
        rest = []
    wants = next(
        (p for p in rest if p.name == "task" or (p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD)), None
    )

    async def call(value: object) -> Any:
        given = task.text if wants and wants.annotation in (str, "str") else task
        return await invoke(check, value, **({wants.name: given} if wants else {}))

    return await ctx.step(call, answer, name=getattr(check, "__name__", type(check).__name__))


async def apply_rule(ctx: Context, rule: Check, answer: object, task: Task) -> str | None:
    """The reason to block `answer`, or None."""
    reason = await _apply(ctx, rule, answer, task)
    if not isinstance(reason, str | None):
        raise ConfigError(f"A rule returns a reason to block the answer, or None; one returned {reason!r}.")
    return reason or None


async def evaluate(ctx: Context, evaluator: Check, answer: object, task: Task) -> Evaluation:
    return as_evaluation(await _apply(ctx, evaluator, answer, task), "An evaluator")


def as_evaluation(verdict: object, giver: str) -> Evaluation:
    score, feedback = verdict, ""
    if isinstance(verdict, list) and len(verdict) == 2:
        score, feedback = verdict
    elif isinstance(verdict, dict):
        score, feedback = verdict.get("score"), verdict.get("feedback", "")
    if not isinstance(score, int | float) or not 0 <= score <= 1:
        raise ConfigError(
            f"{giver} must return a bool, a score from 0 to 1, or either with feedback; it gave {verdict!r}."
        )
    return Evaluation(score=float(score), feedback=str(feedback or ""))
