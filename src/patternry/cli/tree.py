"""A stored run as text."""

from __future__ import annotations

import shutil
from collections.abc import Iterator, Sequence
from typing import Any

from patternry.cli.asking import describe_pending
from patternry.cli.common import describe_usage, local_time
from patternry.cli.terminal import one_line, printable
from patternry.core.base.json_data import as_text
from patternry.core.journal.store import RunSummary
from patternry.core.journal.trace import Step, Trace
from patternry.core.types.messages import Message
from patternry.core.types.usage import Usage


def describe_status(status: str, active: bool) -> str:
    return "unfinished" if status == "running" and not active else status


def print_run(trace: Trace, *, active: bool, full: bool) -> None:
    result, status = trace.result, describe_status(trace.result.status, active)
    print(printable(f"run {result.run_id} · {status} · {describe_usage(result.usage)}"))
    if owner := _owner(trace.past.session, trace.past.start.get("user")):
        print(printable(owner))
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
        print(printable(f"\n{describe_pending(pending, with_id=True)}"))
    if result.text and result.status != "waiting":
        print(printable(f"\n{result.text}"))


def print_session(name: str, turns: Sequence[RunSummary], messages: Sequence[Message], *, full: bool) -> None:
    usage = sum((turn.usage for turn in turns), Usage())
    count = f"{len(turns):,} turn{'' if len(turns) == 1 else 's'}"
    print(printable(f"{_owner(name, turns[0].user if turns else None)} · {count} · {describe_usage(usage)}"))
    width = None if full else shutil.get_terminal_size((160, 24)).columns - 1
    for message in messages:
        if message.role == "user":
            print()
        marks = {"user": ("> ", None), "tool": ("  ← ", width)}
        mark, room = marks.get(message.role, ("  ", None))
        lines = _quoted(mark, message.text, room)
        for call in message.calls:
            lines += _quoted("  → ", f"{call.name} {as_text(call.arguments)}", width)
        for line in lines:
            print(line)
    for turn in turns:
        for pending in turn.pending:
            print(printable(f"\nRun {turn.run_id}: {describe_pending(pending, with_id=True)}"))


def _owner(session: str | None, user: str | None) -> str:
    return " · ".join(f"{what} {name}" for what, name in (("session", session), ("user", user)) if name)


def print_step(step: Step, messages: Sequence[Message]) -> None:
    print(_heading(step, active=True), *_decision(step, "  "), sep="\n")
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
    yield from _decision(step, indent)
    for child in step.children:
        yield from _tree(child, indent, width, active)
    if step.key:  # the run's answer is printed whole, below the tree
        yield from _quoted(f"{indent}> ", _output(step), width)


def _decision(step: Step, indent: str) -> Iterator[str]:
    """Why a person was asked and what they said, never shortened."""
    details, mark = step.details, f"{indent}! "
    request = details.get("pending") or {}
    yield from _quoted(mark, request.get("reason", ""), None)
    if "decided_at" in details:
        verb = (
            "Approved" if details["decision"] is True else "Denied" if request.get("question") is None else "Answered"
        )
        who = f" by {details['by']}" if details["by"] else ""
        yield from _quoted(mark, f"{verb}{who} at {local_time(details['decided_at'])}", None)
    if "edited" in details:
        yield from _quoted(mark, f"Arguments changed to {as_text(details['edited'])}", None)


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
