"""No isolation: the code can do whatever the user can."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
from pathlib import Path

from patternry.tools.sandbox.confinement import Confinement
from patternry.tools.sandbox.interpreter import Python
from patternry.tools.sandbox.outcome import Execution
from patternry.tools.sandbox.process import Child, environment, with_limits

ADVICE = 'Or the user can turn the sandbox off with code(isolation="off"), and approve each run.'


async def run(
    sandbox: Confinement, python: Python, source: str, workspace: Path, *, is_shell: bool, isolated: bool = False
) -> Execution:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        env = environment(sandbox, python.executable, str(workspace), home, os.environ.get("PATH", os.defpath))
        shell, name = [shutil.which("bash") or "/bin/sh"], "main.sh"
        if sys.platform == "win32":
            shell, name = ["cmd", "/q", "/c"], "main.cmd"
            env["SYSTEMROOT"] = os.environ["SYSTEMROOT"]
        script = Path(home, name if is_shell else "main.py")
        script.write_text(source, encoding="utf-8")
        command = [*(shell if is_shell else [python.executable, *["-I"] * isolated]), str(script)]
        if sys.platform != "win32":
            command = with_limits(sandbox, command, count_processes=False)  # that count would take in all the user's
        return await Child(sandbox).run(command, env, workspace)
