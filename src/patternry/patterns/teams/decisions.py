"""What a supervisor decides each turn, read from JSON or from `SELECTED / TASK / REASONING` and `ANSWER:`."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from patternry.core.plain import as_text
from patternry.core.reading import Unreadable, json_values, labelled_parts, read_choice

USER, DONE = "user", "done"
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
    text = {"type": "string"}
    fields = {
        "reasoning": text,
        "progress": {"type": "boolean"},
        "selected": text | {"enum": [*choices, DONE]},
        "task": text,
        "needs": {"type": "array", "items": {"type": "integer"}, "maxItems": 8},
        "answer": text,
    }
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


def read_decision(text: str, choices: Sequence[str], results: int) -> Decision:
    """Work that is handed out wins over an answer in the same reply, which could only be a guess."""
    fields = _fields(text)
    selected, task = fields.get("selected", ""), fields.get("task", "")
    answer = fields.get("answer") or fields.get("final answer")
    reasoning = fields.get("reasoning", "")
    name = None
    if selected.strip("\"'`*[](). ").casefold() not in _NOBODY or selected in choices:
        try:
            name = read_choice(selected.partition("\n")[0], [*choices])
        except Unreadable:
            raise Unreadable(f"selected must be exactly one of: {', '.join([*choices, DONE])}") from None
    elif fields.get("question") and USER in choices and not answer:
        name = USER
    if name is None:
        if not answer:
            raise Unreadable("it must either select a member and give a task, or give the answer")
        return Decision(selected=None, text=answer, reasoning=reasoning)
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


def _fields(text: str) -> Mapping[str, str]:
    parts = labelled_parts(text, _FIELDS)
    # JSON after a label belongs to that label's value, such as a tool's arguments.
    deciding = [start for label, _, start in parts if label in ("selected", "question", "answer", "final answer")]
    for value in json_values(text[: min(deciding, default=len(text))]):
        if isinstance(value, dict) and (found := _from_json(value)).keys() & {"selected", "answer", "final answer"}:
            return found
    fields: dict[str, str] = {}
    ends = [start for _, _, start in parts[1:]] + [len(text)]
    latest = ""
    for (label, value, start), end in zip(parts, ends, strict=False):
        # A line of an answer or a task may well begin with a word such as "Task:", and is then part of it.
        if label in fields or (latest.endswith("answer") and label not in ("reasoning", "selected")):
            fields[latest] += f"\n{text[start:end].rstrip()}"
        else:
            fields[label], latest = value, label
    return fields


def _from_json(value: dict[str, Any]) -> dict[str, str]:
    return {
        name.casefold().replace("_", " "): as_text(item).strip() for name, item in value.items() if item is not None
    }
