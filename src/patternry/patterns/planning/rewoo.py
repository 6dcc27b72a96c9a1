"""ReWOO (Xu et al. 2023, arXiv 2305.18323): plan every call before seeing any result, gather evidence, then solve."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from patternry.core.agents.agent import Agent
from patternry.core.agents.context import Context
from patternry.core.runtime.toolsets import check_tools
from patternry.core.steps.long_results import without_pointers
from patternry.core.types.messages import Task, ToolCall
from patternry.core.types.result import Output
from patternry.core.types.tool import FIND_TOOLS, Tool, ToolLike, describe_tools
from patternry.patterns.common import finding
from patternry.patterns.common.finding import can_search, find_tools, for_planner
from patternry.patterns.planning.call_graph import CallGraph, Planned, check_plan
from patternry.patterns.planning.call_syntax import EVIDENCE, PlanReader, plan_example, plan_schema
from patternry.patterns.reasoning.direct import Direct

PROMPTS = {
    "plan": """\
Tools:
{tools}

Plan all the calls that the task needs, before any runs. Give each a reason and a variable for its evidence, which \
later calls may use. Keep each call on one line. An example with other tools:

Plan: Find the bridge's page.
#E1 = lookup(title="Forth Bridge")
Plan: Pick out the year.
#E2 = LLM(task="In what year did the bridge open? #E1")

Write only the plan, for this task:
{task}""",
    "plan_json": plan_example(EVIDENCE) + "\n\nYour tools:\n{tools}\n\nTask: {task}",
    "solve": """\
These calls were made to gather evidence. Some of it may be wrong or beside the point.

{evidence}

Give only the answer to this task, with no account of the calls, or say that the evidence lacks it:
{task}""",
    **finding.PROMPTS,
}
_SEARCH_ROUNDS = 2


@dataclass(frozen=True)
class ReWOO(Agent[Output]):
    """Plan all tool calls at once, run them, and answer from their results: two model calls however many tools."""

    tools: ToolLike = ()

    pattern = "rewoo"
    roles = ("planner", "worker", "solver")
    default_prompts = PROMPTS

    def __post_init__(self) -> None:
        super().__post_init__()
        check_tools(self.tools)

    async def solve(self, task: Task, ctx: Context) -> str:
        tools = await ctx.tools(self.tools)
        tools.setdefault("LLM", self._model_as_tool())
        graph = CallGraph(ctx, tools)

        async with ctx.closing(partial(self._solver, task, ctx, graph)):
            await graph.run(await self._plan(task, ctx, tools))
        return await self._solver(task, ctx, graph)

    async def _plan(self, task: Task, ctx: Context, tools: Mapping[str, Tool]) -> Sequence[Planned]:
        """A plan that searches for tools is written again, once they are found. Nothing else in it runs."""
        await find_tools(ctx, tools, task.text)
        for _ in range(_SEARCH_ROUNDS if can_search(tools) else 0):
            plan = await self._write_plan(task, ctx, tools, may_search=True)
            if not (searches := [call for call in plan if call.tool == FIND_TOOLS]):
                return plan
            await ctx.gather(*(ctx.call(ToolCall(name=FIND_TOOLS, arguments=s.arguments), tools) for s in searches))
        return await self._write_plan(task, ctx, tools, may_search=False)

    async def _write_plan(
        self, task: Task, ctx: Context, tools: Mapping[str, Tool], *, may_search: bool
    ) -> Sequence[Planned]:
        offered, schema = for_planner(ctx, tools, may_search=may_search), None
        if ctx.is_small("planner"):  # a small model would hand the whole task to LLM
            offered = {name: tool for name, tool in offered.items() if name != "LLM" or not tool.agent} or offered
            schema = plan_schema(offered, EVIDENCE)
        prompt = ctx.prompt("plan_json" if schema else "plan", task=task.text, tools=describe_tools(offered))

        def read(text: str) -> Sequence[Planned]:
            return check_plan(PlanReader(tools, EVIDENCE).whole(text))

        return list((await ctx.ask(prompt, role="planner", schema=schema, read=read, quiet=True)).value)

    async def _solver(self, task: Task, ctx: Context, graph: CallGraph) -> str:
        prompt = ctx.prompt("solve", task=task.text, evidence=without_pointers(graph.report()))
        return (await ctx.ask(prompt, role="solver", output=self.output, final=True)).text

    def _model_as_tool(self) -> Tool:
        description = "Picks a fact out of an earlier result that you give it. It cannot look anything up."
        model = self.models.get("worker")
        return Direct(name="LLM", description=description, instructions=self.instructions, model=model).as_tool()
