"""Who owns a run in a SQLite file: a lock on one byte of a side file, which is freed when its holder dies."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from patternry.core.base.json_data import fingerprint
from patternry.core.journal.store_files import APPLICATION_ID
from patternry.stores import byte_locks

_TURN = 2**40  # the byte after those of the runs
_RESERVE = 2**20


class OwnerLocks:
    """Keep one object a file: on some systems the locks are the process's."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor: int | None = None

    def take(self, run_id: str) -> bool:
        return byte_locks.is_free(self.open(), _place(run_id), take=True)

    def is_taken(self, run_id: str) -> bool:
        """Whether another process holds it."""
        return self._path.exists() and not byte_locks.is_free(self.open(), _place(run_id), take=False)

    def give_up(self, run_id: str) -> None:
        byte_locks.unlock(self.open(), _place(run_id))

    @contextmanager
    def turn_to_write(self) -> Iterator[None]:
        """SQLite's own write lock is dropped if a tool reads the store's files in the middle of a commit."""
        if not byte_locks.is_free(self.open(), _TURN, take=True):
            raise BlockingIOError
        try:
            yield
        finally:
            byte_locks.unlock(self.open(), _TURN)

    def reserve_room(self) -> None:
        """Deleting a run takes room before it gives any, so this file holds some back for when the disk is full."""
        if not os.fstat(descriptor := self.open()).st_size:
            os.lseek(descriptor, 0, os.SEEK_SET)
            try:
                is_whole = os.write(descriptor, APPLICATION_ID.ljust(_RESERVE, b"\0")) == _RESERVE
            except OSError:
                is_whole = False
            if not is_whole:  # the runs need what little there is
                self.free_room()

    def free_room(self) -> None:
        os.ftruncate(self.open(), 0)

    def open(self) -> int:
        if self._descriptor is None:
            self._descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
        return self._descriptor

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)


def _place(run_id: str) -> int:
    return int(fingerprint(run_id)[:10], 16)  # 40 bits: file systems refuse to seek much further
