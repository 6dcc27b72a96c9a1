"""TASK_CONTEXT.md: where findings wait for the executor, out of the sight of git and of the critic."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from patternry.core.base.errors import ConfigError
from patternry.core.base.text import LENIENT, decoded
from patternry.patterns.review.findings import Finding
from patternry.tools.workspace import Workspace

CONTEXT_FILE = "TASK_CONTEXT.md"
CONTEXT_FILES = "TASK_CONTEXT*.md"
"""Each subtask of a plan has its own."""

_HEADING = "## Previous Attempts"
_SECTION = re.compile(rf"^{_HEADING}[ \t\r]*$", re.M)
_MAX_BYTES = 20_000_000


def describe_iteration(number: int, findings: Sequence[Finding]) -> str:
    lines = [f"### Iteration {number}", ""]
    for finding in findings:
        lines.append(
            f"{finding.id}{f' (came back: repeats {finding.repeats})' if finding.repeats else ''}: {finding.text}"
        )
    return "\n".join(lines) + "\n"


def append_findings(root: Path, name: str, block: str, *, is_first: bool) -> None:
    """Add `block` to the section, and keep all else. Doing it twice, as after a crash, adds it once."""
    if (root / name).is_symlink():
        raise ConfigError(f"{name} in the workspace is a link. Remove it: the review writes its findings there.")
    keep_out_of_git(root)
    workspace = Workspace(root)
    text = _read(workspace, name) if (root / name).exists() else "# Task Context\n"
    before, section, after = _split(text)
    if section.strip() == block.strip() or (not is_first and section.rstrip().endswith(block.strip())):
        return
    if is_first and section.strip():  # another run's findings have the same numbers as ours
        before, section = f"{before.rstrip()}\n\n## An Earlier Run{section}", ""
    parts = (before.rstrip(), _HEADING, section.strip("\r\n"), block.rstrip("\n"), after.rstrip("\n"))
    workspace.write(name, ("\n\n".join(filter(None, parts)) + "\n").encode())


def _read(workspace: Workspace, name: str) -> str:
    return decoded(workspace.read(name, _MAX_BYTES), LENIENT)


def _split(text: str) -> tuple[str, str, str]:
    heading = _SECTION.search(text)
    if heading is None:
        return text, "", ""
    rest = text[heading.end() :]
    end = following.start() if (following := re.search(r"^##? ", rest, re.M)) else len(rest)
    return text[: heading.start()], rest[:end], rest[end:]


def keep_out_of_git(root: Path) -> None:
    """Use the repository's own exclude file, which is never committed.

    Git itself is not run: a repository's settings can name programs, and the executor may have written them.
    """
    folder = next(filter(None, map(_git_folder, (root, *root.parents))), None)
    if folder is None:
        return
    repository, name = Workspace(folder), "info/exclude"
    listed = repository.read(name, _MAX_BYTES) if (folder / name).exists() else b""
    if CONTEXT_FILES.encode() not in listed.splitlines():
        repository.write(name, b"\n".join([*listed.splitlines(), CONTEXT_FILES.encode(), b""]))


def _git_folder(top: Path) -> Path | None:
    folder = top / ".git"
    if folder.is_file():  # a linked work tree or a submodule
        folder = top / os.fsdecode(folder.read_bytes()[:4096]).removeprefix("gitdir:").strip()
        if (folder / "commondir").is_file():
            folder /= os.fsdecode((folder / "commondir").read_bytes()[:4096]).strip()
    return folder if (folder / "HEAD").is_file() and (folder / "objects").is_dir() else None
