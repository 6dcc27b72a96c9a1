"""The options and the output that several commands share."""

from __future__ import annotations

import json
import sys
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from patternry.cli.terminal import one_line, printable, say
from patternry.core.base.errors import ConfigError
from patternry.core.base.text import decoded
from patternry.core.types.limits import Limits
from patternry.core.types.messages import MAX_TASK_BYTES, TOO_LARGE

if TYPE_CHECKING:
    from patternry.core.types.result import Result
    from patternry.core.types.usage import Usage

__all__ = [
    "DEFAULT_STORE",
    "AgentOption",
    "JsonOption",
    "LimitOptions",
    "ModelOption",
    "StoreOption",
    "ToolsOption",
    "UserOption",
    "describe_usage",
    "exit_code",
    "local_time",
    "one_line",
    "print_json",
    "printable",
    "read_task",
    "say",
    "split_names",
]

DEFAULT_STORE = ".patternry/runs.db"

StoreOption = Annotated[str, Parameter(env_var="PATTERNRY_STORE", help="A SQLite file or a postgresql:// address.")]
JsonOption = Annotated[bool, Parameter(name="--json", help="Print JSON.")]
AgentOption = Annotated[str | None, Parameter(help="An agent file (TOML), or file.py:name.")]
ModelOption = Annotated[str | None, Parameter(help="Such as openai:NAME. Default: PATTERNRY_MODEL, else local.")]
UserOption = Annotated[str | None, Parameter(help="Sessions and memory are separate for each user.")]
ToolsOption = Annotated[str, Parameter(show_default=False, help="Toolbox names or file.py:function, with commas.")]


@Parameter(name="*", group="Limits")
@dataclass(frozen=True, kw_only=True)
class LimitOptions:
    model_calls: Annotated[int | None, Parameter(help="At most this many model calls.")] = None
    tool_calls: Annotated[int | None, Parameter(help="At most this many tool calls.")] = None
    tokens: Annotated[int | None, Parameter(help="At most this many tokens, in and out.")] = None
    usd: Annotated[float | None, Parameter(help="At most this many US dollars.")] = None
    seconds: Annotated[float | None, Parameter(help="At most this much working time.")] = None

    def build(self) -> Limits:
        return Limits(**vars(self))


def split_names(names: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in names.split(",") if name.strip())


def read_task(argument: str | None) -> str:
    """The task as given, or standard input if it is `-` or missing."""
    if argument not in (None, "-"):
        return str(argument)
    if argument is None and sys.stdin.isatty():
        raise ConfigError('Give a task: patternry run "What is 17 * 23?", or pipe it in.')
    if len(data := sys.stdin.buffer.read(MAX_TASK_BYTES + 1)) > MAX_TASK_BYTES:
        raise ConfigError(TOO_LARGE)
    return decoded(data, "replace").strip()


def print_json(data: object) -> None:
    print(json.dumps(data, indent=2))  # ASCII only, so no control character reaches a terminal


def local_time(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(moment))


def exit_code(result: Result) -> int:
    return {"done": 0, "failed": 1}.get(result.status, 3)


def describe_usage(usage: Usage) -> str:
    def count(number: int, noun: str) -> str:
        return f"{number:,} {noun}{'' if number == 1 else 's'}"

    parts = [count(usage.model_calls, "model call"), count(usage.tool_calls, "tool call")]
    parts.append(f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out")
    return " · ".join([*parts, f"${usage.usd:.4f}"] if usage.usd else parts)
