"""Mounts that cover each store that code could otherwise read or change."""

from __future__ import annotations

import os
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from patternry.core.base.errors import ToolError
from patternry.core.journal.store_files import SIDE_FILES
from patternry.tools.store_files import stores_under
from patternry.tools.workspace import SANDBOX_PATH, Workspace


class Covers:
    """Close it once the code has ended. `readable` has the other paths that the code sees."""

    def __init__(self, workspace: Path, readable: Iterable[Path]) -> None:
        self.folders: dict[str, int] = {}
        """Those that lead to a store, with their descriptors. Mounted on themselves, they cannot be renamed."""
        self.mounts: list[str] = []
        with ExitStack() as self._held:
            places = list(self._hold_stores(workspace))
            for folder in sorted({folder for place in places for folder in place.parents[:-1]}):
                opened = Workspace(workspace).opened_folder(folder)
                self.folders[f"{SANDBOX_PATH}/{folder}"] = self._held.enter_context(opened)
            seen = [SANDBOX_PATH / place for place in places]
            seen += [path / place for path in readable for place in self._hold_stores(path.resolve())]
            if seen:
                blank = self._held.enter_context(tempfile.NamedTemporaryFile()).name
                self.mounts = [word for path in dict.fromkeys(seen) for word in ("--ro-bind", blank, str(path))]
            self.close = self._held.pop_all().close

    def _hold_stores(self, root: Path) -> Iterator[Path]:
        for path, is_main_file in stores_under(root):
            files = [path, *(Path(f"{path}{suffix}") for suffix in SIDE_FILES if is_main_file)]
            if is_main_file and all(_is_plain(file) or not os.path.lexists(file) for file in files):
                self._keep_side_files(path)
            yield from (file.relative_to(root) for file in files if _is_plain(file))

    def _keep_side_files(self, store: Path) -> None:
        """Only a file that exists can be covered. A reader makes the log, and keeps others from removing it."""
        with suppress(OSError):
            Path(f"{store}-journal").touch(0o600, exist_ok=False)  # SQLite would play back one that the code wrote
        try:
            reader = sqlite3.connect(f"{store.as_uri()}?mode=ro", uri=True, check_same_thread=False)
            self._held.enter_context(closing(reader)).execute("PRAGMA user_version").fetchall()
        except sqlite3.Error as error:
            if error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY:
                raise ToolError(f"Nothing ran: another program has locked the store {store.name}.") from None


def _is_plain(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()
