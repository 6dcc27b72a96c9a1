import asyncio
import json
from typing import get_args, get_type_hints

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes
from opentelemetry.semconv.attributes import server_attributes

from patternry import Direct, Limits, Message, Model, ModelError, ReAct, Reply, Usage, replay, tool
from patternry.testing import FakeProvider, ScriptedModel, call
from tests.durable.helpers import python

CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


@pytest.fixture
def spans(monkeypatch, caplog):
    """Gives the spans that have ended since it was last called."""
    exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)  # the public setter works once a process
    monkeypatch.delenv(CAPTURE, raising=False)

    def take():
        ended = exporter.get_finished_spans()
        exporter.clear()
        return ended

    yield take
    assert [record for record in caplog.get_records("call") if record.name.startswith("opentelemetry")] == []


def paths(spans):
    by_id = {span.context.span_id: span for span in spans}

    def path(span):
        return f"{path(by_id[span.parent.span_id])} > {span.name}" if span.parent else span.name

    return sorted(map(path, spans))


def look_up(part: str) -> str:
    with trace.get_tracer("shop").start_as_current_span(f"SELECT {len(part)}"):
        return f"secret stock of {part}"


def test_spans_nest_as_the_steps_do_between_the_applications_own(spans):
    helper = Direct(name="helper", model=ScriptedModel(["Yes."], name="small"))
    model = ScriptedModel([[call("look_up", part="chain"), call("helper", task="Fits?")], "Done."], name="large")
    with trace.get_tracer("shop").start_as_current_span("request") as request:
        asyncio.run(_current_span_survives(ReAct([look_up, helper], name="desk", model=model), request))
    top = "request > invoke_agent desk"
    assert paths(spans()) == [
        "request",
        top,
        f"{top} > chat large",
        f"{top} > chat large",
        f"{top} > execute_tool helper",
        f"{top} > execute_tool helper > invoke_agent helper",
        f"{top} > execute_tool helper > invoke_agent helper > chat small",
        f"{top} > execute_tool look_up",
        f"{top} > execute_tool look_up > SELECT 5",
    ]


async def _current_span_survives(agent, span):
    await agent.arun("Go")
    assert trace.get_current_span() is span


@pytest.mark.parametrize("captured", [False, True])
def test_attributes_follow_the_conventions_and_hold_content_only_on_request(spans, monkeypatch, captured):
    monkeypatch.setenv(CAPTURE, str(captured))
    with FakeProvider([call("look_up", part="secret"), "A secret answer."]) as provider:
        result = ReAct([look_up], model=provider.model("fake")).run("A secret task")
    first, _, used, last, agent = ended = spans()
    known = {value for name, value in vars(gen_ai_attributes).items() if name.startswith("GEN_AI_")}
    known |= {server_attributes.SERVER_ADDRESS, server_attributes.SERVER_PORT}
    assert {name for span in ended for name in span.attributes if not name.startswith("patternry.")} <= known
    assert (first.kind, used.kind, agent.kind) == (trace.SpanKind.CLIENT, *[trace.SpanKind.INTERNAL] * 2)
    assert (first.attributes["gen_ai.provider.name"], first.attributes["gen_ai.request.model"]) == ("openai", "fake")
    assert last.attributes["gen_ai.response.finish_reasons"] == ("stop",)
    assert sum(span.attributes.get("gen_ai.usage.input_tokens", 0) for span in ended) == provider.usage.input_tokens
    assert (agent.attributes["patternry.run.id"], agent.attributes["patternry.status"]) == (result.run_id, "done")
    assert any("secret" in span.to_json() for span in ended) == captured
    if captured:
        response = {"type": "tool_call_response", "id": used.attributes["gen_ai.tool.call.id"]}
        response["response"] = used.attributes["gen_ai.tool.call.result"]
        assert json.loads(last.attributes["gen_ai.input.messages"])[-1] == {"role": "tool", "parts": [response]}
        assert json.loads(last.attributes["gen_ai.output.messages"])[0]["parts"][0]["content"] == result.text


def test_failures_are_marked(spans):
    with pytest.raises(ModelError):
        ReAct([look_up], model=ScriptedModel([call("look_up"), ModelError("down")])).run("Go")
    failed = [(span.attributes.get("error.type"), span.status.is_ok) for span in spans()]
    assert failed == [(None, True), ("tool_error", False), ("ModelError", False), ("ModelError", False)]


def test_a_call_that_the_provider_refuses_has_its_status_and_its_server(spans):
    with FakeProvider([ModelError("No such key.", status=401)]) as provider, pytest.raises(ModelError):
        Direct(model=provider.model("fake")).run("Go")
    asked, agent = (span.attributes for span in spans())
    assert (asked["error.type"], agent["error.type"], asked["gen_ai.response.finish_reasons"]) == (
        "401",
        "401",
        ("error",),
    )
    assert f"//{asked['server.address']}:{asked['server.port']}" in provider.url


@pytest.mark.parametrize(
    "finish", [name for name in get_args(get_type_hints(Reply)["finish"]) if name != "paused"]
)  # that ends no call
def test_each_finish_has_the_conventions_name(spans, finish):
    message = Message(role="assistant", text="Hm.", calls=(call("look_up", part="chain"),))
    ReAct([look_up], model=ScriptedModel([Reply(message=message, finish=finish), "Done."])).run("Go")
    expected = {"stop": "tool_call", "length": "length", "refusal": "content_filter"}[finish]
    assert spans()[0].attributes["gen_ai.response.finish_reasons"] == (expected,)


def test_the_model_that_answered_and_its_cache_writes(spans):
    usage = Usage(input_tokens=9, cache_write_tokens=5)
    reply = Reply(message=Message(role="assistant", text="Hi."), usage=usage, model="large-2026-05")

    class Large(Model):
        name = "large"

        async def complete(self, request, on_text=None):
            return reply

    Direct(model=Large()).run("Go")
    asked = spans()[0].attributes
    assert (asked["gen_ai.request.model"], asked["gen_ai.response.model"]) == ("large", "large-2026-05")
    assert asked["gen_ai.usage.cache_write.input_tokens"] == 5 and "server.address" not in asked


def test_a_limit_is_no_failure(spans):
    assert Direct(model=ScriptedModel([])).run("Go", limits=Limits(model_calls=0)).status == "limit"
    assert [(span.status.is_ok, span.attributes["patternry.status"]) for span in spans()] == [(True, "limit")] * 2


def test_a_resume_traces_only_what_is_new_and_a_replay_nothing(spans, store):
    helper = Direct(name="helper", model=ScriptedModel(["Yes."]))
    model = ScriptedModel([[call("helper", task="Fits?"), call("look_up", part="chain")], "Done."])
    agent = ReAct([tool(look_up, approval=True), helper], model=model)
    [request] = agent.run("Go", store=store, run_id="run").pending
    assert [event.attributes["patternry.request.id"] for event in spans()[-1].events] == [request.id]
    agent.resume("run", store=store, decisions={request.id: True})
    assert [span.name for span in spans()] == [
        "SELECT 5",
        "execute_tool look_up",
        "chat scripted",
        "invoke_agent react",
    ]
    replay(agent, "run", store=store)
    agent.resume("run", store=store)
    assert spans() == ()


async def test_a_cancelled_run_ends_all_its_spans(spans):
    async def hang() -> str:
        running.cancel()
        await asyncio.Event().wait()

    running = asyncio.create_task(ReAct([hang], model=ScriptedModel([call("hang")])).arun("Go"))
    await asyncio.wait([running])
    assert [span.attributes.get("patternry.status") for span in spans()] == [None, "unfinished", "cancelled"]


def test_without_an_sdk_nothing_of_it_is_imported_and_no_event_is_made():
    code = """
import sys
from patternry.core.runtime import run
from tests.durable.helpers import counter
run.Event = None
print(counter(2).run("Count").text, [name for name in sys.modules if name.startswith(("opentel", "patternry.trac"))])
import opentelemetry.sdk.trace
print(counter(2).run("Count").text)
"""
    with python(code) as process:
        assert process.stdout.read() == "done 2 []\ndone 2\n"
