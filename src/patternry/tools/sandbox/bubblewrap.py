"""Isolation by Linux namespaces."""

from __future__ import annotations

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import cache
from pathlib import Path

from patternry.core.base.errors import ConfigError, ToolError
from patternry.core.base.threads import in_thread
from patternry.tools.sandbox.confinement import Confinement
from patternry.tools.sandbox.covers import Covers
from patternry.tools.sandbox.interpreter import Python
from patternry.tools.sandbox.outcome import Execution, Limit
from patternry.tools.sandbox.process import Child, environment, with_limits, within
from patternry.tools.workspace import SANDBOX_PATH

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store")
# Not all of /etc: it holds secrets, and root can read them with no capability.
_SETTINGS = "ld.so.cache ld.so.conf ld.so.conf.d alternatives localtime fonts mime.types matplotlibrc"
_NETWORK_SETTINGS = "resolv.conf hosts nsswitch.conf services ssl/certs ssl/cert.pem pki/tls/certs pki/ca-trust"
_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"


def problem() -> str | None:
    """Why bubblewrap cannot be used here, and what to do about it."""
    if sys.platform != "linux":
        return "bubblewrap runs only on Linux: use a Linux machine, a container or WSL."
    program = shutil.which("bwrap")
    return _trial(program) if program else "Install it, as with `apt install bubblewrap` or `dnf install bubblewrap`."


@cache
def _trial(program: str) -> str | None:
    try:
        tried = subprocess.run([*_confined(program), "/bin/sh", "-c", ":"], capture_output=True, timeout=60, env={})
    except (OSError, subprocess.SubprocessError) as error:
        return f"It is installed but does not start: {error}."
    if tried.returncode == 0:
        return None
    said = tried.stderr.decode(errors="replace").strip()
    return f"It is installed but cannot make a sandbox ({said}). Allow it unprivileged user namespaces."


@cache
def _options(program: str) -> str:
    return subprocess.run([program, "--help"], capture_output=True, text=True, timeout=60).stdout


def _confined(program: str) -> list[str]:
    """As process 1, the command takes every other process with it when it ends."""
    command = [program, "--unshare-all", "--unshare-user", "--uid", "1000", "--gid", "1000", "--cap-drop", "ALL"]
    command += ["--hostname", "sandbox", "--new-session", "--die-with-parent", "--as-pid-1"]
    if "--disable-userns" in _options(program):  # a nested namespace would bring capabilities back
        command.append("--disable-userns")
    for path in filter(os.path.exists, _SYSTEM):
        command += ["--symlink", os.readlink(path), path] if os.path.islink(path) else ["--ro-bind", path, path]
    return [*command, "--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev"]


def _mounts(program: str, sandbox: Confinement, python: Python, workspace: Path, covers: Covers) -> Iterator[list[str]]:
    size = ["--size", str(sandbox.memory_mb << 19)] if "--size" in _options(program) else []
    yield [*size, "--tmpfs", "/tmp", *size, "--tmpfs", "/dev/shm", "--remount-ro", "/dev"]
    for name in _SETTINGS.split() + _NETWORK_SETTINGS.split() * sandbox.network:
        yield ["--ro-bind-try", f"/etc/{name}", f"/etc/{name}"]
    yield ["--ro-bind" if sandbox.read_only else "--bind", str(workspace), SANDBOX_PATH]
    for folder, descriptor in covers.folders.items():  # by name, other code could swap one for a link that leads out
        if "--bind-fd" not in _options(program):
            raise ToolError("Nothing ran: this bubblewrap cannot hide the store. Upgrade it, or use another workspace.")
        yield ["--ro-bind-fd" if sandbox.read_only else "--bind-fd", str(descriptor), folder]
    readable = _readable(sandbox)
    for path in (*python.paths, *readable):
        if not path.exists():
            raise ConfigError(f"code: {path} is listed as readable, but does not exist.")
        if not any(path.is_relative_to(system) for system in _SYSTEM):
            yield ["--ro-bind", str(path), str(path)]
    for name in sorted({name for path in (*python.paths, *readable) for name in _way_through(workspace, path)}):
        yield ["--ro-bind", str(workspace / name), f"{SANDBOX_PATH}/{name}"]
    yield covers.mounts


def _readable(sandbox: Confinement) -> list[Path]:
    return [Path(os.path.abspath(os.path.expanduser(path))) for path in sandbox.readable]


def _way_through(workspace: Path, path: Path) -> Iterator[str]:
    """The workspace's entries that `path` leads through. They have to be read-only: code could otherwise plant a
    package that later runs outside, or put a link in their place and have its target mounted in the next run."""
    for step in (path, *path.parents, path.resolve(), *path.resolve().parents):
        if step.name and step.parent.resolve() == workspace:
            if step.is_symlink():
                raise ConfigError(f"code: {step} is a link that the code could replace. Give the path it points to.")
            yield step.name


async def run(
    sandbox: Confinement, python: Python, source: str, workspace: Path, *, is_shell: bool, isolated: bool = False
) -> Execution:
    """`isolated` keeps Python from importing anything in the workspace."""
    program = shutil.which("bwrap") or "bwrap"
    script = "/sandbox/main.sh" if is_shell else "/sandbox/main.py"
    shell = "/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh"
    inner = [shell, script] if is_shell else [python.executable, *["-I"] * isolated, script]
    covers = await in_thread(lambda: Covers(workspace, _readable(sandbox)))
    with closing(covers), tempfile.TemporaryFile() as text, tempfile.TemporaryFile() as report:
        text.write(source.encode())
        text.seek(0)
        command = _confined(program) + ["--share-net"] * sandbox.network
        command += [word for mount in _mounts(program, sandbox, python, workspace, covers) for word in mount]
        command += ["--file", str(text.fileno()), script, "--remount-ro", "/", "--chdir", SANDBOX_PATH]
        command += ["--info-fd", str(report.fileno()), *with_limits(sandbox, inner, count_processes=True)]
        env = environment(sandbox, python.executable, SANDBOX_PATH, "/tmp", _PATH)
        descriptors = (text.fileno(), report.fileno(), *covers.folders.values())
        return await _Namespace(sandbox, report.fileno()).run(command, env, Path("/"), descriptors)


class _Namespace(Child):
    """The kernel's limits hold for each process alone, and root is exempt from one, so totals are checked here."""

    def __init__(self, sandbox: Confinement, report: int) -> None:
        super().__init__(sandbox)
        self._report = report

    def _first_process(self) -> int | None:
        found = re.search(rb'"child-pid": *(\d+)\D', os.pread(self._report, 4096, 0))
        return int(found[1]) if found else None

    def exceeded(self) -> Limit | None:
        inner = f"/proc/{self._first_process()}/root/proc"
        try:
            if os.stat(inner).st_dev == os.stat("/proc").st_dev:  # it has not changed its root yet
                return None
            processes = [f"{inner}/{name}" for name in os.listdir(inner) if name.isdigit()]
        except OSError:
            return None
        if len(processes) > self.sandbox.processes:
            return "processes"
        statuses = b"".join(_read(f"{process}/status") for process in processes)
        if _total(rb"Threads", statuses) > self.sandbox.processes:
            return "processes"
        allowed = self.sandbox.memory_mb * 1024
        if _total(rb"RssAnon|RssShmem", statuses) <= allowed:
            return None
        # Those figures count a page again for each fork that shares it. These do not, but are slow to get.
        shares = b"".join(_read(f"{process}/smaps_rollup") for process in processes)
        return "memory" if _total(rb"Pss", shares) > allowed else None

    async def end(self, pid: int) -> None:
        """bubblewrap outlives its process 1, which outlives all the others. So once it has exited, none is left."""
        for _ in range(200):
            if self._exited.is_set():
                return
            if first := self._first_process():
                with suppress(ProcessLookupError):
                    os.kill(first, signal.SIGKILL)
                await within(10, self._exited)
                break
            await within(0.01, self._exited)
        if not self._exited.is_set():
            await super().end(pid)


def _read(path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError:  # the process has just ended
        return b""


def _total(names: bytes, text: bytes) -> int:
    return sum(map(int, re.findall(rb"^(?:%b):\s+(\d+)" % names, text, re.MULTILINE)))
