"""Search engines, each giving titles, addresses and snippets."""

from __future__ import annotations

import asyncio
import html
import os
import re
from typing import Any

import msgspec

from patternry.core.base.errors import ConfigError, ToolError
from patternry.core.base.threads import in_thread
from patternry.tools.kit import require
from patternry.tools.web_client import ClientError, cause_of, read_body, session, usual_proxy
from patternry.tools.web_settings import WebSettings

_VARIABLES = {"searxng": "SEARXNG_URL", "brave": "BRAVE_API_KEY", "tavily": "TAVILY_API_KEY"}
_MAX_SNIPPET = 400
_EMPHASIS = re.compile(r"</?(?:strong|b|em)>")


async def search_text(web: WebSettings, query: str) -> str:
    if not query.strip():
        raise ToolError("Give some words to search for.")
    engine: str = web.engine
    if engine == "auto":
        configured = (name for name, variable in _VARIABLES.items() if os.environ.get(variable))
        engine = "searxng" if web.search_url else next(configured, "ddgs")
    try:
        async with asyncio.timeout(web.seconds):
            hits = await (in_thread(lambda: _ddgs(web, query)) if engine == "ddgs" else _api(web, engine, query))
    except TimeoutError:
        raise ToolError(f"The search took more than {web.seconds:g} seconds.") from None
    entries: dict[str, str] = {}
    for hit in hits:
        if url := str(hit.get("url") or hit.get("href") or "").strip():
            snippet = _field(hit, "content", "description", "body")
            entries.setdefault(url, f"{_field(hit, 'title')}\n{url}\n{snippet}".strip())
    return "\n\n".join(list(entries.values())[: web.results]) or "Nothing was found. Try other words."


def _field(hit: dict[str, Any], *names: str) -> str:
    text = next((str(hit[name]) for name in names if hit.get(name)), "")
    return " ".join(html.unescape(_EMPHASIS.sub("", text)).split())[:_MAX_SNIPPET]


def _ddgs(web: WebSettings, query: str) -> list[dict[str, Any]]:
    ddgs = require("ddgs", "Searching with no key")
    try:
        return list(ddgs.DDGS(proxy=web.proxy).text(query, max_results=web.results))
    except require("ddgs.exceptions", "Searching with no key").DDGSException as error:
        if "No results" in str(error):
            raise ToolError("Nothing was found, or the free engines refused. Try other words, or later.") from None
        raise ToolError(f"The search failed: {str(error)[:300]}") from None


async def _api(web: WebSettings, engine: str, query: str) -> list[dict[str, Any]]:
    variable = _VARIABLES[engine]
    value = (web.search_url if engine == "searxng" else None) or os.environ.get(variable, "").strip()
    if not value:
        raise ConfigError(f"web: set {variable} to search with {engine}.")
    headers = {"Accept": "application/json"}
    if engine == "searxng":
        address = f"{value.rstrip('/').removesuffix('/search')}/search"
        request: dict[str, Any] = {"method": "GET", "params": {"q": query, "format": "json"}}
    elif engine == "brave":
        address = web.search_url or "https://api.search.brave.com/res/v1/web/search"
        request = {"method": "GET", "params": {"q": query, "count": web.results}}
        headers["X-Subscription-Token"] = value
    else:
        address = web.search_url or "https://api.tavily.com/search"
        request = {"method": "POST", "json": {"query": query, "max_results": web.results}}
        headers["Authorization"] = f"Bearer {value}"
    try:
        async with (
            session(web.proxy or usual_proxy(address)) as client,
            client.request(url=address, headers=headers, allow_redirects=False, **request) as response,
        ):
            status, (body, _) = response.status, await read_body(response, web.max_mb * 1_000_000)
    except ConfigError:
        raise
    except (ClientError, ValueError) as error:
        cause = f"check {variable}" if isinstance(error, ValueError) else cause_of(error)
        raise ToolError(f"Cannot reach {engine}: {cause}") from None
    if status in (401, 403):
        advice = "Add json to search.formats in its settings.yml" if engine == "searxng" else f"Check {variable}"
        raise ConfigError(f"web: {engine} refused the search with status {status}. {advice}.")
    if status != 200:
        raise ToolError(f"The search failed: {engine} answered with status {status}.")
    try:
        data = msgspec.json.decode(body)
        hits = (data.get("web") or {}).get("results", []) if engine == "brave" else data["results"]
        return msgspec.convert(hits, list[dict[str, Any]])
    except (msgspec.DecodeError, AttributeError, KeyError, TypeError):
        raise ToolError(f"The search failed: the answer is not what {engine} sends.") from None
