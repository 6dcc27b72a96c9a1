"""What a supervisor decides each turn, read from JSON or from `SELECTED / TASK / REASONING` and `ANSWER:`."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from patternry.core.base.json_data import as_text
from patternry.core.parsing.leaks import refuse_leak
from patternry.core.parsing.names import bare_name, match_name
from patternry.core.parsing.replies import Unreadable, json_values, labelled_parts, read_choice
from patternry.core.types.tool import Tool
from patternry.patterns.common.schemas import TEXT, THOUGHT, object_schema, with_definitions

USER, DONE = "user", "done"
_BRIEF_TASK_CHARS = 400
_FIELDS = ("reasoning", "progress", "selected", "task", "needs", "question", "answer", "final answer")
_NOBODY = (DONE, "none", "null", "nobody", "n/a", "finish", "answer", "")


@dataclass(frozen=True, kw_only=True)
class Decision:
    selected: str | None
    """A member's name or `USER`. With None, `text` is the final answer."""
    text: str
    reasoning: str = ""
    progress: bool = True
    needs: tuple[int, ...] = ()
    """The numbers of the earlier results that the member is to see."""


def decision_schema(choices: Sequence[str]) -> dict[str, Any]:
    selected = TEXT | {"enum": [*choices, DONE]}
    needs = {"type": "array", "items": {"type": "integer"}}
    return object_schema(
        reasoning=TEXT, selected=selected, task=TEXT, needs=needs, progress={"type": "boolean"}, answer=TEXT
    )


def brief_schema(
    choices: Sequence[str], tools: Mapping[str, Tool], results: int, *, is_circling: bool
) -> dict[str, Any]:
    """For small models. Given the choice, they answer before any work is done, and write a tool's task in words."""
    orders = [
        object_schema(reasoning=THOUGHT, selected={"const": name}, task=tool.parameters) for name, tool in tools.items()
    ]
    if others := [name for name in choices if name not in tools]:
        order = {"selected": TEXT | {"enum": others}, "task": TEXT | {"maxLength": _BRIEF_TASK_CHARS}}
        needs = {"type": "array", "items": {"enum": [*range(1, results + 1)]}, "maxItems": min(results, 4)}
        orders.append(object_schema(reasoning=THOUGHT, **order, **({"needs": needs} if results else {})))
    finished = object_schema(reasoning=THOUGHT, answer=TEXT)
    if is_circling:
        return finished
    return with_definitions(
        {"anyOf": orders + [finished] * bool(results)}, (tool.parameters for tool in tools.values())
    )


def read_decision(text: str, choices: Sequence[str], results: int) -> Decision:
    """Work that is handed out wins over an answer in the same reply, which could only be a guess."""
    fields = _fields(text, choices)
    selected, task = fields.get("selected", ""), fields.get("task", "")
    answer = fields.get("answer") or fields.get("final answer")
    reasoning = fields.get("reasoning", "")
    name = None
    if bare_name(selected.partition("\n")[0]).casefold() not in _NOBODY or selected in choices:
        try:
            name = read_choice(selected.partition("\n")[0], [*choices])
        except Unreadable:
            raise Unreadable(f"selected must be exactly one of: {', '.join([*choices, DONE])}") from None
    elif fields.get("question") and USER in choices and not answer:
        name = USER
    if name is None:
        if not answer:
            raise Unreadable("it must either select a member and give a task, or give the answer")
        return Decision(selected=None, text=refuse_leak(answer), reasoning=reasoning)
    task = task or fields.get("question", "")
    if not task:
        raise Unreadable(f"it gives {name} no task")
    numbers = dict.fromkeys(int(number) for number in re.findall(r"\d{1,9}", fields.get("needs", "")))
    return Decision(
        selected=name,
        text=task,
        reasoning=reasoning,
        progress=not re.match(r"\W*(?:no|false)\b", fields.get("progress", ""), re.IGNORECASE),
        needs=tuple(number for number in numbers if 1 <= number <= results),
    )


def _fields(text: str, choices: Sequence[str]) -> Mapping[str, str]:
    text = _unfenced(text.strip())
    parts = labelled_parts(text, _FIELDS)
    # JSON after a label belongs to that label's value, such as a tool's arguments.
    deciding = [start for label, _, start in parts if label in ("selected", "question", "answer", "final answer")]
    for value in json_values(text[: min(deciding, default=len(text))]):
        if isinstance(value, dict) and (found := _from_json(value)).keys() & {"selected", "answer", "final answer"}:
            return found
    return _from_labels(text, parts, [*choices, *_NOBODY])


def _unfenced(text: str) -> str:
    return text.partition("\n")[2].removesuffix("```") if text.startswith("```") and text.endswith("```") else text


def _from_labels(text: str, parts: list[tuple[str, str, int]], names: list[str]) -> dict[str, str]:
    """A line of code, of an answer or of a task may well begin with a word such as "Task:", and is then part of it."""
    pieces: dict[str, list[str]] = {}
    latest, in_code = "", False
    ends = [start for _, _, start in parts[1:]] + [len(text)]
    for (label, value, start), end in zip(parts, ends, strict=False):
        is_order = label == "selected" and _is_one_of(value.partition("\n")[0], names)
        if in_code or (latest.endswith("answer") and label != "reasoning" and not is_order):
            pieces[latest].append(text[start:end])
        elif label in pieces and (is_order or label == "reasoning"):
            break  # a second decision, made without the result of the first
        elif label in pieces:
            pieces[latest].append(text[start:end])
        else:
            pieces[label], latest = [value, text[start + len(text[start:end].rstrip()) : end]], label
        in_code ^= text.count("```", start, end) % 2 == 1
    return {label: "".join(texts).strip() for label, texts in pieces.items()}


def _is_one_of(written: str, names: list[str]) -> bool:
    return any(match_name(bare_name(written), [name]) is not None for name in names)


def _from_json(value: dict[str, Any]) -> dict[str, str]:
    return {
        name.casefold().replace("_", " "): as_text(item).strip() for name, item in value.items() if item is not None
    }
