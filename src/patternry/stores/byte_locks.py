"""Locks on single bytes of a file, which the system frees when their holder dies.

On Linux they belong to the descriptor. The usual POSIX kind, with which they conflict as they should, belongs to the
process, and is dropped when any of its code closes the file after merely reading it.
"""

from __future__ import annotations

import errno
import os
import struct
import sys

if sys.platform == "linux":
    import fcntl

    _FLOCK = struct.Struct("hhqqi4x")

    def _ask(descriptor: int, command: int, kind: int, place: int) -> int:
        return int(_FLOCK.unpack(fcntl.fcntl(descriptor, command, _FLOCK.pack(kind, os.SEEK_SET, place, 1, 0)))[0])

    def _lock(descriptor: int, place: int) -> None:
        _ask(descriptor, fcntl.F_OFD_SETLK, fcntl.F_WRLCK, place)

    def _test(descriptor: int, place: int) -> None:
        if _ask(descriptor, fcntl.F_OFD_GETLK, fcntl.F_WRLCK, place) != fcntl.F_UNLCK:
            raise BlockingIOError(errno.EAGAIN, "locked")

    def share(descriptor: int, place: int) -> None:
        _ask(descriptor, fcntl.F_OFD_SETLK, fcntl.F_RDLCK, place)

    def unlock(descriptor: int, place: int) -> None:
        _ask(descriptor, fcntl.F_OFD_SETLK, fcntl.F_UNLCK, place)

else:
    if sys.platform == "win32":
        import msvcrt

        _LOCK, _UNLOCK, _locking = msvcrt.LK_NBLCK, msvcrt.LK_UNLCK, msvcrt.locking
    else:
        _LOCK, _UNLOCK, _locking = os.F_TLOCK, os.F_ULOCK, os.lockf

    def _lock(descriptor: int, place: int) -> None:
        os.lseek(descriptor, place, os.SEEK_SET)
        _locking(descriptor, _LOCK, 1)

    def _test(descriptor: int, place: int) -> None:
        if sys.platform == "win32":
            _lock(descriptor, place)
            unlock(descriptor, place)
        else:
            os.lseek(descriptor, place, os.SEEK_SET)
            _locking(descriptor, os.F_TEST, 1)

    def unlock(descriptor: int, place: int) -> None:
        os.lseek(descriptor, place, os.SEEK_SET)
        _locking(descriptor, _UNLOCK, 1)


def is_free(descriptor: int, place: int, *, take: bool) -> bool:
    try:
        _lock(descriptor, place) if take else _test(descriptor, place)
    except OSError as error:
        if error.errno in (errno.EACCES, errno.EAGAIN):
            return False
        raise
    return True
