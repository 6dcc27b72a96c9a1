"""Agents as the tools of an MCP server."""

from __future__ import annotations

import hmac
import re
import signal
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from importlib.metadata import version
from types import FrameType
from typing import TYPE_CHECKING, Any, Literal, Unpack

from patternry.core.agents.agent import Agent
from patternry.core.agents.options import RunOptions
from patternry.core.base.errors import ConfigError, PatternryError, unknown_name
from patternry.core.base.threads import block_on
from patternry.core.types.result import Result
from patternry.tools.kit import require

if TYPE_CHECKING:
    from mcp.server import ServerRequestContext
    from mcp.server.lowlevel import Server
    from mcp.types import CallToolRequestParams, CallToolResult, ListToolsResult

Agents = Agent | Iterable[Agent] | Mapping[str, Agent]
_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_REPORTED = ("text", "output", "status", "reason", "run_id", "usage", "pending")
_INPUT = {
    "type": "object",
    "properties": {"task": {"type": "string", "description": "What to do, with everything needed to do it."}},
    "required": ["task"],
}


def serve(
    agents: Agents,
    *,
    transport: Literal["stdio", "http"] = "stdio",
    host: str = "127.0.0.1",
    port: int = 8000,
    token: str | None = None,
    **options: Unpack[RunOptions],
) -> None:
    """Serve until the client leaves (stdio) or the process is interrupted (http, at /mcp).

    `options` apply to every run, except that `metadata` maps a tool's name to the metadata of its runs.
    """
    if transport not in ("stdio", "http"):
        raise ConfigError(unknown_name("transport", transport, ("stdio", "http")))
    if transport == "http" and host not in _LOOPBACK and not token:
        raise ConfigError(f"Anyone who can reach {host} could run these agents. Give a token.")
    server = make_server(agents, **options)
    if transport == "stdio":
        block_on(_serve_stdio(server))
        return
    app = server.streamable_http_app(host=host)  # on loopback, it refuses other sites' Host and Origin headers
    _serve_http(_guarded(app, token) if token else app, host, port)


def _serve_http(app: Any, host: str, port: int) -> None:
    require("uvicorn", "Serving MCP", "mcp")
    import uvicorn

    class Http(uvicorn.Server):
        def handle_exit(self, sig: int, frame: FrameType | None) -> None:
            signal.signal(signal.SIGINT, signal.SIG_DFL)  # uvicorn's own way out at a second Ctrl-C prints tracebacks
            super().handle_exit(sig, frame)

    with suppress(KeyboardInterrupt):
        Http(uvicorn.Config(app, host=host, port=port, log_level="warning", timeout_graceful_shutdown=5)).run()


async def _serve_stdio(server: Server[Any]) -> None:
    from mcp.server.stdio import stdio_server

    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


def make_server(agents: Agents, **options: Unpack[RunOptions]) -> Server[Any]:
    require("mcp", "Serving MCP", "mcp")
    from mcp import types
    from mcp.server.lowlevel import Server

    given = _by_name(agents)
    tools = {re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)[:128]: name for name in given}
    if len(tools) < len(given):
        raise ConfigError("MCP names hold only ASCII letters, digits and _.-, and two of these agents' then clash.")
    metadata = options.pop("metadata", None) or {}

    async def list_tools(_context: object, _parameters: object) -> ListToolsResult:
        described = ((name, given[key].as_tool().description) for name, key in tools.items())
        return types.ListToolsResult(
            tools=[types.Tool(name=n, description=d, input_schema=_INPUT) for n, d in described]
        )

    async def call_tool(context: ServerRequestContext[Any], call: CallToolRequestParams) -> CallToolResult:
        task = (call.arguments or {}).get("task")
        if call.name not in tools:
            return _reply(unknown_name("tool", call.name, tools), is_error=True)
        if not isinstance(task, str) or not task.strip():
            return _reply("Give the task as text, in the argument `task`.", is_error=True)
        key = tools[call.name]
        try:
            result = await _run(given[key], task, context, {**options, "metadata": metadata.get(key)})
        except PatternryError as error:
            return _reply(str(error), error.result, is_error=True)
        return _reply(_summary(result), result, is_error=result.status in ("failed", "cancelled"))

    return Server("patternry", version=version("patternry"), on_list_tools=list_tools, on_call_tool=call_tool)


def _by_name(agents: Agents) -> dict[str, Agent]:
    if isinstance(agents, Mapping):
        pairs = list(agents.items())
    else:
        pairs = [(getattr(a, "label", ""), a) for a in (agents if isinstance(agents, Iterable) else [agents])]
    if not pairs or not all(isinstance(agent, Agent) for _, agent in pairs):
        raise ConfigError("Give an agent, a list of agents, or a dict of them by name.")
    if len(dict(pairs)) < len(pairs):
        raise ConfigError("Two agents have the same name. Give each its own `name`.")
    return dict(pairs)


async def _run(agent: Agent, task: str, context: ServerRequestContext[Any], options: RunOptions) -> Result:
    """Progress keeps clients from giving up on a long run."""
    steps = 0
    async with agent.stream(task, **options) as events:
        async for event in events:
            if event.kind in ("model_start", "tool_start"):
                steps += 1
                await context.session.report_progress(steps, message=event.data.get("tool") or event.agent)
            if event.result:
                return event.result
    raise AssertionError("A stream ends with its result.")


def _summary(result: Result) -> str:
    """The client is a model too, so it is told of a pending approval but is given no way to grant it."""
    if result.status == "done":
        return result.text
    asked = "; ".join(str(pending.question or f"approve {pending.tool}") for pending in result.pending)
    note = f"Run {result.run_id} stopped as {result.status}. {result.reason} {asked and f'Pending: {asked}.'}"
    return f"{result.text}\n[{note.strip()}]".lstrip()


def _reply(text: str, result: Result | None = None, *, is_error: bool) -> CallToolResult:
    from mcp import types

    data = {name: value for name, value in result.to_dict().items() if name in _REPORTED} if result else None
    return types.CallToolResult(content=[types.TextContent(text=text)], structured_content=data, is_error=is_error)


def _guarded(app: Callable[..., Any], token: str) -> Callable[..., Any]:
    from starlette.responses import PlainTextResponse

    refusal = PlainTextResponse("Send the token as: Authorization: Bearer TOKEN", 401, {"WWW-Authenticate": "Bearer"})

    async def guard(scope: dict[str, Any], receive: Any, send: Any) -> None:
        scheme, _, sent = dict(scope.get("headers", ())).get(b"authorization", b"").partition(b" ")
        is_known = scheme.lower() == b"bearer" and hmac.compare_digest(sent, token.encode())
        await (app if is_known or scope["type"] == "lifespan" else refusal)(scope, receive, send)

    return guard
