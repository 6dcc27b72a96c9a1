import asyncio
import subprocess
import sys
from dataclasses import dataclass
from typing import Literal, TypedDict

import msgspec
import pydantic
import pytest

import patternry
from patternry import Agent, ConfigError, Direct, Escalation, Limits, ModelError, ReAct, Task, Vote
from patternry.testing import ScriptedModel, ScriptError, call

PNG = b"\x89PNG\r\n\x1a\n"


def pattern(solve, **fields):
    """An agent whose `solve` is this function."""
    return type("Custom", (Agent,), {"solve": lambda self, task, ctx: solve(task, ctx)})(**fields)


def echo():
    return ScriptedModel(lambda request: request.messages[-1].text)


@dataclass
class CityData:
    name: str
    people: int


class CityDict(TypedDict):
    name: str
    people: int


class CityStruct(msgspec.Struct):
    name: str
    people: int


class CityModel(pydantic.BaseModel):
    name: str
    people: int


@pytest.mark.parametrize("kind", [CityData, CityDict, CityStruct, CityModel])
@pytest.mark.parametrize(
    "reply",
    [
        '{"name": "Oslo", "people": 7}',
        'Sure [1]:\n```json\n{"name": "Oslo", "people": "7"}\n```\nAnything else?',
        "<think>{\"name\": \"Bergen\", \"people\": 1}</think>{'name': 'Oslo', 'people': 7,}",
        "**NAME:** Oslo\n- People: 7",
    ],
)
def test_typed_output_is_read_leniently(kind, reply):
    assert Direct(model=ScriptedModel([reply]), output=kind).run("Which?").output == kind(name="Oslo", people=7)


@pytest.mark.parametrize(
    ("kind", "reply", "value"),
    [
        (int, "42.", 42),
        (bool, "True", True),
        (list[str], "1. a\n2. b", ["a", "b"]),
        (Literal["yes", "no"], "**Yes**", "yes"),
        (list[int], '{"value": [1]}', [1]),
    ],
)
def test_output_need_not_be_an_object(kind, reply, value):
    assert Direct(model=ScriptedModel([reply]), output=kind).run("Which?").output == value


def test_wrong_output_is_asked_for_again_with_the_error():
    with ScriptedModel([{"name": "Oslo", "people": "many"}, {"name": "Oslo", "people": 7}]) as model:
        assert Direct(model=model, output=CityData).run("Which?").output == CityData("Oslo", 7)
    assert "$.people" in model.requests[1].messages[-1].text


def test_output_that_stays_wrong_is_a_failure_and_not_an_answer():
    with ScriptedModel(['{"name": "Oslo", "people": 7'] * 3) as model:
        result = Direct(model=model, output=CityData).run("Which?")
    assert (result.status, result.output, result.text) == ("failed", None, "")


def test_a_schema_is_never_sent_together_with_tools():
    with ScriptedModel([call("look"), "Oslo has 7.", {"name": "Oslo", "people": 7}]) as model:
        result = ReAct({"look": lambda: 7}, model=model, output=CityData).run("Which?")
    assert result.output == CityData("Oslo", 7)
    assert [(bool(r.tools), bool(r.schema)) for r in model.requests] == [(True, False), (True, False), (False, True)]


def test_history_and_images_reach_the_model_even_in_a_pattern_that_ignores_them():
    async def solve(task, ctx):
        return (await ctx.ask(f"Think about: {task.text}")).text

    model = ScriptedModel(["A cat."])
    history = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    result = pattern(solve, model=model, instructions="Be brief.").run(Task("What is it?", [PNG], history))
    sent = model.requests[0].messages
    assert [message.text for message in sent] == ["Be brief.", "Hi", "Hello", "Think about: What is it?"]
    assert sent[-1].images[0].url.startswith("data:image/png;base64,")
    assert [message.text for message in result.messages] == ["Hi", "Hello", "What is it?", "A cat."]


def test_braces_in_users_text_stay_text():
    with ScriptedModel([call("look"), call("look"), "ok"]) as model:
        prompts = {"repeated": '{result} {"json": 1} {{result}}'}
        ReAct({"look": lambda: "{result} {0} {"}, model=model, prompts=prompts, instructions="{x}").run("{task} {")
    texts = [message.text for message in model.requests[-1].messages]
    assert texts[:2] == ["{x}", "{task} {"]
    assert texts[-1] == '{result} {0} { {"json": 1} {result}'


@pytest.mark.parametrize(
    ("make", "told"),
    [
        (lambda: ReAct(prompts={"closng": "x"}), "Did you mean 'closing'"),
        (lambda: ReAct(prompts={"repeated": "{reslt}"}), "Did you mean 'result'"),
        (lambda: ReAct(models={"critic": "local"}), "Unknown role 'critic'"),
        (lambda: ReAct(max_steps=0), "max_steps"),
        (lambda: ReAct(protocol="jsno"), "Did you mean 'json'"),
        (lambda: ReAct(protocol=None), "Unknown protocol None"),
        (lambda: Direct(model=3), "A model is"),
        (lambda: Direct(limits={"usd": 1}), "Limits"),
        (lambda: Limits(usd=float("nan")), "usd"),
        (lambda: Limits(per_tool={"search": None}), "per_tool"),
        (lambda: Limits(per_tool={len: 3}), "tools. names"),
        (lambda: Direct(model="opnai:x").run("Hi"), "Did you mean 'openai'"),
        (lambda: Direct(model=echo()).run("  "), "empty"),
        (lambda: Direct(model=echo()).run(None), "A task is text"),
        (lambda: Direct(model=echo()).run("Hi", limit=Limits()), "Did you mean 'limits'"),
        (lambda: Direct(model=echo()).run("Hi", workspace=True), "path of a folder"),
        (lambda: Task("Hi", images=["missing.png"]), "missing.png"),
        (lambda: Task("Hi", images=[b"text"]), "PNG"),
        (lambda: Task("Hi", history=[{"role": "human", "content": "x"}]), "Unknown role"),
    ],
)
def test_a_wrong_configuration_says_what_to_do(make, told):
    with pytest.raises(ConfigError, match=told):
        make()


def test_a_provider_that_keeps_failing_raises_with_the_work_so_far():
    model = ScriptedModel([call("look"), *[ModelError("Overloaded.", retryable=True)] * 5])
    with pytest.raises(ModelError) as failure:
        ReAct({"look": lambda: 7}, model=model).run("Go")
    result = failure.value.result
    assert (result.status, result.usage.tool_calls, result.state["steps"][0]["observation"]) == ("failed", 1, "7")
    assert "Overloaded" not in result.text


async def test_the_blocking_call_works_inside_a_running_loop():
    assert Direct(model=echo()).run("Hi").text == "Hi"


async def test_one_agent_serves_many_runs_at_once():
    async def respond(request):
        await asyncio.sleep(0)
        return request.messages[-1].text

    agent = Direct(model=ScriptedModel(respond))
    results = await asyncio.gather(*(agent.arun(str(n)) for n in range(300)))
    assert [result.text for result in results] == [str(n) for n in range(300)]


def test_racing_context_calls_with_bare_asyncio_is_refused():
    async def solve(task, ctx):
        await asyncio.gather(ctx.ask("a"), ctx.ask("b"))

    with pytest.raises(ConfigError, match=r"ctx\.gather"):
        pattern(solve, model=echo()).run("Go")


def test_a_child_inherits_the_model_but_not_the_instructions():
    async def solve(task, ctx):
        return (await ctx.run(Direct(), task)).text

    model = echo()
    assert pattern(solve, model=model, instructions="Parent only.").run("Hi").text == "Hi"
    assert model.prompts == ["Hi"]


def test_a_childs_need_for_a_person_is_its_parents_unless_handled():
    async def stuck(task, ctx):
        ctx.stop("needs_human", "Too hard.", "Please call us.")

    async def careless(task, ctx):
        await ctx.run(pattern(stuck), task)
        return "fine"

    async def careful(task, ctx):
        try:
            return await careless(task, ctx)
        except Escalation as escalation:
            return f"handled: {escalation.child.reason}"

    result = pattern(careless).run("Go")
    assert (result.status, result.reason, result.text) == ("needs_human", "Too hard.", "Please call us.")
    assert pattern(careful).run("Go").text == "handled: Too hard."


def answer_in(events):
    pieces = []
    for event in events:
        if event.kind == "text":
            pieces.append(event)
        elif event.kind == "retract":
            pieces = [piece for piece in pieces if piece.step != event.step]
    return [piece.text for piece in pieces]


def test_a_stream_has_nested_steps_and_keeps_their_text_out_of_the_answer():
    helper = Direct(name="helper", model=ScriptedModel(["inner words"]))
    agent = ReAct([helper], model=ScriptedModel([call("helper", task="Help"), "The whole answer"]))
    events = list(agent.stream("Go"))
    assert answer_in(events) == ["The ", "whole ", "answer"]
    assert [(e.kind, e.step) for e in events if e.agent == "helper" and e.kind != "aside"] == [
        ("agent_start", "2.1"),
        ("model_start", "2.1.1"),
        ("model_end", "2.1.1"),
        ("agent_end", "2.1"),
    ]
    assert events[-1].result.text == "The whole answer"


def test_an_unusable_reply_is_retracted_from_the_stream():
    events = list(Direct(model=ScriptedModel(["no idea", "7"]), output=int).stream("How many?"))
    assert answer_in(events) == ["7"]


def hanging_agent(ended):
    async def hang():
        try:
            await asyncio.Event().wait()
        finally:
            ended.append(True)

    return ReAct([hang], model=ScriptedModel([[call("hang"), call("hang")]]))


def test_closing_a_stream_cancels_the_run():
    ended = []
    with hanging_agent(ended).stream("Go") as stream:
        starts = (event for event in stream if event.kind == "tool_start")
        next(starts), next(starts)
    assert ended == [True, True]


async def test_closing_an_async_stream_leaves_no_task():
    ended, before, started = [], asyncio.all_tasks(), 0
    async with hanging_agent(ended).stream("Go") as stream:
        async for event in stream:
            started += event.kind == "tool_start"
            if started == 2:
                break
    assert (ended, asyncio.all_tasks()) == ([True, True], before)


@pytest.mark.parametrize("ending", [ConfigError, asyncio.CancelledError])
async def test_no_tool_outlives_a_fatal_failure_of_another_or_a_cancelled_run(ending):
    ended, before, both_hang = [], asyncio.all_tasks(), asyncio.Barrier(3)

    async def hang():
        try:
            await both_hang.wait()
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0)  # cleaning up may itself take a turn
            ended.append(True)

    async def end():
        await both_hang.wait()
        if ending is ConfigError:
            raise ConfigError("No licence.")
        run.cancel()

    agent = ReAct([hang, end], model=ScriptedModel([[call("hang"), call("end"), call("hang")]]))
    run = asyncio.ensure_future(agent.arun("Go"))
    with pytest.raises(ending):
        await run
    assert (ended, asyncio.all_tasks()) == ([True, True], before)


def test_the_scripted_model_is_strict():
    with pytest.raises(ScriptError, match="no reply for request 1"):
        Direct(model=ScriptedModel([])).run("Hi")
    with pytest.raises(ScriptError, match="never asked for"), ScriptedModel(["a", "b"]) as model:
        Direct(model=model).run("Hi")


def test_every_public_name_resolves():
    assert [name for name in patternry.__all__ if getattr(patternry, name).__name__ != name] == []


def test_a_plain_run_imports_nothing_heavy_and_writes_nothing(tmp_path):
    script = """
import sys
from patternry import ReAct
from patternry.testing import ScriptedModel
ReAct(model=ScriptedModel(["Hi"])).run("Hi")
print(sorted({"pydantic", "rich", "numpy", "sqlite3", "opentelemetry", "mcp", "genai_prices"} & sys.modules.keys()))
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert (done.stdout.strip(), list(tmp_path.iterdir())) == ("[]", [])


def test_a_flag_takes_only_true_or_false():
    with pytest.raises(ConfigError, match="early_stop is True or False, not 'no'"):
        Vote(early_stop="no")
