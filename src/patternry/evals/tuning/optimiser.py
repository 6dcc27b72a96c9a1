"""The model that writes prompts, and what it is told."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from patternry.core.agents.agent import Agent
from patternry.core.agents.context import Context
from patternry.core.base.templates import placeholders
from patternry.core.base.text import shorten
from patternry.core.parsing.replies import json_values
from patternry.core.types.messages import Task
from patternry.evals.data.cases import Case
from patternry.evals.outcomes import Outcome
from patternry.evals.scoring.base import accepted
from patternry.evals.tuning.slots import is_template

# With no example value, which small models copy. Asked for a "prompt", they write a task.
_FORM = 'Reply as a JSON object whose one key, "instructions", holds the exact words for the assistant.'
_SCHEMA = {
    "type": "object",
    "properties": {"instructions": {"type": "string"}},
    "required": ["instructions"],
    "additionalProperties": False,
}
_LONGEST_PROMPT = 8000
_STEPS_SHOWN = 6


@dataclass(frozen=True, kw_only=True)
class PromptWriter(Agent):
    slots: tuple[str, ...] | None = None
    """The placeholders that a template must keep. None for text that is no template."""

    async def solve(self, task: Task, ctx: Context) -> str:
        return str((await ctx.ask(task, schema=_SCHEMA, read=self._read)).value)

    def _read(self, reply: str) -> str:
        objects = [value for value in json_values(reply) if isinstance(value, dict)]
        given = [value[key] for value in objects for key in ("instructions", "prompt") if key in value]
        text = given[0] if given else "" if reply.lstrip().startswith(("{", "```json")) else reply
        if not isinstance(text, str) or not (text := text.strip()):
            raise ValueError(f"it holds no prompt. {_FORM}")
        if len(text) > _LONGEST_PROMPT:
            raise ValueError(f"the prompt is longer than {_LONGEST_PROMPT} characters")
        if self.slots is not None and set(placeholders(text)) != set(self.slots):
            raise ValueError(f"the prompt must have these placeholders and no others: {_braced(self.slots) or 'none'}")
        return text


def _braced(slots: Sequence[str]) -> str:
    return ", ".join(f"{{{slot}}}" for slot in slots)


def _role(name: str) -> str:
    return f"the template of an assistant's {name!r} step" if is_template(name) else "an assistant's system prompt"


def _rules(name: str, current: str) -> str:
    slots = _braced(placeholders(current)) if is_template(name) else ""
    keep = f" Keep the placeholders {slots}, and the form of reply that it asks for." if slots else ""
    return (
        "Write general instructions, not a task: they must suit every task of this kind, so do not copy these tasks "
        f"into them. Say what form the answer must have, going by the right answers above.{keep} {_FORM}"
    )


def _example(case: Case) -> str:
    answer = "" if case.expected is None else f"\nRight answer: {shorten(' or '.join(accepted(case)), 400)}"
    return f"Task: {shorten(case.text, 800)}{answer}"


def opro_request(name: str, history: Sequence[tuple[str, float]], examples: Sequence[Case]) -> str:
    """`history` has the best last."""
    tried = "\n\n".join(f"Prompt: {text or '(none)'}\nScore: {round(100 * score)}" for text, score in history)
    tasks = "\n\n".join(map(_example, examples))
    return (
        f"You are improving {_role(name)}. It is used on tasks like these:\n\n{tasks}\n\n"
        f"These prompts have been tried, with scores out of 100, the best last:\n\n{tried}\n\n"
        f"Write a different prompt that will score higher. {_rules(name, history[-1][0])}"
    )


def critique_request(name: str, current: str, failures: Sequence[tuple[Case, Outcome]]) -> str:
    shown = "\n\n".join(_failure(*failure) for failure in failures)
    return (
        f"This is {_role(name)}:\n{current or '(none)'}\n\nWith it, the assistant got these wrong:\n\n{shown}\n\n"
        "In at most three sentences: what went wrong in general, and what should the prompt tell the assistant to do?"
    )


def _failure(case: Case, outcome: Outcome) -> str:
    lines = [_example(case)]
    steps = [step for step in outcome.trace if step.output and step.output != outcome.answer]
    lines += [f"Step ({step.kind} {step.name}): {shorten(step.output, 300)}" for step in steps[-_STEPS_SHOWN:]]
    lines.append(f"Its answer: {shorten(outcome.answer, 400) or '(none)'}")
    return "\n".join([*lines, *(shorten(remark, 400) for remark in (outcome.reason, outcome.feedback) if remark)])


def rewrite_request(name: str, current: str, critique: str, examples: Sequence[Case]) -> str:
    tasks = "\n\n".join(map(_example, examples))
    return (
        f"This is {_role(name)}:\n{current or '(none)'}\n\nIt is used on tasks like these:\n\n{tasks}\n\n"
        f"Feedback on its failures:\n{shorten(critique, 2000)}\n\n"
        f"Write a better prompt, which tells the assistant how to work and how to answer. {_rules(name, current)}"
    )
