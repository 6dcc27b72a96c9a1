"""The rows of CSV, TSV and xlsx files, under a header that need not come first."""

from __future__ import annotations

import csv
import datetime
import io
import json
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from operator import length_hint
from typing import Any

from patternry.core.base.errors import ConfigError, MissingExtra, unknown_name
from patternry.evals.data.columns import Wanted, fold
from patternry.evals.data.files import MAX_BYTES, Row, check_size

Line = tuple[int, list[str]]

JSON_CELLS = "json_cells"
"""A column that names the cells of its row which are written as JSON."""

_FENCE = re.compile(r"\s*(?:`{3,}|~{3,})[\w ]{0,20}")
_SEPARATORS = (",", "\t", ";", "|")
_SHEET_ROWS = 1_048_576
_HEADER_WITHIN = 50  # rows that are not empty


class _BadQuote(ConfigError):
    """A more lenient reading may get past it."""


def _filled(lines: Iterable[Line]) -> Iterator[Line]:
    rows = cells = 0
    for line in lines:
        is_filled = any(map(str.strip, line[1]))
        rows, cells = rows + is_filled, cells + max(len(line[1]), 1)
        check_size(rows=rows, cells=cells)
        if is_filled:
            yield line


def _header_among(lines: list[Line], wanted: Wanted) -> tuple[tuple[int, int], int]:
    """How good the best header is, and its index. The widest row stands in for one that has no known name."""
    marks = [(wanted.evidence(cells), sum(bool(cell.strip()) for cell in cells)) for _, cells in lines]
    # A lone word may be a title, such as "Questions", above a header that we do not know.
    widest = max((width for _, width in marks), default=0)
    marks = [(evidence if width > 1 or widest == 1 else 0, width) for evidence, width in marks]
    best = max(range(len(marks)), key=lambda index: marks[index][0] or marks[index][1] / (widest + 1), default=0)
    return (marks[best] if marks else (0, 0)), best


def _under_header(lines: Iterable[Line], wanted: Wanted, unit: str) -> Iterator[Row]:
    known_rows, lines = length_hint(lines), _filled(lines)
    top = list(islice(lines, _HEADER_WITHIN))
    if not top:
        return
    index = _header_among(top, wanted)[1]
    header = [cell.strip() for cell in top[index][1]]
    check_size(cells=(known_rows - index - 1) * len(header))  # now, and not after seconds of filling rows out
    wanted.find(header)  # duplicate names would be lost in a dict
    folded = [fold(name) for name in header]
    for count, (number, cells) in enumerate(chain(top[index + 1 :], lines), 1):
        check_size(cells=count * len(header))  # short rows are filled out
        if fold(cells[0][:100]) == folded[0] and [fold(cell[:100]) for cell in cells] == folded:
            continue  # files were joined, or the header is repeated on each page
        if unit == "line" and any(cell.strip() for cell in cells[len(header) :]):
            raise ConfigError(
                f"Line {number} has {len(cells)} cells, but the header has {len(header)}. "
                "Put double quotes around text that contains the separator."
            )
        padded = chain(cells, [""] * len(header))
        row = {name: cell.strip() for name, cell in zip(header, padded, strict=False) if name}
        yield f"{unit} {number}", _decoded(row, f"{unit} {number}") if JSON_CELLS in row else row


def _decoded(row: dict[str, Any], place: str) -> dict[str, Any]:
    for name in row.pop(JSON_CELLS).split():
        try:
            row[name] = json.loads(row[name]) if row.get(name) else ""
        except (ValueError, RecursionError):
            raise ConfigError(f"The {name} in {place} is not JSON. Take its name out of {JSON_CELLS}.") from None
    return row


def _inside_fences(lines: list[Line], wanted: Wanted) -> list[Line]:
    """Of a table copied from a chat, the rows between its fences. A fence inside a quoted cell is no row."""
    fences = [at for at, (_, cells) in enumerate(lines) if _FENCE.fullmatch(cells[0]) and not "".join(cells[1:])]
    if not fences:
        return lines
    if _header_among(lines[:_HEADER_WITHIN], wanted)[1] < fences[0]:  # the opening fence was not copied
        fences.insert(0, -1)
    blocks = zip(fences[::2], [*fences[1::2], len(lines)], strict=False)
    return [line for start, end in blocks for line in lines[start + 1 : end]]


def _lines(text: str, separator: str, *, strict: bool, quoted: bool = True) -> Iterator[Line]:
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict, quoting=quoting)
    while True:
        number = reader.line_num + 1
        try:
            yield number, next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            raise _BadQuote(f'Line {number} has a stray or unclosed quote ({error}). Write " as "".') from None


def find_separator(text: str, wanted: Wanted) -> str:
    if declared := re.match(r'"?sep=([^"\n])"?[,;\t]*\n', text, re.IGNORECASE):  # Excel's own hint
        return declared[1]

    def merit(separator: str) -> tuple[int, int]:
        top = list(islice(_filled(_lines(text[:100_000], separator, strict=False)), _HEADER_WITHIN))
        return _header_among(top, wanted)[0]

    return max(_SEPARATORS, key=merit)


def csv_rows(text: str, separator: str, wanted: Wanted) -> list[Row]:
    check_size(cells=text.count(separator) + text.count("\n"))
    limit = csv.field_size_limit(MAX_BYTES)
    try:
        try:
            lines = list(_filled(_lines(text, separator, strict=True)))
        except _BadQuote:
            lines = _lenient_lines(text, separator)
            if not lines:
                raise
        return list(_under_header(_inside_fences(lines, wanted), wanted, "line"))
    finally:
        csv.field_size_limit(limit)


def _lenient_lines(text: str, separator: str) -> list[Line]:
    """Two common slips: spaces after a closing quote, and TSV in which quotes mean nothing."""
    unpadded = re.sub(rf'(?<=") +(?={re.escape(separator)}|$)', "", text, flags=re.MULTILINE)
    try:
        return list(_filled(_lines(unpadded, separator, strict=True)))
    except _BadQuote:
        return list(_filled(_lines(text, separator, strict=True, quoted=False))) if separator == "\t" else []


def xlsx_rows(data: bytes, wanted: Wanted, sheet: str | None) -> list[Row]:
    try:
        import openpyxl  # type: ignore[import-untyped]
    except ImportError:
        raise MissingExtra("Reading xlsx", "evals", otherwise="Or save the sheet as CSV.") from None
    try:
        if sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()) > MAX_BYTES:
            raise ConfigError(f"Unpacked, it holds more than {MAX_BYTES // 2**20} MB. Use a part of it.")
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which we do not read
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            return list(_under_header(_sheet_lines(_choose_sheet(book, wanted, sheet)), wanted, "row"))
    except ConfigError:
        raise
    except Exception as error:  # a damaged workbook can raise nearly anything
        raise ConfigError(f"It is not a readable xlsx workbook ({error}). Save it as xlsx or CSV.") from None


def _choose_sheet(book: Any, wanted: Wanted, name: str | None) -> Any:
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    if name is not None:
        if (found := next((title for title in sheets if title.casefold() == name.casefold()), None)) is None:
            raise ConfigError(unknown_name("sheet", name, sheets))
        return sheets[found]
    marks = {
        title: _header_among(list(islice(_filled(_sheet_lines(sheet)), _HEADER_WITHIN)), wanted)[0]
        for title, sheet in sheets.items()
        if sheet.sheet_state == "visible"
    }
    best = max(marks, key=lambda title: marks[title])
    rivals = [title for title, mark in marks.items() if mark[0] == marks[best][0] > 0]
    if len(rivals) > 1:
        raise ConfigError(f"Several sheets hold cases: {', '.join(rivals)}. Choose with --sheet.")
    return sheets[best]


def _sheet_lines(sheet: Any) -> Iterator[Line]:
    sheet.reset_dimensions()  # some writers state them wrongly
    for number, row in enumerate(sheet.iter_rows(), 1):
        if number > _SHEET_ROWS:
            raise ConfigError(f"It is damaged: a sheet cannot have more than {_SHEET_ROWS:,} rows.")
        yield number, ["" if cell.value is None else _cell_text(cell) for cell in row]


def _cell_text(cell: Any) -> str:
    value = cell.value
    if cell.data_type == "e":
        return ""
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if type(value) not in (int, float):
        return re.sub(r"(?:_x000D_|\r)\n?", "\n", str(value))
    if "%" in cell.number_format:
        return f"{value * 100:.15g}%"
    if re.fullmatch("00+", cell.number_format):  # such as a postcode
        return f"{value:0{len(cell.number_format)}.0f}"
    return str(value) if isinstance(value, int) else f"{value:.15g}"
