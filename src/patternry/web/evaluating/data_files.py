"""The data files that were uploaded, or collected from runs."""

from __future__ import annotations

import csv
import io
import json
import os
import re
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from patternry.core.base.errors import ConfigError, StoreError
from patternry.evals.data import files, tables
from patternry.evals.data.cases import Case, load_cases
from patternry.evals.data.collecting import Record, as_json_lines, is_safe_cell
from patternry.evals.data.columns import Wanted
from patternry.web.guards import Refusal

_NAME = re.compile(r"\w[\w ().,+-]{0,99}")
_FLAGS = {"--task-column": "“Task column”", "--answer-column": "“Answer column”", "--scorer": "the scorer"}


def in_page_terms(error: Exception, folder: Path) -> str:
    """With the form's fields for the command line's flags, and without the server's paths."""
    message = str(error).replace(f"{folder}{os.sep}", "")
    for flag, field in _FLAGS.items():
        message = message.replace(flag, field)
    return message


def cases_in(path: Path, task_column: str | None = None, answer_column: str | None = None) -> list[Case]:
    try:
        return load_cases(path, task_column=task_column, answer_column=answer_column)
    except ConfigError as error:
        raise ConfigError(in_page_terms(error, path.parent)) from None


class DataFiles:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._changing = threading.Lock()

    def names(self) -> list[str]:
        return sorted(path.name for path in self._folder.glob("*") if _NAME.fullmatch(path.name) and path.is_file())

    def path(self, name: str) -> Path:
        if name not in self.names():
            raise Refusal(404, f"There is no data file {name[:100]!r}.")
        return self._folder / name

    def upload(self, name: str, content: bytes) -> None:
        """It replaces nothing, since a file here may hold cases that were added from runs."""
        with self._changing:
            if name in self.names() and self.path(name).read_bytes() != content:
                raise Refusal(409, f"Another data file is named {name!r}. Rename yours, or delete that one.")
            self._write(name, content, lambda _: None)

    def add_case(self, name: str, record: Record) -> int:
        """Returns how many cases the file then has. It changes only if the new case reads back as it was meant."""
        with self._changing:
            path = self._folder / name
            earlier = cases_in(path) if name in self.names() else []
            if any(case.id == record["id"] for case in earlier):
                raise Refusal(409, f"{name} has this run already.")

            def check(draft: Path) -> None:
                *kept, added = cases_in(draft)
                is_same = [(case.text, case.expected) for case in kept] == [(c.text, c.expected) for c in earlier]
                if not is_same or added.text.strip() != record.get("task", added.text).strip():
                    raise ConfigError(f"{name} would not read as it should with this case. Add it to a new file.")

            self._write(name, _with_case(path, earlier, record), check)
            return len(earlier) + 1

    def _write(self, name: str, content: bytes, check: Callable[[Path], None]) -> None:
        if not _NAME.fullmatch(name) or len(name.encode()) > 200:
            raise ConfigError("A data file's name has up to 100 letters, digits, spaces, dots, dashes and brackets.")
        draft = self._folder / ".draft" / name
        try:
            draft.parent.mkdir(parents=True, exist_ok=True)
            try:
                draft.write_bytes(content)
                check(draft)
                draft.replace(self._folder / name)
            finally:
                draft.unlink(missing_ok=True)
        except OSError as error:
            raise StoreError(f"Cannot write {name}: {error.strerror}.") from None


def _with_case(path: Path, earlier: list[Case], record: Record) -> bytes:
    suffix = path.suffix.lower()
    if suffix not in ((".jsonl", ".csv", ".tsv") if earlier else (".jsonl",)):
        raise ConfigError("Cases are added to a CSV or TSV file that is here, or to a file whose name ends in .jsonl.")
    if not earlier:
        return as_json_lines([record]).encode()
    text, header = files.as_text(files.read_bytes(path), None).rstrip("\n"), list(earlier[0].row)
    columns = Wanted().find(header)
    own = {"id": columns.id, "task": columns.task if columns.task != columns.turns else None, "answer": columns.answer}
    row: dict[str, Any] = {own.get(key) or key: value for key, value in record.items()}
    if suffix == ".jsonl":
        return f"{text}\n{json.dumps(row)}\n".encode()
    if row.keys() - {*header, "id"} or not all(map(is_safe_cell, row.values())):
        raise ConfigError(f"The columns of {path.name} cannot hold this case safely. Add it to a .jsonl file.")
    line = io.StringIO()
    writer = csv.writer(line, delimiter=tables.find_separator(text, Wanted()), lineterminator="\n")
    writer.writerow([row.get(column, "") for column in header])
    return f"{text}\n{line.getvalue()}".encode("utf-8-sig")  # Excel needs the mark
