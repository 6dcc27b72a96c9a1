"""The settings of the `web` entry."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from patternry.core.base.errors import ConfigError
from patternry.tools.kit import Approval, Count, Kit, Seconds


@dataclass(frozen=True, kw_only=True, repr=False)
class WebSettings(Kit):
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
    untrusted: bool = True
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
