"""The little that the core needs from the file system."""

from __future__ import annotations

import os
import re
import tempfile
from pathlib import Path

from patternry.core.base.errors import ConfigError
from patternry.core.base.json_data import fingerprint
from patternry.core.types.messages import MAX_TASK_BYTES


def read_file(path: object) -> bytes:
    if not isinstance(path, str | os.PathLike):
        raise ConfigError(f"An image is a URL, a file path or bytes, not {type(path).__name__}.")
    try:
        with Path(path).open("rb") as file:
            return file.read(MAX_TASK_BYTES + 1)  # enough to tell that it is too large
    except (OSError, ValueError) as error:
        raise ConfigError(f"Cannot read {os.fspath(path)!r}: {getattr(error, 'strerror', error)}.") from None


def make_workspace(path: str | os.PathLike[str] | None, run_id: str, beside: Path | None) -> Path:
    """The given folder, or else the run's own."""
    try:
        folder = Path(own_workspace(run_id, beside) if path is None else path).expanduser().resolve()
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ConfigError(f"Cannot use {error.filename} as a workspace: {error.strerror}.") from None
    return folder


def own_workspace(run_id: str, beside: Path | None) -> Path:
    """It follows from the run's id, so a resumed run finds it again."""
    name = run_id if re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,63}", run_id) else fingerprint(run_id)
    return (beside / "workspaces" if beside else _private_temporary_folder()) / name


def _private_temporary_folder() -> Path:
    owner = os.getuid() if hasattr(os, "getuid") else 0
    folder = Path(tempfile.gettempdir(), f"patternry-{owner}")
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.is_symlink() or folder.stat().st_uid != owner:
        raise ConfigError(f"{folder} belongs to someone else. Give the run a workspace.")
    return folder
