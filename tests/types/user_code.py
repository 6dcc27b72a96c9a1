"""What users write. It is checked and never run. Both checkers must reject the lines that are ignored, and no other."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Generic, Literal, TypeVar, assert_type

from patternry import (
    Agent,
    Cascade,
    Checked,
    Context,
    Direct,
    ReAct,
    Reflexion,
    Result,
    RunInfo,
    Task,
    Tool,
    ToolContext,
    Vote,
    afork,
    areplay,
    fork,
    replay,
    tool,
)

T = TypeVar("T")


@dataclass
class Invoice:
    total: int


@dataclass
class Receipt:
    paid: bool


@dataclass
class Deps:
    user: str


async def every_way_to_run(store: str) -> None:
    agent = ReAct(output=Invoice)
    assert_type(agent.run("task"), Result[Invoice])
    assert_type(agent.run("task").output, Invoice | None)
    assert_type((await agent.arun("task")).output, Invoice | None)
    assert_type(agent.resume("id").output, Invoice | None)
    assert_type((await agent.aresume("id")).output, Invoice | None)
    assert_type(agent.map(["task"])[0].output, Invoice | None)
    assert_type((await agent.amap(["task"]))[0].output, Invoice | None)
    assert_type(replay(agent, "id", store=store).output, Invoice | None)
    assert_type((await areplay(agent, "id", store=store)).output, Invoice | None)
    assert_type(fork(agent, "id", at="1", store=store).output, Invoice | None)
    assert_type((await afork(agent, "id", at="1", store=store)).output, Invoice | None)
    with agent.stream("task") as stream:
        assert stream.result and stream.result.follow_up
        assert_type(stream.result.output, Invoice | None)
        assert_type(stream.result.follow_up.output, Invoice | None)
    print(agent.run("task").output.total)  # type: ignore[union-attr]


def kinds_of_output(unknown: Any, some_class: type, maybe: type | None) -> None:
    assert_type(Direct(output=list[int]).run("task").output, list[int] | None)
    either = Direct(output=Invoice | Receipt).run("task").output
    assert either
    if isinstance(either, Receipt):
        assert_type(either, Receipt)
    print(either.paid)  # type: ignore[union-attr]
    Direct(output=Literal["yes", "no"])
    Direct(output=Annotated[int, "a count"])
    Direct(output=unknown)
    Direct(output=some_class)
    Direct(output=maybe)


def no_output(agent: Agent, result: Result) -> str:
    ReAct().run("task").output.upper()
    assert_type(ReAct().run("task").output, Any)
    ReAct(output=None).run("task").output.upper()
    Checked(ReAct()).run("task").output.upper()
    Vote(str.upper).run("task").output.upper()
    agent.run("task").output.upper()
    no_output(ReAct(output=Invoice), ReAct(output=Invoice).run("task"))
    no_output(replace(agent, output=Invoice, instructions="Be brief."), replace(result, output=1))
    text: str = Result(text="", output="", status="done").output
    return text


def inner_types() -> None:
    inner = ReAct(output=Invoice)
    assert_type(Checked(inner).run("task").output, Invoice | None)
    assert_type(Checked(ReAct(output=Invoice)).run("task").output, Invoice | None)
    typed: list[Agent[Invoice]] = [Checked(inner), Checked(ReAct(), output=Invoice)]
    typed.append(Direct(output=Receipt))  # type: ignore[arg-type]
    assert_type(Vote(inner).run("task").output, Invoice | None)
    assert_type(Vote([inner, Direct(output=Invoice)]).run("task").output, Invoice | None)
    assert_type(Reflexion(inner).run("task").output, Invoice | None)
    assert_type(Cascade([Direct(output=Invoice), inner]).run("task").output, Invoice | None)
    assert_type(Checked(Vote(inner)).run("task").output, Invoice | None)
    Cascade([inner, Direct(output=Receipt), Direct(), str.upper])
    Checked(inner, output=Receipt)


@tool
def add(a: int, b: int = 1) -> int:
    return a + b


@tool(approval=True)
async def greet(name: str, context: ToolContext[Deps]) -> str:
    assert_type(context.deps, Deps)
    return name


@tool
def whoami(context: ToolContext) -> str:
    return str(context.deps.anything)


async def tools_keep_their_signatures(context: ToolContext[Deps]) -> None:
    assert_type(add(1, b=2), int)
    assert_type(await greet("Ada", context), str)
    assert_type(tool(add, once=True)(1), int)
    assert_type(add.name, str)
    add("1")  # type: ignore[arg-type]
    await greet(1, context)  # type: ignore[arg-type]
    mixed = [add, greet, whoami]
    ReAct(tools=mixed)
    print([each.name for each in mixed])
    mixed[0](1)
    by_name = {"add": add, "greet": greet}
    ReAct(tools=by_name["add"])
    bare: list[Tool] = [add, greet, ReAct().as_tool(), Tool(name="echo", function=print)]
    bare[0]("anything", at="all")


def for_user(run: RunInfo) -> str:
    return f"You help {run.user}."


async def looked_up(run: RunInfo) -> str:
    return run.run_id


def instructions() -> None:
    ReAct(instructions=for_user)
    ReAct(instructions=looked_up)
    ReAct(instructions=lambda run: run.agent.upper())
    Bare(instructions=for_user)
    ReAct(instructions=1)  # type: ignore[arg-type]


@dataclass(frozen=True)
class Bare(Agent):
    worker: Agent | None = None

    async def solve(self, task: Task, ctx: Context) -> str:
        assert_type(self.instructions, str)
        result: Result = await ctx.run(self.worker or Direct(output=self.output), task)
        return str(result.output.anything)


@dataclass(frozen=True, kw_only=True)
class Redeclared(ReAct):
    instructions: str = "Be brief."
    output: type = Invoice


class Undecorated(Direct):
    instructions = "Be brief."


@dataclass(frozen=True)
class Typed(Agent[T], Generic[T]):
    async def solve(self, task: Task, ctx: Context) -> str:
        return task.text


assert_type(Typed(output=Invoice).run("task").output, Invoice | None)
Bare(output=Invoice).run("task").output.upper()
