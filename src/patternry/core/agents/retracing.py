"""For a pattern whose work between two steps is more than bookkeeping, and must go on a resume as it went before."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from patternry.core.agents.context import Context
from patternry.core.base.errors import PatternryError
from patternry.core.base.json_data import fingerprint
from patternry.core.runtime.scope import current_scope


def coming_key() -> str:
    return current_scope().coming_key


def coming_value(ctx: Context, name: str, *args: Any) -> Any:
    """What `ctx.step` would recall if it were the next step, with this name and these arguments. Else None."""
    record = ctx._frame.journal.past.steps.get(coming_key())
    is_it = record and record.kind == "step" and record.data["digest"] == fingerprint("step", name, args)
    return record.data["value"] if record and is_it else None


def retraces(ctx: Context, what: str) -> bool:
    """Whether the run has got past here before. If not, `what` is live work, which a limit may refuse."""
    journal, key = ctx._frame.journal, coming_key()
    past = journal.past
    record = past.steps.get(key) or past.steps.get(f"{key}.1.1")
    if key in past.branching or (record and (journal.offline or record.seq not in past.tentative)):
        return True
    ctx._frame.budget.check_time()
    journal.go_live(key, what)
    return False


def divergence(ctx: Context, key: str, how: str) -> PatternryError:
    return ctx._frame.journal.diverge(key, how)


def pinned(ctx: Context, kind: str, key: str, current: Callable[[], Any]) -> Any:
    """Plain data, as it was when the run first asked."""
    return ctx._run.pin(kind, ctx._frame.hooks.scrub(key), lambda: {"value": current()})["value"]


def as_last_seen(ctx: Context, kind: str, key: str, current: Any) -> Any:
    """`current`, unless this is a replay, which lacks what it comes from."""
    journal, key = ctx._frame.journal, f"{ctx._frame.key}/{key}"
    recorded = journal.fact(kind, key)
    if recorded and journal.offline:
        return recorded["value"]
    if recorded != {"value": (current := ctx._frame.hooks.scrub(current))}:
        journal.write(kind, key, {"value": current})
    return current
