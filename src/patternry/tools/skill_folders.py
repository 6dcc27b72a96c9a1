"""Folders as the Agent Skills specification (agentskills.io) has them: a SKILL.md, and the files it refers to."""

from __future__ import annotations

import logging
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from patternry.core.base.errors import ConfigError, ToolError
from patternry.tools.kit import require
from patternry.tools.text import decode
from patternry.tools.workspace import Workspace, check_folder

MAIN_FILE = "SKILL.md"
_MAX_BYTES = 1_000_000
_MAX_DEPTH = 3
_FRONT_MATTER = re.compile(r"\s*+---[ \t]*+(\n.*?)??\n---[ \t]*+(?:\n|\Z)", re.DOTALL)
_NAME = re.compile(r"[^\W_]+(?:-[^\W_]+)*")

log = logging.getLogger("patternry")


@dataclass(frozen=True, kw_only=True)
class Skill:
    name: str
    description: str
    compatibility: str
    instructions: str
    folder: Path
    files: tuple[str, ...]
    """The others, relative to `folder`."""


def read_skills(folders: Sequence[str]) -> dict[str, Skill]:
    skills: dict[str, Skill] = {}
    for folder in folders:
        files = [*_main_files(check_folder("skills", folder) or Path(), _MAX_DEPTH)]
        if not files:
            raise ConfigError(f"skills: {folder} holds no skill. A skill is a folder with a {MAIN_FILE}.")
        for skill in map(_read, files):
            if (other := skills.setdefault(skill.name, skill)).folder != skill.folder:
                raise ConfigError(f"skills: {other.folder} and {skill.folder} are both named {skill.name!r}.")
    return skills


def _main_files(folder: Path, depth: int) -> Iterator[Path]:
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        raise ConfigError(f"skills: cannot read {folder}: {error.strerror}.") from None
    if main := next((entry for entry in entries if entry.name.casefold() == MAIN_FILE.casefold()), None):
        yield main
        return
    for entry in entries if depth else ():
        if entry.is_dir() and not entry.name.startswith(".") and entry.name != "node_modules":
            yield from _main_files(entry, depth - 1)


def _read(file: Path) -> Skill:
    folder = Workspace(file.parent)
    try:
        fields, instructions = _split(decode(Workspace(file.resolve().parent).read(file.resolve().name, _MAX_BYTES)))
        name, description = _required(fields, "name"), _required(fields, "description")
    except (ToolError, ValueError) as error:
        raise ConfigError(f"skills: cannot use {file}: {str(error).rstrip('.')}.") from None
    for fault in _faults(name, description, file.absolute().parent.name):  # many published skills have such faults
        log.warning("%s breaks the Agent Skills specification, and is used all the same: %s.", file, fault)
    return Skill(
        name=name,
        description=description,
        compatibility=fields.get("compatibility", "").strip(),
        instructions=instructions.strip(),
        folder=folder.root,
        files=tuple(path for path, _ in folder.walk() if path != file.name),
    )


def _split(text: str) -> tuple[dict[str, str], str]:
    yaml = require("yaml", "Reading skills")
    if not (front := _FRONT_MATTER.match(text)):
        raise ValueError("it has to begin with its name and description as YAML, between two lines of ---")
    try:
        fields = yaml.load(front[1] or "", yaml.BaseLoader)  # which makes nothing but texts, lists and dicts
    except (yaml.YAMLError, RecursionError) as error:
        problem = " ".join(str(getattr(error, "problem", error)).split())
        raise ValueError(f"its YAML is wrong ({problem}). A value that holds a colon needs quotes") from None
    texts = {key: value for key, value in fields.items() if isinstance(value, str)} if isinstance(fields, dict) else {}
    return texts, text[front.end() :]


def _required(fields: dict[str, str], key: str) -> str:
    if not (value := " ".join(fields.get(key, "").split())):
        raise ValueError(f"its YAML needs a {key}, as text")
    return value


def _faults(name: str, description: str, folder: str) -> Iterator[str]:
    if not _NAME.fullmatch(name) or name != name.lower() or len(name) > 64:
        yield "a name is up to 64 lower-case letters and digits, with single hyphens between them"
    elif unicodedata.normalize("NFC", name) != unicodedata.normalize("NFC", folder):
        yield f"its name, {name}, is not its folder's"
    if len(description) > 1024:
        yield "its description is longer than 1,024 characters"
