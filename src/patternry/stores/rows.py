"""What the SQL stores share: one row for each append, and one for each run."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import msgspec

from patternry.core.base.errors import RunBusy, RunNotFound, StoreError
from patternry.core.base.text import clean
from patternry.core.journal.store import Record, RunSummary, searchable

_MOST_WORDS = 100
_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(list[tuple[str, str, float, float, dict[str, Any]]]).decode


class Batch(NamedTuple):
    """The records of one append as a JSON array. `seq` is that of the first."""

    seq: int
    checksum: int
    records: bytes


class Listing(NamedTuple):
    """A run's summary, beside the columns that lists filter and sort by."""

    status: str
    started: float
    words: str
    summary: str


def pack(records: Sequence[Record]) -> Batch:
    body = _encode([(r.kind, r.key, r.at, r.clock, r.data) for r in records])
    return Batch(records[0].seq, zlib.crc32(body), body)


def unpack(run_id: str, batches: Iterable[Sequence[Any]], start: int = 0) -> list[Record]:
    records: list[Record] = []
    expected = None if start else 0
    for first, checksum, body in batches:
        if expected not in (None, first) or not isinstance(body, bytes) or zlib.crc32(body) != checksum:
            raise StoreError(f"Run {run_id!r} is damaged from record {expected or 0} on. Restore it from a backup.")
        entries = _decode(body)
        expected = first + len(entries)
        records += [
            Record(seq=seq, kind=kind, key=key, at=at, clock=clock, data=data)
            for seq, (kind, key, at, clock, data) in enumerate(entries, first)
            if seq >= start
        ]
    return records


def listing(summary: RunSummary, text: str) -> Listing:
    """`words` is the id, and after a line break the `text` in which words are looked for."""
    words = storable(f"{searchable(summary.run_id)}\n{text}")
    return Listing(summary.status, summary.started, words, _encode(summary).decode())


def storable(text: str) -> str:
    """Text that a database accepts, which rules out NUL and lone surrogates."""
    return clean(text).replace("\0", "\ufffd")


def summary_of(text: str | bytes) -> RunSummary:
    try:
        return msgspec.json.decode(text, type=RunSummary)
    except (msgspec.DecodeError, UnicodeError, TypeError):
        raise StoreError("The list of runs is damaged. Restore the store from a backup.") from None


def filters(
    status: str | None, search: str | None, before: float | None, *, marker: str, find: str
) -> tuple[list[str], dict[str, object]]:
    """Conditions, and their values. `marker` formats a value's name, and `find` is the SQL for a text's place."""
    conditions, values = [], dict[str, object]()

    def given(value: object) -> str:
        values[name := f"v{len(values)}"] = value
        return marker.format(name)

    if status:
        conditions.append(f"status = {given(storable(status))}")
    if before is not None:
        conditions.append(f"started < {given(before)}")
    if words := [*dict.fromkeys((text := storable(searchable(search or ""))).split())][:_MOST_WORDS]:
        # A short word is part of many a random id, so only the whole search may match there.
        each = " AND ".join(f"{find}(substr(words, length(id) + 2), {given(word)}) > 0" for word in words)
        conditions.append(f"({find}(words, {given(text)}) > 0 OR {each})")
    return conditions, values


def not_found(run_id: str, place: object) -> RunNotFound:
    return RunNotFound(f"There is no run {run_id!r} in {place}.")


def busy(run_id: str) -> RunBusy:
    return RunBusy(f"Run {run_id!r} is running. Wait for it to end, or stop the process that runs it.")


def lost(run_id: str) -> RunBusy:
    return RunBusy(f"Run {run_id!r} has passed to another owner, so this one may no longer write to it.")


def check_version(found: int, known: int, place: object) -> None:
    if found > known:
        raise StoreError(f"{place} is in format {found}, newer than this Patternry's {known}. Upgrade Patternry.")
