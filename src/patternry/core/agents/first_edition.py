"""What the first release recorded of an agent, for a pattern that no longer has the code which decided it."""

from __future__ import annotations

from typing import Any

from patternry.core.agents.context import Context
from patternry.core.runtime.scope import current_scope


def inherited_branches(ctx: Context) -> int:
    """How many branches it started in the `gather` that comes next, or 0."""
    return ctx._frame.journal.past.inherited_steps.get(current_scope().coming_key, 0)


def inherited_state(ctx: Context) -> dict[str, Any]:
    """The state in which it ended this agent, if it did."""
    past, key = ctx._frame.journal.past, ctx._frame.key
    return past.states.get(key, {}) if past.inherited_ending(key) else {}
