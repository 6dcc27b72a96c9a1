"""A tool call whose result goes to code. Code cannot read round a cut or a caption, so it gets the value whole."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from patternry.core.base.errors import ToolError
from patternry.core.base.json_data import as_text
from patternry.core.base.text import shorten
from patternry.core.steps.long_results import MOST_KEPT
from patternry.core.steps.tool_call import ToolStep
from patternry.core.types.tool import Tool, ToolResult


class Captioned(str):
    """A tool's result as text for a model, with the same as `data` for code."""

    data: Any

    @classmethod
    def of(cls, data: Any, text: str) -> Captioned:
        captioned = cls(text)
        captioned.data = data
        return captioned


class ValueCall(ToolStep):
    async def _invoke(self, tool: Tool, arguments: dict[str, Any]) -> Any:
        value = await super()._invoke(tool, arguments)
        return value.data if isinstance(value, Captioned) else value

    async def _outcome(self, *args: Any, **kwargs: Any) -> Any:
        value = await super()._outcome(*args, **kwargs)
        if len(as_text(value)) > MOST_KEPT:
            raise ToolError(f"{self.call.name} ran, but its result is over {MOST_KEPT:,} characters. Ask for less.")
        return value

    async def _find(self, finder: Tool, arguments: dict[str, Any]) -> Any:
        await super()._find(finder, arguments)
        return self.outcome["found"]

    async def _after_hooks(self, result: ToolResult) -> ToolResult:
        """Hooks work on text. Data stays data if they leave it JSON."""
        hooked = await super()._after_hooks(result)
        if hooked is not result and not hooked.is_error and not isinstance(result.value, str):
            with suppress(msgspec.DecodeError):
                return replace(hooked, value=msgspec.json.decode(hooked.text))
        return hooked

    def _cut(self, result: ToolResult, most: int) -> ToolResult:
        return replace(result, message=replace(result.message, text=shorten(result.text, most)))
