"""List prices from genai-prices. It takes longer to import than all of Patternry, so it is loaded only when needed."""

from __future__ import annotations

import threading
import time
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from patternry.core.types.usage import Price, Usage

_PRICED_DOMAINS = (
    *(".openai.com", ".anthropic.com", ".googleapis.com", ".azure.com", ".openrouter.ai", ".groq.com", ".x.ai"),
    *(".deepseek.com", ".mistral.ai", ".together.xyz", ".fireworks.ai", ".cerebras.ai", ".moonshot.ai", ".z.ai"),
)
_RATES = {"input": "input_mtok", "output": "output_mtok", "cached": "cache_read_mtok"}
_RATES |= {"cache_write": "cache_write_mtok"}
_loading = threading.Lock()


class TieredPrice(Price, frozen=True, kw_only=True):
    """A request with more input tokens than a tier's threshold pays that tier's rates for all of its tokens."""

    tiers: tuple[tuple[int, Price], ...]

    def _tier(self, input_tokens: int) -> Price | None:
        return next((price for start, price in reversed(self.tiers) if input_tokens > start), None)

    def cost(self, usage: Usage) -> float:
        return Price.cost(self._tier(usage.input_tokens) or self, usage)

    def _worst_rates(self, input_tokens: int) -> tuple[float, float]:
        return Price._worst_rates(self._tier(input_tokens) or self, input_tokens)


def is_priced_host(host: str) -> bool:
    return f".{host}".endswith(_PRICED_DOMAINS)


@lru_cache(maxsize=1)
def preload() -> None:
    """Load the catalogue while the first request is on its way."""
    threading.Thread(target=_catalogue, name="patternry-prices").start()


def list_price(model: str, url: str, vendor: str) -> Price | None:
    """The price at `url` if the catalogue knows that server, else at `vendor`, which a gateway stands in front of."""
    return _list_price(model, url, vendor, int(time.time() // 600))  # some prices change with the hour


def _catalogue() -> Any:
    with _loading:
        from genai_prices.data_snapshot import get_snapshot

        return get_snapshot()


@lru_cache(maxsize=256)
def _list_price(model: str, url: str, vendor: str, _period: int) -> Price | None:
    catalogue = _catalogue()
    try:
        try:
            provider = catalogue.find_provider(None, None, url)
        except LookupError:
            provider = catalogue.find_provider(None, vendor, None)
        listed = catalogue.find_provider_model(model, provider, None, None)[1].get_prices(datetime.now(UTC))
    except LookupError:
        return None
    rates = {name: rate for name, key in _RATES.items() if (rate := getattr(listed, key, None)) is not None}
    if not rates.keys() >= {"input", "output"}:
        return None if vars(listed) else Price(input=0, output=0)  # priced by another unit, or listed as free
    starts = sorted({tier.start for rate in rates.values() for tier in getattr(rate, "tiers", ())})
    if not starts:
        return Price(**_rates_above(rates, -1))
    tiers = tuple((start, Price(**_rates_above(rates, start))) for start in starts)
    return TieredPrice(**_rates_above(rates, -1), tiers=tiers)


def _rates_above(rates: dict[str, Any], threshold: int) -> dict[str, float]:
    def pick(rate: Any) -> float:
        reached = [tier.price for tier in getattr(rate, "tiers", ()) if tier.start <= threshold]
        return float(reached[-1] if reached else getattr(rate, "base", rate))

    return {name: pick(rate) for name, rate in rates.items()}
