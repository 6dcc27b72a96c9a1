"""Limits that many runs share."""

from __future__ import annotations

import time
from dataclasses import dataclass
from typing import Any, Literal

from patternry.core.base.errors import ConfigError, require_name, unknown_name
from patternry.core.types.limits import Limits

_PERIODS = {"hour": "%Y-%m-%dT%H", "day": "%Y-%m-%d", "month": "%Y-%m"}


@dataclass(frozen=True)
class Budget:
    """Every run that names it in one store counts against `limits`, which renew each hour, day or month (UTC)."""

    name: str
    limits: Limits
    per: Literal["hour", "day", "month"] | None = None

    def __post_init__(self) -> None:
        require_name("A budget's name", self.name)
        if not isinstance(self.limits, Limits):
            raise ConfigError("A budget's limits must be a Limits, such as Limits(usd=5).")
        if self.limits.seconds is not None:
            raise ConfigError("Runs cannot share seconds. Give each its own: limits=Limits(seconds=...).")
        if self.per is not None and self.per not in _PERIODS:
            raise ConfigError(unknown_name("period", self.per, _PERIODS))


def current_period(budget: Budget) -> str:
    return time.strftime(_PERIODS[budget.per], time.gmtime(time.time())) if budget.per else "ever"


def budget_from(data: dict[str, Any]) -> Budget:
    return Budget(data["name"], Limits(**data["limits"]), data["per"])
