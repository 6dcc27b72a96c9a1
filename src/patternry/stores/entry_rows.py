"""Entries as the SQL stores keep them: a key, a version, and JSON with its checksum."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import msgspec

from patternry.core.base.errors import StoreError
from patternry.core.base.json_data import plain
from patternry.core.journal.store import Entry

LONGEST_KEY = 2600
"""An index in Postgres takes little more."""
_UNPRINTABLE = re.compile(r"[^ -~]")
_AFTER_PRINTABLE = "\x7f"


class Change(NamedTuple):
    """`version` is the one that the key must have. Without `data`, the key is removed."""

    key: str
    version: int
    checksum: int
    data: bytes | None


def pack(changes: Sequence[Entry]) -> list[Change]:
    packed = []
    for change in changes:
        if len(change.key) > LONGEST_KEY or _UNPRINTABLE.search(change.key):
            rule = f"An entry's key is at most {LONGEST_KEY:,} characters of printable ASCII"
            raise StoreError(f"{rule}, so {change.key[:60]!r} cannot be stored. Use a shorter or plainer name.")
        data = None if change.data is None else msgspec.json.encode(plain(change.data))
        packed.append(Change(change.key, change.version, zlib.crc32(data or b""), data))
    return packed


def unpack(found: Iterable[Sequence[Any]]) -> list[Entry]:
    entries = []
    for key, version, checksum, data in found:
        if not isinstance(data, bytes) or zlib.crc32(data) != checksum:
            raise StoreError(f"The entry {key!r} is damaged. Restore the store from a backup.")
        entries.append(Entry(key=key, data=msgspec.json.decode(data), version=version))
    return entries


def key_range(prefix: str, start: str) -> dict[str, str]:
    """The keys wanted are those from `low` up to, but without, `high`."""
    return {"low": _bound(max(prefix, start)), "high": _bound(prefix + _AFTER_PRINTABLE)}


def _bound(text: str) -> str:
    """Text that any database accepts, with the same keys before it as `text` has."""
    if odd := _UNPRINTABLE.search(text):
        return text[: odd.start()] + (" " if odd[0] < " " else _AFTER_PRINTABLE)
    return text
