"""The evaluator of Reflexion and LATS: a function, unit tests in the sandbox, an agent or a model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from inspect import isclass
from typing import Any

from patternry.core.agents.agent import Agent
from patternry.core.agents.context import Context
from patternry.core.base.errors import ConfigError, ReplyError
from patternry.core.base.json_data import as_text
from patternry.core.base.text import shorten
from patternry.core.parsing.python_code import is_python
from patternry.core.parsing.replies import Unreadable
from patternry.core.types.messages import Task
from patternry.core.types.tool import Tool
from patternry.patterns.common.checks import Check, Evaluation, evaluate
from patternry.patterns.common.fences import find_blocks, with_languages
from patternry.patterns.common.first_verdicts import reading_as_recorded
from patternry.patterns.common.verdicts import GRADE, read_grade

PROMPTS = {
    "evaluate": """\
Task:
{task}

Answer:
{answer}

Check the answer. Reply as JSON: \
{"feedback": "what is wrong, in one sentence", "verdict": "correct", "partly" or "wrong"}""",
    "write_tests": """\
Task:
{task}

Do not solve it. Write up to {count} Python tests of a solution, each one line that starts with assert.""",
}

_OWN_TESTS = 5
_FINISHED = "-- the test ran to its end --"


def check_judging(evaluator: object, tests: object, threshold: object) -> None:
    if not (evaluator is None or isinstance(evaluator, Agent) or (callable(evaluator) and not isclass(evaluator))):
        raise ConfigError(
            f"evaluator is a function or an agent, not {evaluator!r}. "
            'To choose the model that judges, set models={"evaluator": ...}; for unit tests, set tests=[...].'
        )
    listed = [tests] if isinstance(tests, str) else tests
    if not isinstance(tests, bool) and not (isinstance(listed, list | tuple) and all(type(t) is str for t in listed)):
        raise ConfigError("tests is a list of Python tests such as 'assert f(1) == 2', or True to have them written.")
    if evaluator is not None and tests:
        raise ConfigError("Give an evaluator or tests, not both.")
    if isinstance(threshold, bool) or not isinstance(threshold, int | float) or not 0 < threshold <= 1:
        raise ConfigError(f"threshold is the score that counts as solved, above 0 and at most 1, not {threshold!r}.")


class Unjudged(ReplyError):
    """The evaluator gave no verdict on `answer`."""

    answer: object = None


@dataclass(frozen=True)
class Judge:
    """Call it with an answer. Its pattern needs `PROMPTS` and the role `evaluator`."""

    ctx: Context
    task: Task
    evaluator: Check | Agent | None = None
    tests: Sequence[str] = ()

    @classmethod
    async def prepare(
        cls, ctx: Context, task: Task, evaluator: Check | Agent | None, tests: Sequence[str] | bool
    ) -> Judge:
        """Tests that the model writes are written once, before any answer that they could be fitted to."""
        if tests is True:
            prompt = ctx.prompt("write_tests", task=task.text, count=_OWN_TESTS)
            tests = (await ctx.ask(prompt, role="evaluator", read=_read_asserts, quiet=True)).value
            ctx.note(tests=tests)
        return cls(ctx, task, evaluator, [tests] if tests and isinstance(tests, str) else tests or ())

    async def __call__(self, answer: Any) -> Evaluation:
        ctx = self.ctx
        if self.tests:
            return await self._test(as_text(answer))
        if self.evaluator is not None and not isinstance(self.evaluator, Agent):
            return await evaluate(ctx, self.evaluator, answer, self.task)
        try:
            return await self._grade(ctx.prompt("evaluate", task=self.task.text, answer=answer))
        except ReplyError as error:
            unjudged = Unjudged(f"The evaluator gave no verdict. {error}")
            unjudged.answer = answer
            raise unjudged from error

    async def _grade(self, prompt: str) -> Evaluation:
        ctx = self.ctx
        if not isinstance(self.evaluator, Agent):
            grade: Evaluation = (
                await ctx.ask(prompt, role="evaluator", schema=GRADE, read=read_grade, quiet=True)
            ).value
            return grade
        result = await ctx.run(self.evaluator, self.task.with_text(prompt), role="evaluator", tools=(), quiet=True)
        try:
            with reading_as_recorded(ctx):
                return read_grade(result.text)
        except Unreadable as error:
            raise ReplyError(f"Its reply could not be used: {error}. {result.reason}".strip()) from None

    async def _test(self, answer: str) -> Evaluation:
        from patternry.tools import code

        blocks = [block.code for block, language in with_languages(find_blocks(answer)) if language == "python"]
        program = "\n\n".join(blocks) or answer
        outputs = await self.ctx.gather(*(self._failure(code["run_python"], program, test) for test in self.tests))
        failures = [f"{test}\n{output}" for test, output in zip(self.tests, outputs, strict=True) if output]
        passed = len(self.tests) - len(failures)
        summary = f"{passed} of {len(self.tests)} tests passed.{' These failed:' if failures else ''}"
        return Evaluation(score=passed / len(self.tests), feedback="\n".join([summary, *failures]))

    async def _failure(self, run_python: Tool, program: str, test: str) -> str:
        # An exit code of 0 is not enough: the program may have left before the test began.
        result = await self.ctx.call(run_python, {"code": f"{program}\n\n{test}\nprint({_FINISHED!r})"})
        if result.text.startswith("Exit code "):
            return shorten(result.text.strip().rpartition("\n")[2], 300)
        if result.is_error:
            self.ctx.stop("failed", f"The tests could not be run. {result.text}")
        return "" if _FINISHED in result.text else "The program exited before this test ran."


def _read_asserts(text: str) -> list[str]:
    lines = [line.strip(" \t`") for line in text.splitlines()]
    short = (line for line in lines if line.startswith("assert ") and len(line) < 2000)
    tests = list(dict.fromkeys(filter(is_python, short)))
    if not tests:
        raise Unreadable("it has no line that starts with assert and is valid Python")
    return tests[:_OWN_TESTS]
