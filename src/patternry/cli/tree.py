"""A stored run as text."""

from __future__ import annotations

import shutil
from collections.abc import Iterator, Sequence
from typing import Any

from patternry.cli.common import describe_usage
from patternry.cli.live import describe_pending
from patternry.cli.terminal import one_line, printable
from patternry.core.base.json_data import as_text
from patternry.core.journal.trace import Step, Trace
from patternry.core.types.messages import Message


def describe_status(status: str, active: bool) -> str:
    return "unfinished" if status == "running" and not active else status


def print_run(trace: Trace, *, active: bool, full: bool) -> None:
    result, status = trace.result, describe_status(trace.result.status, active)
    print(printable(f"run {result.run_id} · {status} · {describe_usage(result.usage)}"))
    if origin := trace.past.fact("fork"):
        print(printable(f"Forked from {origin['run']} at step {origin['at']}."))
    if result.reason:
        print(printable(result.reason))
    if result.workspace:
        print(printable(f"Files are in {result.workspace}"))
    print()
    width = None if full else shutil.get_terminal_size((160, 24)).columns - 1
    for line in _tree(trace.root, "", width, active):
        print(line)
    for pending in trace.past.open_requests:  # also of a run that was stopped while it asked
        print(printable(f"\n{describe_pending(pending)}  [{pending.id}]"))
    if result.text and result.status != "waiting":
        print(printable(f"\n{result.text}"))


def print_step(step: Step, messages: Sequence[Message]) -> None:
    print(_heading(step, active=True))
    sent: list[tuple[str, str]] = [
        (message.role, _with_calls(message.text, _calls_of(message))) for message in messages
    ]
    for label, text in [*(sent or [("input", _input(step))]), ("output", _output(step))]:
        if text:
            print(printable(f"\n[{label}]\n{text}"))


def _tree(step: Step, indent: str, width: int | None, active: bool) -> Iterator[str]:
    yield indent + _heading(step, active)
    indent += "  "
    yield from _quoted(f"{indent}< ", _input(step), width)
    for child in step.children:
        yield from _tree(child, indent, width, active)
    if step.key:  # the run's answer is printed whole, below the tree
        yield from _quoted(f"{indent}> ", _output(step), width)


def _quoted(mark: str, text: str, width: int | None) -> list[str]:
    """Every line is marked, so that no text can pass for a step."""
    if text and width:
        return [mark + one_line(text, max(width - len(mark), 20))]
    return [mark + line for line in printable(text).splitlines()]


def _heading(step: Step, active: bool) -> str:
    parts = [" ".join(filter(None, (step.key, step.kind, one_line(step.name, 60))))]
    if role := step.details.get("role"):
        parts.append(one_line(role))
    if step.state != "done":
        parts.append(describe_status(step.state, active))
    if step.details.get("decision") is True:
        parts.append("approved")
    if step.details.get("attempts", 1) > 1:
        parts.append(f"{step.details['attempts']} attempts")
    if step.usage.tokens:
        parts.append(f"{step.usage.input_tokens:,} tokens in, {step.usage.output_tokens:,} out")
    if step.usage.usd:
        parts.append(f"${step.usage.usd:.4f}")
    return " · ".join([*parts, f"{step.seconds:.2f} s"])


def _input(step: Step) -> str:
    return "" if step.input is None else as_text(step.input)


def _output(step: Step) -> str:
    return _with_calls("" if step.output is None else as_text(step.output), step.details.get("calls", ()))


def _calls_of(message: Message) -> list[dict[str, Any]]:
    return [{"name": call.name, "arguments": call.arguments} for call in message.calls]


def _with_calls(text: str, calls: Sequence[dict[str, Any]]) -> str:
    return "\n".join(filter(None, [text, *(f"→ {call['name']} {as_text(call['arguments'])}" for call in calls)]))
