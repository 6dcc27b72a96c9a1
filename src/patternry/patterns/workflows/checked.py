"""Checked: generate, check, and revise once on a stronger model. A blocked answer never gets out."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from patternry.core.agents.agent import Agent
from patternry.core.agents.context import Context
from patternry.core.base.errors import ConfigError, ReplyError
from patternry.core.parsing.edition import AS_FIRST_EDITION
from patternry.core.parsing.replies import Unreadable, json_values, read_labels
from patternry.core.parsing.verdicts import read_verdict
from patternry.core.types.messages import Task
from patternry.core.types.model import Model
from patternry.core.types.result import Output, Result
from patternry.patterns.common.checks import Check, apply_rule, evaluate
from patternry.patterns.common.defaults import default_worker
from patternry.patterns.common.first_verdicts import reading_as_recorded
from patternry.patterns.common.function import Function, Worker, as_agent
from patternry.patterns.common.schemas import object_schema
from patternry.patterns.common.workers import bullets, rule_list

FALLBACK = "Sorry, I cannot give you a reliable answer to that. A person needs to look at it."
PROMPTS = {
    "judge": "Question: {task}\n\nAnswer: {answer}\n\nCheck the answer against this standard: {criteria}\n"
    'Reply as JSON. Give your "reason" in one sentence, then your "verdict": PASS if it meets it, else BLOCK.',
    "criteria": "It is correct, and it answers the question.",
    "retry": "{task}\n\nAn earlier answer was blocked for these reasons. Answer so that none applies.\n{reasons}",
}
Judge = bool | str | Model | Worker | None
Stronger = str | Model | Worker | None

_VERDICT = object_schema(
    reason={"type": "string", "maxLength": 300}, verdict={"type": "string", "enum": ["PASS", "BLOCK"]}
)
_PASS_MARK = 0.5
_MODEL_NAME = re.compile(r"local$|[a-z][\w-]{0,40}:\S")


@dataclass(frozen=True)
class Checked(Agent[Output]):
    """Return an answer only if it passes the rules and then the judge."""

    agent: Worker[Output] | None = None
    rules: Sequence[Check] = ()
    judge: Judge = None
    """True, a sentence on what to check, a model, an agent or an evaluator. None judges if there are no rules."""
    stronger: Stronger = None
    """The model for the one retry, or another agent. Without one, a blocked answer is final."""
    fallback: str = FALLBACK

    roles = ("worker", "judge")
    default_prompts = PROMPTS

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.agent is not None:
            as_agent(self.agent)
        Gate(self.rules, self.judge, self.stronger, self.fallback).validate()

    def _answerers(self) -> Sequence[object]:
        return [self.agent]

    async def solve(self, task: Task, ctx: Context) -> str:
        ctx.draft(self.fallback)
        agent = as_agent(self.agent) if self.agent else await default_worker(ctx)
        return await Gate(self.rules, self.judge, self.stronger, self.fallback).answer(ctx, agent, task, "worker")


@dataclass(frozen=True)
class Gate:
    """The work of Checked, for any agent that has its prompts and a `judge` role, and has drafted the fallback."""

    rules: Sequence[Check]
    judge: Judge
    stronger: Stronger
    fallback: str

    def validate(self) -> None:
        rule_list("rules", self.rules)
        if not isinstance(self.fallback, str) or not self.fallback.strip():
            raise ConfigError(
                "fallback is the message that the user gets in place of a blocked answer. Give some text."
            )
        if not isinstance(self.judge, bool | str | Model | None):
            as_agent(self.judge)
        if not isinstance(self.stronger, str | Model | None):
            as_agent(self.stronger)

    async def answer(self, ctx: Context, agent: Agent, task: Task, role: str, *, also: Sequence[Check] = ()) -> str:
        """`also` are the pattern's own rules. They run with the user's."""
        tiers: list[tuple[str, Agent, Model | str | None]] = [("first", agent, None)]
        if isinstance(self.stronger, str | Model):
            has_no_model = isinstance(agent, Function)
            tiers.append(("stronger", await default_worker(ctx) if has_no_model else agent, self.stronger))
        elif self.stronger is not None:
            tiers.append(("stronger", as_agent(self.stronger), None))

        attempts: list[dict[str, object]] = []
        question, reasons = task, []
        for tier, writer, model in tiers:
            if ctx.agent.output is not None:  # or the runtime would restate the answer after its check
                writer = replace(writer, output=ctx.agent.output)
            result = await ctx.run(writer, question, role=role, model=model, quiet=True, check=False)
            if result.status == "needs_human":
                ctx.stop("needs_human", result.reason, self.fallback)
            reasons = await self.objections(ctx, result, task, also)
            attempts.append({"tier": tier, "reasons": reasons})
            ctx.note(attempts=attempts)
            if not reasons:
                if result.status != "done":
                    ctx.stop(result.status, result.reason, result.text)
                return result.text
            question = task.with_text(ctx.prompt("retry", task=task.text, reasons=bullets(reasons)))
        ctx.stop("needs_human", f"The answer was blocked: {'; '.join(reasons)}", self.fallback)

    async def objections(self, ctx: Context, result: Result, task: Task, also: Sequence[Check]) -> list[str]:
        if result.status not in ("done", "limit") or result.output is None or not result.text.strip():
            return [result.reason or "The answer is empty."]
        rules = [*also, *rule_list("rules", self.rules)]
        reasons = [reason for rule in rules if (reason := await apply_rule(ctx, rule, result.output, task))]
        if reasons or self.judge is False or (self.judge is None and self.rules):
            return reasons
        try:
            objection = await self._judgement(ctx, result, task)
        except (ReplyError, Unreadable) as error:
            objection = f"The judge gave no verdict: {error}"
        return [objection] if objection else []

    async def _judgement(self, ctx: Context, result: Result, task: Task) -> str | None:
        judge = self.judge
        if callable(judge):
            verdict = await evaluate(ctx, judge, result.output, task)
            return None if verdict.score > _PASS_MARK else verdict.feedback or "The judge rejected the answer."
        criteria = ctx.prompt("criteria")
        if isinstance(judge, str) and not _MODEL_NAME.match(judge):
            criteria, judge = judge.strip() or criteria, None
        if not isinstance(judge, Agent):
            judge = _Judge(name="judge", model=judge if isinstance(judge, str | Model) else None)
        brief = task.with_text(ctx.prompt("judge", task=task.text, answer=result.text, criteria=criteria))
        ruling = await ctx.run(judge, brief, role="judge", tools=(), quiet=True, check=False)
        if ruling.status != "done":
            raise ReplyError(ruling.reason)
        with reading_as_recorded(ctx):
            return _read_objection(ruling.text)


@dataclass(frozen=True)
class _Judge(Agent):
    pattern = "judge"

    async def solve(self, task: Task, ctx: Context) -> str:
        return (await ctx.ask(task, schema=_VERDICT, read=_read_objection)).text


def _read_objection(text: str) -> str | None:
    """The reason to block, or None."""
    stated = [value for value in json_values(text) if isinstance(value, dict) and "verdict" in value]
    fields = stated[-1] if stated else read_labels(text, ("verdict", "reason"))
    first, _, rest = str(fields.get("verdict", text)).strip().replace("\n", " ").partition(" ")
    if not AS_FIRST_EDITION.get():
        passes = read_verdict(text, {"pass": 1}) == 1
    elif (word := first.strip("*_`\"'.:,").upper()) in ("PASS", "BLOCK", "FAIL"):
        passes = word == "PASS"
    else:
        raise Unreadable("its verdict must be PASS or BLOCK")
    if passes:
        return None
    return str(fields.get("reason") or rest).strip() or "The judge rejected the answer."
