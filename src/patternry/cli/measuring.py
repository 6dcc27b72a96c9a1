"""What `compare` and `tune` share: their options, the progress bar and the printing of results."""

from __future__ import annotations

import logging
import os
import re
import shutil
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from patternry.cli.common import LimitOptions, describe_usage, printable, say
from patternry.core.base.errors import ConfigError
from patternry.core.types.limits import NO_LIMITS, Limits

if TYPE_CHECKING:
    from patternry.evals.data.cases import Case
    from patternry.evals.session import Progress

EXIT_CODES = {"done": 0, "failed": 1, "limit": 3}
_FORMATS = re.compile(r"(?:\.(?:csv|tsv|tab|txt|json|jsonl|ndjson|xlsx|xlsm))?(?:\.gz)?$", re.IGNORECASE)
_SECONDS_BETWEEN_LINES = 10
_PLAIN_SIGNS = str.maketrans("·●━–−×…", ".o=--x~")


@Parameter(name="*", group="Data")
@dataclass(frozen=True, kw_only=True)
class DataOptions:
    task_column: Annotated[str | None, Parameter(help="A column, or a template such as '{context} {question}'.")] = None
    answer_column: Annotated[str | None, Parameter(help="The column of expected answers.")] = None
    sheet: Annotated[str | None, Parameter(help="The sheet of a workbook.")] = None
    encoding: Annotated[str | None, Parameter(help="Such as cp1251. UTF and Windows-1252 need no flag.")] = None
    decimal: Annotated[Literal[".", ","] | None, Parameter(help="The decimal mark of numeric answers.")] = None

    def load(self, path: str) -> list[Case]:
        from patternry.evals import load_cases

        return load_cases(path, **vars(self))


@Parameter(name="*", group="Runs")
@dataclass(frozen=True, kw_only=True)
class RunOptions:
    scorer: Annotated[
        list[str] | None,
        Parameter(
            help="exact, number, choice, f1, contains, tests, judge[:MODEL], expected_calls, forbidden_calls or "
            "file.py:function. May be repeated: all must pass. Default: auto, which goes by the data."
        ),
    ] = None
    expect_calls: Annotated[str | None, Parameter(help="Calls that each run must make: 'find, pay(cents=5)'.")] = None
    forbid_calls: Annotated[str | None, Parameter(help="Calls that no run may try.")] = None
    price: Annotated[
        list[str] | None, Parameter(help="MODEL=IN,OUT in US dollars per million tokens. May be repeated.")
    ] = None
    sample: Annotated[int | None, Parameter(help="Use only this many cases, drawn at random.")] = None
    seed: Annotated[int, Parameter(help="Decides the sample, the order and the split.")] = 0
    concurrency: Annotated[int | None, Parameter(help="Runs at once. Default: 8, or 1 on the embedded model.")] = None
    run_calls: Annotated[int | None, Parameter(help="At most this many model calls in each run.")] = None
    run_tokens: Annotated[int | None, Parameter(help="At most this many tokens in each run.")] = None
    run_seconds: Annotated[float | None, Parameter(help="At most this much time for each run.")] = None
    out: Annotated[str | None, Parameter(help="The folder for runs and results. Default: under .patternry.")] = None
    fresh: Annotated[bool, Parameter(help="Forget earlier runs, instead of resuming.")] = False

    def folder(self, command: str, data: str) -> Path:
        if self.out:
            from patternry.evals.render.saving import list_folder

            list_folder(Path(self.out).expanduser(), Path(".patternry"))
            return Path(self.out).expanduser()
        stem = _FORMATS.sub("", Path(data).name.lstrip("."))
        parts = [re.sub(r"[^\w-]+", "-", part) for part in stem.split(".") if part] or ["data"]
        folder = Path(".patternry", command, ".".join(parts))
        if len(parts) > 1 and not self.fresh:  # the first release went by the first part alone
            from patternry.evals.ledger import inherit

            inherit(folder, folder.with_name(parts[0]))
        return folder

    def keywords(self, budget: LimitOptions | None) -> dict[str, Any]:
        each = Limits(model_calls=self.run_calls, tokens=self.run_tokens, seconds=self.run_seconds)
        limits = {"limits": budget.build() if budget else NO_LIMITS, "run_limits": each}
        same = {name: getattr(self, name) for name in ("sample", "seed", "concurrency", "fresh")}
        same |= {"scorer": self._scorers(), "price": dict(map(_price, self.price or ()))}
        return same | {name: given for name, given in limits.items() if given != NO_LIMITS}

    def _scorers(self) -> list[Any]:
        from patternry.evals import ExpectedCalls, ForbiddenCalls

        flags = {ExpectedCalls: self.expect_calls, ForbiddenCalls: self.forbid_calls}
        return [*(self.scorer or ["auto"]), *(kind(calls) for kind, calls in flags.items() if calls is not None)]


def _price(text: str) -> tuple[str, tuple[float, float]]:
    model, _, rates = text.rpartition("=")
    with suppress(ValueError):
        given, written = (float(rate.strip().removeprefix("$")) for rate in rates.split(","))
        if model.strip():
            return model.strip(), (given, written)
    raise ConfigError(f"--price is MODEL=IN,OUT in dollars per million tokens, as in openai:NAME=3,15, not {text!r}.")


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage(), "yellow")


@contextmanager
def progress_display() -> Iterator[Callable[[Progress], None]]:
    """A bar on a terminal, and elsewhere a line now and then."""
    log, handler = logging.getLogger("patternry"), _Warnings()
    log.addHandler(handler)
    try:
        with _bar() if sys.stderr.isatty() else _lines() as show:
            yield show
    except KeyboardInterrupt:
        say("Interrupted. Finished runs are kept: the same command goes on from here.", "yellow")
        raise
    finally:
        log.removeHandler(handler)


@contextmanager
def _bar() -> Iterator[Callable[[Progress], None]]:
    from rich import progress as bars
    from rich.console import Console

    columns = [bars.TextColumn("{task.description}", markup=False), bars.BarColumn(), bars.MofNCompleteColumn()]
    columns += [bars.TimeRemainingColumn(), bars.TextColumn("{task.fields[spent]}", style="dim", markup=False)]
    with bars.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Starting", total=None, spent="")

        def show(now: Progress) -> None:
            spent = f"${now.spent.usd:.4f}" if now.spent.usd else f"{now.spent.tokens:,} tokens"
            bar.update(task, description=printable(now.stage), completed=now.done, total=now.total, spent=spent)

        yield show


@contextmanager
def _lines() -> Iterator[Callable[[Progress], None]]:
    due = 0.0

    def show(now: Progress) -> None:
        nonlocal due
        if time.monotonic() >= due or now.done == now.total:
            due = time.monotonic() + _SECONDS_BETWEEN_LINES
            total = f" of {now.total:,}" if now.total else ""
            say(f"{now.stage}: {now.done:,}{total} runs · {describe_usage(now.spent)}")

    yield show


def width() -> int:
    return min(shutil.get_terminal_size((120, 24)).columns, 130)


def print_lines(lines: Iterable[tuple[str, str]]) -> None:
    from rich.console import Console
    from rich.text import Text

    console = Console(soft_wrap=True)
    for line, style in lines:
        console.print(Text(encodable(line), style=style))


def encodable(text: str) -> str:
    """`text` for standard output, which on Windows or in a bare container may not be UTF-8."""
    text, encoding = printable(text), sys.stdout.encoding or "utf-8"
    if encoding.lower().startswith("utf"):
        return text
    return text.translate(_PLAIN_SIGNS).encode(encoding, "backslashreplace").decode(encoding)


def point_to(folder: Path, files: dict[str, str]) -> None:
    for label, name in files.items():
        if (folder / name).exists():
            say(f"{label} {os.fspath(folder / name)}", "cyan")
