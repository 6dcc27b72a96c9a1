"""The files that a fork starts with: its original's, as the steps that it keeps left them."""

from __future__ import annotations

import os
import shutil
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from patternry.core.base.errors import StoreError
from patternry.core.journal.recording import Recording
from patternry.stores.folders import own_workspace

_WRITERS = ("write_file", "edit_file")
_READERS = ("read_file", "list_files", "search_files")
_SANDBOX_PATH = "/sandbox/workspace/"


class _Write(NamedTuple):
    key: str
    at: float
    arguments: dict[str, Any]


def copy_files(original: Recording, run_id: str, kept: Recording, new_id: str, beside: Path | None) -> list[str]:
    """Returns the files that later steps changed in a way that the journal cannot undo. They are copied as they are."""
    source, target = own_workspace(run_id, beside), own_workspace(new_id, beside)
    if not source.is_dir():
        return []
    effects = [record for record in kept.standing.values() if record.kind in ("tool", "step")]
    until = max((original.steps[record.key].at for record in effects), default=0.0)
    may_have_written = any(_is_opaque(record.data) for record in effects)
    kept_keys, writes, doubtful = {record.key for record in effects}, _writes(original), []

    def copy(path: str, copied: str) -> None:
        name, status = os.path.relpath(path, source), os.stat(path)
        earlier = [write for write in writes[name] if write.key in kept_keys]
        if not os.path.isfile(path):
            return
        if earlier == writes[name] and status.st_mtime <= until:
            shutil.copy2(path, copied)
        elif (content := _content(earlier)) is not None:
            Path(copied).write_bytes(content.encode())
            os.utime(copied, (earlier[-1].at, earlier[-1].at))  # for a fork of the fork
            doubtful.extend([name] * any(_is_opaque(r.data) and r.at > earlier[-1].at for r in effects))
        elif earlier or (may_have_written and not (writes[name] and "content" in writes[name][0].arguments)):
            shutil.copy2(path, copied)
            doubtful.append(name)

    try:
        shutil.copytree(source, target, symlinks=True, copy_function=copy, dirs_exist_ok=True)
    except OSError as error:
        raise StoreError(f"Cannot copy the run's files to {target}: {error}") from None
    if any(r.kind in ("tool", "step") and r.key not in kept_keys and _is_opaque(r.data) for r in original.records):
        written = (name for name, made in writes.items() if any(write.key in kept_keys for write in made))
        doubtful += [name for name in written if not os.path.lexists(source / name)]  # moved or deleted since
    return sorted(doubtful)


def _is_opaque(step: dict[str, Any]) -> bool:
    """Whether the journal does not say what it did to files."""
    return step.get("tool") not in (*_WRITERS, *_READERS)


def _writes(past: Recording) -> dict[str, list[_Write]]:
    """The calls of the `files` tools that succeeded, by file."""
    intents = {record.key: record.data for record in past.records if record.kind == "intent"}
    writes = defaultdict(list)
    for record in sorted(past.standing.values(), key=lambda record: record.seq):
        if record.kind == "tool" and record.data["tool"] in _WRITERS and record.key in intents:
            arguments = intents[record.key]["arguments"]
            if isinstance(path := arguments.get("path"), str) and not past.message(record.data["message"]).is_error:
                writes[os.path.normpath(path.removeprefix(_SANDBOX_PATH))].append(
                    _Write(record.key, record.at, arguments)
                )
    return writes


def _content(writes: Sequence[_Write]) -> str | None:
    """None if they do not tell."""
    content = None
    for _, _, arguments in writes:
        old, new = arguments.get("old"), arguments.get("new")
        if isinstance(arguments.get("content"), str):
            content = arguments["content"]
        elif content is not None and isinstance(old, str) and isinstance(new, str) and content.count(old) == 1:
            content = None if "\r" in content + new else content.replace(old, new)  # an edit adapts line ends
        else:
            content = None
    return content
