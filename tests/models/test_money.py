"""Prices, and limits on money and tokens, against a provider that bills all that it may."""

import asyncio
from dataclasses import dataclass

import pytest
from genai_prices import Usage as ListedUsage
from genai_prices import calc_price

from patternry import (
    Agent,
    ConfigError,
    Direct,
    FanOut,
    Limits,
    MemoryStore,
    Message,
    ModelError,
    Price,
    ReAct,
    Reply,
    Usage,
    areplay,
    tool,
)
from patternry.models import AnthropicModel, ChatModel, GeminiModel, ResponsesModel
from patternry.testing import FakeProvider, HttpReply, ScriptedModel, call
from patternry.testing.scripted import as_reply
from tests.models.vendors import Say, events

PRICE = Price(input=3, output=15)


def greedy(respond, bytes_per_token=4, hidden=0):
    """Bills every call up to its output cap, and counts input in its own way."""

    def bill(request):
        size = sum(len(message.text.encode()) + 40 * len(message.calls) for message in request.messages)
        read = size // bytes_per_token + 4 * len(request.messages) + hidden
        usage = Usage(input_tokens=read, output_tokens=request.max_tokens)
        return Reply(message=as_reply(respond(request)).message, usage=usage)

    return bill


def dig(depth: int) -> str:
    """Dig deeper."""
    return f"Clay at {depth}. " * 10


def keep_digging(request):
    return call("dig", depth=len(request.messages)) if request.tools else "Mostly clay."


@dataclass(frozen=True)
class Crowd(Agent):
    child: Agent
    size: int = 100

    async def solve(self, task, ctx):
        results = await ctx.gather(*(ctx.run(self.child, f"{task.text} {n}") for n in range(self.size)))
        return results[0].text


DIGGER = ReAct([dig], max_steps=50)
SHAPES = {
    "one call each": FanOut([Direct(name=f"w{number}") for number in range(100)]),
    "loops": FanOut([ReAct([dig], name=f"w{number}", max_steps=50) for number in range(100)]),
    "a user's pattern": Crowd(Direct()),
    "a user's pattern of loops": Crowd(DIGGER),
    "nested": Crowd(Crowd(DIGGER, 10), 10),
}


@pytest.mark.parametrize("usd", [0.01, 0.25, 1.5])
@pytest.mark.parametrize("agent", SHAPES.values(), ids=SHAPES)
def test_a_hundred_children_never_spend_more_than_the_limit_and_there_is_an_answer(agent, usd):
    with FakeProvider(greedy(keep_digging)) as provider:
        result = Crowd(agent, 1, model=provider.model(price=PRICE, max_tokens=2000)).run("Dig", limits=Limits(usd=usd))
    assert usd / 2 < PRICE.cost(provider.usage) <= usd
    assert result.usage.usd == pytest.approx(PRICE.cost(provider.usage))
    assert (result.status, result.reason) == ("limit", f"The limit usd={usd} was reached.")
    assert "Mostly clay." in result.text


@pytest.mark.parametrize("meter", ["usd", "tokens"])
@pytest.mark.parametrize("counting", [{"bytes_per_token": 1}, {"hidden": 400}], ids=["dense", "hidden prompt"])
def test_the_limit_holds_when_the_provider_counts_more_input_than_we_guess(meter, counting):
    model = ScriptedModel(greedy(keep_digging, **counting), price=PRICE)
    model.max_tokens = 100
    for limit in range(8000, 40_000, 3100):
        allowed = limit if meter == "tokens" else limit * 4e-6
        result = Crowd(DIGGER, 20, model=model).run("Dig here. " * 100, limits=Limits(**{meter: allowed}))
        assert getattr(result.usage, meter) <= allowed


@pytest.mark.parametrize("counting", [{"bytes_per_token": 1}, {"hidden": 400}], ids=["dense", "hidden prompt"])
@pytest.mark.parametrize("allowed", [1500, 2500, 4000])
def test_so_it_does_in_a_runs_very_first_call(counting, allowed):
    result = Direct(model=ScriptedModel(greedy(keep_digging, **counting))).run(
        "Dig. " * 160, limits=Limits(tokens=allowed)
    )
    assert allowed / 2 < result.usage.tokens <= allowed


async def test_children_run_in_parallel_when_the_money_allows():
    everyone = asyncio.Barrier(100)

    async def respond(request):
        await everyone.wait()
        return "Here"

    result = await Crowd(Direct(), model=ScriptedModel(respond, price=PRICE)).arun("Hello", limits=Limits(usd=10))
    assert (result.status, result.usage.model_calls) == ("done", 100)


def test_children_wait_for_reservations_that_are_never_spent():
    result = Crowd(Direct(), model=ScriptedModel(lambda _: "Here", price=PRICE)).run("Hello", limits=Limits(usd=0.1))
    assert (result.status, result.usage.model_calls) == ("done", 100)


@pytest.mark.parametrize("limits", [Limits(usd=0.05), Limits(tokens=6000), Limits(model_calls=5), Limits(tool_calls=3)])
async def test_near_the_limit_the_model_is_told_to_answer(limits):
    model, store = ScriptedModel(greedy(keep_digging), price=PRICE), MemoryStore()
    model.max_tokens = 300
    result = await ReAct([dig], model=model, max_steps=50).arun("Dig", limits=limits, store=store)
    assert (result.status, result.text) == ("limit", "Mostly clay.")
    assert [bool(request.tools) for request in model.requests[-2:]] == [True, False]
    assert "Give your best final answer now" in model.requests[-1].messages[-1].text
    again = await areplay(ReAct([dig], model=ScriptedModel([]), max_steps=50), result.run_id, store=store)
    assert (again.text, again.usage) == (result.text, result.usage)


def test_a_limit_too_small_for_one_call_spends_nothing():
    with ScriptedModel([], price=PRICE) as model:
        result = ReAct([dig], model=model).run("Dig", limits=Limits(usd=0.00001))
    assert (result.status, result.usage.usd) == ("limit", 0)


def test_a_childs_own_limit_binds_it_inside_a_larger_one():
    model = ScriptedModel(greedy(keep_digging), price=PRICE)
    child = ReAct([dig], name="thrifty", max_steps=50, limits=Limits(usd=0.02))
    result = Crowd(child, 3, model=model).run("Dig", limits=Limits(usd=5))
    assert (result.status, result.text) == ("done", "Mostly clay.")
    assert 0.03 < result.usage.by_agent["thrifty"].usd <= 0.06


def test_money_spent_before_a_pause_still_counts_after_it(tmp_path):
    with FakeProvider(greedy(keep_digging)) as provider:
        agent = ReAct([tool(dig, approval=True)], model=provider.model(price=PRICE, max_tokens=500), max_steps=50)
        result = agent.run("Dig", limits=Limits(usd=0.04), store=tmp_path / "runs.db")
        while result.status == "waiting":
            result = agent.resume(result.run_id, store=tmp_path / "runs.db", decisions={result.pending[0].id: True})
    assert result.status == "limit"
    assert result.usage.usd == pytest.approx(PRICE.cost(provider.usage))
    assert 0.02 < result.usage.usd <= 0.04


def test_a_broken_stream_is_charged_its_reservation_and_a_refused_request_nothing(serve):
    broken = HttpReply.events(events("chat", Say("Half"))[:1], drop=True)
    costs = []
    for fault in (HttpReply.error(503), broken):
        model = serve("chat", [fault, "Whole"]).model(price=PRICE, max_tokens=1000)
        costs.append(list(Direct(model=model).stream("Hello", limits=Limits(usd=1)))[-1].result.usage.usd)
    assert costs[0] == pytest.approx((100 * 3 + 20 * 15) / 1e6)
    assert costs[1] - costs[0] > 1000 * 15 / 1e6


def test_a_fallback_is_charged_at_its_own_price():
    main = ScriptedModel(lambda _: ModelError("Down", status=503), name="main", price=Price(input=0, output=0))
    main.fallback = ScriptedModel(greedy(keep_digging), name="dear", price=PRICE)
    result = ReAct([dig], model=main, max_steps=50).run("Dig", limits=Limits(usd=0.2))
    assert 0.1 < result.usage.by_model["dear"].usd == result.usage.usd <= 0.2


def test_usage_adds_up_by_agent_and_by_model_though_a_child_fails():
    def costing(tokens, entry, finish="stop"):
        return Reply(message=as_reply(entry).message, finish=finish, usage=Usage(input_tokens=tokens))

    small = ScriptedModel([costing(100, "One"), costing(100, "No", "refusal")], name="small")
    turns = [costing(4, call("helper", task="a")), costing(3, call("helper", task="b")), costing(3, "Done")]
    usage = (
        ReAct([Direct(name="helper", model=small)], name="lead", model=ScriptedModel(turns, name="big")).run("Go").usage
    )
    assert (usage.tokens, usage.model_calls, usage.unpriced_calls) == (210, 5, 5)
    assert {name: part.tokens for name, part in usage.by_agent.items()} == {"lead": 10, "helper": 200}
    assert {name: part.tokens for name, part in usage.by_model.items()} == {"big": 10, "small": 200}


@pytest.mark.parametrize(
    ("model", "vendor"),
    [
        (ResponsesModel("gpt-4o-mini"), "openai"),
        (AnthropicModel("claude-sonnet-4-5"), "anthropic"),
        (GeminiModel("gemini-2.5-pro"), "google"),
        (ChatModel("anthropic/claude-sonnet-4.5", provider="openrouter"), "openrouter"),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
@pytest.mark.parametrize("size", [10_000, 300_000])
def test_list_prices_come_to_what_genai_prices_calculates(model, vendor, size):
    counts = {"input_tokens": size, "output_tokens": 700, "cache_write_tokens": 1000 * (vendor == "anthropic")}
    due = calc_price(ListedUsage(**counts, cache_read_tokens=4000), model.name, provider_id=vendor).total_price
    assert model.pricing().cost(Usage(**counts, cached_tokens=4000)) == pytest.approx(float(due))
    assert due > 0


def test_the_users_price_wins_and_cached_tokens_cost_less(serve):
    model = serve("chat", ["Hi"]).model("gpt-4o-mini", price=Price(input=10, output=100, cached=1))
    assert Direct(model=model).run("Hello").usage.usd == pytest.approx((40 * 10 + 60 * 1 + 20 * 100) / 1e6)


def test_behind_a_gateway_the_list_price_is_used_only_for_a_money_limit(serve):
    agent = Direct(model=serve("chat", ["Hi", "Hi"]).model("gpt-4o-mini"))
    free, limited = agent.run("Hello").usage, agent.run("Hello", limits=Limits(usd=1)).usage
    assert (free.usd, free.unpriced_calls, limited.unpriced_calls) == (0, 1, 0)
    assert limited.usd > 0


def test_openrouter_is_believed_about_what_it_charged(serve):
    body = {"choices": [{"message": {"content": "Hi"}}], "usage": {"prompt_tokens": 5, "cost": 0.125}}
    assert Direct(model=serve("chat", [HttpReply(body)]).model(provider="openrouter")).run("Hello").usage.usd == 0.125


def test_a_money_limit_without_a_price_is_refused_before_any_request(serve):
    vendor = serve("chat", ["Hi"])
    with pytest.raises(ConfigError, match=r"needs a price for my-own-model.*price=Price\("):
        Direct(model=vendor.model("my-own-model")).run("Hello", limits=Limits(usd=1))
    assert vendor.received == []


def test_a_reply_that_the_limit_cut_off_is_a_draft_and_not_done():
    cut = Reply(message=Message(role="assistant", text="It was a dark and"), finish="length")
    result = Direct(model=ScriptedModel([cut])).run("Tell a story", limits=Limits(tokens=100))
    assert (result.status, result.text) == ("limit", "It was a dark and")


@pytest.mark.parametrize(
    "settings", [{"usd": -1}, {"usd": float("nan")}, {"usd": "1"}, {"tokens": 1.5}, {"per_tool": {"a": True}}]
)
def test_a_senseless_limit_is_refused(settings):
    with pytest.raises(ConfigError, match=f"Limits.{next(iter(settings))}"):
        Limits(**settings)
