"""`searchable`: more tools than a request should carry, behind one that finds them."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from typing import Any

from patternry.core.base.errors import ConfigError, require_count
from patternry.core.runtime.toolsets import MappedSource, check_tools, flatten
from patternry.core.types.tool import FIND_TOOLS, Tool, ToolFinder, ToolLike, ToolSource
from patternry.tools.ranking import words

RESULTS = 5
_K1, _B = 1.5, 0.75
_STEM = 6  # letters, so that "calculate" finds "calculation"
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_FILLERS = frozenset(
    words(
        "a an and are as at be by can could do does for from have how i if in is it its me my of on or please that "
        "the their this to want was what when where which who will with would you your"
    )
)


@dataclass(frozen=True, eq=False)
class Searchable:
    tools: ToolLike
    results: int = RESULTS

    def __post_init__(self) -> None:
        require_count("results", self.results)
        check_tools(self.tools)
        if len(self._items) == 1:
            raise ConfigError("searchable needs the tools to search among, such as searchable([mcp, files]).")
        check_tools(self._items)

    @cached_property
    def _items(self) -> list[Tool | ToolSource]:
        inner = (item for item in flatten(self.tools) if not isinstance(item, ToolFinder))
        hidden = (_hidden(item) if isinstance(item, Tool) else MappedSource(item, _hidden) for item in inner)
        return [_finder(self.results), *hidden]

    def __iter__(self) -> Iterator[Tool | ToolSource]:
        return iter(self._items)


def searchable(tools: ToolLike, *, results: int = RESULTS) -> Searchable:
    """The model sees only `find_tools(query)`, and the tools that it has found: at most `results` for each query."""
    return Searchable(tools, results)


def _hidden(tool: Tool) -> Tool:
    return replace(tool, hidden=True)


@cache  # several sets in one agent share it
def _finder(results: int) -> ToolFinder:
    def find_tools(query: str, among: Sequence[Tool]) -> list[str]:
        return _index(tuple(among)).best(query, results)

    query = {"type": "string", "description": "What the tool should do, in a few words."}
    return ToolFinder(
        name=FIND_TOOLS,
        function=find_tools,
        description="You have many more tools than are listed. Search them before you say that a thing cannot be "
        "done, once for each thing to do. Then call those that are found.",
        parameters={"type": "object", "properties": {"query": query}, "required": ["query"]},
        validator=_query_only,
        read_only=True,
    )


def _query_only(arguments: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(arguments.get("query"), str) or not arguments["query"].strip():
        raise ValueError("query is a few words on what the tool should do.")
    return {"query": arguments["query"]}


class _Index:
    """BM25 over names, descriptions and parameters. Unlike the `docs` tool's, it needs no extra."""

    def __init__(self, tools: Sequence[Tool]) -> None:
        self._names = [tool.name for tool in tools]
        texts = (" ".join([tool.name, tool.name, tool.description, *_wording(tool.parameters)]) for tool in tools)
        counts = [Counter(_terms(text)) for text in texts]
        mean = sum(count.total() for count in counts) / max(len(counts), 1) or 1
        self._weights: dict[str, dict[str, float]] = defaultdict(dict)
        for name, count in zip(self._names, counts, strict=True):
            damping = _K1 * (1 - _B + _B * count.total() / mean)
            for term, times in count.items():
                self._weights[term][name] = times / (times + damping)

    def best(self, query: str, count: int) -> list[str]:
        """A tool that is asked for by its very name comes first."""
        scores: dict[str, float] = defaultdict(float)
        for term in dict.fromkeys(_terms(query)):
            weights = self._weights.get(term, {})
            rarity = math.log(1 + (len(self._names) - len(weights) + 0.5) / (len(weights) + 0.5))
            for name, weight in weights.items():
                scores[name] += rarity * weight
        if query.strip() in self._names:
            scores[query.strip()] = math.inf
        return sorted(scores, key=lambda name: (-scores[name], name))[:count]


_index = lru_cache(maxsize=8)(_Index)


def _terms(text: str) -> list[str]:
    return [word[:_STEM] for word in words(_HUMP.sub(" ", text)) if word not in _FILLERS]


def _wording(schema: Any) -> Iterator[str]:
    """What a schema's author wrote, without JSON Schema's own words."""
    if isinstance(schema, list):
        for inner in schema:
            yield from _wording(inner)
    for key, value in schema.items() if isinstance(schema, dict) else ():
        if key in ("properties", "$defs") and isinstance(value, dict):
            yield from value
            yield from _wording([*value.values()])
        elif key in ("description", "enum"):
            yield str(value)
        else:
            yield from _wording(value)
