"""Telling the user of instructions that had no effect."""

from __future__ import annotations

from patternry.core.runtime.frame import Frame
from patternry.core.types.result import Result

_MOST_NAMED = 5


def idle_instructions(frame: Frame, result: Result) -> str:
    """The warning for an agent that went through its work without showing its instructions to anyone."""
    if frame.are_instructions_shown or result.status not in ("done", "needs_human"):
        return ""
    places = [f"`{place}`" for place in frame.agent.children()]
    where = ", ".join(places[:_MOST_NAMED]) + (" and the rest" if places[_MOST_NAMED:] else "")
    return (
        f"The instructions of {frame.label} reached no model: a pattern does not pass them to workers that it was "
        f"given. Put them on {f'its workers: {where}' if places else 'an agent that calls a model'}."
    )
