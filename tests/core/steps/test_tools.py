import asyncio
import threading
from dataclasses import dataclass
from enum import Enum
from functools import partial
from typing import Annotated, Literal, TypedDict

import msgspec
import pydantic
import pytest

from patternry import ConfigError, Direct, ReAct, Tool, ToolCall, ToolContext, ToolError, tool
from patternry.testing import ScriptedModel, call


def results_of(tools, *calls, **options):
    """What the model is told after making `calls` in one reply."""
    with ScriptedModel([list(calls), "Done."]) as model:
        assert ReAct(tools, model=model).run("Go", **options).text == "Done."
    return [message for message in model.requests[-1].messages if message.role == "tool"]


class Colour(Enum):
    RED = "red"


@dataclass
class Box:
    width: int


class Owner(pydantic.BaseModel):
    name: str
    age: int = pydantic.Field(ge=0)


class Tag(TypedDict):
    title: str


def test_the_schema_comes_from_annotations_and_the_docstring():
    def paint(
        colour: Literal["red", "blue"],
        coats: Annotated[int, msgspec.Meta(ge=1)] = 2,
        title: Annotated[str, "A name."] = "",
    ):
        """Paint the frame.

        Args:
            colour: Which paint.
        """

    made = tool(paint)
    assert (made.name, made.description) == ("paint", "Paint the frame.")
    assert made.parameters["required"] == ["colour"]
    properties = made.parameters["properties"]
    assert (set(properties["colour"]["enum"]), properties["colour"]["description"]) == ({"red", "blue"}, "Which paint.")
    assert properties["coats"] == {"type": "integer", "minimum": 1, "default": 2}
    assert properties["title"]["description"] == "A name."


def test_arguments_arrive_as_the_declared_types():
    def pack(box: Box, owner: Owner, tags: list[Tag], colour: Colour, count: int) -> str:
        return f"{box.width} {owner.name} {tags[0]['title']} {colour.name} {count + 1}"

    arguments = {"box": {"width": 3}, "owner": {"name": "A", "age": 1}, "tags": [{"title": "t"}], "colour": "red"}
    good, bad = results_of(
        [pack],
        call("pack", **arguments, count="4"),
        call("pack", **arguments | {"owner": {"name": "A", "age": -1}}, count=1),
    )
    assert good.text == "3 A t RED 5"
    assert bad.is_error and "age" in bad.text
    assert "$ref" not in str(tool(pack).parameters)


@pytest.mark.parametrize(
    ("mistake", "told"),
    [
        (call("serach", query="x"), "Did you mean 'search'?"),
        (call("search"), "query"),
        (call("search", query=["x"]), "Expected `str`"),
        (call("search", query="x", limt=1), "Did you mean 'limit'?"),
        (ToolCall(name="search", arguments={"query": "x"}, problem="It was cut off."), "It was cut off."),
    ],
)
def test_a_mistaken_call_goes_back_to_the_model_and_never_runs(mistake, told):
    ran = []

    def search(query: str, limit: int = 5):
        ran.append(query)

    [result] = results_of([search], mistake)
    assert result.is_error and told in result.text
    assert ran == []


def test_null_for_an_optional_argument_means_its_default():
    def search(query: str, limit: int = 5):
        return limit

    assert results_of([search], call("search", query="x", limit=None))[0].text == "5"


@pytest.mark.parametrize(
    ("error", "told"),
    [
        (KeyError("x"), "KeyError"),
        (ToolError("Try Oslo."), "Try Oslo."),
        (SystemExit(2), "SystemExit"),
        (StopIteration(), "StopIteration"),
        (TimeoutError("upstream"), "upstream"),
    ],
)
def test_a_failing_tool_goes_back_to_the_model(error, told):
    def fail():
        raise error

    [result] = results_of([fail], call("fail"))
    assert result.is_error and told in result.text


def test_a_stuck_tool_times_out():
    release = threading.Event()

    async def stuck_async():
        await asyncio.Event().wait()

    tools = [tool(lambda: release.wait(), name="stuck_sync", timeout=0.05), tool(stuck_async, timeout=0.05)]
    results = results_of(tools, call("stuck_sync"), call("stuck_async"))
    release.set()
    assert all("timed out after 0.05 seconds" in result.text for result in results)


def test_long_output_is_cut_and_the_model_is_told():
    [result] = results_of([tool(lambda: "a" * 900 + "z" * 100, name="dump", max_output=100)], call("dump"))
    start, cut, pointer, end = result.text.splitlines()
    assert (start, cut, end) == ("a" * 75, "[900 of 1000 characters cut here]", "z" * 25) and "read_result" in pointer


def test_the_sync_calls_of_one_reply_run_at_the_same_time():
    everyone = threading.Barrier(40, timeout=60)

    def meet(number: int):
        everyone.wait()
        return number

    results = results_of([meet], *(call("meet", number=n) for n in range(40)))
    assert [result.text for result in results] == [str(n) for n in range(40)]


def test_a_tool_context_is_given_but_never_shown(tmp_path):
    def who(context: ToolContext, n: int):
        return [context.deps, str(context.workspace), context.idempotency_key]

    first, second = results_of([who], call("who", n=1), call("who", n=1), deps="db", workspace=tmp_path)
    first, second = msgspec.json.decode(first.text), msgspec.json.decode(second.text)
    assert first[:2] == ["db", str(tmp_path)]
    assert first[2] != second[2]
    assert list(tool(who).parameters["properties"]) == ["n"]


def test_arguments_that_the_user_bound_are_out_of_the_models_reach():
    def read(name: str, folder: str):
        return f"{folder}/{name}"

    plain, sneaky = results_of(
        [partial(read, folder="safe")], call("read", name="a"), call("read", name="a", folder="x")
    )
    assert (plain.text, sneaky.is_error) == ("safe/a", True)


def test_a_tool_can_be_made_from_a_json_schema():
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    double = Tool(name="math.double", function=lambda n: n * 2, parameters=schema)
    good, bad = results_of([double], call("math.double", n=4), call("math.double", n="x"))
    assert (good.text, bad.is_error) == ("8", True)


@pytest.mark.parametrize(
    "value", ["caf\udce9", {"name": "caf\udce9"}, object(), {(1, 2): 3}, float("nan"), 10**40, b"\xff"]
)
def test_any_return_value_becomes_text(value):
    [result] = results_of([tool(lambda: value, name="odd")], call("odd"))
    assert result.text.encode() and not result.is_error


def test_an_agent_as_a_tool_sees_only_its_own_tools_and_shares_the_usage():
    def secret():
        return "s"

    inner = ScriptedModel(["inner answer"])
    outer = ScriptedModel([call("helper", task="Help"), "Done."])
    result = ReAct([secret, ReAct(name="helper", model=inner)], model=outer).run("Go")
    assert not inner.requests[0].tools
    assert outer.requests[1].messages[-1].text == "inner answer"
    assert {name: usage.model_calls for name, usage in result.usage.by_agent.items()} == {"react": 2, "helper": 1}


def test_wrong_tools_are_refused_when_the_agent_is_made():
    def opaque(lock: threading.Thread): ...

    for tools, told in [([42], "no tool"), ([opaque], "no JSON form"), ([Direct(), Direct()], "Two tools")]:
        with pytest.raises(ConfigError, match=told):
            ReAct(tools)


def test_each_tool_has_its_own_time_limit():
    async def hang() -> str:
        await asyncio.Event().wait()

    async def outlast() -> str:
        await asyncio.sleep(0.2)
        return "in time"

    tools = [tool(outlast, timeout=None), tool(hang, name="slow", timeout=0.1), tool(hang, name="quick", timeout=0.01)]
    model = ScriptedModel([[call("outlast"), call("slow"), call("quick")], "end"])
    ReAct(tools, model=model).run("Go")
    heard = [message.text for message in model.requests[1].messages[-3:]]
    first = [text.partition(" Its outcome")[0] for text in heard]
    assert first == ["in time", "slow timed out after 0.1 seconds.", "quick timed out after 0.01 seconds."]
