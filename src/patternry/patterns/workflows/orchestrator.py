"""Orchestrator: a model plans sub-tasks at run time, workers do them, and the results are merged."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec

from patternry.core.agents.agent import Agent
from patternry.core.agents.context import Context
from patternry.core.base.errors import require_count
from patternry.core.parsing.replies import Unreadable, json_values, read_choice, read_list
from patternry.core.parsing.schemas import convert
from patternry.core.types.messages import Task
from patternry.core.types.result import Output
from patternry.patterns.common.defaults import default_worker
from patternry.patterns.common.function import Function, Worker, as_agent
from patternry.patterns.common.schemas import object_schema
from patternry.patterns.common.workers import Workers, named, roster
from patternry.patterns.workflows.merging import MERGE_PROMPT, Job, work_and_merge


class _Subtask(msgspec.Struct, frozen=True):
    task: str
    worker: str = ""


@dataclass(frozen=True)
class Orchestrator(Agent[Output]):
    """Split the task into independent sub-tasks, run them in parallel, and merge the results."""

    workers: Workers = ()
    merge: Worker | None = None
    """A function gets the list of outputs, in the plan's order. An agent gets the `merge` prompt."""
    max_subtasks: int = 5

    roles = ("planner", "worker", "merger")
    default_prompts = {
        "plan": "Workers:\n{workers}\n\nTask: {task}\n\nSplit this task into its independent parts, at most {most}. "
        'Reply as JSON with "subtasks", giving the "task" and the "worker" of each.',
        "subtask": "This is part of a larger task: {task}\n\nDo only your part, which is: {subtask}",
        "merge": MERGE_PROMPT,
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        named("workers", self.workers)
        require_count("max_subtasks", self.max_subtasks)
        if self.merge is not None:
            as_agent(self.merge)

    async def solve(self, task: Task, ctx: Context) -> object:
        workers = named("workers", self.workers) or {"worker": await default_worker(ctx, name="worker")}
        subtask = object_schema(task={"type": "string"}, worker={"type": "string", "enum": list(workers)})
        reply = await ctx.ask(
            ctx.prompt("plan", workers=roster(workers), most=self.max_subtasks, task=task.text),
            role="planner",
            schema=object_schema(
                subtasks={"type": "array", "items": subtask, "minItems": 1, "maxItems": self.max_subtasks}
            ),
            read=partial(_read_plan, workers=list(workers), most=self.max_subtasks),
            quiet=True,
        )
        ctx.note(plan=reply.value)
        jobs = []
        for part in reply.value:
            agent, brief = workers[part.worker], ctx.prompt("subtask", task=task.text, subtask=part.task)
            text = part.task if isinstance(agent, Function) else brief
            jobs.append(Job(part.worker, agent, task.with_text(text), part.task))
        return await work_and_merge(ctx, jobs, self.merge)


def _read_plan(text: str, workers: list[str], most: int) -> list[_Subtask]:
    plan = []
    for item in _items(text):
        part = _Subtask(item) if isinstance(item, str) else convert(item, _Subtask)
        if not part.task.strip():
            raise Unreadable("a sub-task is empty")
        try:
            worker = (
                workers[0] if len(workers) == 1 else read_choice(part.worker or part.task.partition(":")[0], workers)
            )
        except Unreadable:
            raise Unreadable(f"each sub-task needs a worker, one of: {', '.join(workers)}") from None
        plan.append(_Subtask(part.task.strip(), worker))
    plan = list(dict.fromkeys(plan))
    if not 1 <= len(plan) <= most:
        raise Unreadable(f"it must have from 1 to {most} sub-tasks, not {len(plan)}")
    return plan


def _items(text: str) -> list[Any]:
    for value in json_values(text):
        items = value.get("subtasks") if isinstance(value, dict) else value
        if isinstance(items, list) and all(isinstance(item, str | dict) for item in items):
            return items
    return read_list(text)
