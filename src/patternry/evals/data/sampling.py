"""Seeded orders and splits. They go by each task's hash, so adding or moving rows disturbs them little."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise

from patternry.core.base.errors import ConfigError, require_count
from patternry.core.base.json_data import fingerprint
from patternry.core.types.usage import is_amount
from patternry.evals.data.cases import Case


def shuffled(cases: Sequence[Case], seed: int, sample: int | None = None) -> list[int]:
    if sample is not None:
        require_count("sample", sample)
    return sorted(range(len(cases)), key=lambda index: fingerprint(seed, cases[index].text))[:sample]


def split(cases: Sequence[Case], order: Sequence[int], weights: Sequence[float]) -> list[list[int]]:
    """Training, validation and test cases. Those that have the same task stay together."""
    if len(weights) != 3 or not all(is_amount(weight) and weight > 0 for weight in weights):
        raise ConfigError(f"The split is three shares above 0, for training, validation and test, not {weights!r}.")
    groups: dict[str, list[int]] = {}
    for index in order:
        groups.setdefault(" ".join(cases[index].text.casefold().split()), []).append(index)
    tasks = list(groups.values())
    if len(tasks) < 3:
        raise ConfigError("This needs at least 3 different tasks: for training, validation and test.")
    first, second, _ = (round(len(tasks) * edge / math.fsum(weights)) for edge in accumulate(weights))
    first = min(max(first, 1), len(tasks) - 2)
    edges = [0, first, min(max(second, first + 1), len(tasks) - 1), len(tasks)]
    return [[index for group in tasks[start:end] for index in group] for start, end in pairwise(edges)]
