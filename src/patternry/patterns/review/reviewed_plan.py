"""ReviewedPlan: a plan of subtasks, each done under a review of its own."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import msgspec

from patternry.core.agents.agent import Agent
from patternry.core.agents.context import Context, retraces_first_edition
from patternry.core.base.errors import ToolError
from patternry.core.runtime.branches import Handle
from patternry.core.types.messages import Task
from patternry.core.types.result import Output
from patternry.core.types.tool import Tool
from patternry.patterns.common.function import Worker
from patternry.patterns.common.workers import Workers, bullets, named, roster
from patternry.patterns.review.access import intercepted, screened
from patternry.patterns.review.critic import Work
from patternry.patterns.review.plan import MAX_SUBTASKS, PlanReader, Subtask, plan_schema, predecessors
from patternry.patterns.review.prompts import PROMPTS
from patternry.patterns.review.review import Review
from patternry.patterns.review.rubric import RubricLike


@dataclass(frozen=True)
class ReviewedPlan(Agent[Output]):
    """Split the task into at most six subtasks, and start each once those that it needs are approved."""

    executors: Workers = ()
    critic: Worker | Workers | None = None
    """One, or several for the planner to choose from."""
    workspace: str | os.PathLike[str] | None = None
    _: KW_ONLY
    rubric: RubricLike | None = None
    max_iterations: int = 5

    roles = ("planner", "executor", "critic")
    default_prompts = {
        "plan": """\
Executors:
{executors}
Critics:
{critics}

Split the task into subtasks, one for each part of the work and at most {most}. Reply as {"subtasks": [...]}, each with:
task: what to do
deliverable: what it produces
verify: how to tell by reading that it is right
executor, critic: names from above
kind: code, analysis, docs or prompt
files: every file that it will change
depends_on: the numbers of the subtasks that it needs, counting from 1
fast_track: true if it is not code and one attempt will do

Task: {task}""",
        "subtask": "This is part of a larger task: {task}\n\n{earlier}Do only this part: {subtask}",
        "whole": "Do all of this task: {task}\n\nThe plan names only this part: {subtask}",
        "earlier": "Already done:\n{results}\n\n",
        **PROMPTS,
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        named("executors", self.executors)
        for critic in (None, *self._critics().values()):
            Review(None, critic, (), self.rubric, self.workspace, max_iterations=self.max_iterations)  # it validates

    def _critics(self) -> dict[str, Agent]:
        if isinstance(self.critic, list | tuple | Mapping):
            return named("critic", self.critic)
        return {} if self.critic is None else named("critic", {"critic": self.critic})  # type: ignore[dict-item]

    async def solve(self, task: Task, ctx: Context) -> str:
        plan = await self._plan(ctx, task)
        before = predecessors(plan)
        is_whole = len(plan) == 1 and not retraces_first_edition(ctx)  # or the rest of the task would be nobody's
        entries = {s.id: msgspec.to_builtins(s) | {"status": "waiting", "text": "", "reason": ""} for s in plan}
        handles: dict[int, Handle[None]] = {}

        def update(subtask: Subtask, **news: Any) -> None:
            entries[subtask.id].update(news)
            ctx.note(subtasks=[entries[number] for number in sorted(entries)])
            ctx.draft(_summary(entries) or None)

        async def carry_out(subtask: Subtask) -> None:
            for number in sorted(before[subtask.id]):
                await handles[number]
            if unmet := [n for n in subtask.depends_on if entries[n]["status"] != "approved"]:
                return update(subtask, status="skipped", reason=f"It needs subtask {unmet[0]}, which was not approved.")
            update(subtask, status="running")
            done = bullets(_handed_on(entries[number]) for number in subtask.depends_on)
            earlier = ctx.prompt("earlier", results=done) if done else ""
            step = "whole" if is_whole else "subtask"
            brief = task.with_text(ctx.prompt(step, task=task.text, earlier=earlier, subtask=subtask.task))
            beside = [
                s
                for s in plan
                if s is not subtask and s.id not in before[subtask.id] and subtask.id not in before[s.id]
            ]
            result = await ctx.run(self._review(subtask, beside), brief, quiet=True, candidate=True, check=False)
            status = "approved" if result.status == "done" else result.status
            update(subtask, status=status, text=result.text, reason=result.reason, review=result.state)

        for subtask in plan:
            update(subtask)
            handles[subtask.id] = ctx.spawn(carry_out(subtask))
        await ctx.gather(*handles.values())
        if short := [f"Subtask {n}: {e['reason']}" for n, e in sorted(entries.items()) if e["status"] != "approved"]:
            causes = {entry["status"] for entry in entries.values()} - {"approved", "skipped"}
            ctx.stop("limit" if causes == {"limit"} else "needs_human", "\n".join(short))
        return _summary(entries)

    async def _plan(self, ctx: Context, task: Task) -> list[Subtask]:
        executors, critics = named("executors", self.executors), self._critics()
        names = list(executors) or ["executor"], list(critics) or ["critic"]
        listed = {"executors": roster(executors) or "- executor", "critics": roster(critics) or "- critic"}
        prompt = ctx.prompt("plan", **listed, most=MAX_SUBTASKS, task=task.text)
        read = PlanReader(task.text, *names)
        return list((await ctx.ask(prompt, role="planner", schema=plan_schema(*names), read=read, quiet=True)).value)

    def _review(self, subtask: Subtask, beside: Sequence[Subtask]) -> Review:
        return _SubtaskReview(
            named("executors", self.executors).get(subtask.executor),
            self._critics().get(subtask.critic),
            [f"Deliverable: {subtask.deliverable}", f"Verified by: {subtask.verify}"],
            self.rubric,
            max_iterations=1 if subtask.fast_track else self.max_iterations,
            subtask=subtask,
            beside=beside,
            name=f"subtask {subtask.id}",
            instructions="" if self.executors else self.instructions,
            models={role: model for role, model in self.models.items() if role in Review.roles},
            prompts={step: text for step, text in self.prompts.items() if step in PROMPTS},
        )


def _handed_on(entry: Mapping[str, Any]) -> str:
    """The approved work, without the executor's commentary: the next critic reads this too."""
    changed = entry["review"]["iterations"][-1]["changed"]
    work = f"see {', '.join(changed)}" if changed and entry["kind"] != "analysis" else entry["text"]
    return f"{entry['deliverable']}: {work}"


def _summary(entries: Mapping[int, Mapping[str, Any]]) -> str:
    shown = [entry for _, entry in sorted(entries.items()) if entry["status"] not in ("waiting", "running")]
    if len(entries) == 1:
        return "".join(entry["text"] for entry in shown)
    return "\n\n".join(map(_section, shown))


def _section(entry: Mapping[str, Any]) -> str:
    mark = "" if entry["status"] == "approved" else " (not approved)"
    return f"## {entry['id']}. {entry['deliverable']}{mark}\n\n{entry['text']}".strip()


@dataclass(frozen=True, kw_only=True)
class _SubtaskReview(Review):
    subtask: Subtask
    beside: Sequence[Subtask]
    """Those that may run at the same time."""

    pattern = "review"

    def _context_file(self) -> str:
        return f"TASK_CONTEXT.{self.subtask.id}.md"

    async def _equipped(self, ctx: Context) -> tuple[Agent, list[Tool]]:
        agent, lent = await super()._equipped(ctx)
        return (screened(agent, self._confined), list(map(self._confined, lent))) if self.beside else (agent, lent)

    def _confined(self, tool: Tool) -> Tool:
        """The schedule rests on the files that the plan declared, so a tool that writes to a `path` keeps to them."""

        async def within_plan(arguments: Mapping[str, Any], call: Callable[[], Awaitable[Any]]) -> Any:
            if "path" in arguments and not self.subtask.owns(str(arguments["path"])):
                own = ", ".join(self.subtask.files) or "no file"
                raise ToolError(f"Other subtasks are running, and this one may change only: {own}.")
            return await call()

        return intercepted(tool, within_plan) if tool.read_only is False else tool

    def _submitted(self, work: Work, changes: Mapping[str, str], answer: str) -> Work:
        ours = {path: how for path, how in changes.items() if not any(other.owns(path) for other in self.beside)}
        return replace(work, changes=ours, output=answer if self.subtask.kind == "analysis" or not ours else None)
