"""Plans written as labelled blocks: NODE, TOOL, ARGS and DEPENDS_ON, or SOLVER, TOOL and PARAMS."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from patternry import Tool
from patternry.core.parsing.names import match_name
from patternry.core.parsing.replies import Unreadable, labelled_parts, read_arguments
from patternry.patterns.planning.call_graph import MOST_CALLS, Notation, Planned, check_plan
from patternry.patterns.planning.call_syntax import DOLLAR, EVIDENCE, PlanReader

_DRESSING = " \t\r\"'`*#{}[]."
_NOTHING = ("", "none", "n/a", "null", "nothing", "-")


def read_nodes(text: str, tools: Mapping[str, Tool]) -> Sequence[Planned]:
    """`#id` stands for that node's result."""
    blocks = _blocks(text, "NODE", "ARGS")
    if not blocks:
        return check_plan(PlanReader(tools, DOLLAR).whole(text))
    # "#n9" is a mistake where there are nodes n1 and n2, but "#python" is only text.
    stems = {re.escape(name.rstrip("0123456789")) + r"\d++" for name in _ids(blocks) if re.search(r"\D\d+$", name)}
    names = "|".join([*sorted(stems), *map(re.escape, _ids(blocks))])
    return _calls(blocks, Notation(re.compile(rf"#({names})(?!\w)"), "#{}"), tools)


def read_requests(text: str, tools: Mapping[str, Tool]) -> Sequence[Planned]:
    """`{name}` stands for that request's result, as text."""
    blocks = _blocks(text, "SOLVER", "PARAMS")
    if not blocks:
        reader = PlanReader(tools, EVIDENCE)
        return check_plan([call for call in map(reader.line, text.split("\n")) if call])
    names = "|".join(map(re.escape, _ids(blocks)))
    return _calls(blocks, Notation(re.compile(rf"\{{({names})\}}"), "{{{}}}", keeps_types=False), tools)


def _blocks(text: str, opener: str, arguments: str) -> list[dict[str, str]]:
    blocks: list[dict[str, str]] = []
    for label, value, _ in labelled_parts(text, (opener, "TOOL", arguments, "DEPENDS_ON", "PLAN")):
        if label == opener:
            blocks.append({"id": _first_line(value) or str(len(blocks) + 1)})
        elif blocks:
            blocks[-1].setdefault("arguments" if label == arguments else label, value)
    if len(blocks) > MOST_CALLS:
        raise Unreadable(f"it has more than {MOST_CALLS} calls")
    return [block for block in blocks if _first_line(block.get("TOOL", "")).lower() not in _NOTHING]


def _ids(blocks: Sequence[Mapping[str, str]]) -> list[str]:
    return sorted((block["id"] for block in blocks), key=len, reverse=True)


def _first_line(value: str) -> str:
    return value.partition("\n")[0].strip(_DRESSING)[:200]


def _calls(blocks: Sequence[Mapping[str, str]], notation: Notation, tools: Mapping[str, Tool]) -> Sequence[Planned]:
    calls = []
    for block in blocks:
        name, given = _first_line(block["TOOL"]), block.get("arguments", "")
        name = match_name(name, tools) or name
        arguments, problem = read_arguments(given)
        if problem and given.startswith("{") and '":' in given:
            raise Unreadable(f"the arguments of {block['id']} are cut off")
        after = [part.strip(_DRESSING) for part in _first_line(block.get("DEPENDS_ON", "")).split(",")]
        calls.append(
            Planned(
                id=block["id"],
                tool=name,
                arguments={"raw": given.partition("\n\n")[0]} if problem else arguments,
                notation=notation,
                after=[part for part in after if part.lower() not in _NOTHING],
            )
        )
    return check_plan(calls)
