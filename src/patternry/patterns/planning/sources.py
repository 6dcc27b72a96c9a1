"""What STORM retrieves: which tools can search, and their results as separate sources."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from patternry.core.agents.context import Context
from patternry.core.base.errors import ConfigError
from patternry.core.base.json_data import as_text
from patternry.core.base.text import shorten
from patternry.core.runtime.toolsets import flatten
from patternry.core.types.messages import ToolCall
from patternry.core.types.tool import FIND_TOOLS, Tool, ToolFinder, ToolLike
from patternry.patterns.common.finding import can_search, find_tools

_MOST_RESULTS = 10
_FEW_TOOLS = 5
_LONGEST_TEXT = 2000
_NOTHING = re.compile(
    r"(?:nothing(?: was)?|no (?:\w+ )?(?:results?|match(?:es)?))(?: (?:were|was))?(?: found| for |\.|$)"
)
_ADDRESS = re.compile(r"^https?://\S++$", re.MULTILINE)


@dataclass(frozen=True)
class Source:
    title: str
    url: str
    text: str

    @property
    def key(self) -> str:
        return self.url or self.text


async def search_tools(ctx: Context, own: ToolLike) -> dict[str, Tool]:
    """The tools that take one query. One that was only lent must also say that it is read-only."""
    lent, tools = await ctx.tools(), await ctx.tools(own)
    named = {tool.name for tool in flatten(own) if isinstance(tool, Tool)}
    given = [name for name in tools if name in named or name not in lent]
    usable = {
        name: tool
        for name, tool in tools.items()
        if _query_parameter(tool) and (tool.read_only or (name in given and tool.read_only is None))
        if not isinstance(tool, ToolFinder)
    }
    if can_search(tools) and sum(tool.hidden for tool in usable.values()) > _FEW_TOOLS:  # each is asked every query
        await find_tools(ctx, {**usable, FIND_TOOLS: tools[FIND_TOOLS]}, f"search {ctx.task.text}")
        shown = ctx.shown(usable)
        if not (usable := {name: tool for name, tool in usable.items() if name in shown}):
            ctx.warn("None of the searchable tools fits this topic, so the article has no sources.")
        return usable
    if given and not usable:
        raise ConfigError(
            f"STORM cannot search with {', '.join(given)}. It needs a tool that only reads and takes one text argument."
        )
    return usable


def _query_parameter(tool: Tool) -> str | None:
    forms = tool.parameters.get("properties", {})
    needed = tool.parameters.get("required") or [name for name in ("query", *forms) if name in forms][:1]
    if len(needed) != 1 or needed[0] in ("url", "path"):
        return None
    form = forms.get(needed[0])
    return str(needed[0]) if not isinstance(form, dict) or form.get("type", "string") == "string" else None


async def retrieve(ctx: Context, tools: Mapping[str, Tool], query: str) -> list[Source]:
    """Ask every tool. One that fails contributes nothing: an error is no source."""
    calls = [ToolCall(name=name, arguments={str(_query_parameter(tool)): query}) for name, tool in tools.items()]
    found: list[Source] = []
    for call, result in zip(calls, await ctx.gather(*(ctx.call(call, tools) for call in calls)), strict=True):
        if result.is_error:
            ctx.warn(f"A search gave no sources. {result.text}", topic=f"search {call.name}")
        else:
            found += read_sources(result.value, f"{call.name}: {query}")
    return found


def read_sources(value: Any, fallback_title: str) -> list[Source]:
    """Text, a record, or a list of either. Text is split where it has the form of the `docs` or the `web` tool."""
    if isinstance(value, dict):
        value = next((value[key] for key in ("results", "hits", "documents") if key in value), [value])
    if isinstance(value, str):
        value = _split(value.strip())
    records = [
        item if isinstance(item, dict) else {"text": item} for item in (value if isinstance(value, list) else [])
    ]
    sources = [_source(record, fallback_title) for record in records[:_MOST_RESULTS]]
    return [s for s in sources if s.text and not (len(s.text) < 200 and _NOTHING.match(s.text.lower()))]


def _split(text: str) -> list[dict[str, str]]:
    if text.startswith("Source: "):
        parts = [part.partition("\n") for part in text.removeprefix("Source: ").split("\n\nSource: ")]
        return [{"url" if _ADDRESS.match(name) else "title": name, "text": body} for name, _, body in parts]
    blocks = [(block, _ADDRESS.search(block)) for block in text.split("\n\n")]
    hits = [
        {"title": b[: at.start()], "url": at[0], "text": b[at.end() :] or b[: at.start()]} for b, at in blocks if at
    ]
    return hits if len(hits) == len(blocks) else [{"text": text}]


def _source(record: Mapping[str, Any], fallback_title: str) -> Source:
    def first(*names: str) -> str:
        return next((as_text(record[name]).strip() for name in names if record.get(name)), "")

    url, title = first("url", "href", "link"), first("title", "source", "name")
    names = ("text", "content", "snippet", "body", "summary", "description", "page_content")
    text = first(*names) if any(name in record for name in names) or not record else as_text(record)
    return Source(" ".join((title or url or fallback_title).split()), url, shorten(text, _LONGEST_TEXT))


def distinct(sources: Iterable[Source]) -> list[Source]:
    """One source for each address, with all that was retrieved from it, and one for each text that has no address."""
    groups: dict[str, list[Source]] = {}
    for source in sources:
        groups.setdefault(source.key, []).append(source)
    return [
        Source(same[0].title, same[0].url, shorten("\n".join(dict.fromkeys(s.text for s in same)), 2 * _LONGEST_TEXT))
        for same in groups.values()
    ]


def most_relevant(sources: Sequence[Source], about: str, count: int) -> list[Source]:
    """By the words shared with `about`, of which the rarer count for more."""
    wanted, held = _words(about), [_words(f"{source.title} {source.text}") for source in sources]
    weights = {word: 1 / holders for word in sorted(wanted) if (holders := sum(word in words for words in held))}
    scores = [sum(weight for word, weight in weights.items() if word in words) for words in held]
    return [sources[place] for place in sorted(range(len(sources)), key=lambda place: -scores[place])[:count]]


def _words(text: str) -> set[str]:
    return {word.removesuffix("s") for word in re.findall(r"\w+", text.casefold())}


def numbered(sources: Sequence[Source]) -> str:
    return "\n\n".join(f"[{number}] {source.title}\n{source.text}" for number, source in enumerate(sources, 1))
