"""Prices that the user gives. They are no part of a candidate's identity, so stored runs are priced again."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

import msgspec

from patternry.core.agents.agent import Agent
from patternry.core.base.errors import ConfigError, unknown_name
from patternry.core.runtime.registry import resolve_model
from patternry.core.types.model import Model
from patternry.core.types.usage import Price, Usage
from patternry.evals.identity import named_models
from patternry.evals.outcomes import Outcome
from patternry.evals.remodelling import with_models, with_settings

Prices = Mapping[str, Price | Sequence[float]]
"""By a model's name, with or without its provider: US dollars per million tokens, in and out."""

FLAG = "--price MODEL=IN,OUT (in Python, price=), in dollars per million tokens"


def read_prices(given: Prices | None) -> dict[str, Price]:
    if not isinstance(given, Mapping | None):
        raise ConfigError(f'price maps a model to its rates, such as {{"openai:NAME": (3, 15)}}, not {given!r}.')
    prices = {}
    for name, rates in (given or {}).items():
        if isinstance(rates, list | tuple) and len(rates) == 2:
            rates = Price(input=rates[0], output=rates[1])
        if not isinstance(rates, Price):
            raise ConfigError(f"The price of {name} is a Price, or two rates such as (3, 15), not {rates!r}.")
        prices[name] = rates
    return prices


def _spellings(model: Model | str) -> list[str]:
    """The most exact first."""
    resolved = resolve_model(model)
    full = [f"{resolved.provider}:{resolved.name}"] if resolved.provider else []
    return [*([model] if isinstance(model, str) else []), *full, resolved.name]


def _price_of(model: Model | str, prices: Mapping[str, Price]) -> Price | None:
    return next((prices[name] for name in _spellings(model) if name in prices), None)


def _with_fallbacks(agent: Agent) -> Iterator[Model | str]:
    seen: list[Model | str] = []
    for first in named_models(agent):
        model: Model | str | None = first
        while model and model not in seen:
            seen.append(model)
            yield model
            model = resolve_model(model).fallback


def require_used(prices: Mapping[str, Price], agents: Iterable[Agent]) -> None:
    known = [name for agent in agents for model in _with_fallbacks(agent) for name in _spellings(model)]
    for name in prices.keys() - known:
        raise ConfigError(f"A price names no model in use. {unknown_name('model', str(name), dict.fromkeys(known))}")


def priced(agent: Agent, prices: Mapping[str, Price]) -> Agent:
    """A copy whose models have these prices, which a money limit needs before each call."""
    if not prices or not any(_price_of(model, prices) for model in _with_fallbacks(agent)):
        return agent
    return with_models(agent, lambda model: _priced_model(model, prices))


def _priced_model(model: Model | str, prices: Mapping[str, Price]) -> Model | str:
    settings: dict[str, object] = {"price": price} if (price := _price_of(model, prices)) else {}
    if (fallback := resolve_model(model).fallback) and (changed := _priced_model(fallback, prices)) is not fallback:
        settings["fallback"] = changed
    return with_settings(model, **settings) if settings else model


class Tariff:
    """The given prices of one agent's models, by the names that usage has for them."""

    def __init__(self, agent: Agent, prices: Mapping[str, Price]) -> None:
        models = _with_fallbacks(agent) if prices else ()
        self._prices = {resolve_model(model).name: _price_of(model, prices) for model in models}

    def can_price(self, outcome: Outcome) -> bool:
        """The first release kept only a run's total, which cannot be divided among several models."""
        is_divided = bool(outcome.by_model) or not outcome.usage.model_calls
        return is_divided or len(self._prices) == 1 or not any(self._prices.values())

    def applied(self, outcome: Outcome) -> Outcome:
        if not any(self._prices.values()) or not outcome.usage.model_calls:
            return outcome
        parts = outcome.by_model or dict.fromkeys(self._prices, outcome.usage)
        parts = {name: _at(self._prices.get(name), usage) for name, usage in parts.items()}
        total = sum(parts.values(), Usage())
        usage = msgspec.structs.replace(outcome.usage, usd=total.usd, unpriced_calls=total.unpriced_calls)
        return msgspec.structs.replace(outcome, usage=usage, by_model=parts)


def _at(price: Price | None, usage: Usage) -> Usage:
    return msgspec.structs.replace(usage, usd=price.cost(usage), unpriced_calls=0) if price else usage
