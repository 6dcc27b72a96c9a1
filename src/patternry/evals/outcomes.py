"""What is kept of one run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import msgspec

from patternry.core.base.json_data import as_text
from patternry.core.base.text import clean, shorten
from patternry.core.journal.store import Record
from patternry.core.journal.trace import Step, Trace
from patternry.core.types.model import ModelError
from patternry.core.types.usage import Usage

_MOST_STEPS = 60
_MOST_TEXT = 1500
_REQUEST_AT_FAULT = (400, 413, 422)


class TraceStep(msgspec.Struct, frozen=True, kw_only=True):
    depth: int
    kind: str
    name: str
    state: str = "done"
    input: str = ""
    output: str = ""


class Call(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A tool call by any agent of a run. `state` is `done`, `failed`, `denied`, `waiting`, `limit` or `cancelled`."""

    name: str
    arguments: dict[str, Any] = {}
    output: str = ""
    """Shortened, if it is long."""
    state: str = "done"
    turn: int = 1


class Mark(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A scorer's verdict on a run. That of several scorers has each one's in `parts`."""

    score: float
    passed: bool
    feedback: str = ""
    parts: dict[str, Mark] = {}


class Outcome(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    answer: str = ""
    status: str
    reason: str = ""
    usage: Usage = msgspec.field(default_factory=Usage)
    by_model: dict[str, Usage] = {}
    seconds: float = 0.0
    calls: list[Call] | None = None
    """None if the first release stored the run."""
    earlier_answers: list[str] = []
    trace: list[TraceStep] = []
    prompts: list[str] = []
    """The agent's own prompt steps that the run used."""
    outage: bool = False
    """The provider failed, not the agent, so the next command tries again."""
    scored_by: str = ""
    score: float = 0.0
    feedback: str = ""
    marks: dict[str, Mark] = {}
    """Of several scorers, each one's."""

    @property
    def answered(self) -> bool:
        """A run that stopped short of `done` without failing is judged by the answer that it gave."""
        return self.status == "done" or (self.status in ("limit", "needs_human") and bool(self.answer))


def outcome_of(trace: Trace, seconds: float, failure: Exception | None = None) -> Outcome:
    """`failure` is what the run raised, if it ran in this process."""
    result = trace.result
    if isinstance(failure, ModelError):  # as against a request at fault, or a model that was billed for a useless reply
        is_outage = type(failure) is ModelError and failure.status not in _REQUEST_AT_FAULT and failure.usage is None
    else:
        is_outage = result.status != "done" and _met_outage(trace.past.records)
    is_told = failure is None or isinstance(failure, ModelError)
    return Outcome(
        answer=result.text,
        status=result.status if failure is None else "failed",
        reason=result.reason if is_told else clean(f"{type(failure).__name__}: {failure}"),
        usage=result.usage + Usage(),
        by_model=result.usage.by_model,
        seconds=seconds,
        calls=calls_in(trace),
        trace=brief_trace(trace),
        outage=is_outage,
    )


def lost_too_many(outages: int, runs: int) -> bool:
    """Beyond one run in twenty, what the provider happened to let through would decide."""
    return outages * 20 > runs


def _met_outage(records: Sequence[Record]) -> bool:
    """A pattern may turn a provider's error into an ending of its own."""
    billed = {r.key for r in records if r.kind == "charge" and r.data["usage"].get("input_tokens")}
    # Only a model call's failure has `overflow`.
    failures = (
        r for r in records if r.kind == "failure" and r.data.get("overflow") is False and "policy" not in r.data
    )
    return any(
        r.data["status"] not in _REQUEST_AT_FAULT and (r.data["status"] or r.key not in billed) for r in failures
    )


def joined(turns: Sequence[Outcome], planned: int) -> Outcome:
    """A conversation as one outcome, which ends as its last turn did."""
    if planned == 1:
        return turns[0]
    last, models = turns[-1], dict.fromkeys(name for turn in turns for name in turn.by_model)
    numbered = list(enumerate(turns, 1))
    headed = ([TraceStep(depth=0, kind="turn", name=str(number)), *turn.trace] for number, turn in numbered)
    return msgspec.structs.replace(
        last,
        reason=last.reason if last.status == "done" else f"Turn {len(turns)} of {planned}: {last.reason}",
        answer=last.answer if len(turns) == planned else "",
        earlier_answers=[turn.answer for turn in turns[: planned - 1]],
        usage=sum((turn.usage for turn in turns), Usage()),
        by_model={name: sum((turn.by_model.get(name, Usage()) for turn in turns), Usage()) for name in models},
        seconds=sum(turn.seconds for turn in turns),
        calls=[msgspec.structs.replace(call, turn=number) for number, turn in numbered for call in turn.calls or ()],
        trace=[step for steps in headed for step in steps],
        prompts=list(dict.fromkeys(step for turn in turns for step in turn.prompts)),
    )


def calls_in(trace: Trace) -> list[Call]:
    """In the order of the run's tree, so calls made side by side come as the model wrote them."""
    return [
        Call(
            name=step.name,
            arguments=step.input if isinstance(step.input, dict) else {},
            output=shorten(as_text(step.output or ""), _MOST_TEXT),
            state=step.state,
        )
        for step in trace.steps.values()
        if step.kind == "tool"
    ]


def calls_of(outcome: Outcome) -> list[Call] | None:
    """The first release kept only a brief trace. None if that has lost a call, or a part of one."""
    if outcome.calls is not None:
        return outcome.calls
    if any(step.kind == "gap" for step in outcome.trace):
        return None
    steps = [step for step in outcome.trace if step.kind == "tool"]
    if any(len(step.input) >= _MOST_TEXT for step in steps):
        return None
    try:
        return [
            Call(name=s.name, arguments=msgspec.json.decode(s.input, type=dict), output=s.output, state=s.state)
            for s in steps
        ]
    except msgspec.DecodeError:
        return None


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
