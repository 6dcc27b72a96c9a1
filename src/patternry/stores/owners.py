"""Who owns a run in a SQLite file: a lock on one byte of a side file, which is freed when its holder dies."""

from __future__ import annotations

import errno
import os
import sys
from pathlib import Path

from patternry.core.base.json_data import fingerprint

if sys.platform == "win32":
    import msvcrt

    _LOCK, _UNLOCK, _locking = msvcrt.LK_NBLCK, msvcrt.LK_UNLCK, msvcrt.locking

    def _test(descriptor: int) -> None:
        _locking(descriptor, _LOCK, 1)
        _locking(descriptor, _UNLOCK, 1)

else:
    _LOCK, _UNLOCK, _locking = os.F_TLOCK, os.F_ULOCK, os.lockf

    def _test(descriptor: int) -> None:
        _locking(descriptor, os.F_TEST, 1)


class OwnerLocks:
    """The locks are the process's, and closing any descriptor of the file drops them all: keep one object a file."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor: int | None = None

    def take(self, run_id: str) -> bool:
        return self._is_free(run_id, take=True)

    def is_taken(self, run_id: str) -> bool:
        """Whether another process holds it."""
        return self._path.exists() and not self._is_free(run_id, take=False)

    def give_up(self, run_id: str) -> None:
        _locking(self._seek(run_id), _UNLOCK, 1)

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)

    def _is_free(self, run_id: str, *, take: bool) -> bool:
        descriptor = self._seek(run_id)
        try:
            _locking(descriptor, _LOCK, 1) if take else _test(descriptor)
        except OSError as error:
            if error.errno in (errno.EACCES, errno.EAGAIN):
                return False
            raise
        return True

    def _seek(self, run_id: str) -> int:
        if self._descriptor is None:
            self._descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
        place = int(fingerprint(run_id)[:10], 16)  # 40 bits: file systems refuse to seek much further
        os.lseek(self._descriptor, place, os.SEEK_SET)
        return self._descriptor
