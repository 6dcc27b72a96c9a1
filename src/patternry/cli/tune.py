"""`patternry tune`."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

from patternry import evals
from patternry.cli.common import AgentOption, JsonOption, LimitOptions, ModelOption, ToolsOption, print_json
from patternry.cli.measuring import EXIT_CODES, DataOptions, RunOptions, point_to, print_lines, progress_display, width
from patternry.core.base.errors import ConfigError
from patternry.evals.tuning.result import AGENT_FILE, tuning_lines


def tune(
    data: str,
    /,
    *,
    pattern: str | None = None,
    agent: AgentOption = None,
    model: ModelOption = None,
    tools: ToolsOption = "",
    method: Literal["feedback", "opro"] = "feedback",
    prompts: str | None = None,
    optimizer: str | None = None,
    rounds: int = 8,
    batch: int = 4,
    split: str = "40,30,30",
    as_json: JsonOption = False,
    columns: DataOptions | None = None,
    runs: RunOptions | None = None,
    budget: LimitOptions | None = None,
) -> int:
    """Improve an agent's prompts against a data set. The limits are one budget for the whole command.

    Args:
        data: Tasks and their answers: JSON Lines, JSON, CSV, TSV or xlsx.
        pattern: One of `patternry patterns`. Default: direct, or react with tools.
        method: feedback criticises failed traces; opro learns from the scores of earlier prompts.
        prompts: Names with commas. Default: instructions, and the pattern's steps that its runs use.
        optimizer: The model that writes the prompts. Default: the agent's.
        rounds: How many prompts to propose.
        batch: How many training cases a round of feedback looks at.
        split: The shares for training, validation and test.
    """
    if pattern and agent:
        raise ConfigError("Give --pattern or --agent, not both.")
    try:
        shares = [float(share) for share in split.split(",")]
    except ValueError:
        raise ConfigError(f"--split is three numbers with commas, such as 40,30,30, not {split!r}.") from None
    runs = runs or RunOptions()
    folder, cases = runs.folder("tune", data), (columns or DataOptions()).load(data)
    with progress_display() as progress:
        tuning = evals.tune(
            cases,
            Path(agent) if agent else pattern or ("react" if tools else "direct"),
            model=model,
            tools=tools,
            method=method,
            prompts=prompts or (),
            optimizer=optimizer,
            rounds=rounds,
            batch=batch,
            split=shares,
            folder=folder,
            progress=progress,
            **runs.keywords(budget),
        )
    if as_json:
        print_json(tuning.to_dict())
    else:
        print_lines(tuning_lines(tuning, width()))
    point_to(folder, {"Agent:": AGENT_FILE, "Every attempt:": "tuning.json"})
    return EXIT_CODES[tuning.status]
