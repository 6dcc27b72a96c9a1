"""A run as JSON Lines: one record a line."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Sequence

import msgspec

from patternry.core.base.errors import ConfigError
from patternry.core.base.text import decoded
from patternry.core.journal.store import Record

LARGEST_EXPORT = 512 * 2**20


class _Line(Record, frozen=True, kw_only=True):
    run_id: str


def export_lines(run_id: str, records: Sequence[Record]) -> Iterator[str]:
    for record in records:
        yield json.dumps({"run_id": run_id, **msgspec.structs.asdict(record)})  # ASCII, so it is safe in a terminal


def read_export(path: str | os.PathLike[str]) -> tuple[str, list[Record]]:
    """The id and the records of the one run in a file."""
    lines: list[_Line] = []
    for number, text in enumerate(_text_of(path).split("\n"), 1):
        if not text.strip():
            continue
        try:
            line = msgspec.json.decode(text, type=_Line)
        except (msgspec.DecodeError, RecursionError) as error:
            raise ConfigError(f"{path}, line {number}: this is no record from `patternry export` ({error}).") from None
        if lines and line.run_id != lines[0].run_id:
            raise ConfigError(f"{path}, line {number}: a second run begins. Export each run to a file of its own.")
        if line.seq != len(lines):
            raise ConfigError(f"{path}, line {number}: record {len(lines)} should come next. Export the run again.")
        lines.append(line)
    if not lines:
        raise ConfigError(f"{path} is empty. Write a run to it: patternry export RUN_ID > {path}")
    return lines[0].run_id, list(lines)


def _text_of(path: str | os.PathLike[str]) -> str:
    try:
        with open(path, "rb") as file:
            if os.fstat(file.fileno()).st_size > LARGEST_EXPORT:
                raise ConfigError(f"{path} is larger than {LARGEST_EXPORT >> 20} MB. Replay the run from its store.")
            data = file.read()
        return decoded(data)
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeError:
        raise ConfigError(f"{path} is not text from `patternry export`.") from None
