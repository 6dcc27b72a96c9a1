"""Telling Ctrl-C from a fault."""

from __future__ import annotations

INTERRUPTED = 130


def is_interrupt(error: BaseException | None) -> bool:
    """Ctrl-C, or what it broke: an import, the making of a class, or the winding up after it."""
    return isinstance(error, KeyboardInterrupt) or isinstance(error and error.__context__, KeyboardInterrupt)
