"""What a run of code printed, and how it ended."""

from __future__ import annotations

from typing import Literal

import msgspec

from patternry.tools.sandbox.confinement import Confinement

Limit = Literal["time", "memory", "processes", "output"]

_KILLED = 137
FLOOD = 2_000_000


class Execution(msgspec.Struct, frozen=True, kw_only=True):
    """`output` has both streams in the order written. If `limit` ended the run, its last line says so."""

    exit_code: int
    output: str
    limit: Limit | None = None

    @property
    def ok(self) -> bool:
        return self.exit_code == 0

    @property
    def text(self) -> str:
        """As a model is told it."""
        if self.ok:
            return self.output.rstrip() or "(It ran and printed nothing.)"
        return f"Exit code {self.exit_code}\n{self.output}".rstrip()


class Capture:
    """Keeps the start and the end of the output, however much there is."""

    def __init__(self, sandbox: Confinement) -> None:
        self._sandbox = sandbox
        self._half = (sandbox.max_output + 1) // 2
        self._head, self._tail, self._size = b"", b"", 0

    def add(self, data: bytes) -> None:
        self._size += len(data)
        room = self._half - len(self._head)
        self._head += data[:room]
        self._tail = (self._tail + data[room:])[-self._half :]

    @property
    def flooded(self) -> bool:
        return self._size > max(FLOOD, self._sandbox.max_output)

    def finish(self, exit_code: int, limit: Limit | None) -> Execution:
        lost = self._size - len(self._head) - len(self._tail)
        gap = f"\n[{lost} bytes of output cut here]\n".encode() if lost else b""
        output = (self._head + gap + self._tail).decode(errors="replace")
        if exit_code and not limit and "MemoryError" in output.rstrip().rpartition("\n")[2]:
            limit = "memory"
        if limit is None:
            return Execution(exit_code=exit_code, output=output)
        reason = {
            "time": f"ran for more than {self._sandbox.seconds:g} seconds",
            "memory": f"needed more than {self._sandbox.memory_mb} MB of memory",
            "processes": f"started more than {self._sandbox.processes} processes and threads",
            "output": "printed too much",
        }[limit]
        output = f"{output.rstrip()}\n[Stopped: the code {reason}.]".lstrip()
        return Execution(exit_code=exit_code if exit_code > 0 else _KILLED, output=output, limit=limit)
