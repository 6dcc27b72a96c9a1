"""A child process, watched until it ends or passes a limit."""

from __future__ import annotations

import asyncio
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from patternry.tools.sandbox.confinement import Confinement
from patternry.tools.sandbox.outcome import Capture, Execution, Limit
from patternry.tools.sandbox.packages import FOLDER

_INTERVAL = 0.05


def with_limits(sandbox: Confinement, command: Sequence[str], *, count_processes: bool) -> list[str]:
    """`command` under the kernel's limits on each process. Shells disagree on the letter for processes."""
    limits = ["-c 0", f"-d {sandbox.memory_mb * 1024}", f"-f {sandbox.file_mb * 2048}"]
    if count_processes:
        limits.append(f"-u {sandbox.processes} || ulimit -p {sandbox.processes}")
    setup = "; ".join(f"ulimit {limit}" for limit in limits)  # one fails only where a lower limit holds already
    return ["/bin/sh", "-c", f'{{ {setup}; }} 2>/dev/null; "$@"; exit $?', "sh", *command]


def environment(sandbox: Confinement, executable: str, workspace: str, home: str, search_path: str) -> dict[str, str]:
    added = [os.path.join(workspace, FOLDER)] if sandbox.install else []
    programs = [os.path.dirname(executable), *(os.path.join(folder, "bin") for folder in added), search_path]
    return {
        "PATH": os.pathsep.join(programs),
        "HOME": home,
        "LANG": "C.UTF-8",
        "PYTHONPATH": os.pathsep.join([workspace, *added]),
        "PYTHONUNBUFFERED": "1",
        "PYTHONUTF8": "1",
        "PYTHONDONTWRITEBYTECODE": "1",
        "OMP_NUM_THREADS": str(min(os.cpu_count() or 1, 4)),  # a thread for each core could use up the limits
        **sandbox.env,
    }


class Child(asyncio.SubprocessProtocol):
    """Subclasses can see and end more than a process group."""

    def __init__(self, sandbox: Confinement) -> None:
        self.sandbox = sandbox
        self._capture = Capture(sandbox)
        self._alarm, self._exited, self._drained = asyncio.Event(), asyncio.Event(), asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._capture.add(data)
        if self._capture.flooded:
            self._alarm.set()

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        self._drained.set()

    def process_exited(self) -> None:
        self._exited.set()
        self._alarm.set()

    def exceeded(self) -> Limit | None:
        return None

    async def end(self, pid: int) -> None:
        if sys.platform == "win32":
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(pid)], capture_output=True, check=False)
        else:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(pid, signal.SIGKILL)

    async def run(
        self, command: Sequence[str], env: Mapping[str, str], cwd: Path, pass_fds: Sequence[int] = ()
    ) -> Execution:
        # In a task of its own, so that cancelling the caller cannot cut short the start or the clean-up.
        cancelled = asyncio.Event()
        task = asyncio.ensure_future(self._run(command, env, cwd, pass_fds, cancelled))
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            cancelled.set()
            self._alarm.set()
            await asyncio.wait([task])
            raise

    async def _run(
        self, command: Sequence[str], env: Mapping[str, str], cwd: Path, fds: Sequence[int], cancelled: asyncio.Event
    ) -> Execution:
        loop = asyncio.get_running_loop()
        transport, _ = await loop.subprocess_exec(
            lambda: self,
            *command,
            stdin=subprocess.DEVNULL,
            stderr=subprocess.STDOUT,
            env=env,
            cwd=cwd,
            pass_fds=fds,
            start_new_session=True,
        )
        deadline = loop.time() + self.sandbox.seconds
        limit: Limit | None = None
        try:
            while not limit:
                await within(_INTERVAL, self._alarm)
                if self._exited.is_set() or cancelled.is_set():
                    break
                limit = "output" if self._capture.flooded else "time" if loop.time() > deadline else self.exceeded()
        finally:
            await self.end(transport.get_pid())
            await self._exited.wait()
            await within(2, self._drained)  # with no sandbox, a process that left the group may hold the pipe
            transport.close()
        return self._capture.finish(transport.get_returncode() or 0, limit)


async def within(seconds: float, event: asyncio.Event) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
