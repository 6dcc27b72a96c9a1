"""What is kept of one run."""

from __future__ import annotations

import msgspec

from patternry.core.base.json_data import as_text
from patternry.core.base.text import shorten
from patternry.core.journal.trace import Step, Trace
from patternry.core.types.usage import Usage

_MOST_STEPS = 60
_MOST_TEXT = 1500


class TraceStep(msgspec.Struct, frozen=True, kw_only=True):
    depth: int
    kind: str
    name: str
    state: str = "done"
    input: str = ""
    output: str = ""


class Outcome(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    answer: str = ""
    status: str
    reason: str = ""
    usage: Usage = msgspec.field(default_factory=Usage)
    seconds: float = 0.0
    trace: list[TraceStep] = []
    prompts: list[str] = []
    """The agent's own prompt steps that the run used."""
    outage: bool = False
    """The provider failed, not the agent, so the next command tries again."""
    scored_by: str = ""
    score: float = 0.0
    feedback: str = ""

    @property
    def answered(self) -> bool:
        """A run that stopped short of `done` without failing is judged by the answer that it gave."""
        return self.status == "done" or (self.status in ("limit", "needs_human") and bool(self.answer))


def brief_trace(trace: Trace) -> list[TraceStep]:
    """The steps below the root. Of a long run, its start and its end."""
    steps = [(depth - 1, step) for depth, step in trace.root.walk() if depth]
    if (left_out := len(steps) - _MOST_STEPS) <= 0:
        return [_brief(*step) for step in steps]
    gap = TraceStep(depth=0, kind="gap", name=f"{left_out} steps left out")
    half = _MOST_STEPS // 2
    return [*(_brief(*step) for step in steps[:half]), gap, *(_brief(*step) for step in steps[-half:])]


def _brief(depth: int, step: Step) -> TraceStep:
    calls = [f"→ {call['name']}({as_text(call['arguments'])})" for call in step.details.get("calls", ())]
    output = "\n".join(filter(None, ["" if step.output is None else as_text(step.output), *calls]))
    given = "" if step.input is None else as_text(step.input)
    if step.kind == "agent":  # its own steps show both
        given, output = "", step.details.get("reason", "") if step.children else output
    return TraceStep(
        depth=depth,
        kind=step.kind,
        name=step.details.get("role") or step.name,
        state=step.state,
        input=shorten(given, _MOST_TEXT),
        output=shorten(output, _MOST_TEXT),
    )
