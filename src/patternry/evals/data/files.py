"""A data file's bytes, its text, and the rows of the JSON formats."""

from __future__ import annotations

import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from patternry.core.base.errors import ConfigError
from patternry.core.base.json_data import nests_deeper
from patternry.core.base.text import decoded
from patternry.evals.data.columns import Wanted, fold
from patternry.tools.text import NotText, decode

MAX_BYTES = 256 * 2**20
"""The most that a data file may hold, once unpacked."""
MAX_ROWS = 500_000
MAX_CELLS = 10_000_000
MAX_DEPTH = 100

Row = tuple[str, dict[str, Any]]
"""Where a row is, as a person would look for it, and its cells."""

_SPACE = re.compile(r"[\s\ufeff]*")
_GARBLED = re.compile(r"[\xc0-\xff]{4}|\ufffd|[A-Za-z][\xa1-\xac\xaf\xb1\xb3\xb6\xb8\xb9\xbc-\xbf][a-z]")
_OPENING_FENCE = re.compile(r"\s*+(`{3,}|~{3,})[\w ]{0,20}\n")
_LIST_NAMES = ("examples", "cases", "data", "rows", "items", "records", "questions")


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if data.startswith(b"\x1f\x8b") and len(data) <= MAX_BYTES:
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise ConfigError(f"It cannot be read: {getattr(error, 'strerror', None) or error}.") from None
    if len(data) > MAX_BYTES:
        raise ConfigError(f"It holds more than {MAX_BYTES // 2**20} MB. Use a part of it.")
    return data


def check_size(*, rows: int = 0, cells: int = 0) -> None:
    """A row or a cell takes many times more memory than its few bytes, so they are counted before they are kept."""
    if rows > MAX_ROWS or cells > MAX_CELLS:
        what = f"{MAX_ROWS:,} rows" if rows > MAX_ROWS else f"{MAX_CELLS:,} cells"
        raise ConfigError(f"It holds more than {what}. Use a part of it.")


def as_text(data: bytes, encoding: str | None) -> str:
    if encoding:
        try:
            return re.sub(r"\r\n?", "\n", decoded(data, encoding=encoding).removeprefix("\ufeff"))
        except (LookupError, UnicodeError) as error:
            raise ConfigError(f"It cannot be read as {encoding}: {error}.") from None
    try:
        text = decode(data)
    except NotText:
        raise ConfigError("It is not text. Save it as CSV, TSV, JSON, JSON Lines or xlsx.") from None
    _refuse_garbled(text, data)
    return text


def unfenced(text: str) -> str:
    """A file that is one fenced block, as copied from a chat, without the fences. Its lines keep their numbers."""
    opening, (body, _, last) = _OPENING_FENCE.match(text), text.rstrip().rpartition("\n")
    if not opening or last.strip() != opening[1] or f"\n{opening[1]}" in body[opening.end() :]:
        return text
    return "\n" * opening[0].count("\n") + body[opening.end() :]


def _refuse_garbled(text: str, data: bytes) -> None:
    """Read as Windows-1252, other scripts become runs of accented letters, and other alphabets symbols inside words."""
    try:
        decoded(data)
    except UnicodeError:
        if b"\0" not in data[:1000] and (garbled := _GARBLED.search(text)):  # zeros mean UTF-16
            line = text.count("\n", 0, garbled.start()) + 1
            raise ConfigError(
                f"Line {line} is neither UTF-8 nor Windows-1252. "
                "Save the file as UTF-8, or name its encoding with --encoding, such as cp1251 or shift_jis."
            ) from None


def json_rows(text: str, wanted: Wanted) -> Iterator[Row]:
    """JSON Lines, a list of objects, an object that holds such a list, or an object of columns."""
    check_size(cells=sum(map(text.count, ",[{")))
    values = _json_values(text)
    first, second = next(values, None), next(values, None)
    if first is None:
        return
    if second is None:
        rows = _rows_in(first[1], wanted)
        check_size(rows=len(rows))
        yield from (_row(f"item {number}", row) for number, row in enumerate(rows, 1) if row is not None)
        return
    for source in ([first, second], values):
        yield from (_row(f"line {line}", value) for line, value in source if value is not None)


def _row(place: str, value: object) -> Row:
    if not isinstance(value, dict):
        raise ConfigError(f'{place.capitalize()} is no object, such as {{"task": ..., "answer": ...}}.')
    return place, value


def _json_values(text: str) -> Iterator[tuple[int, Any]]:
    decoder, line, done = json.JSONDecoder(parse_constant=lambda _: None), 1, 0
    end = count = 0
    while (start := _SPACE.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        line, done = line + text.count("\n", done, start), start
        check_size(rows=(count := count + 1))
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise ConfigError(f"Line {error.lineno}, column {error.colno} is not valid JSON: {error.msg}.") from None
        except (RecursionError, ValueError):
            raise ConfigError(f"Line {line} is nested too deeply, or holds too long a number.") from None
        if end - start > 2 * MAX_DEPTH and nests_deeper([value], MAX_DEPTH):
            raise ConfigError(f"Line {line} is nested too deeply: more than {MAX_DEPTH} levels.")
        yield line, value


def _rows_in(document: Any, wanted: Wanted) -> list[Any]:
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    lists = {name: value for name, value in document.items() if isinstance(value, list)}
    tables = {name: rows for name, rows in lists.items() if rows and isinstance(rows[0], dict)}
    usable = {name: rows for name, rows in tables.items() if wanted.evidence(list(rows[0]))}
    if wanted.evidence(list(document)) and not usable:
        if len(lists) < len(document):
            return [document]
        if len({len(column) for column in lists.values()}) > 1:
            raise ConfigError("Its columns are lists of different lengths.")
        check_size(rows=max(map(len, lists.values())))
        return [dict(zip(lists, cells, strict=True)) for cells in zip(*lists.values(), strict=True)]
    if len(usable) > 1:
        raise ConfigError(f"It holds several lists of cases: {', '.join(usable)}. Save the one to use on its own.")
    if found := usable or {
        name: rows for name, rows in tables.items() if len(tables) == 1 or fold(name) in _LIST_NAMES
    }:
        return next(iter(found.values()))
    if document and all(isinstance(row, dict) for row in document.values()):
        return [{"id": name, **row} for name, row in document.items()]
    return [document]
