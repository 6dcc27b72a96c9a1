"""`PlanAndSolveAgent`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from agent_patterns._bridge.pattern_agent import PatternAgent
from agent_patterns._bridge.prompts import Overrides
from agent_patterns._bridge.script import Script
from agent_patterns.core.base_agent import LLMConfigs
from patternry import Agent, Context, PlanAndExecute, Result, Task
from patternry.patterns.common.endings import Gap
from patternry.patterns.planning.plan_and_execute import Step, progress

PROMPTS = {
    "PlanStep": ("Do not solve the task. Split it into the fewest steps that will do, as a numbered list.", "{task}"),
    "ExecuteStep": (
        "Do only the step that you are given, and give its result.",
        "The whole task: {task}\n\nDone so far:\n{previous_results}\n\nYour step: {step}",
    ),
    "AggregateStep": ("From the results, give the final answer to the task.", "Results:\n{results}\n\nTask: {task}"),
}

_MOST_STEPS = 50


@dataclass(frozen=True, kw_only=True)
class ScriptedPlanAndExecute(PlanAndExecute):
    script: Script

    pattern = "plan-and-execute"

    async def _plan(self, task: Task, ctx: Context) -> list[Step]:
        return await self.script.value_or(
            [Step(task.text)], ctx, "PlanStep", "planner", self._read_plan, task=task.text
        )

    async def _execute(self, task: Task, ctx: Context, step: Step, done: Sequence[Step]) -> list[Gap]:
        values = {"task": task.text, "step": step.step, "previous_results": progress(done)}
        step.result = await self.script.text(ctx, "ExecuteStep", "executor", **values)
        return []

    async def _synthesize(self, task: Task, ctx: Context, done: Sequence[Step]) -> str:
        return await self.script.text(ctx, "AggregateStep", "synthesizer", task=task.text, results=progress(done))


class PlanAndSolveAgent(PatternAgent):
    """Plan, carry out each step, and combine the results. Roles: planning, execution, documentation."""

    _default_prompts = PROMPTS
    _roles = {"": ["planning"], "executor": ["execution"], "synthesizer": ["documentation"]}

    def __init__(
        self,
        llm_configs: LLMConfigs,
        prompt_dir: str = "prompts",
        custom_instructions: str | None = None,
        prompt_overrides: Overrides | None = None,
    ) -> None:
        super().__init__(llm_configs, prompt_dir, custom_instructions, prompt_overrides)

    def _build(self, **shared: Any) -> Agent:
        return ScriptedPlanAndExecute(replans=0, max_steps=_MOST_STEPS, **shared)

    def _state(self, task: str, result: Result, answer: str | None, error: str | None) -> dict[str, Any]:
        done, left = result.state.get("done", []), result.state.get("plan", [])
        return {
            "input_task": task,
            "plan": [{"step_description": step["step"]} for step in (*done, *left)],
            "current_step_index": len(done),
            "step_results": [step["result"] for step in done],
            "plan_done": bool(done) and not left,
            "final_result": answer,
        }
