"""Tests a rubric: does a critic that follows it judge the golden cases as they should be judged?"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec

from patternry.core.agents.agent import Agent
from patternry.core.agents.context import Context
from patternry.core.base.errors import ReplyError
from patternry.core.types.messages import Task
from patternry.patterns.common.function import Worker
from patternry.patterns.review.critic import Work, criticise
from patternry.patterns.review.findings import Finding, folded
from patternry.patterns.review.prompts import PROMPTS
from patternry.patterns.review.rubric import Case, Category, Rubric
from patternry.tools.workspace import Workspace


class Judged(msgspec.Struct, frozen=True):
    """`mistakes` is empty if the critic got the case right."""

    name: str
    mistakes: list[str]
    findings: list[str]


class RubricReport(msgspec.Struct, frozen=True):
    passed: bool
    uncovered: list[str]
    cases: list[Judged]
    warnings: list[str]


class _Opinion(msgspec.Struct, frozen=True):
    reason: Annotated[str, msgspec.Meta(max_length=400)]
    answer: bool


@dataclass(frozen=True)
class RubricCheck(Agent):
    """`Result.state["report"]` is a `RubricReport`. Each case's files are written under `scratch`."""

    rubric: Rubric
    scratch: Path
    critic: Worker | None = None
    advise: bool = True

    default_prompts = {
        "checkable": "A reviewer has the task and the work, and can read files, but cannot run anything, use the "
        "network or ask anyone.\n\nRule: {rule}\n\nCan the reviewer check this rule by reading alone?",
        "proportionate": "A BLOCKER stops work from being accepted. It is for a mistake that makes the result wrong "
        "or unsafe, not for style or taste.\n\nCategory: {category}\nRules: {rules}\n\n"
        "Is breaking these rules costly enough to be a BLOCKER?",
    }

    async def solve(self, task: Task, ctx: Context) -> str:
        categories = self.rubric.categories
        covered = {folded(name) for case in self.rubric.cases for name in case.expect}
        uncovered = [c.name for c in categories if c.severity == "BLOCKER" and folded(c.name) not in covered]
        trials = [
            _Trial(self.rubric, case, self.critic, self.scratch / str(place), name=case.name)
            for place, case in enumerate(self.rubric.cases)
        ]
        results = await ctx.gather(*(ctx.run(trial, trial.case.task, quiet=True) for trial in trials))
        cases = [msgspec.json.decode(result.text, type=Judged) for result in results]
        doubts = await ctx.gather(*(self._doubts(ctx, category) for category in categories if self.advise))
        passed = not uncovered and not any(case.mistakes for case in cases)
        ctx.note(report=RubricReport(passed, uncovered, cases, [doubt for some in doubts for doubt in some]))
        return "passed" if passed else "failed"

    async def _doubts(self, ctx: Context, category: Category) -> list[str]:
        questions = {
            f'"{rule}" may not be checkable by reading': ctx.prompt("checkable", rule=rule) for rule in category.rules
        }
        if category.severity == "BLOCKER":
            question = ctx.prompt("proportionate", category=category.name, rules=" ".join(category.rules))
            questions["BLOCKER may be out of proportion"] = question
        doubts = []
        for doubt, question in questions.items():
            try:
                opinion = (await ctx.ask(question, output=_Opinion, quiet=True)).value
            except ReplyError as error:
                doubts.append(f"{category.name}: there is no opinion on whether {doubt}. {error}")
            else:
                doubts += [] if opinion.answer else [f"{category.name}: {doubt}. {opinion.reason}"]
        return doubts


@dataclass(frozen=True)
class _Trial(Agent):
    """One golden case, put to the critic exactly as a review would put it."""

    rubric: Rubric
    case: Case
    critic: Worker | None
    workspace: Path

    pattern = "golden-case"
    roles = ("critic",)
    default_prompts = PROMPTS

    async def solve(self, task: Task, ctx: Context) -> Judged:
        case = self.case

        def write_files() -> None:
            for path, text in case.files.items():
                Workspace(ctx.workspace).write(path, text.encode())

        await ctx.step(write_files)
        work = Work(task=case.task, rubric=self.rubric, changes=dict.fromkeys(case.files, "added"), output=case.output)
        try:
            findings = await criticise(ctx, self.critic, work, has_files=bool(case.files))
        except ReplyError as error:
            return Judged(case.name, [str(error)], [])
        return Judged(case.name, self._mistakes(findings), [finding.text for finding in findings])

    def _mistakes(self, findings: Sequence[Finding]) -> list[str]:
        expected = [c for c in self.rubric.categories if folded(c.name) in map(folded, self.case.expect)]
        mistakes = []
        for category in expected:
            raised = sorted({f.severity for f in findings if folded(f.category) == folded(category.name)})
            if not raised:
                mistakes.append(f"The critic missed {category.name}.")
            elif category.severity not in raised:
                mistakes.append(
                    f"The critic raised {category.name} as {' and '.join(raised)}, not {category.severity}."
                )
        if all(c.severity == "SUGGESTION" for c in expected) and any(finding.blocks for finding in findings):
            mistakes.append("The critic sent back work that it should have approved.")
        return mistakes
