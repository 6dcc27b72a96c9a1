"""`patternry run --each`: one run for each row of a file."""

from __future__ import annotations

import json
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Unpack

from cyclopts import Parameter

from patternry.agentfile.files import write_text
from patternry.cli.common import describe_usage, exit_code, one_line, printable, say
from patternry.core.agents.agent import Agent
from patternry.core.agents.options import RunOptions
from patternry.core.base.errors import ConfigError, StoreError
from patternry.core.base.json_data import plain
from patternry.core.types.result import Result
from patternry.core.types.usage import Usage

if TYPE_CHECKING:
    from patternry.evals import Case

_COLUMNS = ("id", "task", "answer", "status", "reason", "tokens", "usd", "run_id")
_JSON_LINES = (".jsonl", ".ndjson")


@Parameter(name="*", group="Many tasks")
@dataclass(frozen=True, kw_only=True)
class Batch:
    each: Annotated[str, Parameter(help="Run once for each row of this CSV, TSV, JSON, JSON Lines or xlsx file.")] = ""
    out: Annotated[str | None, Parameter(help="A .csv or .jsonl file for the answers. Default: standard output.")] = (
        None
    )
    concurrency: Annotated[int, Parameter(help="How many run at once.")] = 8
    task_column: Annotated[str | None, Parameter(help="A column, or a template such as '{context} {question}'.")] = None
    answer_column: Annotated[str | None, Parameter(help="A column that no task may show.")] = None
    sheet: Annotated[str | None, Parameter(help="The sheet of a workbook.")] = None
    encoding: Annotated[str | None, Parameter(help="Such as cp1251. UTF and Windows-1252 need no flag.")] = None

    def run(self, agent: Agent, *, as_json: bool, has_task: bool, **options: Unpack[RunOptions]) -> int:
        """Write the answers in the order of the rows, and return the exit code."""
        if not self.each:
            raise ConfigError("--out, --concurrency and the options for reading a file go with --each FILE.")
        if has_task:
            raise ConfigError("--each takes its tasks from the file, so give no task, attachment or --run-id.")
        cases = self._cases()
        as_json = self._writes_json(as_json)
        try:
            results = agent.map([case.task for case in cases], concurrency=self.concurrency, **options)
        except KeyboardInterrupt:
            say("\nStopped. The same command again does what is missing.")
            raise
        rows = map(_row, cases, results)
        self._write(map(_json_line, rows) if as_json else _csv_lines(rows), as_json=as_json)
        _summarise(results)
        codes = set(map(exit_code, results))
        return 1 if 1 in codes else max(codes)

    def _cases(self) -> list[Case]:
        from patternry.evals import load_cases

        columns = {"task_column": self.task_column, "answer_column": self.answer_column}
        cases = load_cases(self.each, **columns, sheet=self.sheet, encoding=self.encoding, decimal=".")
        for case in cases:
            if case.earlier:
                raise ConfigError(f"{self.each}: {case.place} has several turns, and --each runs one for each row.")
        return cases

    def _writes_json(self, is_asked_for: bool) -> bool:
        if self.out is None:
            return is_asked_for
        out = Path(self.out)
        if out.exists() and out.samefile(self.each):
            raise ConfigError("--out would replace the file of tasks. Give it another name.")
        if out.suffix.lower() not in (_JSON_LINES if is_asked_for else (".csv", *_JSON_LINES)):
            raise ConfigError(f"--out is a .csv or .jsonl file, and with --json the latter, not {self.out!r}.")
        return out.suffix.lower() in _JSON_LINES

    def _write(self, lines: Iterator[str], *, as_json: bool) -> None:
        if self.out:
            try:
                write_text(Path(self.out), lines, encoding="utf-8" if as_json else "utf-8-sig")  # Excel needs the mark
            except OSError as error:
                raise StoreError(f"Cannot write {self.out}: {error.strerror}. The answers are in the store.") from None
        elif sys.stdout.isatty():
            sys.stdout.writelines(map(printable, lines))
        else:
            sys.stdout.buffer.writelines(line.encode() for line in lines)
        sys.stdout.flush()


def _row(case: Case, result: Result) -> dict[str, Any]:
    answer = "" if result.status == "waiting" else result.text
    cells = (case.id, case.text, answer, result.status, result.reason, result.usage.tokens, result.usage.usd)
    return dict(zip(_COLUMNS, (*cells, result.run_id), strict=True), output=result.output, pending=result.pending)


def _json_line(row: dict[str, Any]) -> str:
    return f"{json.dumps(plain(row))}\n"


def _csv_lines(rows: Iterator[dict[str, Any]]) -> Iterator[str]:
    from patternry.evals.render.sheets import csv_line

    yield csv_line(_COLUMNS)
    for row in rows:
        yield csv_line(round(row[name], 8) if name == "usd" else row[name] for name in _COLUMNS)


def _summarise(results: Sequence[Result]) -> None:
    statuses = Counter(result.status for result in results)
    counts = ", ".join(f"{count:,} {status}" for status, count in statuses.most_common())
    say(f"{counts} · {describe_usage(sum((result.usage for result in results), Usage()))}", "dim")
    if reason := next((result.reason for result in results if result.status in ("failed", "limit")), ""):
        say(one_line(reason, 300), "yellow")
    if statuses["waiting"]:
        say("Decide with `patternry approve` or `deny`, then give the same command again.", "yellow")
