"""Cases, from a file or from the user's own objects."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from patternry.core.base.errors import ConfigError
from patternry.core.base.json_data import as_text
from patternry.core.base.text import clean
from patternry.core.types.messages import Task
from patternry.evals.data import files, tables
from patternry.evals.data.columns import Wanted, fold
from patternry.evals.data.files import Row


@dataclass(frozen=True, slots=True)
class Case:
    """A task and the answer to expect, or a list of acceptable ones. Only its turns ever reach an agent."""

    task: str | Task
    expected: Any = None
    id: str = ""
    _: KW_ONLY
    earlier: Sequence[str | Task] = ()
    """What the user says before `task`. The agent answers each turn, and sees those before it."""
    row: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """Every cell of its row, for scorers."""
    place: str = field(default="", compare=False)
    """Where it is in its file."""

    @property
    def text(self) -> str:
        """All that the user says."""
        return "\n\n".join(turn if isinstance(turn, str) else turn.text for turn in (*self.earlier, self.task))


class CaseFile(list[Case]):
    """Cases that remember their file, so that it can be kept out of agents' workspaces."""

    path: Path | None = None


Data = str | os.PathLike[str] | Iterable[Case | Mapping[str, Any] | tuple[str | Task, Any]]

_NUMERIC = re.compile(r"[^\w\s]{0,2} ?\d[\d.,'’ \xa0\u202f]{0,40} ?[^\w\s]?")
_POINT_ONLY = re.compile(r"\.(?!\d{3}(?!\d))\d|,\d{3}[,.]\d|(?<!\d)(?:0|\d{4,})\.\d")
_COMMA_ONLY = re.compile(r",(?!\d{3}(?!\d))\d|\.\d{3}[,.]\d|(?<!\d)(?:0|\d{4,}),\d")
_DOTTED = re.compile(r"\d+\.\d{1,2}(?:\.\d+)+")  # a date or a version
_NO_GROUPING = re.compile(r"\.(?!\d{3}(?!\d))\d|(?<!\d)(?:0|\d{4,})\.\d|,.*[.,]\d")


def load_cases(
    path: str | os.PathLike[str],
    *,
    task_column: str | None = None,
    answer_column: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    decimal: Literal[".", ","] | None = None,
) -> list[Case]:
    """Read JSON Lines, JSON, CSV, TSV or xlsx, gzipped or not. The content decides which, not the file's name.

    Args:
        task_column: A column's name, or a template over several, such as "{context} {question}".
        decimal: The decimal mark of numeric answers, where the file leaves it open.
    """
    wanted = Wanted(task_column, answer_column)
    try:
        data, separator = files.read_bytes(Path(path)), None
        if data.startswith(b"\xd0\xcf\x11\xe0"):
            raise ConfigError("It is an old or encrypted Excel file. Save it as xlsx with no password, or as CSV.")
        if data.startswith(b"PK\x03\x04"):
            rows = tables.xlsx_rows(data, wanted, sheet)
        elif _is_json(text := files.unfenced(files.as_text(data, encoding)), Path(path)):
            rows = list(files.json_rows(text, wanted))
        else:
            separator = tables.find_separator(text, wanted)
            rows = tables.csv_rows(text, separator, wanted)
        cases = CaseFile(_with_points(_cases(rows, wanted), decimal, separator))
    except ConfigError as error:
        raise ConfigError(f"{os.fspath(path)}: {error}") from None
    cases.path = Path(path).resolve()
    return cases


def _is_json(text: str, path: Path) -> bool:
    suffixes = {suffix.lower() for suffix in path.suffixes}
    if suffixes & {".json", ".jsonl", ".ndjson"}:
        return True
    return bool(re.match(r'[\s\ufeff]*(?:\[\s*)?\{\s*"', text[:10_000]))


def _cases(rows: list[Row], wanted: Wanted) -> list[Case]:
    rows = [(place, row) for place, row in rows if any(cell not in (None, "") for cell in row.values())]
    if not rows:
        raise ConfigError("There are no cases in it.")
    spellings: dict[str, str] = {}
    for _, row in rows:
        for name in row:
            spellings.setdefault(fold(name), name)
    header = list(dict.fromkeys([*rows[0][1], *spellings.values()]))
    columns, known, cases = wanted.find(header), set(header), []
    for number, (place, cells) in enumerate(rows, 1):
        row = cells if cells.keys() <= known else {spellings[fold(name)]: cell for name, cell in cells.items()}
        conversation = columns.turns_of(row)
        *earlier, task = _turns(conversation, place) if conversation else [_task(columns.task_of(row), place)]
        expected, label = row.get(columns.answer or ""), row.get(columns.id or "")
        expected = None if expected in ("", []) else expected
        label = clean(str(number if label in (None, "") else label))
        cases.append(Case(task, expected, label, earlier=tuple(earlier), row=row, place=place))
    return cases


def _turns(value: object, place: str) -> list[str | Task]:
    """The user's turns, or chat messages, of which only the last is yet to be answered."""
    if isinstance(value, str) and value.startswith("["):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if isinstance(value, list | tuple) and value:
        if all(isinstance(turn, dict) and "role" in turn for turn in value):
            return [_task(list(value), place)]
        if all(isinstance(turn, str | Task) for turn in value):
            return [_task(turn, place) for turn in value]
    raise ConfigError(f'The turns in {place} must be a list of what the user says, such as ["Hello", "Thanks"].')


def _task(value: object, place: str) -> str | Task:
    if isinstance(value, Task):
        return value
    if isinstance(value, list) and value and all(isinstance(turn, dict) and "role" in turn for turn in value):
        if value[-1]["role"] != "user":
            raise ConfigError(f"The conversation in {place} must end with the user's turn.")
        return Task(as_text(value[-1].get("content", value[-1].get("text"))), history=value[:-1])
    if value is None or not (text := as_text(value)).strip():
        raise ConfigError(f"The task in {place} is empty. Fill it in, or delete that row.")
    return text


def _with_points(cases: list[Case], decimal: str | None, separator: str | None) -> list[Case]:
    """Numeric answers with a decimal point, whatever mark the file uses."""
    if decimal not in (None, ".", ","):
        raise ConfigError(f"The decimal mark is '.' or ',', not {decimal!r}.")
    numeric = [case for case in cases if isinstance(case.expected, str) and _NUMERIC.fullmatch(case.expected)]
    if decimal is None and separator in (";", "\t", "|"):
        decimal = _decimal_mark(numeric, must_be_sure=separator == ";")
    if decimal != ",":
        return cases
    changing = set(map(id, numeric))
    return [replace(case, expected=_with_point(case.expected)) if id(case) in changing else case for case in cases]


def _with_point(answer: str) -> str:
    """`1.200,5` is `1200.5`. A date or a version, whose points do not group thousands, stays as it is."""
    return answer if _NO_GROUPING.search(answer) else answer.replace(".", "").replace(",", ".")


def _decimal_mark(numeric: list[Case], *, must_be_sure: bool) -> str | None:
    """Files with semicolons mostly come from places that write 1,5, so there 1.234 could be either."""
    numeric = [case for case in numeric if not _DOTTED.fullmatch(case.expected)]
    point = next((case for case in numeric if _POINT_ONLY.search(case.expected)), None)
    comma = next((case for case in numeric if _COMMA_ONLY.search(case.expected)), None)
    if bool(point) != bool(comma):
        return "." if point else ","
    unclear = comma or next((case for case in numeric if re.search(r"\d[.,]\d", case.expected)), None)
    if unclear and must_be_sure:
        raise ConfigError(
            f"The answer {unclear.expected} in {unclear.place} can be read in two ways. "
            "Name the decimal mark with --decimal . or --decimal ,"
        )
    return None


def as_cases(data: Data) -> list[Case]:
    """Cases from a path, or from cases, dicts or (task, answer) pairs."""
    if isinstance(data, str | os.PathLike):
        return load_cases(data)
    if isinstance(data, CaseFile) and data:
        return data
    if hasattr(data, "to_dict") and hasattr(data, "columns"):  # a pandas frame
        data = [{k: v if v == v else None for k, v in row.items()} for row in data.to_dict("records")]
    if isinstance(data, Mapping) or not isinstance(data, Iterable):
        raise ConfigError("The data is a file's path, or a list of cases, dicts or (task, answer) pairs.")
    items: list[Any] = list(data)
    if all(isinstance(item, Mapping) for item in items):
        return _cases([(f"item {number}", dict(item)) for number, item in enumerate(items, 1)], Wanted())
    cases = []
    for number, item in enumerate(items, 1):
        case = Case(*item) if isinstance(item, tuple | list) and len(item) == 2 else item
        if not isinstance(case, Case):
            raise ConfigError(f"Item {number} is neither a Case nor a (task, answer) pair: {item!r:.100}")
        place = case.place or f"item {number}"
        earlier = tuple(_turns(case.earlier, place)) if case.earlier else ()
        task = _task(case.task, place)
        cases.append(replace(case, task=task, earlier=earlier, id=str(case.id or number), place=place))
    return cases
