"""Telling a SQLite store's files from the user's, so that no tool shows or changes them."""

from __future__ import annotations

import os
import stat
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from patternry.core.journal.store_files import APPLICATION_ID, IN_USE, SIDE_FILES

_SQLITE = b"SQLite format 3\0"
_STARTS_OF_SIDE_FILES = (b"\x37\x7f\x06\x82", b"\x37\x7f\x06\x83", struct.pack("I", 3007000), APPLICATION_ID)
_PAGE, _LOG_HEADER, _FRAME_HEADER = 4096, 32, 24


def is_store_file(path: str | Path) -> bool:
    """Whether `path`, which need not exist, is one of a store's names or a hard link to one of its files."""
    return any(map(_is_store, {os.fspath(path), _main_file(path)})) or _is_hard_link(path)


def leads_through_store(root: Path, place: Path) -> bool:
    """A folder that took the name of a store's log would stop the store."""
    return any(is_store_file(root / step) for step in (place, *place.parents) if step.name)


def _main_file(path: str | Path) -> str:
    name = os.fspath(path)
    return next((name[: -len(suffix)] for suffix in SIDE_FILES if name.lower().endswith(suffix)), name)


def _is_store(path: str) -> bool:
    return os.path.lexists(f"{path}-owners") and (_is_in_use(path) or _start_of(path).startswith(_SQLITE))


def _is_hard_link(path: str | Path) -> bool:
    try:
        status = os.lstat(path)
    except OSError:
        return False
    if status.st_nlink < 2 or not stat.S_ISREG(status.st_mode):
        return False
    last_frame = (status.st_size - _LOG_HEADER) % (_FRAME_HEADER + _PAGE)
    if status.st_size % _PAGE and last_frame not in (0, _FRAME_HEADER):  # some installers link every file
        return False
    if _is_in_use(path):
        return True
    start = _start_of(path)
    return start.startswith(_STARTS_OF_SIDE_FILES) or (start.startswith(_SQLITE) and start[68:] == APPLICATION_ID)


def _is_in_use(path: str | Path) -> bool:
    """This process's own stores are known without opening them, which would drop SQLite's locks."""
    for store in IN_USE.copy():
        for suffix in ("", *SIDE_FILES):
            with suppress(OSError):
                if os.path.samefile(path, f"{store}{suffix}"):
                    return True
    return False


def _start_of(path: str | Path) -> bytes:
    flags = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)  # opening a pipe would hang
    with suppress(OSError), open(path, "rb", opener=lambda name, mode: os.open(name, mode | flags)) as file:
        return file.read(72) or b""
    return b""


def stores_under(root: Path) -> Iterator[tuple[Path, bool]]:
    """Each store's main file, with True, and each hard link to a store's file, with False."""
    for folder, _, names in os.walk(root):
        present = set(names)
        for name in names:
            path = os.path.join(folder, name)
            if f"{name}-owners" in present and _is_store(path):
                yield Path(path), True
            elif _is_hard_link(path):
                yield Path(path), False
