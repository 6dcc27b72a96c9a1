"""Going on from a limit: which settings stopped a run, and whether a request raises one of them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from patternry.core.agents.resume import allowances_of
from patternry.core.base.errors import ConfigError, unknown_name
from patternry.core.journal.recording import Recording
from patternry.core.journal.trace import Trace
from patternry.core.types.budget import Budget, budget_from
from patternry.core.types.limits import NO_LIMITS, Limits

RUN, BUDGET = "limits.", "budget.limits."
_NAMED = re.compile(r"(\w+)=(\d+(?:\.\d+)?(?:e-?\d+)?)( of the budget)?")


def settings_in_force(past: Recording) -> dict[str, float]:
    """Every number by its place: `max_steps`, `members.0.limits.tokens`, `limits.usd`, `budget.limits.usd`."""
    numbers = {name[1:]: value for name, value in allowances_of(past).items() if name.startswith(".")}
    for prefix, limits in ((RUN, past.settings["limits"]), (BUDGET, past.settings.get("budget", {}).get("limits", {}))):
        numbers |= {prefix + name: value for name, value in limits.items() if isinstance(value, int | float)}
    return numbers


def reached(trace: Trace) -> dict[str, float]:
    """The settings that the reasons for stopping name. If they name none, any count of the pattern may be the one."""
    if trace.result.status != "limit":
        return {}
    stopped = (step.details.get("reason", "") for step in trace.steps.values() if step.state == "limit")
    named = {(name, float(value), bool(shared)) for name, value, shared in _NAMED.findall(" ".join(stopped))}
    numbers = settings_in_force(trace.past)
    if not named:
        return {place: value for place, value in numbers.items() if type(value) is int and RUN not in place}
    return {
        place: value
        for place, value in numbers.items()
        if (place.rpartition(".")[2], value, place.startswith(BUDGET)) in named
    }


def check(trace: Trace, limits: Limits | None, settings: Mapping[str, float], *, has_other_change: bool) -> None:
    """Refuse what would leave a run at its limit without a word."""
    now = settings_in_force(trace.past)
    for place, value in settings.items():
        if place not in now or place.startswith(RUN):
            raise ConfigError(unknown_name("setting", place, (name for name in now if not name.startswith(RUN))))
        if value <= now[place]:
            raise ConfigError(f"{place} is {now[place]:g} now. Give a higher number.")
    if trace.result.status != "limit" or (limits is None and not settings):
        return
    given = {RUN + name: value for name, value in vars(limits or NO_LIMITS).items() if isinstance(value, int | float)}
    for place, value in given.items():
        if value < now.get(place, 0):
            raise ConfigError(f"{place} is {now[place]:g} now. Give a higher number.")
    hit = reached(trace)
    is_raised = any((given | dict(settings)).get(place, 0) > value for place, value in hit.items())
    if not (is_raised or has_other_change or " of the budget" in trace.result.reason):  # a budget may have been renewed
        advice = f"Raise {' or '.join(hit)}." if hit else "Go on with an agent that has a higher limit."
        raise ConfigError(f"That would leave the run where it is. {trace.result.reason} {advice}")


def split(past: Recording, settings: Mapping[str, float]) -> tuple[dict[str, float], Budget | None]:
    """The agent's numbers as the journal names them, and the run's budget if it is among the settings."""
    own = {f".{place}": value for place, value in settings.items() if not place.startswith(BUDGET)}
    shared: dict[str, Any] = {
        place.removeprefix(BUDGET): value for place, value in settings.items() if place.startswith(BUDGET)
    }
    if not shared:
        return own, None
    budget = budget_from(past.settings["budget"])
    return own, replace(budget, limits=Limits(**vars(budget.limits) | shared))
