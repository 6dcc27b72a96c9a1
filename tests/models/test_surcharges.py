"""Bills that depend on more than the number of tokens, against genai-prices' own sums."""

import pytest
from genai_prices import Usage as ListedUsage
from genai_prices import calc_price

from patternry import Direct, Limits
from tests.models.vendors import Say, body

GPT, CLAUDE = "gpt-5.4", "claude-sonnet-4-5"
SEARCH = {"type": "web_search_20250305", "name": "web_search"}


def due(name, vendor, terms=None, **counts):
    usage = ListedUsage(**{"input_tokens": 100, "output_tokens": 20, "cache_read_tokens": 60} | counts)
    return pytest.approx(float(calc_price(usage, name, provider_id=vendor, price_context=terms).total_price))


@pytest.mark.parametrize("api", ["chat", "responses"])
@pytest.mark.parametrize(
    ("asked", "served"), [("priority", "priority"), ("priority", None), ("priority", "default"), (None, "priority")]
)
def test_a_call_is_charged_at_the_tier_that_served_it(serve, api, run, asked, served):
    vendor = serve(api, [body(api, Say("Hi")) | {"service_tier": served}])
    model = vendor.model(GPT, extra={"service_tier": asked} if asked else {})
    spent = run(Direct(model=model), "Hello", limits=Limits(usd=1)).usage.usd
    assert spent == due(GPT, "openai", {"service_tier": served or asked})
    assert (spent == due(GPT, "openai")) == (served == "default")


def test_writes_to_the_one_hour_cache_and_searches_are_charged(serve, run):
    whole = body("anthropic", Say("Hi"))
    whole["usage"] |= {
        "cache_creation_input_tokens": 3000,
        "cache_creation": {"ephemeral_1h_input_tokens": 2000, "ephemeral_5m_input_tokens": 1000},
        "server_tool_use": {"web_search_requests": 3},
    }
    result = run(Direct(model=serve("anthropic", [whole]).model(CLAUDE)), "Hello", limits=Limits(usd=1))
    counts = {"cache_write_tokens": 3000, "cache_write_1h_tokens": 2000, "web_searches": 3}
    assert result.usage.usd == due(CLAUDE, "anthropic", input_tokens=3100, **counts)


def test_openais_searches_are_charged(serve, run):
    whole = body("responses", Say("Hi"))
    whole["output"][:0] = [{"type": "web_search_call", "action": {"type": kind}} for kind in ("search", "open_page")]
    result = run(Direct(model=serve("responses", [whole]).model(GPT)), "Hello", limits=Limits(usd=1))
    assert result.usage.usd == due(GPT, "openai", web_searches=1) != due(GPT, "openai").expected


@pytest.mark.parametrize(
    ("api", "name", "extra"),
    [
        ("chat", GPT, {"service_tier": "priority"}),
        ("anthropic", CLAUDE, {"cache_control": {"type": "ephemeral", "ttl": "1h"}}),
        ("anthropic", CLAUDE, {"tools": [SEARCH | {"max_uses": 2}]}),
    ],
    ids=["tier", "cache", "searches"],
)
def test_a_surcharge_is_reserved_so_it_leaves_less_for_output(serve, api, name, extra):
    vendor = serve(api, ["Hi", "Hi"])
    for settings in ({}, extra):
        Direct(model=vendor.model(name, extra=settings)).run("Hello " * 1000, limits=Limits(usd=0.05))
    assert vendor.bodies[1]["max_tokens"] < 0.95 * vendor.bodies[0]["max_tokens"]


def test_searches_that_a_limit_cannot_pay_for_are_not_asked_for(serve):
    vendor = serve("anthropic", ["Hi"])
    model = vendor.model(CLAUDE, extra={"tools": [SEARCH | {"max_uses": 10}]})
    assert (Direct(model=model).run("Hello", limits=Limits(usd=0.05)).status, vendor.bodies) == ("limit", [])


def test_a_free_model_stays_free_whatever_tier_it_names(serve):
    vendor = serve("responses", [body("responses", Say("Hi")) | {"service_tier": "default"}])
    usage = Direct(model=vendor.model(GPT, provider="ollama")).run("Hello").usage
    assert (usage.usd, usage.unpriced_calls) == (0, 0)
