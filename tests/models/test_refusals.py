"""A parameter that a model refuses is dropped once, with a warning, and remembered."""

import pytest

from patternry import Direct, Limits, ModelError, ReAct
from patternry.testing import HttpReply
from tests.models.vendors import warnings_of


def refusing(name, error):
    return lambda body: error if name in body | body.get("generationConfig", {}) else "Fine"


def unsupported(param, code="unsupported_parameter"):
    return HttpReply.error(400, f"Unsupported parameter: '{param}'.", param=param, code=code)


@pytest.mark.parametrize(
    ("api", "name", "settings", "error"),
    [
        ("chat", "stop", {"extra": {"stop": ["Observation:"]}}, unsupported("stop")),
        ("chat", "temperature", {"temperature": 0.2}, unsupported("temperature", "unsupported_value")),
        (
            "chat",
            "seed",
            {"extra": {"seed": 1}},
            HttpReply({"detail": [{"type": "extra_forbidden", "loc": ["seed"]}]}, 422),
        ),
        ("responses", "temperature", {"temperature": 0.2}, unsupported("temperature")),
        ("anthropic", "temperature", {"temperature": 1}, HttpReply.error(400, "`temperature` is deprecated.")),
        (
            "anthropic",
            "tool_choice",
            {"extra": {"tool_choice": {"type": "any"}}},
            HttpReply.error(400, "tool_choice: type 'any' is not supported for this model."),
        ),
        (
            "gemini",
            "thinkingConfig",
            {"extra": {"generationConfig": {"thinkingConfig": {"thinkingBudget": 9}}}},
            HttpReply.error(400, "Thinking is not supported by this model."),
        ),
    ],
)
def test_it_is_dropped_once_with_a_warning_and_remembered(serve, api, name, settings, error):
    vendor = serve(api, refusing(name, error))
    first, second = (list(Direct(model=vendor.model(retries=0, **settings)).stream("Hello")) for _ in range(2))
    assert first[-1].result.text == second[-1].result.text == "Fine"
    assert ([name in text for text in warnings_of(first)], warnings_of(second)) == ([True], [])
    assert len(vendor.bodies) == 3


def test_it_is_remembered_for_that_model_only(serve):
    vendor = serve("chat", [unsupported("temperature"), "Fine", "Fine"])
    for name in ("strict", "lenient"):
        Direct(model=vendor.model(name, temperature=0.2)).run("Hello")
    assert ["temperature" in body for body in vendor.bodies] == [True, False, True]


def test_several_are_dropped_in_turn(serve):
    vendor = serve("chat", [unsupported("top_p"), unsupported("temperature"), "Fine"])
    assert Direct(model=vendor.model(temperature=0.2, extra={"top_p": 0.5, "seed": 1})).run("Hello").text == "Fine"
    assert set(vendor.bodies[-1]) == {"model", "messages", "seed"}


def test_what_we_added_ourselves_goes_without_a_warning(serve):
    vendor = serve("chat", refusing("stream_options", HttpReply.error(400, "Unknown field: stream_options")))
    assert warnings_of(Direct(model=vendor.model()).stream("Hello")) == []
    assert len(vendor.bodies) == 2


def test_the_output_cap_is_renamed_and_never_dropped(serve):
    vendor = serve("chat", refusing("max_tokens", unsupported("max_tokens")))
    for _ in range(2):
        Direct(model=vendor.model(max_tokens=99)).run("Hello")
    assert [body.get("max_completion_tokens") for body in vendor.bodies] == [None, 99, 99]
    vendor = serve("responses", refusing("max_output_tokens", unsupported("max_output_tokens")))
    with pytest.raises(ModelError, match="max_output_tokens"):
        Direct(model=vendor.model()).run("Hello", limits=Limits(tokens=1000))


def test_a_cap_above_the_models_own_comes_down_to_it(serve):
    error = HttpReply.error(400, "max_tokens: 16000 > 8192, which is the maximum for claude-3-5-haiku-20241022")
    vendor = serve("anthropic", lambda body: error if body["max_tokens"] > 8192 else "Fine")
    for _ in range(2):
        Direct(model=vendor.model()).run("Hello")
    assert [body["max_tokens"] for body in vendor.bodies] == [16000, 8192, 8192]


def test_without_constrained_decoding_typed_output_still_works(serve):
    error = HttpReply.error(400, "This response_format type is unavailable now")
    vendor = serve("chat", lambda body: error if "response_format" in body else "[1, 2]")
    assert Direct(model=vendor.model(), output=list[int]).run("Count").output == [1, 2]


def test_an_error_that_only_mentions_a_parameter_drops_nothing(serve):
    vendor = serve("chat", [HttpReply.error(400, "temperature must be at most 2", param="temperature")])
    with pytest.raises(ModelError, match="at most 2"):
        Direct(model=vendor.model(temperature=3)).run("Hello")
    assert len(vendor.bodies) == 1


@pytest.mark.parametrize(
    ("error", "advice"),
    [
        (HttpReply.error(400, "Function tools are not supported here.", param="reasoning_effort"), "openai-responses:"),
        (HttpReply.error(400, "gemma does not support tools"), "native_tools=False"),
    ],
)
def test_tools_are_never_dropped_and_the_error_says_what_works(serve, error, advice):
    with pytest.raises(ModelError, match=advice):
        ReAct(["calculator"], model=serve("chat", [error]).model()).run("Hello")
