"""What is retried, what is not, and what the user is told."""

import asyncio
import email.utils
import socket
import time
import traceback

import pytest

from patternry import ConfigError, ContextOverflow, Direct, MemoryStore, ModelError, ReAct
from patternry.models import ChatModel
from patternry.testing import HttpReply, ScriptedModel, call
from tests.models.vendors import HELLO, KEY, MODELS, SIGNATURE, Say, warnings_of


def gemini_429(quota, delay=None):
    details = [{"violations": [{"quotaId": quota}]}, *([{"retryDelay": delay}] if delay else ())]
    message = "You exceeded your current quota"
    return HttpReply(
        {"error": {"code": 429, "message": message, "status": "RESOURCE_EXHAUSTED", "details": details}}, 429
    )


def anthropic_429(code):
    error = {"type": "rate_limit_error", "message": "Slow down", "details": {"error_code": code}}
    return HttpReply({"type": "error", "error": error}, 429)


PASSING = {
    **{str(status): HttpReply.error(status) for status in (408, 409, 429, 500, 502, 503, 504, 529)},
    "quota only in the wording": HttpReply.error(429, "insufficient_quota: you exceeded your current quota"),
    "ramp limit": anthropic_429("ramp_limit_exceeded"),
    "per minute": gemini_429("GenerateRequestsPerMinute"),
    "told to": HttpReply({"error": {"message": "No"}}, 400, {"x-should-retry": "true"}),
    "a gateway's page": HttpReply("<html><h1>502 Bad Gateway</h1></html>", 502),
    "half a body": HttpReply('{"choices": [', drop=True),
    "no JSON": HttpReply("<html>Welcome</html>"),
    "no body": HttpReply(""),
    "wrapped in a list": HttpReply([{"error": {"code": 503, "message": "Overloaded"}}]),
}
FINAL = {
    **{str(status): HttpReply.error(status) for status in (400, 401, 402, 403, 404, 422)},
    "quota as a code": HttpReply.error(429, code="insufficient_quota"),
    "quota as a type": HttpReply.error(429, type="insufficient_quota"),
    "project spend": HttpReply.error(429, code="project_spend_limit_exceeded"),
    "enforced spend": anthropic_429("enforced_spend_limit_reached"),
    "per day": gemini_429("GenerateRequestsPerDay"),
    "per day with a short delay": gemini_429("GenerateRequestsPerDay", "0s"),
    "told not to": HttpReply({"error": {"message": "No"}}, 500, {"x-should-retry": "false"}),
    "an hour's wait": HttpReply.error(429, retry_after=3600),
    "no credit inside a 200": HttpReply({"error": {"code": 402, "message": "No credit"}}),
}


@pytest.mark.parametrize("fault", PASSING.values(), ids=PASSING)
def test_a_passing_fault_is_retried(serve, fault):
    result = Direct(model=serve("chat", [fault, fault, "Fine"]).model()).run("Hello")
    assert (result.text, result.usage.model_calls) == ("Fine", 1)


@pytest.mark.parametrize("fault", FINAL.values(), ids=FINAL)
def test_a_final_fault_is_one_line_at_once(serve, fault):
    vendor = serve("chat", [fault, "Fine"])
    with pytest.raises(ModelError) as caught:
        Direct(model=vendor.model()).run("Hello")
    assert (len(vendor.bodies), caught.value.result.status, caught.value.result.text) == (1, "failed", "")
    assert vendor.origin in str(caught.value)
    assert "\n" not in str(caught.value)


@pytest.fixture
def waits(monkeypatch):
    """Records the runtime's sleeps, and cuts them short."""
    seen, sleep = [], asyncio.sleep

    async def record(seconds):
        if isinstance(seconds, float):  # a plain 0 only gives other tasks a turn
            seen.append(seconds)
        await sleep(0)

    monkeypatch.setattr(asyncio, "sleep", record)
    return seen


def test_waits_double_up_to_eight_seconds_and_then_it_gives_up(serve, waits):
    vendor = serve("chat", lambda _: HttpReply.error(503, "Overloaded"))
    with pytest.raises(ModelError, match="503 for test-model: Overloaded"):
        Direct(model=vendor.model(backoff=0.5, retries=6)).run("Hello")
    assert all(0.75 * most <= wait <= most for wait, most in zip(waits, [0.5, 1, 2, 4, 8, 8], strict=True))


@pytest.mark.parametrize(
    ("headers", "wait"),
    [({"retry-after": "7"}, 7), ({"retry-after": "1.5"}, 1.5), ({"retry-after": "9", "retry-after-ms": "250"}, 0.25)],
)
def test_retry_after_is_honoured(serve, waits, headers, wait):
    assert Direct(model=serve("chat", [HttpReply("", 503, headers), "Fine"]).model()).run("Hello").text == "Fine"
    assert waits == [wait]


def test_retry_after_may_be_a_date(serve, waits):
    date = {"retry-after": email.utils.formatdate(time.time() + 100, usegmt=True)}
    Direct(model=serve("chat", [HttpReply("", 503, date), "Fine"]).model()).run("Hello")
    assert 40 < waits[0] <= 100


@pytest.mark.parametrize("value", ["soon", "-5", "nan", "inf", ""])
def test_a_senseless_retry_after_is_ignored(serve, waits, value):
    Direct(model=serve("chat", [HttpReply("", 503, {"retry-after": value}), "Fine"]).model()).run("Hello")
    assert waits == [0]


OVERFLOWS = [
    HttpReply.error(400, "Too much.", code="context_length_exceeded"),
    HttpReply.error(400, "This model's maximum context length is 4096 tokens."),
    HttpReply.error(400, "prompt is too long: 210000 tokens > 200000 maximum"),
    HttpReply.error(400, "The input token count (1200000) exceeds the maximum number of tokens allowed"),
    HttpReply.error(400, "request exceeds the available context size", type="exceed_context_size_error"),
    HttpReply.error(400, "The input (5000 tokens) is longer than the model's context length (4096 tokens)."),
    HttpReply.error(429, "Request too large for m on tokens per min (TPM): Limit 30000, Requested 34000."),
    HttpReply("Payload Too Large", 413),
]


@pytest.mark.parametrize("fault", OVERFLOWS)
async def test_an_overflow_is_known_in_every_wording(serve, api, fault):
    with pytest.raises(ContextOverflow):
        await serve(api, lambda _: fault).model().complete(HELLO)


VARIABLES = {
    "openai": "OPENAI_API_KEY",
    "openai-chat": "OPENAI_API_KEY",
    "anthropic": "ANTHROPIC_API_KEY",
    "gemini": "GEMINI_API_KEY",
    "openrouter": "OPENROUTER_API_KEY",
    "azure": "AZURE_OPENAI_ENDPOINT",
}


@pytest.mark.parametrize(("provider", "variable"), VARIABLES.items())
def test_a_missing_key_names_its_variable_before_anything_is_sent(serve, as_vendor, provider, variable):
    vendor = as_vendor(serve("chat", []))
    with pytest.raises(ConfigError, match=f"^Set {variable} [^\n]*$"):
        Direct(model=f"{provider}:some-model").run("Hello")
    assert vendor.received == []


def test_a_wrong_key_names_its_variable(serve, monkeypatch, api):
    vendor = serve(api, [HttpReply.error(401, f"Incorrect API key provided: {KEY[:8]}***{KEY[-4:]}")])
    monkeypatch.setenv("MY_KEY", KEY)
    with pytest.raises(ModelError) as caught:
        Direct(model=vendor.model(api_key=None, api_key_env="MY_KEY")).run("Hello")
    assert str(caught.value) == f"{vendor.origin}/v1 refused the key. Check MY_KEY."


def test_an_unknown_model_is_named(serve, api):
    vendor = serve(api, [HttpReply.error(404, "No such model")])
    with pytest.raises(ModelError, match=r"404 for gpt-tpyo: No such model\. Check the model's name, and base_url"):
        Direct(model=vendor.model("gpt-tpyo")).run("Hello")


def test_an_unreachable_server_names_its_address_and_variable(monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{deaf.getsockname()[1]}/v1"
        monkeypatch.setenv("OPENAI_BASE_URL", address)
        with pytest.raises(ModelError, match=f"^Cannot reach {address}: [^\n]* Check OPENAI_BASE_URL"):
            Direct(model=ChatModel("m", backoff=0)).run("Hello")


def test_a_silent_server_times_out():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        model = ChatModel("m", base_url=f"http://127.0.0.1:{silent.getsockname()[1]}", timeout=0.2, retries=0)
        with pytest.raises(ModelError, match=r"timeout=0\.2|Cannot reach"):
            Direct(model=model).run("Hello")


def test_a_redirect_never_carries_the_key_elsewhere(serve):
    elsewhere = serve("chat", ["Got it"])
    vendor = serve("chat", [HttpReply("", 307, {"location": f"{elsewhere.origin}/v1/chat/completions"})])
    with pytest.raises(ModelError, match="Redirects are not followed"):
        Direct(model=vendor.model()).run("Hello")
    assert elsewhere.received == []


@pytest.mark.parametrize("place", ["api_key", "header", "password", "query"])
async def test_a_key_that_the_server_echoes_reaches_no_error_event_log_or_journal(serve, api, caplog, place):
    echoes = [HttpReply.error(500, f"Bad {KEY}"), HttpReply(f"<p>{KEY}"), HttpReply({"error": KEY})]
    vendor = serve(api, [*echoes, HttpReply({"error": {"message": KEY}}, 403, {"x-request-id": KEY})])
    settings = {
        "api_key": {"api_key": KEY},
        "header": {"headers": {"Proxy-Key": f"Bearer {KEY}"}},
        "password": {"base_url": vendor.origin.replace("//", f"//me:{KEY}@")},
        "query": {"base_url": f"{vendor.origin}?key={KEY}"},
    }
    agent, store, seen = Direct(model=vendor.model(**{"api_key": None, **settings[place]})), MemoryStore(), []
    with pytest.raises(ModelError, match=r"403.*\[hidden\]") as caught:
        async for event in agent.stream("Hello", store=store, run_id="run"):
            seen.append(event)
    assert len(warnings_of(seen)) == 3
    everything = [traceback.format_exception(caught.value), seen, await store.read("run"), caplog.text, agent]
    assert KEY not in repr([*everything, caught.value.result])


@pytest.mark.parametrize(
    "settings",
    [{"api_key": f"{KEY}\n{KEY}"}, {"api_key": KEY.encode()}, {"headers": {"a": f"{KEY}\r\nb: c"}}, {"base_url": KEY}],
)
def test_a_malformed_setting_is_refused_without_being_shown(serve, settings):
    with pytest.raises(ConfigError) as caught:
        Direct(model=serve("chat", []).model(**settings)).run("Hello")
    assert KEY not in str(caught.value)


def test_a_key_given_in_place_of_its_variables_name_is_not_shown(serve):
    with pytest.raises(ConfigError, match="api_key_env") as caught:
        Direct(model=serve("chat", []).model(api_key=None, api_key_env=KEY)).run("Hello")
    assert KEY not in str(caught.value)


def test_a_servers_words_cannot_drive_the_terminal(serve):
    with pytest.raises(ModelError) as caught:
        Direct(model=serve("chat", [HttpReply.error(400, "a\x1b[2J\r\nb" + "c" * 10**6)]).model()).run("Hello")
    assert str(caught.value).isprintable()
    assert len(str(caught.value)) < 600


@pytest.mark.parametrize(
    ("settings", "told"),
    [
        ({"max_tokens": 0}, "max_tokens must be a whole number"),
        ({"temperature": "hot"}, "temperature must be a number"),
        ({"price": 3}, "price must be a Price"),
        ({"provider": "opnai"}, "Unknown provider"),
        ({"base_url": "localhost:8000"}, "base_url must be an http"),
        ({"extra": {"max_tokens": 5}}, "Set the model's max_tokens"),
        ({"extra": {"model": "other"}}, "extra cannot set 'model'"),
        ({"extra": {"a": object()}}, "extra must be plain JSON"),
    ],
)
def test_a_wrong_setting_says_what_to_do(api, settings, told):
    with pytest.raises(ConfigError, match=told):
        MODELS[api]("m", **settings)


def look() -> str:
    """Look around."""
    return "A harbour"


def test_a_fallback_takes_over_mid_run_and_serves_the_rest_of_it(serve, run):
    spare = serve("gemini", [Say(calls=[("two", "look", {"again": 1})]), "A harbour", "Unused"])
    main = serve("anthropic", [Say(calls=[("one", "look", {})], thinks=True), *[HttpReply.error(529)] * 3, "Back"])
    agent = ReAct([look], model=main.model("main", retries=2, fallback=spare.model("spare")))
    result = run(agent, "Where am I?")
    assert (result.text, len(main.bodies)) == ("A harbour", 4)
    assert {name: usage.model_calls for name, usage in result.usage.by_model.items()} == {"main": 1, "spare": 2}
    assert SIGNATURE not in repr(spare.bodies)
    assert run(agent, "And now?").text == "Back"


def test_the_user_is_told_of_each_takeover_and_the_last_error_is_raised(serve):
    vendor = serve("chat", lambda body: HttpReply.error(503, f"{body['model']} is busy"))
    model = vendor.model("a", retries=0, fallback=vendor.model("b", retries=0, fallback=vendor.model("c", retries=0)))
    seen = []
    with pytest.raises(ModelError, match="c is busy"):
        seen.extend(Direct(model=model).stream("Hello"))
    assert [text.partition(".")[0] for text in warnings_of(seen)] == [
        "a is down, so b takes over",
        "b is down, so c takes over",
    ]


def test_a_fallback_may_be_a_name(serve, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", serve("chat", ["Spare"]).origin)
    main = serve("anthropic", [HttpReply.error(402)])
    assert Direct(model=main.model(fallback="openai:spare")).run("Hello").text == "Spare"


def test_a_faulty_request_is_not_passed_to_the_fallback(serve):
    with ScriptedModel([]) as spare, pytest.raises(ModelError, match="400"):
        Direct(model=serve("chat", [HttpReply.error(400)]).model(fallback=spare)).run("Hello")


def test_a_fallback_without_native_tools_is_not_sent_any(serve):
    spare, seen = ScriptedModel([call("look")], native_tools=False), []
    agent = ReAct([look], model=serve("chat", [HttpReply.error(503)]).model(retries=0, fallback=spare))
    with pytest.raises(ModelError, match="503"):
        seen.extend(agent.stream("Hello"))
    assert "native_tools=False" in warnings_of(seen)[0]
    assert spare.requests == []
