"""The `mcp` entry: the tools of MCP servers."""

from __future__ import annotations

import asyncio
import os
import threading
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import ContextDecorator, asynccontextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, Literal

from patternry.core.base.errors import ConfigError, unknown_name
from patternry.core.base.threads import in_thread
from patternry.core.types.tool import Tool, ToolSource, tool
from patternry.tools.kit import Approval, Count, Kit, Seconds, require
from patternry.tools.mcp_config import Server, read_servers

if TYPE_CHECKING:
    from patternry.tools.mcp_connection import Connection
    from patternry.tools.mcp_keeper import Keeper

_USUAL_FILES = (".mcp.json", "mcp.json")


class _Staying(ContextDecorator):
    """Blocks may overlap, in any threads. They share their servers, and the last to end disconnects them."""

    _lock: ClassVar = threading.RLock()  # a signal's handler may end a block

    def __init__(self) -> None:
        self._blocks = 0
        self._keeper: Keeper | None = None

    def keeper(self) -> Keeper | None:
        from patternry.tools.mcp_keeper import Keeper

        with self._lock:
            if self._blocks and self._keeper is None:
                self._keeper = Keeper()
            return self._keeper

    def __enter__(self) -> None:
        with self._lock:
            self._blocks += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._blocks -= 1
            if self._blocks or self._keeper is None:
                return
            keeper, self._keeper = self._keeper, None
        keeper.close()

    async def __aenter__(self) -> None:
        self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        await asyncio.shield(in_thread(self.__exit__))


_STAYING = _Staying()


def stay_connected() -> _Staying:
    """Within this `with` or `async with` block, the process's runs share their MCP servers, which end with it."""
    return _STAYING


@dataclass(frozen=True, kw_only=True, repr=False)
class MCP(Kit, ToolSource):
    """Give a `file`, a `command` or a `url`. With none, it reads the current folder's .mcp.json or mcp.json."""

    file: str | None = None
    servers: tuple[str, ...] = ()
    """Which of the file's servers to use. The default is all."""
    command: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    cwd: str | None = None
    url: str | None = None
    headers: dict[str, str] = field(default_factory=dict)
    transport: Literal["auto", "sse"] = "auto"
    only: tuple[str, ...] = ()
    """Which tools to offer. The default is all."""
    read_only: bool = False
    """Offer only the tools that their server marks as read-only."""
    prefix: str = ""
    approval: Approval = False
    trusted: tuple[str, ...] = ()
    """Tools that need no approval."""
    untrusted: bool = True
    outbound: bool = False
    """Under `Quarantine`, a tool that its server marks as read-only needs approval too."""
    seconds: Seconds = 120
    """For starting a server, and for each call."""
    max_output: Count = 20_000
    per_run: bool = False
    """Each run has a connection of its own, even within `stay_connected`, so that runs share no state."""

    entry = "mcp"
    main_setting = "file"
    path_settings = ("file", "cwd")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.file and self.file.startswith(("http://", "https://")) and not self.url:
            object.__setattr__(self, "url", self.file)
            object.__setattr__(self, "file", None)
        if sum(map(bool, (self.file, self.command, self.url))) > 1:
            raise ConfigError("mcp: give only one of file, command and url.")
        if (self.args or self.env or self.cwd) and not self.command:
            raise ConfigError("mcp: args, env and cwd go with a command.")
        if self.headers and not self.url:
            raise ConfigError("mcp: headers go with a url.")

    def _listed(self) -> list[Server]:
        if self.command or self.url:
            # An address may hold a key, so only its host is used as a name.
            name = self.command or str(self.url).split("://")[-1].split("/")[0].split("?")[0].rpartition("@")[2]
            shared = {key: getattr(self, key) for key in ("command", "args", "env", "cwd", "url", "headers")}
            return [Server(name=name, type=self.transport, **shared)]
        file = self.file or next(filter(os.path.exists, _USUAL_FILES), None)
        if file is None:
            raise ConfigError("mcp: there is no .mcp.json here. Give a file, a command or a url, as in mcp:FILE.")
        listed = read_servers(file)
        for name in set(self.servers) - listed.keys():
            raise ConfigError(f"{file}: {unknown_name('server', name, listed)}")
        return [listed[name] for name in self.servers or listed]

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[Sequence[Tool]]:
        servers = [server.expanded() for server in self._listed()]
        await in_thread(lambda: require("mcp", "Using MCP servers", "mcp"))  # it takes over a second
        from patternry.tools.mcp_connection import Connection

        if not self.per_run and (keeper := _STAYING.keeper()):
            yield self._offered(await keeper.tools(servers, self.seconds))
            return
        connections = [Connection(server, self.seconds) for server in servers]
        try:
            yield self._offered([(each, made) for each in connections for made in await each.tools()])
        finally:
            await asyncio.gather(*(connection.close() for connection in connections))

    def _offered(self, found: Sequence[tuple[Connection, Tool]]) -> list[Tool]:
        uses = Counter(made.name for _, made in found)
        names = [made.name if uses[made.name] == 1 else f"{each.name}_{made.name}" for each, made in found]
        for name in {*self.only, *self.trusted} - set(names):
            raise ConfigError(f"mcp: {unknown_name('tool', name, names)}")
        return [
            tool(
                made,
                name=self.prefix + name,
                approval=name not in self.trusted and self.approval,
                untrusted=self.untrusted,
                outbound=self.outbound,
                timeout=self.seconds,
                max_output=self.max_output,
            )
            for name, (_, made) in zip(names, found, strict=True)
            if (name in self.only or not self.only) and (made.read_only or not self.read_only)
        ]


mcp = MCP()
