"""An MCP server's tools for the length of a run, which may take several sessions."""

from __future__ import annotations

import asyncio
import base64
import json
import os
import tempfile
from contextlib import suppress
from dataclasses import replace
from typing import Any, TextIO, cast

from mcp import types

from patternry.core.base.errors import ConfigError, ToolError
from patternry.core.base.json_data import as_text
from patternry.core.steps.value_call import Captioned
from patternry.core.types.messages import Image
from patternry.core.types.tool import Tool
from patternry.tools.mcp_config import Server
from patternry.tools.mcp_session import NotDelivered, Session


class Connection:
    def __init__(self, server: Server, seconds: float) -> None:
        self.name = server.name
        self._server, self._seconds = server, seconds
        self._log = cast("TextIO", tempfile.TemporaryFile("a+", errors="replace"))  # noqa: SIM115 (closed in `close`)
        self._sessions = [Session(server, self._log)]

    async def tools(self) -> list[Tool]:
        try:
            return [self._tool(listed) for listed in await self._sessions[-1].tools(self._seconds)]
        except ConnectionError as cause:
            self._log.seek(max(0, os.fstat(self._log.fileno()).st_size - 1000))
            said = f"\n{self._log.read().strip()}".rstrip()
            raise ConfigError(f"Cannot connect to the MCP server {self.name!r}: {cause}.{said}") from None

    async def close(self) -> None:
        await asyncio.gather(*(session.close() for session in self._sessions))
        self._log.close()

    async def _call(self, name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        """A call is sent again only if it is certain that it did not run."""
        try:
            with suppress(NotDelivered):
                return await (await self._session()).call(name, arguments)
            return await (await self._session()).call(name, arguments)
        except (NotDelivered, ConnectionError) as cause:
            raise ToolError(f"The MCP server {self.name!r} has gone, so the call did not run: {cause}.") from None

    async def _session(self) -> Session:
        """A program that has ended is not started again: what it held in memory would be silently gone."""
        if self._sessions[-1].is_over and self._server.url:
            self._sessions.append(Session(self._server, self._log))
        session = self._sessions[-1]
        await session.tools(self._seconds)
        return session

    def _tool(self, listed: types.Tool) -> Tool:
        schema = listed.output_schema or {}
        is_wrapped = [*schema.get("properties", ())] == ["result"]  # as the SDK sends all but an object

        async def call(**arguments: Any) -> Any:
            result = await self._call(listed.name, arguments)
            text, images = _text_of(result), [*filter(None, map(_image_of, result.content))]
            if result.is_error:
                unseen = "\n[It also sent an image, not shown]" if images else ""
                raise ToolError((text or f"{listed.name} failed.") + unseen)
            if images:
                return [*filter(None, [text]), *images]
            text, data = text or "(It returned nothing.)", result.structured_content
            return text if data is None else Captioned.of(data.get("result", data) if is_wrapped else data, text)

        inner = schema["properties"]["result"] if is_wrapped else schema
        vars(call)["result_schema"] = {"$defs": schema.get("$defs"), **inner} if isinstance(inner, dict) else {}
        made = Tool(
            name=listed.name,
            function=call,
            description=listed.description or listed.title or "",
            parameters={"type": "object", "properties": {}, **listed.input_schema},
            read_only=bool(listed.annotations and listed.annotations.read_only_hint),
        )
        try:
            _ = made.validate
        except ConfigError:  # one odd schema should not end the run, and the server checks arguments too
            return replace(made, validator=lambda arguments: arguments)
        return made


def _text_of(result: types.CallToolResult) -> str:
    texts, data = [_as_text(block) for block in result.content if not _image_of(block)], result.structured_content
    if data is not None and not _repeats(texts, data):
        texts.append(as_text(data))
    return "\n".join(filter(None, texts))


def _repeats(texts: list[str], data: Any) -> bool:
    """Servers should give their data as text too. The SDK wraps a lone value as `result`, and splits up a list."""
    value = data["result"] if isinstance(data, dict) and data.keys() == {"result"} else data
    if isinstance(value, list) and texts and len(value) == len(texts) and all(map(_says, texts, value)):
        return True
    return any(_says(text, data) or _says(text, value) for text in texts)


def _says(text: str, value: Any) -> bool:
    try:
        return bool(text == value or json.loads(text) == value)
    except (ValueError, RecursionError):
        return False


def _image_of(block: types.ContentBlock) -> Image | None:
    """None for any other content, and for an image in a format that models do not take."""
    holder = block.resource if isinstance(block, types.EmbeddedResource) else block
    try:
        return Image.of(base64.b64decode(getattr(holder, "data", None) or getattr(holder, "blob", "")))
    except (ValueError, ConfigError):
        return None


def _as_text(block: types.ContentBlock) -> str:
    if isinstance(block, types.TextContent):
        return block.text
    if isinstance(block, types.ResourceLink):
        return f"[Link: {block.name} {block.uri}]"
    if isinstance(block, types.EmbeddedResource):
        return getattr(block.resource, "text", None) or f"[Binary content, not shown: {block.resource.uri}]"
    return f"[Content of type {block.mime_type}, not shown]"
