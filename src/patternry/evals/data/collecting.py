"""Stored runs as the rows of a data file."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Sequence
from typing import Any

from patternry.core.base.json_data import plain
from patternry.core.journal.trace import Step, Trace
from patternry.core.parsing.replies import without_thinking
from patternry.evals.data.tables import JSON_CELLS
from patternry.evals.outcomes import calls_in

Record = dict[str, Any]

_COLUMNS = ("id", "task", "turns", "answer", "expected_calls")
_NEGATIVE = re.compile(r"-\d{1,40}(?:\.\d{1,40})?")
# A spreadsheet may split at a semicolon, a tab or a line's end, whatever the quotes say.
_FORMULA = re.compile(r"(?:^|(?<=[;\n]))([ \"\xa0]{0,200})([=+\-@＝＋－＠])")
_FRAGILE = re.compile(r"^\s|\s\Z|[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def record_of(trace: Trace, *, with_calls: bool) -> Record:
    """A run that is not done, or was cut off, has no answer to expect, so that is left for a person to fill in."""
    task, result = trace.past.task, trace.result
    record: Record = {"id": trace.run_id}
    if task.history:
        record["turns"] = [{k: v for k, v in plain(turn).items() if k != "opaque"} for turn in task.messages]
    else:
        record["task"] = task.text
    record["answer"] = result.text if result.status == "done" and not was_cut_off(trace) else ""
    if with_calls:
        record["expected_calls"] = [{"name": call.name, "arguments": call.arguments} for call in calls_in(trace)]
    return record


def was_cut_off(trace: Trace) -> bool:
    """Whether its last reply, or one that its answer was taken from, ended at the output cap."""
    replies = [step for step in trace.steps.values() if step.kind == "model" and step.state == "done"]
    answer = trace.result.text.strip()

    def gave_answer(reply: Step) -> bool:
        text = without_thinking(reply.output).strip()
        return bool(text) and (text in answer or text.endswith(answer))

    return any(one.details.get("finish") == "length" and (one is replies[-1] or gave_answer(one)) for one in replies)


def as_json_lines(records: Sequence[Record]) -> str:
    return "".join(f"{json.dumps(record)}\n" for record in records)


def as_csv(records: Sequence[Record]) -> str:
    """A cell that could become a formula, or would not read back as it is, is written as JSON, and the row says so."""
    rows = []
    for record in records:
        encoded = [name for name, value in record.items() if not is_safe_cell(value)]
        row = record | {name: _as_json(record[name]) for name in encoded}
        rows.append(row | ({JSON_CELLS: " ".join(encoded)} if encoded else {}))
    text = io.StringIO()
    header = [name for name in (*_COLUMNS, JSON_CELLS) if any(name in row for row in rows)]
    writer = csv.DictWriter(text, header)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def is_safe_cell(value: object) -> bool:
    if not isinstance(value, str):
        return False
    return bool(_NEGATIVE.fullmatch(value)) or not (_FORMULA.search(value) or _FRAGILE.search(value))


def _as_json(value: object) -> str:
    return _FORMULA.sub(lambda found: f"{found[1]}\\u{ord(found[2]):04x}", json.dumps(value))
