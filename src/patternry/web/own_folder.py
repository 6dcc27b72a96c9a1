"""Goes on with a command-line run in the folder where it was started, which its tools take for granted.

A process has one current folder, so such a run gets a process of its own: this module, run as a program. It reads a
job, and writes events and then an ending, each as a line of JSON.
"""

from __future__ import annotations

import asyncio
import os
import sys
import threading
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, BinaryIO

import msgspec

from patternry.agentfile.policy import allowed
from patternry.agentfile.source import AgentSource
from patternry.cluster.decisions import unpacked
from patternry.core.agents.life_cycle import Host, launch
from patternry.core.agents.options import RunOptions
from patternry.core.base.errors import ConfigError, PatternryError, RunBusy, StoreError
from patternry.core.base.json_data import plain
from patternry.core.journal.store import Store
from patternry.core.journal.trace import build_trace
from patternry.core.types.budget import budget_from
from patternry.core.types.events import Event
from patternry.core.types.limits import Limits
from patternry.core.types.messages import Task
from patternry.core.types.result import Pending, Result
from patternry.core.types.signals import Suspended
from patternry.stores.postgres import PostgresStore
from patternry.stores.sqlite import SQLiteStore

_ERRORS = {kind.__name__: kind for kind in (RunBusy, StoreError, ConfigError, PatternryError, Suspended)}
_LONGEST_LINE = 2**30
_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class OwnFolder:
    """It stands in for the run's agent, whose module may open files as it is imported."""

    folder: str
    metadata: dict[str, Any]

    @classmethod
    def of(cls, metadata: dict[str, Any]) -> OwnFolder | None:
        """None for a run that the server started, or whose folder is the server's or is not on this machine."""
        if "agent_source" not in metadata or metadata.get("web", {}).keys() & {"agent", "restricted"}:
            return None
        folder = AgentSource.from_metadata(metadata).folder
        return cls(folder, metadata) if os.path.isdir(folder) and not os.path.samefile(folder, ".") else None

    def with_model(self, name: str | None, offered: Collection[str]) -> OwnFolder:
        if name is None:
            return self
        if allowed("model", name, offered) != name:
            raise ConfigError(f"This run works in {self.folder}, where only the server knows the model {name!r}.")
        source = replace(AgentSource.from_metadata(self.metadata), model=name)
        return replace(self, metadata=self.metadata | source.metadata())

    async def launch(
        self,
        store: Store,
        task: Task | None,
        run_id: str,
        decisions: Mapping[str, Any],
        options: RunOptions,
        host: Host,
    ) -> Result:
        """`decisions` are packed. A `task` is that of a session's next turn, which messages to the run have started."""
        job: dict[str, Any] = {
            "store": self._address(store),
            "run_id": run_id,
            "decisions": decisions,
            "batch": host.batch,
        }
        given = {name: value for name, value in options.items() if name not in ("store", "approve", "deps")}
        job |= {"task": task and task.text, "options": given, "raises": host.raises}
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", __name__),
            cwd=self.folder,
            stdin=pipe,
            stdout=pipe,
            limit=_LONGEST_LINE,
            start_new_session=True,  # Ctrl-C is for the server, which hands the run over
        )
        assert process.stdin
        process.stdin.write(_line(job))
        relay = asyncio.create_task(self._relay(process, host))
        try:
            while not relay.done():
                await asyncio.wait([relay], timeout=_POLL_SECONDS)
                if host.handover and host.handover.is_set():
                    process.stdin.write(b"hand over\n")
                    await asyncio.wait([relay])
        finally:
            if not relay.done():
                process.stdin.write(b"cancel\n")
                await asyncio.wait([relay])
            process.stdin.close()
        if error := relay.result():
            raise error
        return build_trace(await store.read(run_id), run_id).result

    async def _relay(self, process: asyncio.subprocess.Process, host: Host) -> BaseException | None:
        assert process.stdout and host.listener
        ending: BaseException | None = PatternryError(f"The run's process in {self.folder} died.")
        while (line := await process.stdout.readline()).endswith(b"\n"):
            data = msgspec.json.decode(line)
            if "kind" not in data:
                ending = _ERRORS[data["error"]](data["message"]) if data else None
                break
            if data["kind"] == "waiting":
                data["data"]["pending"] = msgspec.convert(data["data"]["pending"], Pending)
            host.listener(Event(**data))
        await process.wait()
        return ending

    def _address(self, store: Store) -> str:
        if isinstance(store, SQLiteStore | PostgresStore):
            return str(store.path) if isinstance(store, SQLiteStore) else store._url
        raise ConfigError(f"This run was started in {self.folder}. Go on with it there, with `patternry resume`.")


def _line(data: object) -> bytes:
    return msgspec.json.encode(plain(data)) + b"\n"


async def _work(orders: BinaryIO, tell: Callable[[object], None]) -> None:
    job, handover = msgspec.json.decode(orders.readline()), threading.Event()
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task

    def obey() -> None:
        while (order := orders.readline()) != b"cancel\n":
            handover.set()  # also if the server has died, so that the next one takes the run up
            if not order:
                return
        with suppress(RuntimeError):  # the run has just ended
            loop.call_soon_threadsafe(task.cancel)

    threading.Thread(target=obey, daemon=True).start()
    options = job["options"] | {"store": job["store"]}
    options["limits"] = options.get("limits") and Limits(**options["limits"])
    options["budget"] = options.get("budget") and budget_from(options["budget"])
    batch = job["batch"] and budget_from(job["batch"])
    host = Host(listener=tell, handover=handover, batch=batch, follows_up=False, raises=job["raises"])
    agent = AgentSource.from_metadata(options["metadata"]).build()
    await launch(agent, job["task"], job["run_id"], unpacked(job["decisions"]), options, host)


def _main() -> None:
    orders, reports = os.fdopen(os.dup(0), "rb", buffering=0), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # the pipes are not for tools
    os.dup2(2, 1)

    def tell(data: object) -> None:
        with suppress(OSError):
            reports.write(_line(data))
            reports.flush()

    try:
        asyncio.run(_work(orders, tell))
    except (Exception, Suspended) as error:
        kind = next((name for name, kind in _ERRORS.items() if isinstance(error, kind)), PatternryError.__name__)
        tell({"error": kind, "message": str(error)})
    except asyncio.CancelledError:
        pass
    else:
        tell({})


if __name__ == "__main__":
    _main()
