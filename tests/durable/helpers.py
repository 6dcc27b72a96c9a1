import asyncio
import subprocess
import sys
from contextlib import contextmanager

from patternry import ReAct
from patternry.core.journal.trace import Trace
from patternry.core.runtime.registry import resolve_store
from patternry.testing import ScriptedModel, call
from tests.support import ROOT


def counter(target, log=None, *, padding=0, **settings):
    """An agent that calls its tool `target` times, and notes each call in `log`."""

    async def count(number: int) -> str:
        if log is not None:
            log.append(number)
        return f"{number}{'.' * padding}"

    def respond(request):
        done = sum(message.role == "tool" for message in request.messages)
        return call("count", number=done + 1) if request.tools and done < target else f"done {done}"

    return ReAct([count], **{"model": ScriptedModel(respond), "max_steps": target + 1, **settings})


def trace_of(store, run_id):
    return Trace(asyncio.run(resolve_store(store).read(run_id)), run_id)


@contextmanager
def python(code, *arguments, wrapper=()):
    """Another process, which can import these helpers. It ends with the block at the latest."""
    command = [*wrapper, sys.executable, "-u", "-c", code, *map(str, arguments)]
    with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()
