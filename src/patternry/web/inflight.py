"""What lets runs outlive the server: a note of each one in flight."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from patternry.agentfile.files import write_text
from patternry.core.base.errors import StoreError
from patternry.core.base.json_data import fingerprint


def write_whole(path: Path, data: bytes) -> None:
    """A reader, or the next process, finds the old content or the new."""
    try:
        write_text(path, data.decode())
    except OSError as error:
        raise StoreError(f"Cannot write {path}: {error.strerror}.") from None


class Note(msgspec.Struct):
    run_id: str
    decisions: dict[str, Any] = {}
    """Given while the run was working, and perhaps not in its journal yet. They are packed."""


class Notes:
    """The store cannot tell our unfinished runs from those of a terminal that was closed. These files can."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def keep(self, note: Note) -> None:
        write_whole(self._path(note.run_id), msgspec.json.encode(note))

    def drop(self, run_id: str) -> None:
        with suppress(OSError):
            self._path(run_id).unlink()

    def get(self, run_id: str) -> Note | None:
        return _read(self._path(run_id))

    def all(self) -> list[Note]:
        return [*filter(None, map(_read, self._folder.glob("*.json")))]

    def _path(self, run_id: str) -> Path:
        return self._folder / f"{fingerprint(run_id)}.json"


def _read(path: Path) -> Note | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=Note)
    except (OSError, msgspec.DecodeError):
        return None
