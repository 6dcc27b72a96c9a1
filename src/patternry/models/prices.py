"""List prices from genai-prices. It takes longer to import than all of Patternry, so it is loaded only when needed."""

from __future__ import annotations

import threading
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, NamedTuple

from msgspec.structs import asdict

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


Terms = tuple[tuple[str, str], ...]
"""What selects other rates than the standard ones, such as ("service_tier", "priority")."""


class Itemised(Usage, frozen=True, kw_only=True):
    """A call's usage, with what else its bill depends on."""

    terms: Terms = ()
    hour_cache_tokens: int = 0
    searches: int = 0


def terms_in(settings: Mapping[str, Any]) -> Terms:
    """Those that a request asks for, or that a reply says it was served on."""
    given = {
        "service_tier": settings.get("service_tier") or settings.get("serviceTier"),
        "speed": settings.get("speed"),
    }
    return tuple((name, value.lower()) for name, value in given.items() if value and isinstance(value, str))


def itemised(usage: Usage, served_on: Terms, *, hour_cache_tokens: int = 0, searches: int = 0) -> Usage:
    if not (served_on or hour_cache_tokens or searches):
        return usage
    return Itemised(**asdict(usage), terms=served_on, hour_cache_tokens=hour_cache_tokens, searches=searches)


def is_priced_host(host: str) -> bool:
    return f".{host}".endswith(_PRICED_DOMAINS)


@lru_cache(maxsize=1)
def preload() -> None:
    """Load the catalogue while the first request is on its way."""
    threading.Thread(target=_catalogue, name="patternry-prices").start()


class Listing(NamedTuple):
    """A model's entry: at `url` if the catalogue knows that server, else at `vendor`, which a gateway stands before."""

    model: str
    url: str
    vendor: str
    terms: Terms
    caches_for_an_hour: bool = False

    def price(self) -> Price | None:
        return _price(self, _period()) if self.vendor else None

    def search_fee(self) -> float:
        return (
            _rates_above({"fee": getattr(_listed(self, _period()), "web_searches_kcount", None) or 0}, -1)["fee"] / 1000
        )

    def cost(self, usage: Itemised) -> float | None:
        """On the terms that the reply names, which may be other than those asked for."""
        served = self._replace(terms=tuple((dict(self.terms) | dict(usage.terms)).items()))
        short, long = (served._replace(caches_for_an_hour=hour).price() for hour in (False, True))
        if not (short and long):
            return None
        share = min(usage.hour_cache_tokens / (usage.cache_write_tokens or 1), 1)
        fees = usage.searches * served.search_fee() if usage.searches else 0.0
        return (1 - share) * short.cost(usage) + share * long.cost(usage) + fees


def _period() -> int:
    return int(time.time() // 600)  # some prices change with the hour


def _catalogue() -> Any:
    with _loading:
        from genai_prices.data_snapshot import get_snapshot

        return get_snapshot()


@lru_cache(maxsize=256)
def _listed(listing: Listing, _period: int) -> Any:
    catalogue = _catalogue()
    try:
        try:
            provider = catalogue.find_provider(None, None, listing.url)
        except LookupError:
            provider = catalogue.find_provider(None, listing.vendor, None)
        entry = catalogue.find_provider_model(listing.model, provider, None, None)[1]
    except LookupError:
        return None
    return entry.get_prices(datetime.now(UTC), dict(listing.terms))


@lru_cache(maxsize=256)
def _price(listing: Listing, period: int) -> Price | None:
    if (listed := _listed(listing, period)) is None:
        return None
    rates = {name: rate for name, key in _RATES.items() if (rate := getattr(listed, key, None)) is not None}
    if listing.caches_for_an_hour and listed.cache_write_1h_mtok is not None:
        rates["cache_write"] = listed.cache_write_1h_mtok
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
