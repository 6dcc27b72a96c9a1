"""`patternry cases`."""

from __future__ import annotations

import asyncio
from pathlib import Path

from patternry.agentfile.files import write_text
from patternry.cli.common import DEFAULT_STORE, StoreOption, say
from patternry.cli.runs import RunIds, Status
from patternry.core.base.errors import ConfigError, StoreError, require_count
from patternry.core.journal.trace import Trace
from patternry.core.runtime.registry import resolve_store
from patternry.evals.data.collecting import Record, as_csv, as_json_lines, record_of, was_cut_off
from patternry.evals.data.files import MAX_ROWS
from patternry.evals.render.words import count


def cases(
    *run_ids: RunIds,
    status: Status = "done",
    search: str | None = None,
    limit: int = MAX_ROWS,
    calls: bool = False,
    out: str | None = None,
    csv: bool = False,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Turn stored runs into a data file for compare. Each run's answer becomes the expected one, so check them.

    Args:
        status: Without ids, the runs with this status.
        search: Without ids, only runs with this text in their id, agent or task.
        limit: Without ids, at most this many of the newest.
        calls: Also expect each run's tool calls.
        out: A new .jsonl or .csv file. Default: JSON Lines on standard output.
        csv: Print CSV.
    """
    require_count("--limit", limit)
    path = Path(out).expanduser() if out else None
    if path:
        _check(path, (".csv",) if csv else (".jsonl", ".csv"))
        csv = path.suffix.lower() == ".csv"

    async def collect() -> list[Record]:
        opened, records = resolve_store(store), []
        found = [] if run_ids else await opened.runs(status=status, search=search, limit=min(limit, MAX_ROWS))
        for run_id in dict.fromkeys(run_ids or [run.run_id for run in reversed(found)]):
            trace = Trace(await opened.read(run_id), run_id)
            if trace.past.task.images or trace.past.task.files:
                say(f"Run {run_id} is left out: a data file cannot hold its task's images or files.", "yellow")
                continue
            if trace.result.status == "done" and was_cut_off(trace):
                say(f"Run {run_id} was cut off at the model's output cap, so its answer is left empty.", "yellow")
            records.append(record_of(trace, with_calls=calls))
        return records

    if not (records := asyncio.run(collect())):
        raise ConfigError("No run matches. `patternry runs` lists them.")
    text = as_csv(records) if csv else as_json_lines(records)
    if path is None:
        print(text, end="")
    else:
        try:
            write_text(path, text, encoding="utf-8-sig" if csv else "utf-8")  # Excel needs the mark
        except OSError as error:
            raise StoreError(f"Cannot write {path}: {error.strerror}.") from None
    blank = sum(not record["answer"] for record in records)
    say(f"Wrote {count(len(records), 'case')}." + (f" Fill in {count(blank, 'empty answer')}." if blank else ""))


def _check(path: Path, suffixes: tuple[str, ...]) -> None:
    if path.suffix.lower() not in suffixes:
        raise ConfigError(f"--out is a {' or '.join(suffixes)} file, not {path.name!r}.")
    if path.exists():
        raise ConfigError(f"{path} exists, and may hold corrected answers. Choose another name, or delete it.")
