"""Tools that a model is shown only once a step has brought them up: a search, or a result that had to be cut."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from patternry.core.runtime.frame import Frame
from patternry.core.runtime.scope import Scope, current_scope
from patternry.core.steps.long_results import READ_RESULT, result_reader
from patternry.core.types.tool import Tool, describe_tools

_CARRIED = "\x1ffound/"  # no agent's path begins so
_MOST_CARRIED = 40


def callable_tools(frame: Frame, tools: Mapping[str, Tool]) -> Mapping[str, Tool]:
    if tools and READ_RESULT in current_scope().found and READ_RESULT not in tools:
        return {**tools, READ_RESULT: result_reader(frame)}
    return tools


def shown_tools(frame: Frame, tools: Mapping[str, Tool]) -> dict[str, Tool]:
    found = current_scope().found
    return {name: tool for name, tool in callable_tools(frame, tools).items() if not tool.hidden or name in found}


def listing(tools: Mapping[str, Tool], found: Sequence[str]) -> str:
    """With signatures: a model without native tools learns them from nothing else."""
    if not found:
        return "No tool was found. Try other words."
    return f"You can now call these tools:\n{describe_tools({name: tools[name] for name in found})}"


def note_found(frame: Frame, scope: Scope, names: Sequence[str]) -> None:
    scope.found = scope.found.union(names)
    if turn := frame.journal.fact("turn"):
        frame.run.carried |= {_CARRIED + name: turn["upto"] for name in names}


def found_in_earlier_turns(frame: Frame) -> frozenset[str]:
    """Those most lately found or used, or a long session would end up showing every tool."""
    if not (turn := frame.journal.fact("turn")):
        return frozenset()
    places = {key.removeprefix(_CARRIED): place for key, place in turn["carried"].items() if key.startswith(_CARRIED)}
    latest = sorted(places, key=lambda name: (name != READ_RESULT, -places[name], name))
    return frozenset(latest[:_MOST_CARRIED])
