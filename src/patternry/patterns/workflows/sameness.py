"""What Vote and Cascade share: asking for an answer that can be compared, and reading it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal

from patternry.core.agents.context import Context
from patternry.core.base.errors import ConfigError, StepError, unknown_name
from patternry.core.base.json_data import as_text
from patternry.patterns.common.answers import NORMALISERS
from patternry.patterns.common.endings import end_if_incomplete
from patternry.patterns.workflows.outcomes import Outcome, gaps_among

SAMPLE_PROMPT = '{task}\n\nThink briefly, then end with "Answer:" and the answer alone.'

Normaliser = Literal["answer", "number"] | Callable[..., Any]


def check_normaliser(normalise: Normaliser) -> None:
    if not callable(normalise) and normalise not in tuple(NORMALISERS):
        raise ConfigError(f"{unknown_name('normaliser', str(normalise), NORMALISERS)} Or pass a function.")


async def normalised(ctx: Context, normalise: Normaliser, outcome: Outcome) -> str | None:
    if not outcome.answered:
        return None
    if isinstance(normalise, str):
        return NORMALISERS[normalise](outcome.text)
    try:
        answer = await ctx.step(normalise, outcome.output, name="normalise")
    except StepError as error:
        ctx.warn(f"A sample has no vote: {error}")
        return None
    return None if answer is None else as_text(answer)


async def end_if_cut_short(ctx: Context, answer: str, givers: Sequence[Outcome]) -> None:
    """An answer is finished if any of the workers that gave it had finished."""
    if not any(giver.status == "done" for giver in givers):
        await end_if_incomplete(ctx, answer, gaps_among(givers[:1], [givers[0].worker.capitalize()]))
