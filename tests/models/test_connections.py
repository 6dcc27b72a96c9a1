"""Addresses, keys, pools, proxies and the pace of requests."""

import asyncio
import os
import socket
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from patternry import Agent, ConfigError, Direct, Message, Model, ModelError, ReAct, Reply, Usage
from patternry.models import ChatModel
from patternry.models.vendors import address
from patternry.testing import HttpReply
from tests.models.sdks import check_request
from tests.models.vendors import HELLO, KEY, Say
from tests.support import self_signed

BEARER = {"authorization": f"Bearer {KEY}"}
AZURE = {"AZURE_OPENAI_ENDPOINT": "{origin}/", "AZURE_OPENAI_API_KEY": KEY}


@pytest.mark.parametrize(
    ("name", "api", "variables", "path", "headers"),
    [
        ("openai:m", "chat", {"OPENAI_BASE_URL": "{origin}/v1", "OPENAI_API_KEY": KEY}, "/v1/chat/completions", BEARER),
        ("openai:m", "chat", {"OPENAI_BASE_URL": "{origin}/v1/"}, "/v1/chat/completions", {"authorization": None}),
        ("openai-responses:m", "responses", {"OPENAI_BASE_URL": "{origin}/v1"}, "/v1/responses", {}),
        (
            "anthropic:m",
            "anthropic",
            {"ANTHROPIC_BASE_URL": "{origin}", "ANTHROPIC_API_KEY": f" {KEY}\n"},
            "/v1/messages",
            {"x-api-key": KEY, "anthropic-version": "2026-10-21"},
        ),
        (
            "gemini:models/m",
            "gemini",
            {"GOOGLE_GEMINI_BASE_URL": "{origin}", "GOOGLE_API_KEY": KEY},
            "/v1/models/m:generateContent",
            {"x-goog-api-key": KEY},
        ),
        ("azure:m", "responses", AZURE, "/openai/v1/responses", {"api-key": KEY, "authorization": None}),
        (
            "azure:m",
            "chat",
            AZURE | {"OPENAI_API_VERSION": "2024-10-21"},
            "/openai/deployments/m/chat/completions?api-version=2024-10-21",
            {"api-key": KEY},
        ),
        (
            "azure:m",
            "responses",
            {"AZURE_OPENAI_ENDPOINT": "{origin}", "AZURE_OPENAI_AD_TOKEN": KEY},
            "/openai/v1/responses",
            BEARER,
        ),
        (
            "openrouter:maker/m",
            "chat",
            {"OPENROUTER_BASE_URL": "{origin}/api/v1", "OPENROUTER_API_KEY": KEY},
            "/api/v1/chat/completions",
            BEARER,
        ),
        ("ollama:m:8b", "chat", {"OLLAMA_HOST": "{bare}"}, "/v1/chat/completions", {"authorization": None}),
    ],
)
def test_a_name_finds_its_route_and_key_in_the_usual_variables(serve, monkeypatch, name, api, variables, path, headers):
    vendor = serve(api, ["Hi"])
    for variable, value in variables.items():
        monkeypatch.setenv(variable, value.format(origin=vendor.origin, bare=vendor.origin.removeprefix("http://")))
    assert Direct(model=name).run("Hello").text == "Hi"
    (received,) = vendor.received
    assert (received.path, {header: received.headers.get(header) for header in headers}) == (path, headers)
    assert api == "gemini" or received.body["model"] == name.partition(":")[2]


@pytest.mark.parametrize(("provider", "api"), [("openai", "responses"), ("openai-chat", "chat")])
def test_openai_itself_gets_responses_and_one_cache_key_for_an_agent(serve, as_vendor, monkeypatch, provider, api):
    vendor = as_vendor(serve(api, ["Hi"] * 3))
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    for instructions, task in [("Be brief.", "One"), ("Be brief.", "Two"), ("Be long.", "One")]:
        Direct(model=f"{provider}:m", instructions=instructions).run(task)
    first, second, third = (body["prompt_cache_key"] for body in vendor.bodies)
    assert first == second != third
    check_request(api, vendor.bodies[0])


def test_openrouter_is_asked_to_cache_for_anthropic_models(serve):
    vendor = serve("chat", ["Hi", "Hi"])
    for name in ("anthropic/m", "other/m"):
        ReAct(["calculator"], model=vendor.model(name, provider="openrouter")).run("Hello")
    assert ["cache_control" in body for body in vendor.bodies] == [True, False]


@pytest.mark.parametrize(
    ("host", "url"), [("", "http://127.0.0.1:11434"), ("box", "http://box:11434"), ("box:80", "http://box:80")]
)
def test_ollamas_host_may_be_bare(monkeypatch, host, url):
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert address("ollama", None) == (url, "OLLAMA_HOST")


def test_a_vendors_key_does_not_go_to_a_server_named_in_code(serve, monkeypatch):
    vendor = serve("chat", ["Hi"])
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    Direct(model=ChatModel("m", base_url=vendor.origin)).run("Hello")
    assert KEY not in repr(vendor.received)


@pytest.mark.parametrize(
    ("name", "told"), [("openai", "Name the model too"), ("antropic:m", "Did you mean 'anthropic'")]
)
def test_there_is_no_default_hosted_model(name, told):
    with pytest.raises(ConfigError, match=told):
        Direct(model=name).run("Hello")


class Parrot(Model):
    def __init__(self, name):
        self.name, self.failures = name, 1

    async def complete(self, request, on_text=None):
        self.failures -= 1
        if self.failures >= 0:
            raise ModelError("Busy.", retryable=True, retry_after=0)
        text = f"{self.name}: {request.messages[-1].text}"
        return Reply(message=Message(role="assistant", text=text), usage=Usage(input_tokens=3, output_tokens=4))


def test_a_provider_is_one_method_and_an_entry_point(tmp_path, monkeypatch, run):
    info = tmp_path / "parrot-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: parrot\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[patternry.models]\nparrot = {__name__}:Parrot\n")
    monkeypatch.syspath_prepend(tmp_path)
    result = run(Direct(model="parrot:grey"), "Hello")
    assert (result.text, result.usage.by_model["grey"].tokens) == ("grey: Hello", 7)


async def test_one_connection_serves_many_runs_and_models_on_an_event_loop(serve):
    vendor = serve("chat", lambda _: "Hi")
    for number in range(20):
        await Direct(model=vendor.model(f"m{number}")).arun("Hello")
    assert vendor.connections == 1


def test_one_model_serves_many_threads_and_event_loops(serve):
    agent = Direct(model=serve("chat", lambda body: body["messages"][-1]["content"]).model(retries=0))
    tasks = [f"Task {number}" for number in range(40)]
    with ThreadPoolExecutor(8) as threads:
        assert [result.text for result in threads.map(agent.run, tasks)] == tasks


def test_a_name_follows_a_change_of_key_between_runs(serve, monkeypatch):
    vendor, agent = serve("chat", ["Hi"] * 3), Direct(model="openai:m")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{vendor.origin}/v1")
    for key in ("first", "first", "second"):
        monkeypatch.setenv("OPENAI_API_KEY", key)
        agent.run("Hello")
        assert vendor.received[-1].headers["authorization"] == f"Bearer {key}"


async def test_a_name_keeps_no_address_that_was_set_only_for_a_while(serve, monkeypatch):
    usual, passing = serve("chat", ["Hi", "Hi"]), serve("chat", [])

    class Late(Agent):
        async def solve(self, task, ctx):
            ctx.model()
            with monkeypatch.context() as patch:
                patch.setenv("OPENAI_BASE_URL", f"{passing.origin}/v1")
                return (await ctx.ask(task)).text

    monkeypatch.setenv("OPENAI_BASE_URL", f"{usual.origin}/v1")
    await Late(model="openai:m").arun("Hello")
    assert (await Direct(model="openai:m").arun("Hello")).text == "Hi" and not passing.received


def test_blocking_runs_leave_no_file_open_even_if_their_errors_are_kept():
    errors, counts = [], []
    with socket.create_server(("127.0.0.1", 0)) as silent:
        model = ChatModel("m", base_url=f"http://127.0.0.1:{silent.getsockname()[1]}", timeout=0.05, retries=0)
        for _ in range(10):
            with pytest.raises(ModelError, match="sent nothing") as caught:
                Direct(model=model).run("Hello")
            errors.append(caught.value)
            counts.append(len(os.listdir("/dev/fd")))
    assert counts[-1] <= counts[0]


async def test_requests_in_flight_are_capped(serve):
    three, active, peaks = threading.Barrier(3, timeout=60), [], []

    def respond(body):
        active.append(body)
        three.wait()
        peaks.append(len(active))
        three.wait()
        active.pop()
        return "Hi"

    model = serve("chat", respond).model(max_in_flight=3)
    await asyncio.gather(*(model.complete(HELLO) for _ in range(12)))
    assert peaks == [3] * 12


def pinger(serve, calls):
    def respond(body):
        turn = len(body["messages"]) // 2
        return "Done." if turn + 1 == calls or "tools" not in body else Say(calls=[("", "ping", {"turn": turn})])

    async def ping(turn: int) -> str:
        return "pong"

    vendor = serve("chat", respond)
    return vendor, ReAct([ping], model=vendor.model(max_in_flight=1), max_steps=calls)


async def test_older_runs_go_first(serve):
    vendor, agent = pinger(serve, calls=3)
    await asyncio.gather(*(agent.arun(f"run {number}") for number in range(12)))
    order = [body["messages"][0]["content"] for body in vendor.bodies]
    assert len(order) == 36 and order[: order.index("run 5")].count("run 0") == 3


async def test_a_new_run_does_not_wait_for_long_ones_to_end(serve):
    vendor, agent = pinger(serve, calls=20)
    await asyncio.gather(*(agent.arun("long") for _ in range(3)), Direct(model=agent.model).arun("short"))
    assert [body["messages"][0]["content"] for body in vendor.bodies].index("short") <= 12


async def test_cancelled_requests_give_their_places_back(serve):
    arrived, release = threading.Event(), threading.Event()

    def respond(body):
        arrived.set()
        release.wait(60)
        return "Hi"

    model = serve("chat", respond).model(max_in_flight=1)
    tasks = [asyncio.create_task(model.complete(HELLO)) for _ in range(5)]
    await asyncio.to_thread(arrived.wait, 60)
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)
    release.set()
    assert (await model.complete(HELLO)).text == "Hi"


async def test_a_429_holds_back_every_request_to_that_model(serve):
    arrivals = []

    def respond(body):
        arrivals.append(time.monotonic())
        return HttpReply.error(429, retry_after=0.4) if len(arrivals) == 1 else "Hi"

    vendor = serve("chat", respond)
    with pytest.raises(ModelError):
        await vendor.model().complete(HELLO)
    other_thread = asyncio.to_thread(Direct(model=vendor.model()).run, "Hello")
    await asyncio.gather(other_thread, *(Direct(model=vendor.model()).arun("Hello") for _ in range(5)))
    assert len(arrivals) == 7
    assert min(arrivals[1:]) >= arrivals[0] + 0.4


async def test_a_429_holds_back_no_other_model_key_or_server(serve):
    vendor = serve("chat", [HttpReply.error(429, retry_after=110), "Hi", "Hi"])
    limited = vendor.model(max_in_flight=1)
    with pytest.raises(ModelError):
        await limited.complete(HELLO)
    held = asyncio.create_task(limited.complete(HELLO))
    others = [vendor.model("other", max_in_flight=1), vendor.model(api_key="other"), serve("chat", ["Hi"]).model()]
    async with asyncio.timeout(30):
        assert [(await model.complete(HELLO)).text for model in others] == ["Hi"] * 3
    assert held.cancel()


async def test_a_request_that_hangs_does_not_keep_the_last_place_after_a_429(serve):
    arrived, release, refusals = threading.Event(), threading.Event(), [HttpReply.error(429, retry_after=0)]

    def respond(body):
        if body["messages"][-1]["content"] == "Hang":
            arrived.set()
            release.wait(60)
        return refusals.pop() if refusals else "Hi"

    agent = Direct(model=serve("chat", respond).model())
    hanging = asyncio.create_task(agent.arun("Hang"))
    await asyncio.to_thread(arrived.wait, 60)
    results = [await agent.arun("Hello"), *await asyncio.gather(*(agent.arun("Hello") for _ in range(5)))]
    assert ([result.text for result in results], hanging.done()) == (["Hi"] * 6, False)
    release.set()
    await hanging


async def test_many_runs_get_through_a_server_that_takes_few_at_a_time(serve):
    places = threading.Semaphore(4)

    def respond(body):
        if not places.acquire(blocking=False):
            return HttpReply.error(429, retry_after=0.02)
        time.sleep(0.005)
        places.release()
        return "Hi"

    agent = Direct(model=serve("chat", respond).model())
    assert {result.text for result in await asyncio.gather(*(agent.arun("Hello") for _ in range(200)))} == {"Hi"}


def test_a_proxy_is_used_if_given(serve):
    proxy, behind = serve("chat", ["Through the proxy"]), serve("chat", ["Direct"])
    assert Direct(model=behind.model(proxy=proxy.origin)).run("Hello").text == "Through the proxy"
    assert proxy.received[0].path == f"{behind.origin}/v1/chat/completions"


def test_the_environments_proxy_is_used_except_for_this_machine(serve, monkeypatch):
    proxy, behind = serve("chat", ["Through the proxy"]), serve("chat", ["Direct"])
    for name in ("http_proxy", "HTTP_PROXY"):
        monkeypatch.setenv(name, proxy.origin)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    by_name = behind.model(base_url=behind.origin.replace("127.0.0.1", "gateway.localhost"))
    assert [Direct(model=m).run("Hello").text for m in (by_name, behind.model())] == ["Through the proxy", "Direct"]


def test_a_private_certificate_is_refused_until_it_is_trusted(serve, tmp_path, monkeypatch):
    certificate, key = self_signed(tmp_path)
    context, vendor = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), serve("chat", ["Hi"])
    context.load_cert_chain(certificate, key)
    vendor._server.socket = context.wrap_socket(vendor._server.socket, server_side=True)
    secure = vendor.origin.replace("http:", "https:")

    with pytest.raises(ModelError, match="SSL_CERT_FILE") as caught:
        Direct(model=vendor.model(base_url=f"{secure}/before")).run("Hello")
    assert not caught.value.retryable
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert Direct(model=vendor.model(base_url=f"{secure}/after")).run("Hello").text == "Hi"


def test_events_name_the_server_and_the_model_that_answered(serve, api):
    vendor = serve(api, [Say("Hi", model="m-2026-01"), "Hi"])
    agent = Direct(model=vendor.model("m", base_url=vendor.origin.replace("//", "//ann:hunter22@") + "/v1?key=secret"))
    first, unnamed = ({event.kind: event.data for event in agent.stream("Hello")} for _ in range(2))
    assert first["model_start"]["address"] == first["model_end"]["address"] == f"{vendor.origin}/v1"
    assert (first["model_end"]["response_model"], unnamed["model_end"]["response_model"]) == ("m-2026-01", "m")
