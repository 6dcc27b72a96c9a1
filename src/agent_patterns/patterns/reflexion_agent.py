"""`ReflexionAgent`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from agent_patterns._bridge.pattern_agent import PatternAgent
from agent_patterns._bridge.prompts import Overrides
from agent_patterns._bridge.script import Script
from agent_patterns._bridge.tools import Functions, keyword_tools
from agent_patterns.core.base_agent import LLMConfigs
from patternry import Agent, Context, ReAct, Reflexion, Result, Task
from patternry.patterns.common.attempts import attempt
from patternry.patterns.common.checks import Evaluation
from patternry.patterns.common.endings import Gap
from patternry.patterns.common.verdicts import read_grade
from patternry.patterns.common.workers import bullets
from patternry.patterns.reasoning.judging import Judge
from patternry.patterns.reasoning.reflexion import Trial, best_of

PROMPTS = {
    "PlanWithMemory": (
        "Do not solve the task. Write a short plan for this trial that heeds the lessons.",
        "Task:\n{task}\n\nThis is trial {trial_count} of {max_trials}. Lessons so far:\n{memory}",
    ),
    "Execute": ("Follow the plan, and give only the answer to the task.", "Plan:\n{plan}\n\nTask:\n{task}"),
    "Evaluate": (
        "Check the answer. Say briefly what is wrong, then end with one line: VERDICT: SUCCESS or VERDICT: FAILURE.",
        "Task:\n{task}\n\nAnswer:\n{outcome}",
    ),
    "ReflectOnTrial": (
        "The attempt failed. In two sentences at most: what went wrong, and what will you do differently?",
        "Task:\n{task}\n\nPlan:\n{plan}\n\nAnswer:\n{outcome}\n\nEvaluation:\n{evaluation}",
    ),
    "GenerateFinal": (
        "No attempt passed. Use the lessons to improve on the best one, and give only the answer.",
        "Task:\n{task}\n\nLessons:\n{memory}\n\nBest attempt:\n{outcome}",
    ),
}

_UNJUDGED = Evaluation(score=0, feedback="The evaluation gave no verdict.")


@dataclass(frozen=True, kw_only=True)
class ScriptedReflexion(Reflexion):
    """A trial is a plan and its execution. `Trial.trajectory` holds the plan."""

    script: Script
    max_steps: int
    writes_final: bool

    pattern = "reflexion"
    roles = (*Reflexion.roles, "planner", "writer")  # type: ignore[assignment]

    async def _try(
        self, task: Task, ctx: Context, judge: Judge, trials: list[Trial], lessons: list[str]
    ) -> tuple[Trial, list[Gap]]:
        counts = {"trial_count": len(trials) + 1, "max_trials": self.trials}
        memory = bullets(lessons) or "(none)"
        plan = await self.script.text(ctx, "PlanWithMemory", "planner", task=task.text, memory=memory, **counts)
        outcome = await self._execute(task, ctx, plan)
        if self.evaluator:
            verdict = await judge(outcome)
        else:
            values = {"task": task.text, "outcome": outcome}
            verdict = await self.script.value_or(_UNJUDGED, ctx, "Evaluate", "evaluator", read_grade, **values)
        return Trial(outcome, plan, verdict.score, verdict.feedback or f"It scored {verdict.score:g} of 1."), []

    async def _execute(self, task: Task, ctx: Context, plan: str) -> str:
        if not (tools := await ctx.tools(self.tools)):
            return await self.script.text(ctx, "Execute", "actor", task=task.text, plan=plan)
        system, user = self.script.prompt("Execute", task=task.text, plan=plan)
        actor = ReAct(max_steps=self.max_steps, protocol="text", instructions=system, name="actor")
        return (await attempt(ctx, actor, task.with_text(user), "actor", tools)).text

    async def _reflect(self, task: Task, ctx: Context, trial: Trial) -> str:
        values = {"task": task.text, "plan": trial.trajectory, "outcome": trial.answer, "evaluation": trial.feedback}
        return (await self.script.text(ctx, "ReflectOnTrial", "reflector", **values)).strip()

    async def _give_up(self, task: Task, ctx: Context, trials: list[Trial], lessons: list[str]) -> str:
        if self.writes_final:
            lessons.append(await self._reflect(task, ctx, trials[-1]))
            values = {"task": task.text, "memory": bullets(lessons), "outcome": best_of(trials).answer}
            ctx.draft(await self.script.text(ctx, "GenerateFinal", "writer", **values))
        return await super()._give_up(task, ctx, trials, lessons)


class ReflexionAgent(PatternAgent):
    """Try, draw a lesson, try again. Roles: thinking, reflection, and optionally execution, documentation."""

    _default_prompts = PROMPTS
    _answers_unaccepted = True
    _roles = {
        "": ["thinking", "execution"],
        "actor": ["execution", "thinking"],
        "evaluator": ["reflection"],
        "reflector": ["reflection"],
        "writer": ["documentation", "thinking", "execution"],
    }

    def __init__(
        self,
        llm_configs: LLMConfigs,
        tools: Functions | None = None,
        evaluator: Callable[[str], Any] | None = None,
        max_trials: int = 3,
        max_iterations_per_trial: int = 5,
        prompt_dir: str = "prompts",
        custom_instructions: str | None = None,
        prompt_overrides: Overrides | None = None,
        *,
        threshold: float = 1.0,
    ) -> None:
        if isinstance(tools, int):  # release 0.2.4 takes max_trials second
            tools, max_trials = None, tools
        self.tools = {} if tools is None else tools
        self.evaluator, self.threshold = evaluator, threshold
        self.max_trials, self.max_iterations_per_trial = max_trials, max_iterations_per_trial
        super().__init__(llm_configs, prompt_dir, custom_instructions, prompt_overrides)

    def _build(self, **shared: Any) -> Agent:
        return ScriptedReflexion(
            evaluator=self.evaluator,
            trials=self.max_trials,
            tools=keyword_tools(self.tools),
            threshold=self.threshold,
            memory=self.max_trials,
            max_steps=self.max_iterations_per_trial,
            writes_final="documentation" in self.llm_configs or bool(self._custom_prompt("GenerateFinal")),
            **shared,
        )

    def _state(self, task: str, result: Result, answer: str | None, error: str | None) -> dict[str, Any]:
        trials, lessons = result.state.get("trials", []), result.state.get("lessons", [])
        last, success = trials[-1] if trials else {}, result.state.get("solved", False)
        return {
            **dict.fromkeys(("task", "input_task"), task),
            **dict.fromkeys(("current_trial", "trial_count"), len(trials)),
            **dict.fromkeys(("solution", "outcome"), last.get("answer")),
            "max_trials": self.max_trials,
            "current_plan": last.get("trajectory"),
            "evaluation": last.get("score") if self.evaluator else "success" if success else "failure",
            "evaluation_detail": last.get("feedback"),
            "trial_reflection": lessons[-1] if lessons else None,
            "reflection_memory": lessons,
            "success": success,
            "final_answer": answer,
        }
