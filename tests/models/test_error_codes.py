"""What each of the vendors' errors leads to. The tables cover the SDKs' enums."""

from dataclasses import dataclass
from typing import get_args

import pytest
from anthropic.types.shared import ErrorType
from openai.types.responses import ResponseError

from patternry import Agent, Direct, FanOut, Limits, MemoryStore, ModelError, ReAct, areplay
from patternry.testing import HttpReply, ScriptedModel, call
from tests.models.vendors import Say


def course(serve, api, fault):
    spare = ScriptedModel(lambda _: "fallback")
    try:
        return Direct(model=serve(api, [fault, "retry"]).model(fallback=spare)).run("Hello").text
    except ModelError as error:
        return "stop" if error.fatal else "error"


OPENAI = {
    "retry": "server_error rate_limit_exceeded vector_store_timeout",
    "stop": "bio_policy misalignment_policy_violation",
    "error": "invalid_prompt data_residency_mismatch invalid_image invalid_image_format invalid_base64_image "
    "invalid_image_url image_too_large image_too_small image_parse_error image_content_policy_violation "
    "invalid_image_mode image_file_too_large unsupported_image_media_type empty_image_file failed_to_download_image "
    "image_file_not_found",
}
ANTHROPIC = {
    "retry": "rate_limit_error timeout_error api_error overloaded_error conflict_error "
    "memory_precondition_failed_error memory_path_conflict_error",
    "fallback": "authentication_error billing_error permission_error not_found_error",
    "error": "invalid_request_error",
}


@pytest.mark.parametrize("code", get_args(ResponseError.model_fields["code"].annotation))
def test_every_code_of_a_failed_response(serve, code):
    failed = {"status": "failed", "output": [], "error": {"code": code, "message": "No"}}
    fault = HttpReply.events([{"type": "response.failed", "response": failed}])
    assert code in OPENAI[course(serve, "responses", fault)].split()


@pytest.mark.parametrize("kind", get_args(ErrorType))
def test_every_error_in_an_anthropic_stream(serve, kind):
    fault = HttpReply.events([{"type": "error", "error": {"type": kind, "message": "No"}}])
    assert kind in ANTHROPIC[course(serve, "anthropic", fault)].split()


@pytest.mark.parametrize(
    ("api", "fields"),
    [
        ("anthropic", {"message": "Your credit balance is too low to access the Anthropic API."}),
        ("anthropic", {"message": "You have reached your specified API usage limits."}),
        ("gemini", {"message": "API key not valid.", "details": [{"reason": "API_KEY_INVALID"}]}),
        ("gemini", {"message": "User location is not supported.", "status": "FAILED_PRECONDITION"}),
        ("chat", {"message": "No", "code": "billing_hard_limit_reached"}),
    ],
)
def test_a_400_that_is_the_accounts_fault_goes_to_the_fallback(serve, api, fields):
    assert course(serve, api, HttpReply({"error": fields}, 400)) == "fallback"


STOP = HttpReply.error(403, "Blocked", code="misalignment_policy_violation")


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_a_policy_stop_is_final_however_it_comes(serve, api):
    in_stream = HttpReply.events([{"type": "error", "code": "misalignment_policy_violation", "message": "Blocked"}])
    urged = HttpReply({"error": {"message": "Blocked", "code": "cyber_policy"}}, 400, {"x-should-retry": "true"})
    assert [course(serve, api, fault) for fault in (STOP, in_stream, urged)] == ["stop"] * 3


@dataclass(frozen=True)
class Forgiving(Agent):
    child: Agent

    async def solve(self, task, ctx):
        await ctx.gather(ctx.run(self.child, task), ctx.ask(task), return_exceptions=True)
        return "Carried on"


def delegate(request):
    return call("risky", task="Go") if request.tools and len(request.messages) < 3 else "Carried on"


NESTS = {
    "alone": lambda child, _: child,
    "gather": lambda child, model: Forgiving(child, model=model),
    "fan-out": lambda child, model: FanOut([child, Direct(name="safe")], model=model),
    "a tool": lambda child, model: ReAct([child.as_tool()], model=model),
}


@pytest.mark.parametrize("nest", NESTS.values(), ids=NESTS)
async def test_a_policy_stop_ends_the_whole_run_and_its_replay(serve, nest):
    vendor, store = serve("responses", [STOP]), MemoryStore()
    with pytest.raises(ModelError, match="safety policy") as caught:
        await nest(Direct(name="risky", model=vendor.model()), ScriptedModel(delegate)).arun("Go", store=store)
    result, silent = caught.value.result, ScriptedModel([])
    again = await areplay(nest(Direct(name="risky", model=silent), silent), result.run_id, store=store)
    assert (result.status, again.status, again.reason, len(vendor.bodies)) == ("failed", "failed", result.reason, 1)


def test_a_policy_stop_in_a_closing_answer_is_not_passed_over(serve):
    vendor = serve("responses", [Say(calls=[("c1", "calculator", {"expression": "1"})]), STOP])
    with pytest.raises(ModelError, match="safety policy"):
        ReAct(["calculator"], model=vendor.model()).run("Go", limits=Limits(model_calls=2))


def test_an_output_cap_that_is_over_the_rate_limit_is_lowered(serve):
    refusal = HttpReply.error(429, "Request too large for m on tokens per min (TPM): Limit 30000, Requested 64010.")
    vendor = serve("chat", lambda body: refusal if body["max_tokens"] > 30_000 else "Hi")
    assert (Direct(model=vendor.model(max_tokens=64_000)).run("Hello").text, len(vendor.bodies)) == ("Hi", 2)
