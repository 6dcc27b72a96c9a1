"""Runs the code that other agents write. It uses no model."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from patternry.core.agents.agent import Agent
from patternry.core.agents.context import Context
from patternry.core.base.errors import ConfigError
from patternry.core.types.messages import Message, Task
from patternry.core.types.result import Output
from patternry.core.types.tool import Tool, ToolContext
from patternry.patterns.common.fences import Block, Language, find_blocks, with_languages
from patternry.patterns.teams.stop_word import STOP_WORD
from patternry.patterns.teams.transcript import since_last_turn
from patternry.tools.file_tools import files
from patternry.tools.sandbox import Sandbox

SUCCEEDED = "exitcode: 0 (execution succeeded)"
_MAX_BLOCKS, _MAX_CHARACTERS = 20, 1_000_000

PROMPTS = {
    "no_code": "No code was found, so nothing ran. Put code in a fenced block tagged python or sh.",
    "cut_off": "A code block was never closed, so nothing ran. Send it again in full.",
    "too_much": "Nothing ran: a message may hold at most {blocks} code blocks and {characters} characters of code.",
    "skipped": "Block {number} did not run: it is not tagged python or sh.",
    "not_saved": "{name} was not saved: the workspace is read-only.",
    "same_failure": "This same code has already failed. Sending it again will not help: change it.",
}


@dataclass(frozen=True)
class CodeExecutor(Agent[Output]):
    """Runs the python and sh code blocks of the latest message that has any, and reports the output."""

    workspace: str | os.PathLike[str] | None = None
    sandbox: Sandbox = field(default_factory=Sandbox)

    default_prompts = PROMPTS

    def __post_init__(self) -> None:
        super().__post_init__()
        check_setting(self.workspace, self.sandbox)

    async def solve(self, task: Task, ctx: Context) -> str:
        unanswered = _unanswered(task, self.label)
        blocks = next((blocks for blocks in map(find_blocks, unanswered) if _ask_for_work(blocks)), [])
        if not blocks:
            return ctx.prompt("no_code")
        if not blocks[-1].closed:
            return ctx.prompt("cut_off")
        if len(blocks) > _MAX_BLOCKS or sum(len(block.code) for block in blocks) > _MAX_CHARACTERS:
            return ctx.prompt("too_much", blocks=_MAX_BLOCKS, characters=_MAX_CHARACTERS)

        exit_code, outputs, notes = 0, [], []
        for number, (block, language) in enumerate(with_languages(blocks), 1):
            if not language and not block.filename:
                notes.append(ctx.prompt("skipped", number=number))
                continue
            if block.filename and self.sandbox.read_only:
                notes.append(ctx.prompt("not_saved", name=block.filename))
            exit_code, output = await self._execute(ctx, block, language)
            outputs.append(output.rstrip("\n"))
            if exit_code:
                break
        repeated = bool(exit_code) and any(ran == blocks and not ok for ran, ok in _earlier_runs(task.history))
        ctx.note(exit_code=exit_code, repeated=repeated)
        verdict = f"exitcode: {exit_code} (execution failed)" if exit_code else SUCCEEDED
        report = "\n".join([verdict, "Code output:", *filter(None, outputs)])
        return "\n\n".join([report, *notes, *([ctx.prompt("same_failure")] if repeated else [])])

    async def _execute(self, ctx: Context, block: Block, language: Language | None) -> tuple[int, str]:
        code = block.code.removesuffix(f"\n{STOP_WORD}")  # small models put it there, where it can only be an error
        if block.filename and not self.sandbox.read_only:
            content = code.rstrip() if language else block.code.partition("\n")[2]
            saved = await ctx.call(files["write_file"], {"path": block.filename, "content": f"{content}\n"})
            if saved.is_error or not language:
                return int(saved.is_error), saved.text
        if not language:
            return 1, ""
        if language == "shell" and self.sandbox.isolation == "monty":
            return 1, "This sandbox runs only Python, so the shell block did not run."
        tool = _reporting_exit_code(self.sandbox, language)
        result = await ctx.call(tool, dict.fromkeys(tool.parameters["required"], code))
        if result.is_error:
            return 1, result.text
        exit_code, _, output = result.text.partition("\n")
        return int(exit_code.removeprefix("Exit code ")), output


def _unanswered(task: Task, name: str) -> Iterator[str]:
    """Latest first. Once an agent has replied to the user, code that the user only quoted must not run."""
    yield task.text
    for age, message in enumerate(reversed(since_last_turn(task.history, name))):
        if age and message.role != "assistant":
            return
        yield message.text


def output_of(report: str) -> str:
    """What the code printed, if it succeeded."""
    return report.partition("Code output:\n")[2] if report.startswith(SUCCEEDED) else ""


def check_setting(workspace: object, sandbox: object) -> None:
    if not isinstance(workspace, str | os.PathLike | None):
        raise ConfigError(f"workspace is a folder's path, not {workspace!r}.")
    if not isinstance(sandbox, Sandbox):
        raise ConfigError(f"sandbox is a patternry.tools.Sandbox, such as Sandbox(seconds=60), not {sandbox!r}.")


def _reporting_exit_code(sandbox: Sandbox, language: Language) -> Tool:
    """The sandbox's own tool, with its approval, but stating every exit code: a program could print one of its own."""

    async def run(context: ToolContext, code: str = "", command: str = "") -> str:
        done = await sandbox.run(code or command, context.workspace, language)
        return f"Exit code {done.exit_code}\n{done.output}"

    return replace(sandbox[f"run_{language}"], function=run, context_parameter="context")


def _ask_for_work(blocks: list[Block]) -> bool:
    return any(language or block.filename for block, language in with_languages(blocks))


def _earlier_runs(history: Sequence[Message]) -> Iterator[tuple[list[Block], bool]]:
    """The code that each report in `history` answered, and whether it succeeded."""
    blocks: list[Block] = []
    for message in history:
        if message.role == "assistant" and message.text.startswith("exitcode: "):
            yield blocks, message.text.startswith(SUCCEEDED)
        elif _ask_for_work(found := find_blocks(message.text)):
            blocks = found


def has_new_code(messages: Sequence[Message]) -> bool:
    """Whether the last message has code that has not succeeded yet, and is not just quoting code or output."""
    blocks = find_blocks(messages[-1].text)
    runs = list(_earlier_runs(messages[:-1])) if blocks else []
    ran = {block.code for earlier, ok in runs if ok for block in earlier}
    return any(
        language and block.code not in ran and (block.tag or not runs) for block, language in with_languages(blocks)
    )
