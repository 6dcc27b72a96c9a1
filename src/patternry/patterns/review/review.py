"""Review: an executor works, an isolated critic finds fault, and code decides whether it is done."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

from patternry.core.agents.agent import Agent
from patternry.core.agents.context import Context
from patternry.core.base.errors import ConfigError, ReplyError, require_count
from patternry.core.types.messages import Task
from patternry.core.types.result import Output
from patternry.core.types.tool import Tool
from patternry.patterns.common.checks import Check, apply_rule
from patternry.patterns.common.endings import end_if_incomplete, restated_by_the_rules
from patternry.patterns.common.function import Worker, as_agent
from patternry.patterns.common.workers import bullets, rule_list
from patternry.patterns.reasoning.react import ReAct
from patternry.patterns.review.changes import changes_since, snapshot
from patternry.patterns.review.context_file import CONTEXT_FILE, append_findings, describe_iteration
from patternry.patterns.review.critic import Work, check_critic, criticise
from patternry.patterns.review.executor import Executor
from patternry.patterns.review.findings import Finding
from patternry.patterns.review.ledger import Ledger
from patternry.patterns.review.prompts import PROMPTS
from patternry.patterns.review.rubric import Rubric, RubricLike, load_rubric
from patternry.tools.file_tools import files

_EXECUTOR_STEPS = 24


@dataclass(frozen=True)
class Review(Agent[Output]):
    """Revise the work until an independent critic has no BLOCKER or WARNING left."""

    executor: Worker | None = None
    critic: Worker | None = None
    criteria: str | Sequence[str] = ()
    rubric: RubricLike | None = None
    """ "code", "prose", the path of a rubric file, or its contents as a dict."""
    workspace: str | os.PathLike[str] | None = None
    _: KW_ONLY
    rules: Sequence[Check] = ()
    """Checks by code, such as running the tests. Each reason is a BLOCKER."""
    max_iterations: int = 5

    roles = ("executor", "critic")
    default_prompts = PROMPTS

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("max_iterations", self.max_iterations)
        rule_list("rules", self.rules)
        if self.executor is not None:
            as_agent(self.executor)
        if self.critic is not None:
            check_critic(self.critic)
        if not isinstance(self.criteria, str | list | tuple) or not all(isinstance(c, str) for c in self.criteria):
            raise ConfigError(f"criteria is text or a list of texts, not {self.criteria!r}.")
        if not isinstance(self.workspace, str | os.PathLike | None):
            raise ConfigError(f"workspace is the path of a folder, not {self.workspace!r}.")
        if self.rubric is not None:
            load_rubric(self.rubric)

    async def solve(self, task: Task, ctx: Context) -> str:
        criteria = list(filter(None, [self.criteria] if isinstance(self.criteria, str) else self.criteria))
        rubric = await ctx.step(self._rubric_without_cases, name="rubric", returns=Rubric) if self.rubric else None
        before = await ctx.step(lambda: snapshot(ctx.workspace), name="snapshot")
        ledger, path = Ledger(ctx), self._context_file()
        agent, lent = await self._equipped(ctx)
        brief = ctx.prompt("execute", task=task.text, criteria=bullets(criteria)) if criteria else task.text
        executor = Executor(ctx=ctx, agent=agent, task=task.with_text(brief), lent=lent, ledger=ledger, path=path)

        def write_findings(block: str, is_first: bool) -> None:
            append_findings(ctx.workspace, path, block, is_first=is_first)

        async def objection(restated: str) -> str:
            return "\n".join(finding.text for finding in await self._broken_rules(ctx, restated, task))

        work = Work(
            task=task.text,
            images=task.images,
            files=task.files,
            criteria=criteria,
            rubric=rubric,
            deferred=ledger.deferred,
        )
        for iteration in range(1, self.max_iterations + 1):
            response = await (executor.attempt() if iteration == 1 else executor.revise(work.output))
            ctx.draft(response.answer)
            changes = await ctx.step(lambda: changes_since(before, ctx.workspace), name="changes")
            work = self._submitted(work, changes, response.answer)

            findings = await self._broken_rules(ctx, response.answer, task)
            try:
                has_files = bool(before or changes)
                findings += await criticise(ctx, self.critic, work, has_files=has_files, earlier=ledger.findings)
            except ReplyError as error:
                if not findings:
                    ctx.stop("needs_human", str(error))
            ledger.record(findings, response, list(work.changes))
            if ledger.latest:
                await ctx.step(write_findings, describe_iteration(iteration, ledger.latest), iteration == 1)
            if not ledger.open:
                answer = await restated_by_the_rules(ctx, response.answer, objection)
                await end_if_incomplete(ctx, answer, response.gaps)
                return answer
        ctx.stop(
            "needs_human", f"Not approved after iteration {self.max_iterations}. Still open:\n{ledger.describe_open()}"
        )

    async def _broken_rules(self, ctx: Context, answer: str, task: Task) -> list[Finding]:
        findings = []
        for rule in rule_list("rules", self.rules):
            if reason := await apply_rule(ctx, rule, answer, task):
                name = getattr(rule, "__name__", type(rule).__name__).strip("<>")
                parts = {
                    "category": "rule",
                    "location": name,
                    "root_cause": "The work breaks this rule",
                    "fix": f"Put this right: {' '.join(reason.split())}",
                }
                findings.append(Finding(severity="BLOCKER", **parts, text=" | ".join(["BLOCKER", *parts.values()])))
        return findings

    def _rubric_without_cases(self) -> dict[str, Any]:
        assert self.rubric is not None
        rubric = load_rubric(self.rubric)
        return {"version": rubric.version, "categories": rubric.categories}

    # A subtask of a plan shares its workspace with others, and overrides these three.

    def _context_file(self) -> str:
        return CONTEXT_FILE

    async def _equipped(self, ctx: Context) -> tuple[Agent, list[Tool]]:
        """The executor, and the tools to lend it."""
        lent = await ctx.tools()
        if self.executor is not None:
            return as_agent(self.executor), list(lent.values())
        agent = ReAct(name="executor", instructions=self.instructions, max_steps=_EXECUTOR_STEPS)
        return agent, list(({tool.name: tool for tool in files} | lent).values())

    def _submitted(self, work: Work, changes: Mapping[str, str], answer: str) -> Work:
        """Where the work is in files, the executor's answer is only its commentary on them."""
        return replace(work, changes=changes, output=None if changes else answer)
