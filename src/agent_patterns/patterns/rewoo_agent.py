"""`REWOOAgent`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from agent_patterns._bridge.pattern_agent import PatternAgent
from agent_patterns._bridge.plans import read_requests
from agent_patterns._bridge.prompts import Overrides
from agent_patterns._bridge.script import Script
from agent_patterns._bridge.tools import Functions, describe, keyword_tools
from agent_patterns.core.base_agent import LLMConfigs
from patternry import Agent, Context, Result, ReWOO, Task
from patternry.core.parsing.replies import read_labels
from patternry.patterns.planning.call_graph import CallGraph, Planned

PROMPTS = {
    "WorkerPlan": (
        """\
Plan all the tool calls that the task needs, before any runs. Write one PLAN line, then a block for each call:

PLAN: your approach, in a sentence

SOLVER: a short name for this call's result
TOOL: the tool's name
PARAMS: its arguments as a JSON object, where "{name}" stands for an earlier result

If no tool is needed, write only the PLAN line.""",
        "Tools:\n{tools}\n\nTask: {task}",
    ),
    "WorkerIntegrate": (
        "Give the answer to the task. Some of the results may be wrong or beside the point.",
        "Plan: {plan}\n\nResults:\n{results}\n\nTask: {task}",
    ),
}


class _Plan(NamedTuple):
    approach: str
    calls: Sequence[Planned]


@dataclass(frozen=True, kw_only=True)
class ScriptedReWOO(ReWOO):
    script: Script
    functions: Functions

    pattern = "rewoo"

    async def solve(self, task: Task, ctx: Context) -> str:
        tools = {"LLM": self._model_as_tool()} | await ctx.tools(self.tools)
        graph, plan = CallGraph(ctx, tools), _Plan("", ())

        def read(text: str) -> _Plan:
            return _Plan(read_labels(text, ("PLAN", "SOLVER")).get("PLAN", text), read_requests(text, tools))

        async def integrate() -> str:
            values = {"task": task.text, "plan": plan.approach, "results": graph.report()}
            return await self.script.text(ctx, "WorkerIntegrate", "solver", **values)

        async with ctx.closing(integrate):
            values = {"task": task.text, "tools": describe({"LLM": tools["LLM"], **self.functions})}
            plan = await self.script.value_or(plan, ctx, "WorkerPlan", "planner", read, **values)
            ctx.note(approach=plan.approach)
            await graph.run(plan.calls)
        return await integrate()


class REWOOAgent(PatternAgent):
    """Plan every call, run them, then answer. Roles: planning, worker and solver, or thinking for any of them."""

    _default_prompts = PROMPTS

    def __init__(
        self,
        llm_configs: LLMConfigs,
        tools: Functions | None = None,
        prompt_dir: str = "prompts",
        custom_instructions: str | None = None,
        prompt_overrides: Overrides | None = None,
        *,
        solver_llm_role: str = "solver",
    ) -> None:
        self.tools = {} if tools is None else tools
        self.solver_llm_role = solver_llm_role
        super().__init__(llm_configs, prompt_dir, custom_instructions, prompt_overrides)

    def _role_choices(self) -> Mapping[str, Sequence[str]]:
        solver = self.solver_llm_role
        return {"": ["planning", "thinking"], "worker": ["worker", solver, "thinking"], "solver": [solver, "thinking"]}

    def _build(self, **shared: Any) -> Agent:
        return ScriptedReWOO(keyword_tools(self.tools), functions=self.tools, **shared)

    def _state(self, task: str, result: Result, answer: str | None, error: str | None) -> dict[str, Any]:
        calls = result.state.get("calls", [])
        plan = [{"placeholder": call["id"], "tool": call["tool"], "params": call["arguments"]} for call in calls]
        return {
            **dict.fromkeys(("task", "input_task"), task),
            **dict.fromkeys(("plan", "solver_requests"), plan),
            "worker_plan_template": result.state.get("approach", ""),
            "observations": [call["result"] for call in calls],
            "evidence": "\n".join(call["result"] for call in calls),
            "solver_results": {call["id"]: call.get("value", call["result"]) for call in calls},
            "final_answer": answer,
            "error": error,
        }
