"""Which files the executor changed, found by looking and not by asking it."""

from __future__ import annotations

import hashlib
import os
import stat
from collections.abc import Mapping
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

from patternry.core.base.errors import ConfigError
from patternry.core.base.text import clean
from patternry.patterns.review.context_file import CONTEXT_FILES
from patternry.tools.store_files import is_store_file

MAX_FILES = 50_000
_MAX_HASHED = 2_000_000  # bytes; a larger file is known by its size and time
_SKIPPED = {".git", ".hg", ".patternry", ".venv", ".tox", "node_modules", "__pycache__"}


def is_context_file(name: str) -> bool:
    return fnmatch(name.casefold(), CONTEXT_FILES.casefold())


def snapshot(root: Path) -> dict[str, str]:
    """A short stamp of each file, by its relative path."""
    stamps: dict[str, str] = {}
    for folder, folders, names in os.walk(root):
        folders[:] = [name for name in folders if name not in _SKIPPED and not fnmatch(name, ".*_cache")]
        present = set(names)
        for name in names:
            # Reading an open SQLite database would drop its user's locks.
            is_open = name.endswith(("-wal", "-shm")) or f"{name}-wal" in present
            path = Path(folder, name)
            if not (is_open or is_context_file(name) or name.startswith(".writing-") or is_store_file(path)):
                with suppress(FileNotFoundError):
                    stamps[clean(path.relative_to(root).as_posix())] = _stamp(path)
        if len(stamps) > MAX_FILES:
            raise ConfigError(f"The workspace has over {MAX_FILES:,} files. Give the review a smaller folder.")
    return stamps


def _stamp(path: Path) -> str:
    status = path.lstat()
    if stat.S_ISREG(status.st_mode) and status.st_size <= _MAX_HASHED:
        with suppress(PermissionError):
            return hashlib.blake2b(path.read_bytes(), digest_size=8, salt=bytes([status.st_mode & 0o100])).hexdigest()
    return f"{status.st_size}:{status.st_mtime_ns}"


def changes_since(before: Mapping[str, str], root: Path) -> dict[str, str]:
    """Each changed path, as "added", "changed" or "deleted"."""
    now = snapshot(root)
    before = {path: stamp for path, stamp in before.items() if path in now or not is_store_file(root / path)}
    return {
        path: "added" if path not in before else "changed" if path in now else "deleted"
        for path in sorted(before.keys() | now.keys())
        if before.get(path) != now.get(path)
    }
