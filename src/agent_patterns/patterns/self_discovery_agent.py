"""`SelfDiscoveryAgent`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from agent_patterns._bridge.pattern_agent import PatternAgent
from agent_patterns._bridge.prompts import Overrides
from agent_patterns._bridge.script import Script
from agent_patterns.core.base_agent import LLMConfigs
from patternry import Agent, ConfigError, Context, Result, SelfDiscover, Task
from patternry.core.parsing.replies import labelled_parts
from patternry.patterns.common.outlines import read_steps
from patternry.patterns.common.workers import bullets
from patternry.patterns.reasoning.self_discover import MODULES, read_selection, worked_out

DEFAULT_REASONING_MODULES = [
    {"name": name, "description": description, "template": f"{description} Apply this to: {{task}}"}
    for name, description in MODULES.items()
]

PROMPTS = {
    "DiscoverModules": (
        "Choose the ways of reasoning that the task needs. Write each on a line of its own as SELECTED: name",
        "Ways of reasoning:\n{modules}\n\nTask: {task}\n\nChoose {max_modules} at most.",
    ),
    "AdaptModules": (
        "Do not solve the task. Reword the way of reasoning in one or two sentences that fit it.",
        "Task: {task}\n\n{module_name}: {module_description}\n{module_template}",
    ),
    "PlanReasoning": (
        "Do not solve the task. Write the fewest steps that apply these ways of reasoning, each as STEP n: instruction",
        "Task: {task}\n\nWays of reasoning:\n{adapted_modules}",
    ),
    "ExecuteStep": (
        "Work out only the step that you are given, briefly.",
        "Task: {task}\n\nWorked out so far:\n{previous_results}\n\nYour step: {step_description}",
    ),
    "SynthesizeOutput": (
        "From the reasoning, give the final answer to the task.",
        "Reasoning:\n{reasoning_steps}\n\nTask: {task}",
    ),
}

_MOST_STEPS = 50


@dataclass(frozen=True, kw_only=True)
class ScriptedSelfDiscover(SelfDiscover):
    script: Script
    templates: Mapping[str, str]

    pattern = "self-discover"

    async def _select(self, task: Task, ctx: Context, modules: Mapping[str, str]) -> dict[str, str]:
        def read(text: str) -> list[str]:
            return read_selection(marked(text, "SELECTED") or text, list(modules))

        listing = bullets(f"{name}: {description}" for name, description in modules.items())
        values = {"task": task.text, "modules": listing, "max_modules": self.max_modules}
        names = await self.script.value_or(list(modules), ctx, "DiscoverModules", "discoverer", read, **values)
        return {name: modules[name] for name in names[: self.max_modules]}

    async def _adapt(self, task: Task, ctx: Context, selected: Mapping[str, str]) -> list[str]:
        async def adapt(name: str) -> str:
            template = self.templates[name].replace("{task}", task.text)
            module = {"module_name": name, "module_description": selected[name], "module_template": template}
            return await self.script.text(ctx, "AdaptModules", "discoverer", task=task.text, **module)

        return await ctx.gather(*map(adapt, selected))

    async def _implement(self, task: Task, ctx: Context, adapted: Sequence[str]) -> list[str]:
        values = {"task": task.text, "adapted_modules": bullets(adapted)}
        steps = await self.script.value_or(list(adapted), ctx, "PlanReasoning", "discoverer", read_steps, **values)
        return steps[:_MOST_STEPS]

    async def _step(self, task: Task, ctx: Context, step: str, reasoning: Sequence[Mapping[str, str]]) -> str:
        values = {"task": task.text, "step_description": step, "previous_results": worked_out(reasoning)}
        return await self.script.text(ctx, "ExecuteStep", "solver", **values)

    async def _synthesize(self, task: Task, ctx: Context, reasoning: Sequence[Mapping[str, str]]) -> str:
        values = {"task": task.text, "reasoning_steps": worked_out(reasoning)}
        return await self.script.text(ctx, "SynthesizeOutput", "discoverer", **values)


def marked(text: str, label: str) -> str:
    """The lines that open with `label`, without it."""
    return "\n".join(value.partition("\n")[0] for _, value, _ in labelled_parts(text, [label]))


class SelfDiscoveryAgent(PatternAgent):
    """Select and adapt ways of reasoning, then follow them step by step. Roles: thinking, execution."""

    _default_prompts = PROMPTS
    _roles = {"": ["thinking"], "solver": ["execution"]}

    def __init__(
        self,
        llm_configs: LLMConfigs,
        reasoning_modules: list[dict[str, str]] | None = None,
        max_selected_modules: int = 3,
        prompt_dir: str = "prompts",
        custom_instructions: str | None = None,
        prompt_overrides: Overrides | None = None,
    ) -> None:
        self.reasoning_modules = reasoning_modules or [dict(module) for module in DEFAULT_REASONING_MODULES]
        self.max_selected_modules = max_selected_modules
        super().__init__(llm_configs, prompt_dir, custom_instructions, prompt_overrides)

    def _modules(self) -> dict[str, dict[str, str]]:
        if not all(isinstance(module, Mapping) and module.get("name") for module in self.reasoning_modules):
            raise ConfigError("A reasoning module is a dict with a name, a description and a template.")
        return {module["name"]: module for module in self.reasoning_modules}

    def _build(self, **shared: Any) -> Agent:
        modules = self._modules()
        return ScriptedSelfDiscover(
            {name: module.get("description") or name for name, module in modules.items()},
            max_modules=self.max_selected_modules,
            stepwise=True,
            templates={name: module.get("template", "") for name, module in modules.items()},
            **shared,
        )

    def _state(self, task: str, result: Result, answer: str | None, error: str | None) -> dict[str, Any]:
        selected = [self._modules()[name] for name in result.state.get("selected", [])]
        adapted = zip(selected, result.state.get("adapted", []), strict=False)
        plan = result.state.get("structure", [])
        results = [part["result"] for part in result.state.get("reasoning", [])]
        return {
            **dict.fromkeys(("task", "input_task"), task),
            **dict.fromkeys(("reasoning_results", "step_results"), results),
            **dict.fromkeys(("current_step", "plan_index"), len(results)),
            "available_modules": self.reasoning_modules,
            "selected_modules": selected,
            "adapted_modules": [{**module, "adapted_strategy": text} for module, text in adapted],
            "reasoning_plan": plan,
            "done_with_plan": 0 < len(results) == len(plan),
            "final_answer": answer,
            "error": error,
        }
