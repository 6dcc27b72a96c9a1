"""The `web` entry."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from patternry.core.base.errors import ConfigError
from patternry.core.types.tool import Tool, tool
from patternry.tools.kit import Approval, Count, Seconds, ToolKit
from patternry.tools.text import page_of


@dataclass(frozen=True, kw_only=True, repr=False)
class Web(ToolKit):
    engine: Literal["auto", "ddgs", "searxng", "brave", "tavily"] = "auto"
    """The default is the first whose variable is set, else ddgs."""
    search_url: str | None = None
    results: Count = 5
    allow: tuple[str, ...] = ()
    """Private places that may be fetched: HOST, HOST:PORT or a network such as 10.1.0.0/16."""
    allow_private: bool = False
    proxy: str | None = None
    approval: Approval = False
    """For fetching."""
    seconds: Seconds = 30
    max_mb: Count = 5

    entry = "web"
    main_setting = "engine"

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("search_url", "proxy"):
            if (address := getattr(self, name)) and "://" not in address:
                raise ConfigError(f"web: {name} is a whole address, beginning with http:// or https://.")
        for place in self.allow:
            if "://" in place or "*" in place:
                raise ConfigError(f"web: allow takes HOST, HOST:PORT or a network, not {place!r}.")

    def _make_tools(self) -> Iterator[Tool]:
        yield tool(self.search, read_only=True, timeout=None)
        yield tool(self.fetch, read_only=True, timeout=None, approval=self.approval)

    async def search(self, query: str) -> str:
        """Search the web."""
        from patternry.tools.searching import search_text

        return await search_text(self, query)

    async def fetch(self, url: str, page: int = 1) -> str:
        """Read the text at a web address."""
        from patternry.tools.fetching import fetch_text

        return page_of(await fetch_text(self, url), page)


web = Web()
