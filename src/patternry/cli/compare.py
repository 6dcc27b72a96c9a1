"""`patternry compare`."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from patternry import evals
from patternry.cli.common import (
    DEFAULT_STORE,
    JsonOption,
    LimitOptions,
    StoreOption,
    ToolsOption,
    print_json,
    say,
    split_names,
)
from patternry.cli.measuring import (
    EXIT_CODES,
    DataOptions,
    RunOptions,
    encodable,
    point_to,
    print_lines,
    progress_display,
    width,
)
from patternry.cluster import Cluster
from patternry.core.base.errors import ConfigError
from patternry.evals.render.text import check_lines, report_lines


def compare(
    data: str,
    /,
    *,
    patterns: list[str] | None = None,
    agent: list[str] | None = None,
    model: list[str] | None = None,
    tools: ToolsOption = "",
    trials: int = 1,
    race: bool = False,
    pass_mark: float | None = None,
    margin: float | None = None,
    min_accuracy: str | None = None,
    baseline: str | None = None,
    as_json: JsonOption = False,
    csv: bool = False,
    temporal: str | None = None,
    store: StoreOption = DEFAULT_STORE,
    columns: DataOptions | None = None,
    runs: RunOptions | None = None,
    budget: LimitOptions | None = None,
) -> int:
    """Find the best pattern for a data set. The limits are one budget for the whole command.

    Args:
        data: Tasks and their answers: JSON Lines, JSON, CSV, TSV or xlsx.
        patterns: Names with commas, such as direct,react,vote.
        agent: An agent file, or file.py:name. May be repeated.
        model: Such as openai:NAME. May be repeated: each candidate runs on each.
        trials: Run each case this many times, to measure reliability.
        race: Drop candidates as soon as they are clearly beaten.
        pass_mark: The score that counts as right. Default: 1, or 0.5 for f1.
        margin: In points. A cheaper candidate wins only if it is shown to be at most this far below the best.
        min_accuracy: Fail unless the recommended candidate gets this much right, such as 0.9 or 90%.
        baseline: An earlier report.json or its folder. Fail on a measurable loss, and list the cases that changed.
        csv: Print CSV.
        temporal: HOST:PORT of a cluster whose workers do the runs. They are kept in --store, which is else not used.
    """
    if as_json and csv:
        raise ConfigError("Give --json or --csv, not both. Both are saved with the report.")
    if margin is not None and not 0 <= margin < 100:
        raise ConfigError(f"--margin is in points of accuracy, from 0 to below 100, not {margin:g}.")
    runs = runs or RunOptions()
    folder, cases = runs.folder("compare", data), (columns or DataOptions()).load(data)
    candidates: list[str | Path] = [*dict.fromkeys(split_names(",".join(patterns or ()))), *map(Path, agent or ())]
    with progress_display() as progress:
        report = evals.compare(
            cases,
            candidates if candidates or patterns else None,
            models=",".join(model or ()),
            tools=tools,
            trials=trials,
            race=race,
            cluster=Cluster(store, temporal) if temporal else None,
            pass_mark=pass_mark,
            margin=None if margin is None else margin / 100,
            min_accuracy=None if min_accuracy is None else share_of(min_accuracy),
            baseline=baseline,
            folder=folder,
            progress=progress,
            **runs.keywords(budget),
        )
    if as_json:
        print_json(report.to_dict())
    elif csv:
        print(encodable(report.to_csv()), end="")
    else:
        print_lines(report_lines(report, width()))
    if as_json or csv:  # so that a build's log says why
        for line in [*([report.verdict] if report.status != "done" else ()), *report.notes]:
            say(line, "dim")
        for line, style in check_lines(report, width()):
            say(line, style)
    point_to(folder, {"Report:": "report.html", "Winner:": "winner.toml"})
    return EXIT_CODES[report.status] or int(not report.passed)


def share_of(text: str) -> float:
    with suppress(ValueError):
        number = float(text.removesuffix("%"))
        if 0 <= number <= 100:
            return number / 100 if text.endswith("%") or number > 1 else number
    raise ConfigError(f"--min-accuracy is a share or a percentage, such as 0.9 or 90%, not {text!r}.")
