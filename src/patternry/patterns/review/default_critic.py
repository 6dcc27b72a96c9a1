"""The critic of a review that names none."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from patternry.core.agents.context import Context, retraces_first_edition
from patternry.core.parsing.replies import Unreadable, read_object
from patternry.core.parsing.verdicts import read_verdict
from patternry.core.types.messages import Task, user
from patternry.patterns.common.schemas import object_schema
from patternry.patterns.reasoning.react import ReAct
from patternry.patterns.review.access import CRITIC_FILES
from patternry.patterns.review.findings import PARTS, SEVERITIES

_MAX_FILES, _MAX_CHARACTERS = 5, 8000  # of work that is put before the model in one go


@dataclass(frozen=True, kw_only=True)
class DefaultCritic(ReAct):
    """ReAct, if the model has native tools. One that has none is small, and is led through the review by code.

    Asked for a list of defects, a small model always finds one. So it is first asked whether there is any.
    """

    fill: Callable[..., str]
    """Renders the review's prompts."""
    facts: str
    paths: Sequence[str] | None
    """The files that hold the work, or None if the critic has to look around."""
    categories: Sequence[str]
    max_steps: int = 16

    pattern = "critic"

    async def solve(self, task: Task, ctx: Context) -> str:
        if not ctx.is_small():
            return await super().solve(task, ctx)
        if task.history:  # its last reply was not in the form
            return (await ctx.ask(task, schema=self._form(least=0))).text
        contents = await self._contents(ctx)
        if contents is None:
            return await super().solve(task, ctx)
        conversation = ctx.conversation(self.fill("critic_any", brief="\n\n".join([self.facts, *contents])))
        ctx.transcript = conversation.log
        reply = await ctx.ask(conversation, schema=object_schema(correct={"type": "boolean"}))
        try:
            is_correct = read_object(reply.text)["correct"]
            if is_correct is True and not retraces_first_edition(ctx):
                read_verdict(reply.text, {"true": 1, "false": 0}, ["correct"])
        except (Unreadable, KeyError):  # it wrote a review, or nonsense: the caller tells which
            return reply.text
        if is_correct is True:
            return "VERDICT: APPROVE"
        conversation.add(reply.message, user(self.fill("critic_which")))
        return (await ctx.ask(conversation, schema=self._form(least=1))).text

    async def _contents(self, ctx: Context) -> list[str] | None:
        if self.paths is None or len(self.paths) > _MAX_FILES:
            return None
        contents = []
        for path in self.paths:
            read = await ctx.call(CRITIC_FILES["read_file"], {"path": path})
            contents.append(self.fill("critic_file", path=path, text=read.text))
        return contents if sum(map(len, contents)) <= _MAX_CHARACTERS else None

    def _form(self, *, least: int) -> dict[str, Any]:
        parts: dict[str, Any] = {name: {"type": "string", "minLength": 3, "maxLength": 160} for name in PARTS}
        parts["severity"] = {"type": "string", "enum": list(SEVERITIES)}
        if self.categories:
            parts["category"] = {"type": "string", "enum": list(self.categories)}
        findings = {"type": "array", "items": object_schema(**parts), "minItems": least, "maxItems": 3}
        verdict = {} if least else {"verdict": {"type": "string", "enum": ["APPROVE", "REVISE"]}}
        return object_schema(**verdict, findings=findings)
