"""What a run or an agent may spend."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from patternry.core.base.errors import ConfigError, require_count
from patternry.core.types.usage import is_amount


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Ceilings on an agent together with everything below it. Time spent waiting for a person is not counted."""

    model_calls: int | None = None
    tool_calls: int | None = None
    per_tool: Mapping[str, int] = field(default_factory=dict)
    tokens: int | None = None
    usd: float | None = None
    seconds: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.per_tool, Mapping):
            raise ConfigError("Limits.per_tool maps a tool's name to a count, such as {'search': 5}.")
        counts = {"model_calls": self.model_calls, "tool_calls": self.tool_calls, "tokens": self.tokens}
        for name, count in counts.items():
            if count is not None:
                require_count(f"Limits.{name}", count, at_least=0)
        for tool, count in self.per_tool.items():
            if not isinstance(tool, str):
                raise ConfigError(f"Limits.per_tool takes tools' names, such as {{'search': 5}}, not {tool!r}.")
            require_count(f"Limits.per_tool[{tool!r}]", count, at_least=0)
        for name, amount in {"usd": self.usd, "seconds": self.seconds}.items():
            if amount is not None and not is_amount(amount):
                raise ConfigError(f"Limits.{name} must be a finite number, zero or more, not {amount!r}.")

    def _overridden_by(self, other: Limits | None) -> Limits:
        """These limits, except where `other` sets its own."""
        if other is None or other is NO_LIMITS:
            return self
        given: dict[str, Any] = {name: value for name, value in vars(other).items() if value is not None}
        given["per_tool"] = {**self.per_tool, **other.per_tool}
        return replace(self, **given)


NO_LIMITS = Limits()
