"""What calls used, and what they cost."""

from __future__ import annotations

import msgspec

from patternry.core.base.errors import ConfigError


class Usage(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """Input tokens include the cached ones, and output tokens the reasoning ones.

    `usd` covers the calls whose price is known; `unpriced_calls` counts the others.
    """

    model_calls: int = 0
    tool_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    usd: float = 0.0
    unpriced_calls: int = 0
    by_agent: dict[str, Usage] = {}
    by_model: dict[str, Usage] = {}

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: Usage) -> Usage:
        """The totals, without the breakdowns."""
        return Usage(
            model_calls=self.model_calls + other.model_calls,
            tool_calls=self.tool_calls + other.tool_calls,
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cached_tokens=self.cached_tokens + other.cached_tokens,
            cache_write_tokens=self.cache_write_tokens + other.cache_write_tokens,
            reasoning_tokens=self.reasoning_tokens + other.reasoning_tokens,
            usd=self.usd + other.usd,
            unpriced_calls=self.unpriced_calls + other.unpriced_calls,
        )

    def to_dict(self) -> dict[str, object]:
        """Every field, zeros included."""
        parts = {
            field: {name: part.to_dict() for name, part in getattr(self, field).items()}
            for field in ("by_agent", "by_model")
        }
        return msgspec.structs.asdict(self) | parts


def is_amount(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < float("inf")


class Price(msgspec.Struct, frozen=True, kw_only=True):
    """US dollars per million tokens. The cache rates default to the input rate."""

    input: float
    output: float
    cached: float | None = None
    cache_write: float | None = None

    def __post_init__(self) -> None:
        for rate in (self.input, self.output, self.cached or 0, self.cache_write or 0):
            if not is_amount(rate):
                raise ConfigError(f"A price is US dollars per million tokens, zero or more, not {rate!r}.")

    def cost(self, usage: Usage) -> float:
        fresh = usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens
        return (
            max(fresh, 0) * self.input
            + usage.cached_tokens * (self.input if self.cached is None else self.cached)
            + usage.cache_write_tokens * (self.input if self.cache_write is None else self.cache_write)
            + usage.output_tokens * self.output
        ) / 1e6

    def _worst_rates(self, input_tokens: int) -> tuple[float, float]:
        """The most that an input and an output token can cost in a request of this size, in dollars."""
        return max(self.input, self.cached or 0, self.cache_write or 0) / 1e6, self.output / 1e6
