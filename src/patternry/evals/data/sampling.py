"""Seeded orders and splits. They go by each task's hash, so adding or moving rows disturbs them little."""

from __future__ import annotations

import logging
import math
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise

from patternry.core.base.errors import ConfigError, require_count
from patternry.core.base.json_data import fingerprint
from patternry.core.types.messages import Task
from patternry.core.types.usage import is_amount
from patternry.evals.data.cases import Case

log = logging.getLogger("patternry")


def repeated_tasks(cases: Mapping[int, Case]) -> dict[int, int] | None:
    """For each case, the first that asks the same, apart from letter case and spacing. None if all differ."""
    firsts: dict[str, int] = {}
    tasks = {index: firsts.setdefault(_asked(case), index) for index, case in cases.items()}
    return tasks if len(firsts) < len(tasks) else None


def _asked(case: Case) -> str:
    rich = [
        turn.messages
        for turn in (*case.earlier, case.task)
        if isinstance(turn, Task) and (turn.history or turn.images or turn.files)
    ]
    return fingerprint(_wording(case), *rich)


def _wording(case: Case) -> str:
    return " ".join(case.text.casefold().split())


def left_out(repeats: int) -> str:
    return f"Cases that repeat another's task are no new evidence, and were left out: {repeats:,}."


def shuffled(cases: Sequence[Case], seed: int, sample: int | None = None) -> list[int]:
    if sample is not None:
        require_count("sample", sample)
    return sorted(range(len(cases)), key=lambda index: fingerprint(seed, cases[index].text))[:sample]


def split(cases: Sequence[Case], order: Sequence[int], weights: Sequence[float]) -> list[list[int]]:
    """Training, validation and test cases. A task counts once, and those with the same words stay together."""
    if len(weights) != 3 or not all(is_amount(weight) and weight > 0 for weight in weights):
        raise ConfigError(f"The split is three shares above 0, for training, validation and test, not {weights!r}.")
    groups: dict[str, list[int]] = {}
    firsts = repeated_tasks({index: cases[index] for index in order})
    distinct = dict.fromkeys(firsts.values() if firsts else order)
    for index in distinct:
        groups.setdefault(_wording(cases[index]), []).append(index)
    if repeats := len(order) - len(distinct):
        log.warning("%s", left_out(repeats))
    tasks = list(groups.values())
    if len(tasks) < 3:
        raise ConfigError("This needs at least 3 different tasks: for training, validation and test.")
    first, second, _ = (round(len(tasks) * edge / math.fsum(weights)) for edge in accumulate(weights))
    first = min(max(first, 1), len(tasks) - 2)
    edges = [0, first, min(max(second, first + 1), len(tasks) - 1), len(tasks)]
    return [[index for group in tasks[start:end] for index in group] for start, end in pairwise(edges)]
