"""`ReflectionAgent`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from agent_patterns._bridge.pattern_agent import PatternAgent
from agent_patterns._bridge.prompts import Overrides
from agent_patterns._bridge.script import Script
from agent_patterns.core.base_agent import LLMConfigs
from patternry import Agent, Context, Reflection, Result, Task
from patternry.patterns.common.endings import Gap
from patternry.patterns.common.first_verdicts import reading_as_recorded
from patternry.patterns.common.verdicts import read_critique
from patternry.patterns.reasoning.reflection import Draft, with_critiques

PROMPTS = {
    "Generate": ("Do the task well. Give only the answer.", "{task}"),
    "Reflect": (
        "Review the draft. Say briefly what to change, then end with one line: VERDICT: APPROVE or VERDICT: REVISE.",
        "Task:\n{task}\n\n{history}Draft to review:\n{output}",
    ),
    "Refine": (
        "Rewrite the draft so that it meets the critique. Give only the new answer.",
        "Task:\n{task}\n\n{history}Latest draft:\n{output}\n\nCritique:\n{reflection}",
    ),
}


@dataclass(frozen=True, kw_only=True)
class ScriptedReflection(Reflection):
    script: Script

    pattern = "reflection"

    async def _write(self, task: Task, ctx: Context, earlier: Sequence[Draft]) -> tuple[str, list[Gap]]:
        if not earlier:
            return await self.script.text(ctx, "Generate", "writer", task=task.text), []
        last = {"output": earlier[-1].text, "reflection": earlier[-1].critique}
        return await self.script.text(
            ctx, "Refine", "writer", task=task.text, history=with_critiques(earlier[:-1]), **last
        ), []

    async def _critique(self, task: Task, ctx: Context, drafts: Sequence[Draft]) -> tuple[str, bool]:
        values = {"task": task.text, "output": drafts[-1].text, "history": with_critiques(drafts[:-1])}
        text = await self.script.text(ctx, "Reflect", "critic", **values)
        with reading_as_recorded(ctx):
            return text, read_critique(text)[1]


class ReflectionAgent(PatternAgent):
    """Draft, critique and refine. Roles: documentation, reflection."""

    _default_prompts = PROMPTS
    _answers_unaccepted = True
    _roles = {"": ["documentation"], "critic": ["reflection"]}

    def __init__(
        self,
        llm_configs: LLMConfigs,
        max_reflection_cycles: int = 1,
        prompt_dir: str = "prompts",
        custom_instructions: str | None = None,
        prompt_overrides: Overrides | None = None,
    ) -> None:
        self.max_reflection_cycles = max_reflection_cycles
        super().__init__(llm_configs, prompt_dir, custom_instructions, prompt_overrides)

    def _build(self, **shared: Any) -> Agent:
        return ScriptedReflection(rounds=self.max_reflection_cycles, **shared)

    def _state(self, task: str, result: Result, answer: str | None, error: str | None) -> dict[str, Any]:
        drafts = result.state.get("drafts", [])
        reviewed = [draft for draft in drafts if draft["critique"]]
        return {
            "input_task": task,
            "initial_output": drafts[0]["text"] if drafts else None,
            "reflection": reviewed[-1]["critique"] if reviewed else None,
            "refined_output": drafts[-1]["text"] if len(drafts) > 1 else None,
            "needs_refinement": bool(reviewed) and not reviewed[-1]["approved"],
            "continue_reflection": False,
            "final_answer": answer,
            "reflection_cycle": len(reviewed),
            "max_reflection_cycles": self.max_reflection_cycles,
        }
