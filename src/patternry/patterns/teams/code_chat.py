"""An assistant writes code, an executor runs it, and the assistant mends it until the task is done."""

from __future__ import annotations

import os
from dataclasses import KW_ONLY, dataclass, field

from patternry.core.agents.agent import Agent
from patternry.core.agents.context import Context, offer_evidence, retraces_first_edition
from patternry.core.base.errors import ConfigError, require_count
from patternry.core.types.messages import Task
from patternry.core.types.result import Output
from patternry.patterns.common.defaults import default_worker
from patternry.patterns.teams.code_executor import CodeExecutor, check_setting, has_new_code, output_of
from patternry.patterns.teams.stop_word import split_stop_word
from patternry.patterns.teams.transcript import MEMORY, SMALLEST_MEMORY, Transcript
from patternry.tools.sandbox import Sandbox

PROMPTS = {
    "assistant": "You solve tasks by writing code. An executor runs each fenced python or sh block that you write, in "
    "a folder that keeps its files, and replies with the output.",
    "files": "A block whose first line is `# filename: NAME` is also saved under that name.",
    "write": "Write a short, complete program for this in a ```python block. It must print its result.",
    "fix": "Find the cause of the error, and write the whole corrected code in a fenced block.",
    "check": "Write more code only if that output does not settle the task. If it does, give the final answer and end "
    "with the word TERMINATE.",
    "no_code": "Write the code in a fenced block or, if the task is done, state the answer and end with the word "
    "TERMINATE.",
    "closing": "No more code can be run. Give your best final answer from the output so far, without code.",
}


@dataclass(frozen=True)
class CodeChat(Agent[Output]):
    """Solve the task by writing code, running it in a sandbox and fixing its errors."""

    workspace: str | os.PathLike[str] | None = None
    max_turns: int = 10
    """How many messages the assistant may write."""
    _: KW_ONLY
    assistant: Agent | None = None
    sandbox: Sandbox = field(default_factory=Sandbox)
    max_repeats: int = 3
    """How many times in a row the assistant may send code that has failed before."""
    memory: int = MEMORY

    roles = ("assistant", "memory")
    default_prompts = PROMPTS
    _memory_is_in_tokens = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_setting(self.workspace, self.sandbox)
        require_count("max_turns", self.max_turns)
        require_count("max_repeats", self.max_repeats)
        require_count("memory", self.memory, at_least=SMALLEST_MEMORY)
        if not isinstance(self.assistant, Agent | None):
            raise ConfigError(f"assistant is an agent, such as Direct(), not {self.assistant!r}.")

    async def solve(self, task: Task, ctx: Context) -> str:
        assistant = self.assistant or await self._default_assistant(ctx)
        executor = CodeExecutor(sandbox=self.sandbox, name="runner" if assistant.label == "executor" else "executor")
        transcript = Transcript(ctx, task, (assistant, executor), self.memory)
        cue, answer, repeats = "write", "", 0

        async def answer_now() -> str:
            text, _ = await transcript.hear(assistant, ctx.prompt("closing"), role="assistant")
            return split_stop_word(text, only_last=retraces_first_edition(ctx))[0]

        async with ctx.closing(answer_now):
            for _ in range(self.max_turns):
                text, result = await transcript.hear(assistant, ctx.prompt(cue), role="assistant")
                transcript.add(assistant.label, text, status=result.status)
                if result.status != "done" and not text:
                    ctx.stop(result.status, result.reason)
                text, ends = split_stop_word(text, only_last=retraces_first_edition(ctx))
                if ends and not has_new_code(transcript.messages):
                    return transcript.conclude(text or answer)
                ctx.draft(answer or text)

                report = await ctx.run(executor, await transcript.task(""), quiet=True)
                transcript.add(executor.label, report.text)
                exit_code = report.state.get("exit_code")
                cue = "no_code" if exit_code is None else "fix" if exit_code else "check"
                if not exit_code:  # what stands if the assistant's last word is all that it says
                    answer = text if exit_code is None else output_of(report.text) or answer
                    offer_evidence(ctx, answer or text)
                repeats = repeats + 1 if report.state.get("repeated") else 0
                if repeats >= self.max_repeats:
                    ctx.stop("limit", f"The same failing code was sent again max_repeats={self.max_repeats} times.")
            ctx.stop("limit", f"The limit max_turns={self.max_turns} was reached.")

    async def _default_assistant(self, ctx: Context) -> Agent:
        part = ctx.prompt("assistant")
        if not ctx.is_small("assistant") and not self.sandbox.read_only:  # a small model repeats the line without end
            part += f" {ctx.prompt('files')}"
        return await default_worker(ctx, part, name="assistant")
