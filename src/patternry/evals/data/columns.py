"""Finds the task and answer columns, by their usual names or by those that the user gave."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Any

from patternry.core.base.errors import ConfigError, unknown_name
from patternry.core.base.json_data import as_text

TURNS = "turns"
# A name in an earlier group wins. Two names in one group are ambiguous.
TASK_NAMES = (
    ("task", "question", "prompt", "input", "query", "problem", "instruction"),
    ("text", "q", "puzzle", "request"),
    (TURNS,),
)
ANSWER_NAMES = (
    ("answer", "expected", "expected_answer", "expected_output", "correct_answer", "target", "ground_truth", "gold"),
    ("reference", "label", "ideal", "gold_answer", "final_answer", "answer_key", "test", "test_list"),
    ("output", "solution", "response", "completion", "result", "a"),
)
ID_NAMES = ("id", "task_id", "case_id", "question_id", "uid")

_SLOT = re.compile(r"\{([^{}\n\"']{1,100})\}")


def fold(name: object) -> str:
    """A column's name without its letter case, spacing and punctuation."""
    return re.sub(r"[\W_]+", "", str(name)).casefold()


def _matches(header: Iterable[str], names: Iterable[str]) -> list[str]:
    wanted = {fold(name) + plural for name in names for plural in ("", "s")} - {"as", "qs"}
    return [column for column in header if fold(column) in wanted]


@dataclass(frozen=True)
class Wanted:
    """The columns that the user named. `task` may be a template over several, as in "{context}\\n{question}"."""

    task: str | None = None
    answer: str | None = None

    def evidence(self, cells: Sequence[str]) -> int:
        """How much `cells` look like the header: 0 without a task column, 2 with an answer column too."""
        tasks = (_SLOT.findall(self.task) or [self.task]) if self.task else sum(TASK_NAMES, ())
        answers = [self.answer] if self.answer else sum(ANSWER_NAMES, ())
        short = [cell for cell in cells if len(cell) <= 100]
        return 1 + bool(_matches(short, answers)) if _matches(short, tasks) else 0

    def find(self, header: Sequence[str]) -> Columns:
        answer = _named(self.answer, header) if self.answer else None
        slots = {slot: _named(slot, header) for slot in _SLOT.findall(self.task or "")}
        task = _named(self.task, header) if self.task and not slots else None
        if not self.task:
            task = _usual("task", TASK_NAMES, [column for column in header if column != answer])
            if task is None:
                raise ConfigError(f"No column looks like the task. Name it with --task-column. {_listed(header)}")
        if not self.answer:
            answer = _usual("answer", ANSWER_NAMES, [column for column in header if column != task])
        if answer is not None and answer in (task, *slots.values()):
            raise ConfigError(f"The task would show the agent the answer column, {answer!r}.")
        known_id = next(iter(_matches(header, ID_NAMES)), None)
        turns = next((column for column in header if fold(column) == TURNS), None)
        return Columns(task or str(self.task), slots, answer, known_id, turns)


@dataclass(frozen=True)
class Columns:
    task: str
    slots: Mapping[str, str]
    answer: str | None
    id: str | None
    turns: str | None

    def turns_of(self, row: Mapping[str, Any]) -> Any:
        """The conversation of a row that has no other task, or None."""
        if self.turns is None or (self.task != self.turns and self.task_of(row) not in (None, "")):
            return None
        return row.get(self.turns) or None

    def task_of(self, row: Mapping[str, Any]) -> Any:
        if not self.slots:
            return row.get(self.task)
        if all(row.get(column) in (None, "") for column in self.slots.values()):
            return None
        return _SLOT.sub(lambda slot: _shown(slot[1], row.get(self.slots[slot[1]])), self.task)


def _shown(column: str, value: object) -> str:
    if fold(column) in ("choices", "options") and isinstance(value, list) and len(value) <= len(ascii_uppercase):
        return "\n".join(f"({letter}) {as_text(item)}" for letter, item in zip(ascii_uppercase, value, strict=False))
    return "" if value is None else as_text(value)


def _listed(header: Sequence[str]) -> str:
    return f"The columns are: {', '.join(column[:40] for column in header[:30] if column) or 'none'}."


def _named(name: str, header: Sequence[str]) -> str:
    found = [column for column in header if column == name] or [c for c in header if c and fold(c) == fold(name)]
    if not found:
        raise ConfigError(unknown_name("column", name, filter(None, header[:30])))
    if len(found) > 1:
        raise ConfigError(f"{len(found)} columns are named {name!r}. Rename all but one.")
    return found[0]


def _usual(what: str, groups: Sequence[Sequence[str]], header: Sequence[str]) -> str | None:
    for names in groups:
        found = _matches(header, names)
        if len(set(found)) > 1:
            joined = " ".join(f"{{{column}}}" for column in found)
            also = f", or join them: --task-column '{joined}'" if what == "task" else ""
            options = " and ".join(map(repr, found))
            raise ConfigError(f"{options} could each be the {what}. Choose with --{what}-column{also}.")
        if found:
            return _named(found[0], header)
    return None
