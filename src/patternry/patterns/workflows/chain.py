"""Chain: fixed steps in a row, with checks between them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from patternry.core.agents.agent import Agent
from patternry.core.agents.context import Context
from patternry.core.base.errors import ConfigError, unknown_name
from patternry.core.parsing.schemas import read_value
from patternry.core.types.agent_spec import output_type
from patternry.core.types.messages import Task
from patternry.core.types.result import Output
from patternry.patterns.common.checks import Check, apply_rule
from patternry.patterns.common.defaults import default_worker
from patternry.patterns.common.endings import restated_by_the_rules
from patternry.patterns.common.workers import Workers, named, rule_list

_DEFAULT_STEPS = ("work", "answer")


@dataclass(frozen=True)
class Chain(Agent[Output]):
    """Run steps in order, each on the output of the one before. A failed check ends the chain."""

    steps: Workers = ()
    checks: Sequence[Check] | Mapping[str, Check | Sequence[Check]] = ()
    """Rules for every step's output, or a dict of them by step name."""
    with_task: bool = False
    """Later steps get the original task too, in the `handoff` prompt."""

    roles = ("worker",)
    default_prompts = {
        "handoff": "The previous step gave:\n{previous}\n\nTask: {task}",
        "work": "Work through the task in short steps.",
        "answer": "Correct any mistake in the previous step, and give only the final answer.",
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        names = list(named("steps", self.steps) or _DEFAULT_STEPS)
        for name in self.checks if isinstance(self.checks, Mapping) else names:
            if name not in names:
                raise ConfigError(f"In checks: {unknown_name('step', str(name), names)}")
            self._checks_after(name)

    def _checks_after(self, step: str) -> list[Check]:
        return rule_list("checks", self.checks.get(step, ()) if isinstance(self.checks, Mapping) else self.checks)

    async def solve(self, task: Task, ctx: Context) -> str:
        steps = named("steps", self.steps) or {
            name: await default_worker(ctx, ctx.prompt(name), name=name) for name in _DEFAULT_STEPS
        }
        done: list[dict[str, str]] = []
        text = task.text
        for place, (name, step) in enumerate(steps.items(), 1):
            if done and (self.with_task or not self.steps):
                text = ctx.prompt("handoff", previous=text, task=task.text)
            checks = self._checks_after(name)
            is_answer = place == len(steps) and not checks
            result = await ctx.run(step, task.with_text(text), role="worker", quiet=not is_answer, final=is_answer)
            if result.status != "done":
                ctx.stop(
                    result.status,
                    f"Step {name!r} stopped short. {result.reason}",
                    None if checks else result.text or None,
                )
            if reason := await _objection(ctx, checks, result.output, task, name):
                ctx.stop("needs_human", f"The output of step {name!r} failed a check: {reason}")
            text = result.text
            done.append({"step": name, "text": text})
            ctx.note(steps=done)
            ctx.draft(text)

        async def objection(restated: str) -> str | None:
            try:
                kind = output_type(step)
                output = read_value(restated, kind) if checks and kind is not None else restated
            except ValueError:
                return f"the checks of step {name!r} cannot read it. Give the step and the chain one output type."
            return await _objection(ctx, checks, output, task, name)

        # A step may be there to take out of the task what later models must not see.
        return await restated_by_the_rules(ctx, text, objection, None if self.with_task or not self.steps else "")


async def _objection(ctx: Context, checks: Sequence[Check], output: object, task: Task, step: str) -> str | None:
    for check in checks:
        if reason := await apply_rule(ctx, check, output, task):
            ctx.note(blocked={"step": step, "reason": reason})
            return reason
    return None
