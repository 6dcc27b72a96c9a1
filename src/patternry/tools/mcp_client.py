"""The `mcp` entry: the tools of MCP servers."""

from __future__ import annotations

import asyncio
import os
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from patternry.core.base.errors import ConfigError, unknown_name
from patternry.core.base.threads import in_thread
from patternry.core.types.tool import Tool, ToolSource, tool
from patternry.tools.kit import Approval, Count, Kit, Seconds, require
from patternry.tools.mcp_config import Server, read_servers

if TYPE_CHECKING:
    from patternry.tools.mcp_connection import Connection

_USUAL_FILES = (".mcp.json", "mcp.json")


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
