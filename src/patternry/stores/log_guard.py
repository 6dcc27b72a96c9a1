"""Keeps other processes from discarding a write-ahead log that this one still writes to.

SQLite shows that a log is in use by two POSIX locks, which a process loses when any of its code reads the files.
On Linux we hold the same two bytes with locks that last. Their places are in https://sqlite.org/walformat.html.
"""

from __future__ import annotations

import os
import sqlite3
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

from patternry.stores import byte_locks

_IN_USE = {"": 0x4000_0002, "-shm": 128}

Identity = tuple[int, int]

# Closing one of these would drop the locks of every connection in the process, so it waits until there is none.
_idle: dict[Identity | None, tuple[int, Path]] = {}
_tidying = threading.Lock()


def identity(path: str | Path) -> Identity | None:
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_dev, status.st_ino


def guard(connection: sqlite3.Connection, path: Path) -> ExitStack:
    """Closing the result closes the connection."""
    with ExitStack() as stack:
        stack.callback(_close_unused)
        stack.callback(connection.close)  # after the locks have gone, or it could not fold the log in
        index = Path(f"{path}-shm")
        if sys.platform == "linux" and index.exists():
            for suffix, place in _IN_USE.items():
                with _tidying:
                    kept = _idle.pop(key := identity(f"{path}{suffix}"), None)
                descriptor = kept[0] if kept else os.open(f"{path}{suffix}", os.O_RDONLY)
                stack.callback(_idle.__setitem__, key, (descriptor, index))
                byte_locks.share(descriptor, place)
                stack.callback(byte_locks.unlock, descriptor, place)
        return stack.pop_all()


def _close_unused() -> None:
    with _tidying:
        for key, (descriptor, index) in _idle.copy().items():
            if not (os.fstat(descriptor).st_nlink and os.path.exists(index)):
                os.close(_idle.pop(key)[0])


def _forget() -> None:
    """A forked child would share each lock with its parent."""
    while _idle:
        os.close(_idle.popitem()[1][0])


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget)
