"""Isolation by Monty, an interpreter of a subset of Python that has no access to the system of its own."""

from __future__ import annotations

import asyncio
from pathlib import Path

from patternry.core.base.errors import MissingExtra
from patternry.tools.sandbox import bubblewrap
from patternry.tools.sandbox.confinement import Confinement
from patternry.tools.sandbox.outcome import Capture, Execution, Limit
from patternry.tools.workspace import SANDBOX_PATH

_UNSUPPORTED = ("ModuleNotFoundError", "ImportError", "NotImplementedError", "AttributeError: module")


async def run(sandbox: Confinement, source: str, workspace: Path) -> Execution:
    try:
        import pydantic_monty as monty
    except ImportError:
        otherwise = f"Or use bubblewrap. {bubblewrap.problem() or ''}"
        raise MissingExtra("Running code without bubblewrap", "tools", otherwise=otherwise) from None

    capture = Capture(sandbox)
    limit: Limit | None = None
    exit_code = 1
    timer = asyncio.timeout(None)

    def keep(_stream: str, text: str) -> None:
        capture.add(text.encode())
        if capture.flooded and not timer.expired():
            timer.reschedule(0)

    limits = monty.ResourceLimits(max_memory=sandbox.memory_mb << 20, max_suspensions=1_000_000)
    with monty.MountDir(
        host_path=workspace,
        virtual_path=SANDBOX_PATH,
        mode="read-only" if sandbox.read_only else "read-write",
        write_bytes_limit=sandbox.file_mb << 20,
    ) as mount:
        try:
            async with monty.AsyncMonty(max_processes=1) as pool, pool.checkout(limits=limits) as session, timer:
                timer.reschedule(asyncio.get_running_loop().time() + sandbox.seconds)
                # The last expression's value would be copied out of the sandbox, whatever its size.
                await session.feed_run(f"{source}\nNone", print_callback=keep, mount=mount)
            exit_code = 0
        except TimeoutError:
            limit = "output" if capture.flooded else "time"
        except (monty.MontyRuntimeError, monty.MontySyntaxError) as error:
            capture.add(error.display().encode())
            if error.display("type-msg").startswith(_UNSUPPORTED):
                advice = bubblewrap.problem() or ""
                capture.add(f"\nOnly a subset of Python runs here. The rest needs bubblewrap. {advice}".encode())
        except monty.MontyError as error:
            capture.add(f"The interpreter crashed: {error}".encode())
    return capture.finish(exit_code, limit)
