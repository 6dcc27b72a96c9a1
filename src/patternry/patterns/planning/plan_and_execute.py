"""Plan and execute, after Plan-and-Solve (Wang et al. 2023, arXiv 2305.04091), with executors and a replanner."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

from patternry.core.agents.agent import Agent
from patternry.core.agents.context import Context, retraces_first_edition
from patternry.core.base.errors import ConfigError, require_count
from patternry.core.base.json_data import as_text
from patternry.core.parsing.replies import Unreadable, read_choice
from patternry.core.runtime.toolsets import check_tools
from patternry.core.types.messages import Task
from patternry.core.types.result import Output
from patternry.core.types.tool import Tool, ToolLike, describe_tools
from patternry.patterns.common.attempts import attempt, gaps_in, worker_or_default
from patternry.patterns.common.checks import Check, evaluate
from patternry.patterns.common.endings import Gap, end_if_incomplete
from patternry.patterns.common.finding import find_tools
from patternry.patterns.common.function import Worker, as_agent
from patternry.patterns.common.outlines import listed, read_steps
from patternry.patterns.common.schemas import TEXT, THOUGHT, object_schema
from patternry.patterns.common.verdicts import fields_of
from patternry.patterns.common.workers import named, roster

PROMPTS = {
    "plan": """\
{resources}Task:
{task}

Do not solve it yet. Split it into the fewest steps that will do, {count} at most, each a short instruction \
in plain words. \
Reply as JSON: {"steps": [{form}]}""",
    "execute": """\
The whole task: {task}

Done so far:
{done}

Do only this step, and say what you found or did in a full sentence: {step}""",
    "replan": """\
{resources}Task:
{task}

Done so far:
{done}

Still planned:
{plan}

What next? Reply with one of these, as JSON:
{"decision": "continue"} if the plan still fits
{"decision": "replan", "steps": [{form}]} with only what is left to do, if it does not
{"decision": "answer", "answer": "..."} if the results answer the whole task""",
    "replan_small": """\
{resources}Done so far:
{done}

Still planned:
{plan}

Task: {task}

Reply as JSON. In "wanted", say what the task asks for. In "found", say what the results give. Then give a "decision":
"answer" if what was found is what is wanted, even with steps still planned
"continue" if something is missing that a planned step will give
"replan", with "steps": [{form}], if other steps are needed""",
    "synthesize": """\
Done so far:
{done}

From these results, and without retelling the steps, give the final answer to this task:
{task}""",
}


@dataclass
class Step:
    step: str
    worker: str = ""
    result: str = ""
    feedback: str = ""


@dataclass(frozen=True)
class PlanAndExecute(Agent[Output]):
    """Write a plan, have each step carried out, and change the plan when results call for it."""

    executor: Worker | Sequence[Worker] | Mapping[str, Worker] | None = None
    """One worker for all steps, or subordinates among whom the planner assigns them."""
    replans: int = 2
    """How often the plan may change. While it may, the replanner is asked after each step."""
    _: KW_ONLY
    tools: ToolLike = ()
    """Lent to the executors."""
    evaluator: Check | None = None
    """Judges each step's result, given the step as its task. The replanner sees what it says."""
    max_steps: int = 8
    """The most steps in one plan."""

    roles = ("planner", "executor", "synthesizer")
    default_prompts = PROMPTS

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("replans", self.replans, at_least=0)
        require_count("max_steps", self.max_steps)
        check_tools(self.tools)
        if self.evaluator is not None and not callable(self.evaluator):
            raise ConfigError(f"evaluator is a function that judges a step's result, not {self.evaluator!r}.")
        if self.executor is not None and not self._subordinates():
            as_agent(self.executor)  # type: ignore[arg-type]

    async def solve(self, task: Task, ctx: Context) -> str:
        done: list[Step] = []
        gaps: list[Gap] = []
        replans, answer = 0, None
        async with ctx.closing(partial(self._synthesize, task, ctx, done)):
            plan = await self._plan(task, ctx)
            while plan:
                ctx.note(done=done, plan=plan, replans=replans)
                gaps += await self._execute(task, ctx, plan[0], done)
                done.append(plan.pop(0))
                ctx.draft(done[-1].result or None)
                if replans < self.replans:
                    decision = await self._replan(task, ctx, done, plan)
                    if isinstance(decision, str):
                        answer = decision
                        break
                    if decision and decision != plan:
                        replans, gaps = replans + 1, []  # new steps are the planner's way to make up for gaps
                    plan = decision
            else:
                ctx.note(done=done, plan=plan, replans=replans)
        answer = answer or await self._synthesize(task, ctx, done)
        await end_if_incomplete(ctx, answer, gaps)
        return answer

    async def _plan(self, task: Task, ctx: Context) -> list[Step]:
        tools = await self._all_tools(ctx)
        await find_tools(ctx, tools, task.text)
        prompt = ctx.prompt("plan", task=task.text, count=self.max_steps, **self._briefing(ctx, tools))
        schema = object_schema(steps=self._steps_schema())
        return list((await ctx.ask(prompt, role="planner", schema=schema, read=self._read_plan, quiet=True)).value)

    async def _execute(self, task: Task, ctx: Context, step: Step, done: Sequence[Step]) -> list[Gap]:
        tools = await ctx.tools(self.tools)
        given: Any = self._subordinates().get(step.worker, self.executor)
        brief = task.with_text(ctx.prompt("execute", task=task.text, done=progress(done), step=step.step))
        result = await attempt(ctx, worker_or_default(ctx, given, "executor", tools), brief, "executor", tools)
        step.result, part = result.text, f"The step {step.step!r}"
        if result.status != "done":
            step.feedback = f"This step was not finished. {result.reason}"
        elif self.evaluator:
            verdict = await evaluate(ctx, self.evaluator, result.output, task.with_text(step.step))
            step.feedback = f"It scored {verdict.score:g} of 1. {verdict.feedback}".strip()
            if not verdict.score:
                return [Gap(part, "needs_human", step.feedback)]
        return gaps_in(result, part)

    async def _replan(self, task: Task, ctx: Context, done: Sequence[Step], plan: list[Step]) -> list[Step] | str:
        """What is left to do, or the answer."""
        view = {"task": task.text, "done": progress(done), "plan": progress(plan)}
        schema = self._decision_schema() if ctx.is_small("planner") else None
        step = "replan" if not schema or "replan" in self.prompts or retraces_first_edition(ctx) else "replan_small"
        prompt = ctx.prompt(step, **view, **self._briefing(ctx, await self._all_tools(ctx)))
        reply = await ctx.ask(prompt, role="planner", schema=schema, read=self._read_decision, quiet=True)
        return plan if reply.value is None else reply.value

    async def _synthesize(self, task: Task, ctx: Context, done: Sequence[Step]) -> str:
        prompt = ctx.prompt("synthesize", task=task.text, done=progress(done))
        return (await ctx.ask(prompt, role="synthesizer", output=self.output, final=True)).text

    def _subordinates(self) -> dict[str, Agent]:
        if not isinstance(self.executor, list | tuple | Mapping):
            return {}
        if not self.executor:
            raise ConfigError("executor lists no subordinates. Name some, or leave it out for the default.")
        return named("executor", self.executor)

    async def _all_tools(self, ctx: Context) -> dict[str, Tool]:
        tools = await ctx.tools(self.tools)
        return await ctx.tools(getattr(self.executor, "tools", ())) | tools

    def _briefing(self, ctx: Context, tools: Mapping[str, Tool]) -> dict[str, str]:
        """What the planner has to work with, and how it writes a step."""
        team = self._subordinates()
        resources = f"Workers:\n{roster(team)}\n\n" if team else ""
        resources += f"Steps can use these tools:\n{describe_tools(ctx.shown(tools))}\n\n" if tools else ""
        return {"resources": resources, "form": '{"worker": "name", "step": "..."}' if team else '"..."'}

    def _steps_schema(self) -> dict[str, Any]:
        team = self._subordinates()
        step = object_schema(worker={"type": "string", "enum": list(team)}, step=TEXT) if team else TEXT
        return {"type": "array", "items": step, "minItems": 1, "maxItems": self.max_steps}

    def _decision_schema(self) -> dict[str, Any]:
        """A small model always continues unless it first takes stock. It answers in the synthesis, not in JSON."""
        stock = {"wanted": THOUGHT, "found": THOUGHT}
        fields = {"answer": {}, "continue": {}, "replan": {"steps": self._steps_schema()}}
        return {"anyOf": [object_schema(**stock, decision={"const": name}, **more) for name, more in fields.items()]}

    def _read_plan(self, text: str) -> list[Step]:
        steps = [self._read_step(item) for item in listed(text) or read_steps(text)]
        if len(steps) > self.max_steps:
            raise Unreadable(f"it has {len(steps)} steps, and the most allowed is {self.max_steps}")
        return steps

    def _read_step(self, item: object) -> Step:
        team, worker = self._subordinates(), ""
        if isinstance(item, dict):
            worker, item = as_text(item.get("worker") or ""), item.get("step")
        elif isinstance(item, str) and len(team) > 1:
            worker, _, item = item.partition(":")
        if not isinstance(item, str) or not item.strip():
            raise Unreadable(f"each step must be an instruction{', with its worker' if team else ''}")
        return Step(item.strip(), read_choice(worker, team) if len(team) > 1 else next(iter(team), ""))

    def _read_decision(self, text: str) -> list[Step] | str | None:
        found = fields_of(text, "decision", "steps", "answer", "final answer")
        answer = as_text(found.get("answer", found.get("final answer", ""))).strip()
        implied = "answer" if answer else "replan" if "steps" in found else text
        decision = read_choice(
            as_text(found.get("decision", implied)).partition("\n")[0], ("continue", "replan", "answer")
        )
        if decision == "continue":
            return None
        if decision == "answer":
            return answer or []
        return [] if found.get("steps") == [] else self._read_plan(text)


def progress(steps: Sequence[Step]) -> str:
    lines = []
    for number, step in enumerate(steps, 1):
        lines.append(f"{number}. {f'{step.worker}: ' if step.worker else ''}{step.step}")
        lines += [f"{label}: {text}" for label, text in (("Result", step.result), ("Feedback", step.feedback)) if text]
    return "\n".join(lines) or "(nothing)"
