"""One task worked through with made-up tools, for each loop to show a small model in its own form of reply.

Without it, such a model starts with the last call, gives up at the first error, or invents the last fact.
"""

from __future__ import annotations

from patternry.core.base.templates import render

FAILED = "The argument may be of the wrong kind. Which other tool takes what you have?"

_CALLS = (
    ("a boat's name", "Petrel", "hull_number", "boat", "H12"),
    ("a hull number", "H12", "berth_of", "hull_number", "Northgate"),
    ("a berth", "Northgate", "depth", "berth", "4 m"),
)


def worked_example(step: str, ending: str) -> str:
    """`step` has {thought}, {tool}, {argument}, {value} and {result}. `ending` has {thought} and {answer}."""
    lines = ["An example, with other tools:", "How deep is the berth of the Petrel?"]
    for kind, value, tool, argument, result in _CALLS:
        thought = f"I want a depth. I have only {kind}, {value}. The tool that takes {kind} is {tool}."
        values = {"thought": thought, "tool": tool, "argument": argument, "value": value, "result": result}
        lines.append(render(step, values))
    lines.append(render(ending, {"thought": "I want a depth. I have the depth, 4 m.", "answer": "It is 4 m deep."}))
    return "\n".join(lines)
