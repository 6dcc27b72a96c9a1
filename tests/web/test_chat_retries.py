"""A chat request that is sent again joins its first run."""

from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from patternry import Direct, ModelError, ReAct
from patternry.testing import ScriptedModel, call
from tests.web.rig import TOKEN, Gate, site, until
from tests.web.test_chat import QUESTION, answer, chat

KEY = {"Idempotency-Key": "order-7"}


class Shop:
    """An agent that places one order, which takes until the gate opens."""

    def __init__(self):
        self.gate, self.orders = Gate(), 0

        async def order() -> str:
            self.orders += 1
            number = self.orders
            await self.gate.hold()
            return f"Order {number}"

        def reply(request):
            return request.messages[-1].text if request.messages[-1].role == "tool" else call("order")

        self.agents = {"shop": ReAct([order], model=ScriptedModel(reply))}


def statuses(client):
    return [run["status"] for run in client.ok("GET", "/api/runs")]


def retrying(official):
    """A client whose requests are as its own first retries."""
    count = {"request": [lambda request: request.headers.update({"x-stainless-retry-count": "1"})]}
    return official.with_options(max_retries=0, http_client=openai.DefaultHttpxClient(event_hooks=count))


def time_out(official, **options):
    with pytest.raises(openai.APITimeoutError):
        answer(official.with_options(timeout=0.5, max_retries=0, **options), "shop", False)


def test_the_clients_own_retries_place_one_order(tmp_path):
    shop = Shop()

    def before(request):
        if request.headers["x-stainless-retry-count"] == "2":
            request.extensions["timeout"]["read"] = 90
            shop.gate.open()

    with chat(tmp_path, agents=shop.agents) as (official, client):
        http = openai.DefaultHttpxClient(event_hooks={"request": [before]})
        with official.with_options(timeout=0.5, http_client=http) as impatient:
            assert answer(impatient, "shop", False) == ("Order 1", "stop")
        assert (shop.orders, statuses(client)) == (1, ["done"])


@pytest.mark.parametrize("stream", [False, True])
def test_identical_requests_stay_apart_and_so_do_their_retries(tmp_path, stream):
    shop = Shop()
    with chat(tmp_path, agents=shop.agents) as (official, _), ThreadPoolExecutor() as pool:
        time_out(official)
        time_out(official)
        shop.gate.open()
        retries = [pool.submit(answer, retrying(official), "shop", stream) for _ in range(2)]
        assert sorted(retry.result()[0] for retry in retries) == ["Order 1", "Order 2"]
        assert answer(official, "shop", stream)[0] == "Order 3"
        assert answer(retrying(official), "shop", stream)[0] == "Order 3"


def test_the_retry_of_a_request_that_found_no_room_is_a_run_of_its_own(tmp_path):
    shop = Shop()
    with chat(tmp_path, agents=shop.agents, max_runs=1) as (official, _), ThreadPoolExecutor() as pool:
        first = pool.submit(answer, official, "shop", False)
        shop.gate.wait()
        with pytest.raises(openai.RateLimitError):
            answer(official.with_options(max_retries=0), "shop", False)
        shop.gate.open()
        assert [first.result()[0], answer(retrying(official), "shop", False)[0]] == ["Order 1", "Order 2"]


def test_such_a_retry_is_not_given_an_earlier_requests_failure(tmp_path):
    shop, model = Shop(), ScriptedModel([ModelError("Down."), "Up."])
    agents = shop.agents | {"flaky": Direct(model=model)}
    with chat(tmp_path, agents=agents, max_runs=1) as (official, client):
        with pytest.raises(openai.APIStatusError, match="Down"):
            answer(official, "flaky", False)
        busy = client.start("shop")
        with pytest.raises(openai.RateLimitError):
            answer(official.with_options(max_retries=0), "flaky", False)
        shop.gate.open()
        client.settled(busy)
        assert answer(retrying(official), "flaky", False)[0] == "Up."


def test_with_no_retry_nothing_more_starts_and_the_run_is_cancelled(tmp_path, monkeypatch):
    monkeypatch.setattr("patternry.web.chat.runs.GRACE_SECONDS", 0.1)
    shop = Shop()
    with chat(tmp_path, agents=shop.agents) as (official, client):
        time_out(official)
        until(lambda: statuses(client) == ["cancelled"])
        with pytest.raises(openai.APIStatusError, match="cancelled"):
            answer(retrying(official), "shop", False)
    assert shop.orders <= 1


@pytest.mark.parametrize("headers", [KEY, {}], ids=["key", "retry"])
def test_a_run_is_joined_after_a_restart(tmp_path, headers):
    shop = Shop()
    with chat(tmp_path, agents=shop.agents) as (official, client):
        time_out(official, default_headers=headers)
        shop.gate.wait()
        shop.gate.open()
    for stream in (True, False):
        with chat(tmp_path, agents=shop.agents) as (official, client):
            assert answer(retrying(official.with_options(default_headers=headers)), "shop", stream)[0] == "Order 1"
            assert (shop.orders, statuses(client)) == (1, ["done"])


def test_a_key_belongs_to_one_request(tmp_path):
    shop = Shop()
    with chat(tmp_path, agents=shop.agents) as (official, _), ThreadPoolExecutor() as pool:
        keyed = official.with_options(default_headers=KEY)
        together = [pool.submit(answer, keyed, "shop", stream) for stream in (False, True, False)]
        shop.gate.wait()
        shop.gate.open()
        assert {each.result()[0] for each in together} == {"Order 1"}
        for change in ({"messages": [{"role": "user", "content": "Two"}]}, {"model": "assistant"}, {"user": "ana"}):
            with pytest.raises(openai.UnprocessableEntityError, match="Use a new key"):
                keyed.chat.completions.create(**{"model": "shop", "messages": QUESTION} | change)
        assert answer(official.with_options(default_headers={"Idempotency-Key": "8"}), "shop", False)[0] == "Order 2"


def test_a_stream_that_joins_late_gets_the_text_from_its_start(tmp_path):
    gate = Gate()

    class Halting(ScriptedModel):
        async def complete(self, request, on_text=None):
            await on_text("First ")
            await gate.hold()
            await on_text("second.")
            return await super().complete(request)

    model = Halting(["First second."])
    with (
        site(tmp_path, agents={"slow": Direct(model=model)}) as client,
        openai.OpenAI(base_url=f"{client.url}/v1", api_key=TOKEN, default_headers=KEY) as keyed,
    ):
        with keyed.chat.completions.create(model="slow", messages=QUESTION, stream=True):
            gate.wait()
        stream = keyed.chat.completions.create(model="slow", messages=QUESTION, stream=True)
        pieces = filter(None, (chunk.choices[0].delta.content for chunk in stream))
        assert next(pieces) == "First "
        gate.open()
        assert (list(pieces), statuses(client)) == (["second."], ["done"])
