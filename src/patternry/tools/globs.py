"""Path patterns as .gitignore writes them. `fnmatch`, which matches each name, cannot hang."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from patternry.core.base.errors import ToolError
from patternry.tools.text import NotText, decode
from patternry.tools.workspace import Workspace

_MAX_GLOBS = 100
_MAX_RULES_BYTES = 1_000_000
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")


@dataclass(frozen=True)
class Glob:
    """One with a slash before its end starts at its folder. Any other matches a name at any depth."""

    names: tuple[str, ...]
    only_folders: bool

    @classmethod
    def of(cls, pattern: str) -> Glob:
        escaped = re.sub(r"\\(.)", lambda m: f"[{m[1]}]" if m[1] in "*?[" else m[1], pattern.replace("[^", "[!"))
        names = escaped.strip("/").split("/")
        if names[-1] == "**":  # what is inside a folder, and not the folder itself
            names.append("*")
        return cls(tuple(names if "/" in escaped.rstrip("/") else ["**", *names]), escaped.endswith("/"))

    def matches(self, parts: tuple[str, ...], *, is_folder: bool = False) -> bool:
        if not parts or (self.only_folders and not is_folder) or not fnmatchcase(parts[-1], self.names[-1]):
            return False
        reached = {0}
        for name in self.names:
            if name == "**" and reached:
                reached = set(range(min(reached), len(parts) + 1))
            else:
                reached = {at + 1 for at in reached if at < len(parts) and fnmatchcase(parts[at], name)}
        return len(parts) in reached


def globs_of(pattern: str) -> list[Glob]:
    """With `{a,b}` spelt out."""
    patterns = [pattern.removeprefix(".") if pattern.startswith("./") else pattern]
    for each in patterns:
        if braces := _BRACES.search(each):
            patterns += [each[: braces.start()] + choice + each[braces.end() :] for choice in braces[1].split(",")]
        if len(patterns) > _MAX_GLOBS:
            raise ToolError("This glob has too many choices. Use a simpler one.")
    return [Glob.of(f"{each}**" if each.endswith("/") else each) for each in patterns if not _BRACES.search(each)]


class Ignored:
    """Says whether a .gitignore leaves a place out, and counts those. The last rule of the nearest file decides."""

    def __init__(self, workspace: Workspace) -> None:
        self.count = 0
        self._workspace = workspace
        self._rules: dict[Path, list[tuple[Glob, bool]]] = {}

    def __call__(self, place: Path, is_folder: bool) -> bool:
        for folder in place.parents:
            parts = place.parts[len(folder.parts) :]
            for glob, ignores in self._rules_in(folder):
                if glob.matches(parts, is_folder=is_folder):
                    self.count += ignores
                    return ignores
        return False

    def _rules_in(self, folder: Path) -> list[tuple[Glob, bool]]:
        if folder not in self._rules:
            rules = self._rules[folder] = []
            with suppress(ToolError, NotText):
                lines = decode(self._workspace.read(str(folder / ".gitignore"), _MAX_RULES_BYTES)).split("\n")
                for line in reversed(lines):
                    line = line if line.endswith("\\ ") else line.rstrip(" ")
                    if line and not line.startswith("#"):
                        rules.append((Glob.of(line.removeprefix("!")), not line.startswith("!")))
        return self._rules[folder]
