"""Isolation by Monty, an interpreter of a subset of Python that has no access to the system of its own."""

from __future__ import annotations

import asyncio
import os
import posixpath
from functools import partial
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from patternry.core.base.errors import MissingExtra
from patternry.core.base.threads import in_thread
from patternry.tools.sandbox import bubblewrap
from patternry.tools.sandbox.confinement import Confinement
from patternry.tools.sandbox.monty_worker import started
from patternry.tools.sandbox.outcome import Capture, Execution, Limit
from patternry.tools.store_files import leads_through_store, stores_under
from patternry.tools.workspace import SANDBOX_PATH

if TYPE_CHECKING:
    from pydantic_monty import FunctionSnapshot

_UNSUPPORTED = ("ModuleNotFoundError", "ImportError", "NotImplementedError", "AttributeError: module")
_LOOKS = ("Path.exists", "Path.is_file", "Path.is_dir", "Path.is_symlink", "Path.stat")  # or a loop over a folder fails


async def run(sandbox: Confinement, source: str, workspace: Path) -> Execution:
    try:
        import pydantic_monty as monty
    except ImportError:
        otherwise = f"Or use bubblewrap. {bubblewrap.problem() or ''}"
        raise MissingExtra("Running code without bubblewrap", "tools", otherwise=otherwise) from None

    capture = Capture(sandbox)
    limit: Limit | None = None
    exit_code = 1
    limits = monty.ResourceLimits(max_memory=sandbox.memory_mb << 20, max_suspensions=1_000_000)
    with monty.MountDir(
        host_path=workspace,
        virtual_path=SANDBOX_PATH,
        mode="read-only" if sandbox.read_only else "read-write",
        write_bytes_limit=sandbox.file_mb << 20,
    ) as mount:
        try:
            async with started(capture, limits=limits) as worker, asyncio.timeout(sandbox.seconds):
                # The last expression's value would be copied out of the sandbox, whatever its size.
                feed = partial(worker.session.feed_start, f"{source}\nNone", print_callback=worker.keep, mount=mount)
                step = await worker.do(feed)
                while not isinstance(step, monty.MontyComplete):
                    if not isinstance(step, monty.FunctionSnapshot):
                        step = await worker.do(step.resume_auto)
                    elif await _touches_store(step, workspace):
                        refusal = PermissionError("A store of runs is closed to code.")
                        step = await worker.do(step.resume, {"exception": refusal})
                    else:
                        step = await worker.do(step.resume_auto)
            exit_code = 0
        except TimeoutError:
            limit = "time"
        except (monty.MontyRuntimeError, monty.MontySyntaxError) as error:
            capture.add(error.display().encode())
            if error.display("type-msg").startswith(_UNSUPPORTED):
                advice = bubblewrap.problem() or ""
                capture.add(f"\nOnly a subset of Python runs here. The rest needs bubblewrap. {advice}".encode())
        except monty.MontyError as error:
            if capture.flooded:
                limit = "output"
            else:
                capture.add(f"The interpreter crashed: {error}".encode())
    return capture.finish(exit_code, limit)


async def _touches_store(call: FunctionSnapshot, workspace: Path) -> bool:
    """Monty's mounts cannot leave a file out, so each use of a path is looked at first."""
    if not call.is_os_function or call.function_name in _LOOKS:
        return False
    is_move = call.function_name == "Path.rename"
    for argument in call.args[: 2 if is_move else 1]:
        given = str(getattr(argument, "path", argument))  # an open file has one
        path = PurePosixPath("/", posixpath.normpath(posixpath.join(SANDBOX_PATH, given)).lstrip("/"))
        if "\0" in given or not path.is_relative_to(SANDBOX_PATH):
            continue  # the mount refuses it
        real = Path(os.path.realpath(workspace / path.relative_to(SANDBOX_PATH)))
        if not real.is_relative_to(workspace):
            continue
        if leads_through_store(workspace, real.relative_to(workspace)):
            return True
        if is_move and await in_thread(partial(any, stores_under(real))):
            return True
    return False
