"""File access that cannot leave a folder."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from patternry.core.base.errors import ConfigError, ToolError
from patternry.tools.store_files import is_store_file, leads_through_store

SANDBOX_PATH = "/sandbox/workspace"
"""Where sandboxed code sees the workspace."""

Skip = Callable[[Path, bool], bool]
"""Takes a place and whether it is a folder, and says whether to pass over it."""

_HIDDEN = (".", "~$")  # the second is the lock beside a document that is open in Office
_SKIPPED = {"node_modules", "__pycache__"}
_HAS_DESCRIPTORS = os.open in os.supports_dir_fd  # Windows has none
_NO_LINKS = getattr(os, "O_NOFOLLOW", 0)
_BINARY = getattr(os, "O_BINARY", 0)


class Workspace:
    """A path is resolved and checked, and then opened one folder at a time without following links.

    Sandboxed code runs beside these calls, and could otherwise swap a folder for a link between the check and the use.
    """

    def __init__(self, root: Path) -> None:
        self.root = Path(os.path.realpath(root))

    def locate(self, path: str) -> Path:
        """`path` relative to the root, with links resolved."""
        if "\0" in path:
            raise ToolError("A path cannot hold a null character.")
        given = Path(path)
        if given.is_relative_to(SANDBOX_PATH):
            given = given.relative_to(SANDBOX_PATH)
        real = Path(os.path.realpath(self.root / given))
        if not real.is_relative_to(self.root):
            raise ToolError(f"{path} is outside the workspace. Use a relative path, such as notes.txt.")
        if leads_through_store(self.root, place := real.relative_to(self.root)):
            raise ToolError(f"{path} is part of a store of runs, which tools cannot use.")
        return place

    def read(self, path: str, limit: int) -> bytes:
        place = self.locate(path)
        with _explained(path), self._inside(place.parent) as (folder, prefix):
            flags = os.O_RDONLY | _NO_LINKS | _BINARY | getattr(os, "O_NONBLOCK", 0)  # opening a pipe would hang
            descriptor = os.open(prefix / place.name, flags, dir_fd=folder)
            try:
                mode = os.fstat(descriptor).st_mode
                if not stat.S_ISREG(mode):
                    raise ToolError(f"{path} is {'a folder' if stat.S_ISDIR(mode) else 'not an ordinary file'}.")
                if os.fstat(descriptor).st_size > limit:
                    raise ToolError(f"{path} is larger than {limit // 1_000_000} MB, which is too large to read.")
                with open(descriptor, "rb", closefd=False) as file:
                    return file.read(limit)
            finally:
                os.close(descriptor)

    def write(self, path: str, data: bytes) -> None:
        """Readers see the old content or the new, even after a crash."""
        place = self.locate(path)
        if not place.name or path.endswith(("/", os.sep)):
            raise ToolError(f"{path or '.'} is a folder. Give a file's name.")
        with _explained(path), self._inside(place.parent, create=True) as (folder, prefix):
            target, draft = prefix / place.name, prefix / f".writing-{os.urandom(8).hex()}"
            descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL | _BINARY, 0o666, dir_fd=folder)
            try:
                with open(descriptor, "wb") as file:
                    with suppress(FileNotFoundError):
                        old = os.stat(target, dir_fd=folder, follow_symlinks=False)
                        if stat.S_ISREG(old.st_mode) and _HAS_DESCRIPTORS:
                            os.fchmod(descriptor, old.st_mode & 0o777)
                    file.write(data)
                    file.flush()
                    os.fsync(descriptor)
                os.replace(draft, target, src_dir_fd=folder, dst_dir_fd=folder)
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(draft, dir_fd=folder)

    def walk(self, path: str = ".", skip: Skip | None = None) -> Iterator[tuple[str, os.stat_result]]:
        """The files at or under `path`, shallow ones first. Not hidden ones, stores or links that lead out."""
        start = self.locate(path)
        with _explained(path):
            if not stat.S_ISDIR((status := self._status(start)).st_mode):
                yield start.as_posix(), status
                return
        folders = [start]
        for parent in folders:
            for name, status in self._contents(parent):
                with suppress(OSError, ToolError):  # a link that is broken, or leads out
                    place = parent / name
                    if skip and skip(place, stat.S_ISDIR(status.st_mode)):
                        continue
                    if stat.S_ISDIR(status.st_mode):
                        folders.append(place)
                    elif stat.S_ISLNK(status.st_mode):
                        status = self._status(self.locate(str(place)))
                    if stat.S_ISREG(status.st_mode) and not is_store_file(os.path.join(self.root, place)):
                        yield place.as_posix(), status

    @contextmanager
    def opened_folder(self, place: Path) -> Iterator[int]:
        with ExitStack() as stack:
            with _explained(str(place)):
                folder, _ = stack.enter_context(self._inside(place))
            assert folder is not None
            yield folder

    def _contents(self, place: Path) -> list[tuple[str, os.stat_result]]:
        contents = []
        with suppress(OSError), self._inside(place) as (folder, prefix):
            for name in sorted(os.listdir(prefix if folder is None else folder)):
                if not name.startswith(_HIDDEN) and name not in _SKIPPED:
                    with suppress(OSError):  # it has gone
                        status = os.stat(os.path.join(prefix, name), dir_fd=folder, follow_symlinks=False)
                        contents.append((name, status))
        return contents

    def _status(self, place: Path) -> os.stat_result:
        with self._inside(place.parent) as (folder, prefix):
            return os.stat(prefix / place.name, dir_fd=folder, follow_symlinks=False)

    @contextmanager
    def _inside(self, place: Path, *, create: bool = False) -> Iterator[tuple[int | None, Path]]:
        """A folder's descriptor, and what to put before the names in it."""
        if not _HAS_DESCRIPTORS:
            if create:
                (self.root / place).mkdir(parents=True, exist_ok=True)
            yield None, self.root / place
            return
        folder = os.open(self.root, os.O_RDONLY | os.O_DIRECTORY)
        try:
            for name in place.parts:
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(name, dir_fd=folder)
                outer, folder = folder, os.open(name, os.O_RDONLY | os.O_DIRECTORY | _NO_LINKS, dir_fd=folder)
                os.close(outer)
            yield folder, Path()
        finally:
            os.close(folder)


def check_folder(entry: str, folder: str | None) -> Path | None:
    """The folder that a setting names, which has to exist."""
    if folder and not Path(folder).expanduser().is_dir():
        raise ConfigError(f"{entry}: {folder} is not a folder.")
    return Path(folder).expanduser() if folder else None


@contextmanager
def _explained(path: str) -> Iterator[None]:
    """The system's own messages hold the workspace's absolute path."""
    try:
        yield
    except FileNotFoundError:
        raise ToolError(f"{path} does not exist.") from None
    except OSError as error:
        raise ToolError(f"Cannot use {path}: {error.strerror}.") from None
