"""The `skills` entry: the model sees each skill's name and description, and loads the rest when it needs it."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from patternry.core.base.errors import ConfigError, ToolError, unknown_name
from patternry.core.base.threads import in_thread
from patternry.core.parsing.names import match_name
from patternry.core.types.tool import Tool, ToolContext, tool
from patternry.tools.documents import document_text
from patternry.tools.sandbox import bubblewrap
from patternry.tools.sandbox.confinement import Isolation
from patternry.tools.sandbox.settings import Sandbox
from patternry.tools.skill_folders import Skill, read_skills
from patternry.tools.text import NotText
from patternry.tools.workspace import Workspace

_INTERPRETERS = {".py": "python3", ".sh": "bash", ".bash": "bash", ".js": "node", ".mjs": "node", ".cjs": "node"}
_MOST_LISTED = 100
_MAX_BYTES = 20_000_000
_LONGEST_INSTRUCTIONS = 100_000  # half of them would be followed as if they were all


@dataclass(frozen=True, kw_only=True, repr=False)
class Skills(Sandbox):
    """The settings that it shares with `code` confine the skills' scripts."""

    folder: tuple[str, ...] = ()
    """One or several. Each is a skill, or holds skills."""
    scripts: bool = True
    untrusted: bool = False
    isolation: Isolation = "bubblewrap"

    entry = "skills"
    main_setting = "folder"
    path_settings = (*Sandbox.path_settings, "folder")  # type: ignore[assignment]

    def __post_init__(self) -> None:
        if self.isolation != "bubblewrap" or self.install:
            raise ConfigError("skills: scripts run only in bubblewrap, and install nothing.")
        super().__post_init__()

    @cached_property
    def _skills(self) -> dict[str, Skill]:
        if not self.folder:
            raise ConfigError('skills needs a folder: skills("FOLDER"), or skills:FOLDER on the command line.')
        return read_skills(self.folder)

    def _make_tools(self) -> Iterator[Tool]:
        skills = self._skills.values()
        roster = "\n".join(f"- {skill.name}: {skill.description}" for skill in skills)
        yield tool(
            self.load_skill,
            description=f"Load a skill's instructions. If one fits the task, load it first and follow it.\n{roster}",
            read_only=True,
            untrusted=self.untrusted,
            max_output=_LONGEST_INSTRUCTIONS,
        )
        if any(skill.files for skill in skills):
            yield tool(self.read_skill_file, read_only=True, untrusted=self.untrusted)
        if any(map(self._has_scripts, skills)):
            yield tool(
                self.run_skill_script,
                approval=self.approval,
                read_only=self.read_only and not self.network,
                untrusted=self.untrusted,
                outbound=self.network,
                timeout=None,  # the sandbox keeps the time
                max_output=self.max_output + 500,
            )

    def load_skill(self, name: str) -> str:
        skill = self._skill(name)
        parts = [skill.instructions or skill.description]
        if skill.compatibility:
            parts.append(f"[It needs: {skill.compatibility}]")
        if skill.files:
            more = f", and {len(skill.files) - _MOST_LISTED} more" * (len(skill.files) > _MOST_LISTED)
            parts.append(f"[Its files, for read_skill_file: {', '.join(skill.files[:_MOST_LISTED])}{more}]")
        if self._has_scripts(skill):
            parts.append(f"[run_skill_script runs its scripts in the workspace. They see its files at {skill.folder}]")
        return "\n\n".join(parts)

    def read_skill_file(self, name: str, path: str) -> str:
        """Read a file of a skill that you have loaded.

        Args:
            name: The skill's.
            path: Within the skill.
        """
        skill = self._skill(name)
        try:
            return document_text(path, Workspace(skill.folder).read(_file(skill, path), _MAX_BYTES))
        except NotText as error:
            raise ToolError(f"Cannot read {path}: {error}.") from None

    async def run_skill_script(
        self, name: str, path: str, arguments: tuple[str, ...] = (), *, context: ToolContext
    ) -> str:
        """Run a script of a skill that you have loaded, and see what it prints.

        Args:
            name: The skill's.
            path: Within the skill.
            arguments: The words of its command line, without quoting.
        """
        skill = self._skill(name)
        if not (command := _command(skill.folder / _file(skill, path))):
            raise ToolError(
                f"{path} is no script: it is not executable, and ends in none of {' '.join(_INTERPRETERS)}."
            )
        if await in_thread(lambda: _trips_on_line_ends(command)):
            raise ToolError(f"{path} has Windows line endings (CRLF), so it cannot run. It has to be saved with LF.")
        if any("\0" in word for word in arguments):
            raise ToolError("An argument cannot hold a null character.")
        if problem := await in_thread(bubblewrap.problem):
            raise ToolError(f"A skill's scripts need bubblewrap, so nothing ran. {problem}")
        sandbox = self(readable=[*self.readable, skill.folder])
        return await sandbox._for_model(shlex.join([*command, *arguments]), context.workspace, "shell")

    def _skill(self, name: str) -> Skill:
        if (known := match_name(name, self._skills)) is None:
            raise ToolError(unknown_name("skill", name, self._skills))
        return self._skills[known]

    def _has_scripts(self, skill: Skill) -> bool:
        return self.scripts and any(_command(skill.folder / path) for path in skill.files)


def _file(skill: Skill, path: str) -> str:
    """Only what was listed, which leaves out hidden files and links that lead out of the skill."""
    inner = Path(os.path.normpath(path.removeprefix(f"{skill.folder}{os.sep}"))).as_posix()
    if inner not in skill.files:
        raise ToolError(unknown_name("file", path, skill.files[:_MOST_LISTED]))
    return inner


def _command(script: Path) -> list[str]:
    if interpreter := _INTERPRETERS.get(script.suffix.lower()):
        return [interpreter, str(script)]
    return [str(script)] if os.access(script, os.X_OK) else []


def _trips_on_line_ends(command: list[str]) -> bool:
    """A shell, and the kernel in a `#!` line, take the CR for part of a word."""
    try:
        with open(command[-1], "rb") as script:
            line = script.readline(_MAX_BYTES)
    except OSError:
        return False  # the sandbox says what is wrong
    return line.endswith(b"\r\n") and (command[0] == "bash" or (len(command) == 1 and line.startswith(b"#!")))


skills = Skills()
