"""A batch's progress, drawn on standard error if that is a terminal."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from patternry.core.types.result import Result


@contextmanager
def progress_bar(title: str, total: int) -> Iterator[Callable[[Result], None]]:
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    words = [TextColumn(text, markup=False) for text in ("{task.description}", "${task.fields[usd]:.4f}")]
    columns = (words[0], BarColumn(), MofNCompleteColumn(), words[1], TimeRemainingColumn())
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as progress:
        bar = progress.add_task("".join(filter(str.isprintable, title)), total=total, usd=0.0)
        yield lambda result: progress.update(bar, advance=1, usd=progress.tasks[0].fields["usd"] + result.usage.usd)
