"""The `web` entry."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from patternry.core.types.tool import Tool, tool
from patternry.tools.kit import ToolKit
from patternry.tools.text import page_of
from patternry.tools.web_settings import WebSettings


@dataclass(frozen=True, kw_only=True, repr=False)
class Web(WebSettings, ToolKit):
    def _make_tools(self) -> Iterator[Tool]:
        online = tool(read_only=True, timeout=None, untrusted=self.untrusted, outbound=True)
        yield online(self.search)
        yield tool(online(self.fetch), approval=self.approval)

    async def search(self, query: str) -> str:
        """Search the web."""
        from patternry.tools.searching import search_text

        return await search_text(self, query)

    async def fetch(self, url: str, page: int = 1) -> str:
        """Read the text at a web address."""
        from patternry.tools.fetching import fetch_text

        return page_of(await fetch_text(self, url), page)


web = Web()
