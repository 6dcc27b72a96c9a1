"""`LLMCompilerAgent`."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

from agent_patterns._bridge.pattern_agent import PatternAgent
from agent_patterns._bridge.plans import read_nodes
from agent_patterns._bridge.prompts import Overrides
from agent_patterns._bridge.script import Script
from agent_patterns._bridge.tools import Functions, describe, keyword_tools
from agent_patterns.core.base_agent import LLMConfigs
from patternry import Agent, Context, LLMCompiler, Result, Task
from patternry.patterns.planning.call_graph import CallGraph

PROMPTS = {
    "PlanGraph": (
        """\
Plan the tool calls that the task needs, one block for each. Independent calls run at the same time.

NODE: n1
TOOL: the tool's name
ARGS: its arguments as a JSON object, where "#n0" stands for the result of node n0
DEPENDS_ON: the nodes that must finish first, or none

If no tool is needed, say only that.""",
        "Tools:\n{tools}\n\nTask: {task}",
    ),
    "Synthesize": ("From the results, give the answer to the task.", "Results:\n{results}\n\nTask: {task}"),
}


@dataclass(frozen=True, kw_only=True)
class ScriptedLLMCompiler(LLMCompiler):
    """One plan, with no joiner that could ask for another: the interface has no step for that."""

    script: Script
    descriptions: str

    pattern = "llm-compiler"

    async def solve(self, task: Task, ctx: Context) -> str:
        graph = CallGraph(ctx, await ctx.tools(self.tools))
        async with ctx.closing(partial(self._answer, task, ctx, graph)):
            read, values = partial(read_nodes, tools=graph.tools), {"task": task.text, "tools": self.descriptions}
            await graph.run(await self.script.value_or((), ctx, "PlanGraph", "planner", read, **values))
        return await self._answer(task, ctx, graph)

    async def _answer(self, task: Task, ctx: Context, graph: CallGraph) -> str:
        return await self.script.text(ctx, "Synthesize", "joiner", task=task.text, results=graph.report())


class LLMCompilerAgent(PatternAgent):
    """Run a graph of tool calls in parallel. Roles: planning (or thinking), synthesis (or documentation)."""

    _default_prompts = PROMPTS
    _roles = {"": ["planning", "thinking"], "joiner": ["synthesis", "documentation"]}

    def __init__(
        self,
        llm_configs: LLMConfigs,
        tools: Functions | None = None,
        prompt_dir: str = "prompts",
        custom_instructions: str | None = None,
        prompt_overrides: Overrides | None = None,
    ) -> None:
        self.tools = {} if tools is None else tools
        super().__init__(llm_configs, prompt_dir, custom_instructions, prompt_overrides)

    def _build(self, **shared: Any) -> Agent:
        return ScriptedLLMCompiler(keyword_tools(self.tools), 0, descriptions=describe(self.tools), **shared)

    def _state(self, task: str, result: Result, answer: str | None, error: str | None) -> dict[str, Any]:
        calls = result.state.get("calls", [])
        plan = [{"id": c["id"], "tool": c["tool"], "args": c["arguments"], "depends_on": c["needs"]} for c in calls]
        results = {call["id"]: call.get("value", call["result"]) for call in calls if call["status"] != "pending"}
        done = {call["id"] for call in calls if call["status"] == "done"}
        return {
            **dict.fromkeys(("task", "input_task"), task),
            **dict.fromkeys(("tool_results", "node_results"), results),
            "tool_schemas": [
                {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
                for tool in keyword_tools(self.tools)
            ],
            "execution_plan": plan,
            "execution_graph": {"nodes": plan},
            "dependencies_met": {call["id"]: done.issuperset(call["needs"]) for call in calls},
            "graph_done": error is None or 0 < len(results) == len(calls),
            "final_answer": answer,
            "error": error,
        }
