"""`patternry serve`."""

from __future__ import annotations

import ipaddress
import os
import secrets
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from urllib.parse import quote

from patternry.agentfile.files import decoder
from patternry.agentfile.model_entries import read_model
from patternry.agentfile.offers import DEFAULT_TOOLS
from patternry.agentfile.source import AgentSource
from patternry.agentfile.tool_entries import read_tools
from patternry.cli.budgets import BudgetOption, parse_budget
from patternry.cli.common import DEFAULT_STORE, StoreOption, say, split_names
from patternry.core.base.errors import ConfigError
from patternry.tools.mcp_client import stay_connected

DEFAULT_PORT = 8765


@contextmanager
def _keeping_servers() -> Iterator[None]:
    """uvicorn winds up at SIGTERM and then raises it again, which would leave no time to end them."""

    def terminate(number: int, _: object) -> None:
        staying.close()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    with ExitStack() as staying:
        staying.enter_context(stay_connected())
        staying.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, terminate))
        yield


@_keeping_servers()
def serve(
    *,
    host: str = "127.0.0.1",
    port: int | None = None,
    model: list[str] | None = None,
    tools: str | None = None,
    agent: list[str] | None = None,
    store: StoreOption = DEFAULT_STORE,
    allow_host: list[str] | None = None,
    max_runs: int = 16,
    budget: BudgetOption = None,
    mcp: bool = False,
    pattern: str | None = None,
    temporal: str | None = None,
) -> int:
    """Start the web UI and HTTP API, or an MCP server. PATTERNRY_TOKEN sets the token; else one is made.

    Args:
        host: The address to listen on.
        port: Default: 8765. With 0, any free one.
        model: A model that agents may use. May be repeated; the first is the default. Default: PATTERNRY_MODEL, else
            local.
        tools: The tools that agents may use, with commas. Default: calculator,clock,files,think.
        agent: An agent file or file.py:name to offer as it is. May be repeated.
        allow_host: A name by which the server is reached, besides the loopback ones. May be repeated.
        max_runs: How many runs to work on at once.
        mcp: Serve agents as MCP tools instead: on standard input and output or, with --port, over HTTP.
        pattern: A pattern to offer as it is, with --tools.
        temporal: HOST:PORT. New runs then go to the workers. It needs a postgresql:// store.
    """
    models = [name for entry in model or () for name in split_names(entry)]
    names = split_names(tools or "")
    if mcp:
        if budget is not None:
            raise ConfigError("--budget is for the web UI and HTTP API. With --mcp, give each agent limits of its own.")
        if temporal:
            raise ConfigError("--temporal is for the web UI and HTTP API. With --mcp, runs stay in this process.")
        if len(models) > 1:
            raise ConfigError("With --mcp, give one --model.")
        sources = [AgentSource(file=file, model=next(iter(models), None), tools=names) for file in agent or ()]
        if pattern or not sources:
            sources.append(AgentSource(pattern=pattern or "react", model=next(iter(models), None), tools=names))
        return _serve_mcp(_by_name(sources), host, port, store)

    from patternry.web import create_app
    from patternry.web.server import Server, listen

    sources = [AgentSource(file=file, default_model=None) for file in agent or ()]
    sources += [AgentSource(pattern=pattern, tools=names, default_model=None)] if pattern else []
    offer: dict[str, Any] = offered(models, tools) | {"budget": parse_budget(budget), "temporal": temporal}
    token, is_ours = _token()
    with listen(host, DEFAULT_PORT if port is None else port) as listener:
        address, bound_port = listener.getsockname()[:2]
        is_everywhere = ipaddress.ip_address(address).is_unspecified
        name = "localhost" if is_everywhere else f"[{host}]" if ":" in host else host
        hosts = [name, *(each for entry in allow_host or () for each in split_names(entry))]
        app = create_app(token=token, store=store, agents=_by_name(sources), hosts=hosts, max_runs=max_runs, **offer)
        print(f"Patternry is at http://{name}:{bound_port}/{f'#token={quote(token)}' if is_ours else ''}", flush=True)
        if not is_ours:
            say("The page will ask for the token in PATTERNRY_TOKEN.", "dim")
        if not ipaddress.ip_address(address).is_loopback:
            say("Other machines can connect, without encryption. See --allow-host, and put TLS in front.", "yellow")
        Server(app).run([listener])
    return 0


def offered(models: list[str], tools: str | None) -> dict[str, Any]:
    """What --model and --tools let agents use."""
    names = list(DEFAULT_TOOLS) if tools is None else split_names(tools)
    return {
        "models": {name: read_model(decoder(), name) for entry in models for name in split_names(entry)},
        "tools": dict(zip(names, read_tools(decoder(), names), strict=True)),
    }


def _token() -> tuple[str, bool]:
    """The token, and whether we made it. One that the user set stays out of the logs."""
    given = os.environ.get("PATTERNRY_TOKEN")
    return given or secrets.token_urlsafe(24), not given


def _by_name(sources: list[AgentSource]) -> dict[str, AgentSource]:
    named: dict[str, AgentSource] = {}
    for source in sources:
        file = os.path.basename(source.file or "")
        name = source.build().name or file.rpartition(":")[2].removesuffix(".toml") or str(source.pattern)
        if named.setdefault(name, source) is not source:
            raise ConfigError(f"Two agents are named {name!r}. Give each its own name.")
    return named


def _serve_mcp(sources: dict[str, AgentSource], host: str, port: int | None, store: str) -> int:
    from patternry.tools.mcp_server import serve

    over_http: dict[str, Any] = {}
    if port is not None:
        token, is_ours = _token()
        over_http = {"transport": "http", "host": host, "port": port, "token": token}
        if is_ours:
            say(f"Clients send this bearer token: {token}")
    agents = {name: source.build() for name, source in sources.items()}
    serve(agents, store=store, metadata={name: source.metadata() for name, source in sources.items()}, **over_http)
    return 0
