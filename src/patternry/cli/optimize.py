"""`patternry optimize`."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

from patternry import evals
from patternry.cli.common import (
    DEFAULT_STORE,
    JsonOption,
    LimitOptions,
    StoreOption,
    ToolsOption,
    print_json,
    split_names,
)
from patternry.cli.compare import share_of
from patternry.cli.measuring import EXIT_CODES, DataOptions, RunOptions, point_to, print_lines, progress_display, width
from patternry.cluster import Cluster
from patternry.core.base.errors import ConfigError
from patternry.evals.optimizing.report import AGENT_FILE, PAGE_FILE, optimization_lines


def optimize(
    data: str,
    /,
    *,
    model: list[str] | None = None,
    patterns: list[str] | None = None,
    agent: list[str] | None = None,
    tools: ToolsOption = "",
    goal: Literal["cheapest", "best"] = "cheapest",
    margin: float = 1,
    max_cost: float | None = None,
    tune: bool = False,
    rounds: int = 8,
    optimizer: str | None = None,
    split: str = "40,30,30",
    trials: int = 1,
    pass_mark: float | None = None,
    min_accuracy: str | None = None,
    as_json: JsonOption = False,
    temporal: str | None = None,
    store: StoreOption = DEFAULT_STORE,
    columns: DataOptions | None = None,
    runs: RunOptions | None = None,
    budget: LimitOptions | None = None,
) -> int:
    """Find the cheapest agent that is as good as the best model. The limits are one budget for the whole command.

    Args:
        data: Tasks and their answers: JSON Lines, JSON, CSV, TSV or xlsx.
        model: Such as openai:NAME. Repeat it: cascades and votes need three candidates.
        patterns: Names with commas. Each runs on each model. Default: direct and, given tools, react.
        agent: An agent file, or file.py:name. May be repeated.
        goal: cheapest is within --margin of the best single candidate; best is the most accurate.
        margin: The points of accuracy that cheapest may give up.
        max_cost: The most that a case may cost on average, in dollars.
        tune: Then tune the winner's prompts.
        rounds: How many prompts --tune proposes.
        optimizer: The model that writes them. Default: the best single candidate's.
        split: The shares for search, validation and test.
        trials: Run each test case this many times.
        pass_mark: The score that counts as right. Default: 1, or 0.5 for f1.
        min_accuracy: Fail unless the agent gets this much of the test right, such as 0.9 or 90%.
        temporal: HOST:PORT of a cluster whose workers do the runs. They are kept in --store, which is else not used.
    """
    try:
        shares = [float(share) for share in split.split(",")]
    except ValueError:
        raise ConfigError(f"--split is three numbers with commas, such as 40,30,30, not {split!r}.") from None
    if not 0 <= margin < 100:
        raise ConfigError(f"--margin is in points of accuracy, from 0 to below 100, not {margin:g}.")
    runs = runs or RunOptions()
    folder, cases = runs.folder("optimize", data), (columns or DataOptions()).load(data)
    candidates: list[str | Path] = [*dict.fromkeys(split_names(",".join(patterns or ()))), *map(Path, agent or ())]
    with progress_display() as progress:
        found = evals.optimize(
            cases,
            candidates if candidates or patterns else None,
            models=",".join(model or ()),
            tools=tools,
            goal=goal,
            margin=margin / 100,
            max_cost=max_cost,
            tune=tune,
            rounds=rounds,
            optimizer=optimizer,
            split=shares,
            trials=trials,
            pass_mark=pass_mark,
            min_accuracy=None if min_accuracy is None else share_of(min_accuracy),
            cluster=Cluster(store, temporal) if temporal else None,
            folder=folder,
            progress=progress,
            **runs.keywords(budget),
        )
    if as_json:
        print_json(found.to_dict())
    else:
        print_lines(optimization_lines(found, width()))
    point_to(folder, {"Report:": PAGE_FILE, "Agent:": AGENT_FILE})
    return EXIT_CODES[found.status] or int(not found.passed)
