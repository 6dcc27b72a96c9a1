import asyncio
from functools import reduce

import pytest

from patternry import Chain, ConfigError, Direct, FanOut, MemoryStore, Model, Price, ReAct
from patternry.testing import ScriptedModel, call


async def test_a_model_that_never_awaits_can_be_cancelled():
    async def tick(number: int) -> int:
        if number == 3:
            running.cancel()
        return number

    model = ScriptedModel(lambda request: call("tick", number=len(request.messages) // 2))
    running = asyncio.create_task(ReAct([tick], model=model, max_steps=200).arun("Tick"))
    await asyncio.wait([running])
    assert running.cancelled() and len(model.requests) <= 5


class Rambler(Model):
    price = Price(input=1, output=1)

    async def complete(self, request, on_text=None):
        await on_text("word " * 300)
        await asyncio.Event().wait()


def check_cut_off(result):
    assert (result.status, result.usage.model_calls) == ("cancelled", 1)
    assert result.usage.input_tokens > 0 and result.usage.output_tokens >= 300 and result.usage.usd > 0


def test_a_closed_stream_gives_a_result_and_its_cut_off_call_is_charged():
    store = MemoryStore()
    with Direct(model=Rambler()).stream("Talk", store=store, run_id="run") as stream:
        next(event for event in stream if event.kind == "text")
    check_cut_off(stream.result)
    assert Direct(model=ScriptedModel(["Hello."])).resume("run", store=store).usage.model_calls == 2


async def test_so_does_an_async_one():
    async with Direct(model=Rambler()).stream("Talk") as stream:
        async for event in stream:
            if event.kind == "text":
                break
    check_cut_off(stream.result)


def test_agents_nested_a_thousand_deep_are_refused_in_words():
    deep = reduce(lambda agent, _: Chain([agent]), range(1000), Direct())
    with pytest.raises(ConfigError, match="nested more than 50 deep"):
        deep.run("Hello")


async def test_a_wide_gather_lets_other_work_in_and_can_be_cancelled_before_it_has_all_begun():
    def answer(request):
        if len(model.requests) == 1:
            asyncio.get_running_loop().call_soon(running.cancel)
        return "An answer."

    model = ScriptedModel(answer)
    running = asyncio.create_task(FanOut([Direct()] * 2000, len, model=model).arun("Answer."))
    await asyncio.wait([running])
    assert running.cancelled() and len(model.requests) < 1000
