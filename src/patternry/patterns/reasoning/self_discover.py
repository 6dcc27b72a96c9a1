"""Self-Discover (Zhou et al. 2024, arXiv 2402.03620): compose a way of reasoning for a kind of task, then follow it."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, Self, Unpack

from patternry.core.agents.agent import Agent
from patternry.core.agents.context import Context
from patternry.core.agents.options import RunOptions
from patternry.core.base.errors import ConfigError, ReplyError, require_count, unknown_name
from patternry.core.base.json_data import as_text
from patternry.core.base.threads import block_on
from patternry.core.parsing.replies import Unreadable, json_values
from patternry.core.types.messages import Task
from patternry.core.types.result import Output
from patternry.patterns.common.outlines import read_steps
from patternry.patterns.common.schemas import TEXT, list_of, object_schema
from patternry.patterns.common.verdicts import fields_of
from patternry.patterns.common.workers import bullets

MODULES = {
    "break_down_problem": "Split the problem into smaller parts.",
    "identify_constraints": "List the conditions that an answer must meet.",
    "analogical_reasoning": "Borrow the method of a similar, solved problem.",
    "first_principles": "Start from what is certainly true and build up.",
    "step_by_step": "Work in order, each step using the last.",
    "pros_and_cons": "Weigh each option's gains against its costs.",
    "critical_analysis": "Question the assumptions and look for flaws.",
    "pattern_recognition": "Look for a regularity and extend it.",
    "hypothesis_testing": "Guess an answer, then test it against the facts.",
    "visualization": "Lay the problem out as a table or a diagram.",
}

PROMPTS = {
    "select": """\
Ways of reasoning:
{modules}

Task:
{task}

Which of them, {count} at most, does this kind of task need? Reply as JSON: {"modules": ["name"]}""",
    "adapt": """\
Task:
{task}

Ways of reasoning:
{modules}

Do not solve the task. Reword each way as a short instruction, starting with a verb, for tasks of this kind. \
Reply as JSON: {"instructions": ["..."]}""",
    "structure": """\
A reasoning structure names what to work out, in order. This one is for choosing a train:
{"steps": ["The time to arrive by", "The trains that arrive by then", "The cheapest of those trains"]}

Task:
{task}

Ways of reasoning:
{modules}

Do not solve the task. Write a short structure for this kind of task that uses these ways, as the same JSON.""",
    "solve": """\
Task:
{task}

Solve it by filling in each value of this JSON, briefly and in order:
{structure}

The "answer" is the reply to the task: {task}""",
    "step": """\
Task:
{task}

Worked out so far:
{reasoning}

Now work out only this, briefly: {step}""",
    "synthesize": """\
Worked out so far:
{reasoning}

Give the final answer to this task:
{task}""",
}

_MOST_STEPS = 12


@dataclass(frozen=True)
class SelfDiscover(Agent[Output]):
    """Select ways of reasoning, adapt them to the task, arrange them as a structure, and solve by following it."""

    modules: Mapping[str, str] | Sequence[str] = ()
    """Descriptions by name, or a list of default modules' names and of descriptions. Empty means all the defaults."""
    _: KW_ONLY
    max_modules: int = 3
    structure: Sequence[str] = ()
    """The steps to follow. With them nothing is left to discover."""
    stepwise: bool = False
    """One call for each step and one for the answer, in place of a single call."""

    roles = ("discoverer", "solver")
    default_prompts = PROMPTS

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("max_modules", self.max_modules)
        _catalogue(self.modules)
        if not _is_texts(self.structure):
            raise ConfigError("structure is a list of steps, such as an earlier result's state['structure'].")

    async def solve(self, task: Task, ctx: Context) -> str:
        reasoning: list[dict[str, str]] = []
        async with ctx.closing(partial(self._synthesize, task, ctx, reasoning)):
            structure = list(self.structure) or await self._discover(task, ctx)
            ctx.note(structure=structure, reasoning=reasoning)
            if self.stepwise:
                for step in structure:
                    reasoning.append({"step": step, "result": await self._step(task, ctx, step, reasoning)})
                    ctx.draft(reasoning[-1]["result"])
        if self.stepwise:
            return await self._synthesize(task, ctx, reasoning)
        return await self._fill_in(task, ctx, structure, reasoning)

    async def _discover(self, task: Task, ctx: Context) -> list[str]:
        selected = await self._select(task, ctx, _catalogue(self.modules))
        ctx.note(selected=list(selected))
        adapted = await self._adapt(task, ctx, selected)
        ctx.note(adapted=adapted)
        return await self._implement(task, ctx, adapted)

    def discover(self, examples: str | Sequence[str], **options: Unpack[RunOptions]) -> Self:
        """A copy of this agent that has the structure for tasks like `examples`, and so solves each in one call."""
        return block_on(self.adiscover(examples, **options))

    async def adiscover(self, examples: str | Sequence[str], **options: Unpack[RunOptions]) -> Self:
        tasks = [examples] if isinstance(examples, str) else examples
        if not _is_texts(tasks):
            raise ConfigError("examples is a list of tasks, as text.")
        result = await _Discovery(self, model=self.model).arun("\n\n".join(tasks), **options)
        if result.status != "done":
            error = ReplyError(f"No structure was found. {result.reason}")
            error.result = result
            raise error
        return replace(self, structure=tuple(result.state["structure"]))

    async def _select(self, task: Task, ctx: Context, modules: Mapping[str, str]) -> dict[str, str]:
        prompt = ctx.prompt("select", task=task.text, modules=_listed(modules), count=self.max_modules)
        schema = list_of("modules", {"type": "string", "enum": list(modules)}, self.max_modules)
        read = partial(read_selection, names=list(modules))
        names = (await ctx.ask(prompt, role="discoverer", schema=schema, read=read, quiet=True)).value
        return {name: modules[name] for name in names[: self.max_modules]}

    async def _adapt(self, task: Task, ctx: Context, selected: Mapping[str, str]) -> list[str]:
        prompt = ctx.prompt("adapt", task=task.text, modules=bullets(selected.values()))
        schema = list_of("instructions", TEXT, len(selected))
        return list((await ctx.ask(prompt, role="discoverer", schema=schema, read=read_steps, quiet=True)).value)

    async def _implement(self, task: Task, ctx: Context, adapted: Sequence[str]) -> list[str]:
        prompt = ctx.prompt("structure", task=task.text, modules=bullets(adapted))
        schema = list_of("steps", TEXT, min(len(adapted) + 2, _MOST_STEPS))
        steps = (await ctx.ask(prompt, role="discoverer", schema=schema, read=read_steps, quiet=True)).value
        return list(dict.fromkeys(steps))[:_MOST_STEPS]

    async def _fill_in(self, task: Task, ctx: Context, structure: list[str], reasoning: list[dict[str, str]]) -> str:
        keys = [*(step for step in structure if step.lower() != "answer"), "answer"]
        form = json.dumps(dict.fromkeys(keys, "..."), ensure_ascii=False)
        schema = object_schema(**dict.fromkeys(keys, TEXT)) if ctx.is_small("solver") else None
        prompt = ctx.prompt("solve", task=task.text, structure=form)
        filled = (await ctx.ask(prompt, role="solver", schema=schema, read=_read_filled, quiet=True)).value
        reasoning += [{"step": key, "result": as_text(value)} for key, value in filled.items() if key != "answer"]
        return as_text(filled["answer"])

    async def _step(self, task: Task, ctx: Context, step: str, reasoning: Sequence[Mapping[str, str]]) -> str:
        prompt = ctx.prompt("step", task=task.text, reasoning=worked_out(reasoning), step=step)
        return (await ctx.ask(prompt, role="solver", quiet=True)).text

    async def _synthesize(self, task: Task, ctx: Context, reasoning: Sequence[Mapping[str, str]]) -> str:
        prompt = ctx.prompt("synthesize", task=task.text, reasoning=worked_out(reasoning))
        return (await ctx.ask(prompt, role="solver", output=self.output, final=True)).text


@dataclass(frozen=True)
class _Discovery(Agent):
    """The first stage alone, with the settings of `owner`."""

    owner: SelfDiscover

    pattern = "self-discover"
    roles = SelfDiscover.roles
    default_prompts = PROMPTS

    def __post_init__(self) -> None:
        for name in ("name", "instructions", "models", "prompts", "limits"):
            object.__setattr__(self, name, getattr(self.owner, name))

    async def solve(self, task: Task, ctx: Context) -> list[str]:
        structure = await self.owner._discover(task, ctx)
        ctx.note(structure=structure)
        return structure


def worked_out(reasoning: Sequence[Mapping[str, str]]) -> str:
    return "\n".join(f"{n}. {part['step']}\n{part['result']}" for n, part in enumerate(reasoning, 1)) or "(nothing)"


def read_selection(text: str, names: Sequence[str]) -> list[str]:
    """The names that `text` holds, in its order. Letter case is ignored, and so is `_` against a space."""

    def folded(words: str) -> str:
        return words.casefold().replace("_", " ")

    by_fold = {folded(name): name for name in names}
    options = "|".join(map(re.escape, sorted(by_fold, key=len, reverse=True)))
    found = re.findall(rf"(?<!\w)(?:{options})(?!\w)", folded(text))
    if not found:
        raise Unreadable(f"it must name at least one of: {', '.join(names)}")
    return list(dict.fromkeys(by_fold[name] for name in found))


def _read_filled(text: str) -> dict[str, Any]:
    answer = fields_of(text, "answer", "final answer", "final_answer")
    filled = next((value for value in json_values(text) if isinstance(value, dict)), {})
    if not answer or not as_text(last := [*answer.values()][-1]).strip():
        raise Unreadable('it must be one complete JSON object that ends with "answer"')
    return {key: value for key, value in filled.items() if key.lower() not in answer} | {"answer": last}


def _is_texts(items: object) -> bool:
    return isinstance(items, list | tuple) and all(isinstance(item, str) and item.strip() for item in items)


def _catalogue(modules: Mapping[str, str] | Sequence[str]) -> Mapping[str, str]:
    if not _is_texts([*modules, *modules.values()] if isinstance(modules, Mapping) else modules):
        raise ConfigError("modules is a dict of descriptions by name, or a list of names and descriptions.")
    if isinstance(modules, Mapping):
        return modules or MODULES
    for entry in modules:
        if entry not in MODULES and " " not in entry:
            raise ConfigError(f"{unknown_name('module', entry, MODULES)} Or describe your own in a sentence.")
    named = {entry if entry in MODULES else f"module_{n}": entry for n, entry in enumerate(modules, 1)}
    return {name: MODULES.get(entry, entry) for name, entry in named.items()} or MODULES


def _listed(modules: Mapping[str, str]) -> str:
    return bullets(f"{name}: {description}" for name, description in modules.items())
