"""A sandbox: the check of its settings, the choice of isolation, and its tools."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from patternry.core.base.errors import ConfigError, ToolError, unknown_name
from patternry.core.base.text import clean
from patternry.core.base.threads import in_thread
from patternry.core.types.tool import Tool, ToolContext, tool
from patternry.tools.kit import ToolKit
from patternry.tools.sandbox import bubblewrap, monty, packages, unconfined
from patternry.tools.sandbox.confinement import Confinement
from patternry.tools.sandbox.interpreter import find_python
from patternry.tools.sandbox.outcome import FLOOD, Execution

_LANGUAGES = {"python": "python", "py": "python", "shell": "shell", "sh": "shell", "bash": "shell"}


@dataclass(frozen=True, kw_only=True, repr=False)
class Sandbox(Confinement, ToolKit):
    """Runs code. In a `tools` list, it stands for `run_python`, `run_shell` and, if allowed, `install_packages`."""

    entry = "code"
    main_setting = "isolation"
    path_settings = ("python", "readable")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.isolation == "monty" and (self._needs_processes or self.install):
            raise ConfigError("code: python, network, install, readable and env need bubblewrap, not Monty.")
        if self.isolation == "off" and self.read_only:
            raise ConfigError('code: nothing can enforce read_only with isolation="off".')
        if self.isolation == "off" and callable(self.approval):
            raise ConfigError('code: with isolation="off" a person approves every run, so a rule cannot decide.')
        if self.install and self.read_only:
            raise ConfigError("code: packages cannot be installed into a read-only workspace.")

    def _based_at(self, base: Path) -> Self:
        located = super()._based_at(base)
        is_command = self.python and os.sep not in self.python and not (base / self.python).exists()
        return replace(located, python=self.python) if is_command else located

    @property
    def _needs_processes(self) -> bool:
        return bool(self.python or self.network or self.readable or self.env)

    @property
    def level(self) -> str:
        """The isolation that this machine gives: "bubblewrap", "monty" or "off"."""
        if self.isolation != "auto":
            return self.isolation
        return "monty" if bubblewrap.problem() else "bubblewrap"

    async def run(self, source: str, workspace: str | os.PathLike[str], language: str = "python") -> Execution:
        """Run Python or shell in `workspace`, asking nobody. Raises `ToolError` if that cannot be done safely here."""
        if language not in _LANGUAGES:
            raise ToolError(unknown_name("language", language, ("python", "shell")))
        folder = _folder(workspace)
        is_shell = _LANGUAGES[language] == "shell"
        level = await self._usable_level("Shell" if is_shell else None)
        if level == "monty":
            return await monty.run(self, clean(source), folder)
        python = await in_thread(lambda: find_python(self.python))
        runner = bubblewrap if level == "bubblewrap" else unconfined
        done: Execution = await runner.run(self, python, clean(source), folder, is_shell=is_shell)
        return done

    async def _add_packages(self, requirements: Sequence[str], workspace: str | os.PathLike[str]) -> Execution:
        """Install wheels into `workspace`, where later runs find them."""
        source, folder = packages.installer(requirements), _folder(workspace)
        level = await self._usable_level("Installing packages")
        python = await in_thread(lambda: find_python(self.python))
        variables, certificates = packages.pip_settings()
        online = self(network=True, env=variables, readable=certificates, seconds=max(self.seconds, packages.SECONDS))
        runner = bubblewrap if level == "bubblewrap" else unconfined
        done: Execution = await runner.run(online, python, source, folder, is_shell=False, isolated=True)
        return done

    async def _usable_level(self, beyond_monty: str | None) -> str:
        if self.isolation == "off":
            return "off"
        problem = 'The sandbox is set to "monty".' if self.isolation == "monty" else await in_thread(bubblewrap.problem)
        if problem is None:
            return "bubblewrap"
        if self.isolation == "bubblewrap" or self._needs_processes:
            beyond_monty = beyond_monty or "This sandbox"
        if beyond_monty:
            raise ToolError(f"{beyond_monty} needs bubblewrap, so nothing ran. {problem} {unconfined.ADVICE}")
        return "monty"

    async def _for_model(self, source: str, workspace: Path, language: str = "python") -> str:
        """All that it printed: the runtime cuts that to the tool's `max_output`, and keeps the rest to be read."""
        return (await self(max_output=max(self.max_output, FLOOD)).run(source, workspace, language)).text

    def _make_tools(self) -> Iterator[Tool]:
        async def run_python(code: str, context: ToolContext) -> str:
            """Run a Python script and see what it prints. Files last between runs; variables do not."""
            return await self._for_model(code, context.workspace)

        async def run_shell(command: str, context: ToolContext) -> str:
            """Run a shell command and see what it prints."""
            return await self._for_model(command, context.workspace, "shell")

        async def install_packages(names: list[str], context: ToolContext) -> str:
            """Install Python packages, such as ["pandas"]."""
            return (await self._add_packages(names, context.workspace)).text

        functions: list[Callable[..., object]] = [run_python]
        functions += [run_shell] * (self.isolation != "monty")
        functions += [install_packages] * self.install
        for function in functions:
            yield tool(
                function,
                approval=self.isolation == "off" or self.approval,
                read_only=self.read_only and not self.network,
                outbound=self.network or self.isolation == "off" or function is install_packages,
                timeout=None,  # the sandbox keeps the time, so that the output so far is not lost
                max_output=self.max_output + 500,
            )


def _folder(workspace: str | os.PathLike[str]) -> Path:
    folder = Path(workspace).expanduser().resolve()
    if not folder.is_dir():
        raise ConfigError(f"The workspace {folder} is not a folder.")
    return folder
