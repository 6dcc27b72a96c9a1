"""What tuning found."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal

import msgspec

from patternry.agentfile.files import write_text
from patternry.core.agents.agent import Agent
from patternry.core.base.errors import StoreError
from patternry.core.base.json_data import plain
from patternry.core.types.usage import Price, Usage
from patternry.evals.findings import Difference
from patternry.evals.render.saving import save_agent, set_aside
from patternry.evals.render.text import Line, paragraph, table
from patternry.evals.render.words import percent, span
from patternry.evals.tuning.search import Attempt

AGENT_FILE = "tuned.toml"


class Standing(msgspec.Struct, frozen=True, kw_only=True):
    """An agent on the test cases. `validation` is its mean score on the cases that chose it."""

    cases: int
    correct: int
    accuracy: float
    interval: tuple[float, float]
    mean_score: float
    tokens: int
    validation: float | None


@dataclass(frozen=True, kw_only=True, repr=False)
class Tuning:
    agent: Agent
    """The tuned agent, or the original if nothing beat it in validation."""
    title: str
    method: str
    status: Literal["done", "limit", "failed"]
    verdict: str
    prompts: dict[str, str]
    """Those that changed."""
    before: Standing
    after: Standing
    change: Difference
    split: dict[str, list[str]]
    """The ids of the training, validation and test cases."""
    attempts: list[Attempt]
    notes: list[str]
    spent: Usage
    _prices: Mapping[str, Price] = field(default_factory=dict, compare=False)

    def to_dict(self) -> dict[str, Any]:
        data = {
            item.name: plain(getattr(self, item.name)) for item in fields(self) if item.name not in ("agent", "_prices")
        }
        return data | {"spent": self.spent.to_dict()}

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write tuned.toml and tuning.json. Earlier ones are kept, as tuned.1.toml and so on."""
        try:
            set_aside(Path(folder), (AGENT_FILE, "tuning.json"))
            save_agent(self.agent, Path(folder, AGENT_FILE), self.notes, self._prices)
            write_text(Path(folder, "tuning.json"), json.dumps(self.to_dict(), indent=2))
        except OSError as error:
            raise StoreError(f"Cannot write the results to {os.fspath(folder)}: {error.strerror}.") from None

    def __str__(self) -> str:
        return "\n".join(line for line, _ in tuning_lines(self))

    __repr__ = __str__


def tuning_lines(tuning: Tuning, width: int = 120) -> Iterator[Line]:
    sizes = ", ".join(f"{len(ids):,} {part}" for part, ids in tuning.split.items())
    yield f"{tuning.title} · tuned by {tuning.method} · {sizes} cases", "bold"
    if attempts := tuning.attempts:
        rows = [
            [
                f"  {one.round}  {one.prompt}",
                *map(_share, (one.to_beat, one.training, one.validation)),
                one.verdict[:200],
            ]
            for one in attempts
        ]
        styles = ["green" if one.kept else "" for one in attempts]
        yield from table(["  round", "to beat", "training", "validation", ""], rows, styles)
    rows = [
        [name, _share(one.validation), f"{one.correct:,}/{one.cases:,}", percent(one.accuracy), span(one.interval)]
        for name, one in {"  before": tuning.before, "  after": tuning.after}.items()
    ]
    yield from table(["", "validation", "test", "accuracy", "95% CI"], rows)
    for name, text in tuning.prompts.items():
        yield from [("", ""), (f"  {name}:", "dim"), *((f"    {line}", "") for line in text.splitlines())]
    yield "", ""
    yield from paragraph(tuning.verdict, "bold", width)
    for note in tuning.notes:
        yield from paragraph(note, "dim" if tuning.status == "done" else "yellow", width)


def _share(score: float | None) -> str:
    return "" if score is None else percent(score)
