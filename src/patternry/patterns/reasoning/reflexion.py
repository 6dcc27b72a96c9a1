"""Reflexion (Shinn et al. 2023, arXiv 2303.11366): try, be judged, draw a lesson, and try again from the start."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from patternry.core.agents.agent import Agent
from patternry.core.agents.context import Context
from patternry.core.base.errors import require_count
from patternry.core.runtime.toolsets import check_tools
from patternry.core.types.messages import Task
from patternry.core.types.result import Output, Result
from patternry.core.types.tool import ToolLike
from patternry.patterns.common.attempts import attempt, gaps_in, trajectory, worker_or_default
from patternry.patterns.common.checks import Check, Evaluation
from patternry.patterns.common.endings import Gap, end_if_incomplete
from patternry.patterns.common.function import Worker, as_agent
from patternry.patterns.common.workers import bullets
from patternry.patterns.reasoning import judging
from patternry.patterns.reasoning.judging import Judge, Unjudged, check_judging
from patternry.patterns.reasoning.lessons import earlier_lessons, keep_lesson

PROMPTS = {
    "reflect": """\
Task:
{task}

Your attempt:
{trajectory}

The attempt was rejected. {feedback}

Why was it rejected, and what must the next attempt do differently? Use two sentences at most.""",
    "retry": """\
Task:
{task}

Your last answer:
{answer}

Lessons from your attempts:
{lessons}

That answer was rejected. {feedback}
Do the task again, and give only the new answer.""",
    "forewarned": """\
Lessons from earlier tasks, which may or may not apply:
{lessons}

Task:
{task}""",
    **judging.PROMPTS,
}


@dataclass
class Trial:
    answer: str
    trajectory: str
    score: float
    feedback: str
    lesson: str = ""


@dataclass(frozen=True)
class Reflexion(Agent[Output]):
    """Make whole attempts until one passes, carrying lessons from each failure to the next."""

    actor: Worker[Output] | None = None
    evaluator: Check | Agent | None = None
    trials: int = 3
    _: KW_ONLY
    tools: ToolLike = ()
    """Lent to the actor."""
    tests: Sequence[str] | bool = ()
    """Python tests of the code in an answer, which judge it in place of an evaluator. True has the model write them."""
    threshold: float = 1.0
    memory: int = 3
    """How many of the latest lessons the actor sees."""
    keep_lessons: bool = False
    """Keeps them in the user's memory, for later runs on tasks with words in common. It needs a store."""

    roles = ("actor", "evaluator", "reflector")
    default_prompts = PROMPTS

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("trials", self.trials)
        require_count("memory", self.memory)
        check_tools(self.tools)
        check_judging(self.evaluator, self.tests, self.threshold)
        if self.actor is not None:
            as_agent(self.actor)

    def _answerers(self) -> Sequence[object]:
        return [self.actor]

    async def solve(self, task: Task, ctx: Context) -> str:
        lessons = await earlier_lessons(ctx, task.text, self.memory) if self.keep_lessons else []
        judge = await Judge.prepare(ctx, task, self.evaluator, self.tests)
        trials: list[Trial] = []
        while True:
            try:
                trial, gaps = await self._try(task, ctx, judge, trials, lessons)
            except Unjudged as error:
                ctx.stop("needs_human", str(error))
            trials.append(trial)
            ctx.draft(best_of(trials).answer)
            ctx.note(trials=trials, lessons=lessons, solved=trial.score >= self.threshold)
            if trial.score >= self.threshold:
                await end_if_incomplete(ctx, trial.answer, gaps)
                return trial.answer
            is_last = len(trials) >= self.trials
            if self.keep_lessons or not is_last:
                trial.lesson = await self._reflect(task, ctx, trial)
                lessons[:] = [*lessons, trial.lesson][-self.memory :]
            if self.keep_lessons and trial.lesson:
                await keep_lesson(ctx, task.text, trial.lesson)
            if is_last:
                return await self._give_up(task, ctx, trials, lessons)

    async def _try(
        self, task: Task, ctx: Context, judge: Judge, trials: list[Trial], lessons: list[str]
    ) -> tuple[Trial, list[Gap]]:
        if trials:
            last = {"answer": trials[-1].answer, "feedback": trials[-1].feedback}
            task = task.with_text(ctx.prompt("retry", task=task.text, lessons=bullets(lessons), **last))
        elif lessons:
            task = task.with_text(ctx.prompt("forewarned", task=task.text, lessons=bullets(lessons)))
        tools = await ctx.tools(self.tools)
        actor = worker_or_default(ctx, self.actor, "actor", tools, self.output)
        result = await attempt(ctx, actor, task, "actor", tools)
        verdict = await _judged(result, judge)
        return Trial(result.text, trajectory(result, task), verdict.score, verdict.feedback), gaps_in(
            result, "The attempt"
        )

    async def _reflect(self, task: Task, ctx: Context, trial: Trial) -> str:
        prompt = ctx.prompt("reflect", task=task.text, trajectory=trial.trajectory, feedback=trial.feedback)
        return (await ctx.ask(prompt, role="reflector", quiet=True)).text.strip()

    async def _give_up(self, task: Task, ctx: Context, trials: list[Trial], lessons: list[str]) -> str:
        best = best_of(trials)
        reason = f"No attempt passed in trials={self.trials}. The best scored {best.score:g}. {best.feedback}"
        ctx.stop("needs_human", reason.strip())


def best_of(trials: Sequence[Trial]) -> Trial:
    """Of equals the latest, which had the most lessons."""
    return max(reversed(trials), key=lambda trial: (trial.score, bool(trial.answer.strip())))


async def _judged(result: Result, judge: Judge) -> Evaluation:
    if result.status == "failed" or result.output is None or not result.text.strip():
        return Evaluation(score=0, feedback=f"The attempt gave no usable answer. {result.reason}".strip())
    verdict = await judge(result.output)
    return Evaluation(score=verdict.score, feedback=f"{verdict.feedback} {result.reason}".strip())
