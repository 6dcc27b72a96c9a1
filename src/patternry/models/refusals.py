"""Learns from a model's 400s which parameters it refuses, so that no list of models has to be kept current."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from patternry.core.base.json_data import fingerprint
from patternry.models.failures import Failure

Path = tuple[str, ...]

_ESSENTIAL = {"model", "messages", "input", "contents", "system", "systemInstruction", "tools", "stream"}
_GROUPS = {"generationConfig", "output_config", "text", "reasoning"}
_CAPS = {"max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens"}
_OTHER_CAP = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
_SCHEMAS = {"response_format", "format", "responseJsonSchema"}
_UNASKED = {"stream_options", "prompt_cache_key", "cache_control"}  # ours, and harmless to lose
_ALIASES = {"format": "json_schema", "response_format": "json_schema", "thinkingConfig": "thinking"}
_SMALLEST_CAP = 256
_REFUSED = re.compile(
    r"unsupported|not (be )?support|n't support|unknown|unrecogni[sz]ed|unexpected|not (permitted|allowed|available)"
    r"|deprecated|extra.(inputs|forbidden)|only the default|(may|can) only be|invalid schema|unavailable|not enabled",
    re.IGNORECASE,
)
_TOO_COMPLEX = re.compile(
    r"grammar is too large|grammar compilation timed out|schemas? contains? too many|schema is too complex",
    re.IGNORECASE,
)
_TOO_LARGE = re.compile(r"too large|at most|less than|maximum|\d > \d|exceed", re.IGNORECASE)


class Refusals:
    """What one model at one address has refused."""

    def __init__(self) -> None:
        self.unannounced: list[str] = []
        self._dropped: dict[Path, set[str] | None] = {}
        """For each parameter the hashes of its refused values, or None for all values."""
        self._renamed: dict[str, str] = {}
        self._largest_cap: int | None = None

    def apply(self, body: dict[str, Any]) -> None:
        if not (self._dropped or self._renamed or self._largest_cap):
            return
        for path, holder in list(_parameters(body)):
            name = path[-1]
            if name in _CAPS:
                cap = holder.pop(name)
                holder[self._renamed.get(name, name)] = min(cap, self._largest_cap or cap)
            elif path in self._dropped:
                values = self._dropped[path]
                if values is None or fingerprint(holder[name]) in values:
                    del holder[name]

    def amend(self, body: dict[str, Any], failure: Failure, model: str) -> bool:
        """Change `body` to suit `failure`, and say whether there was anything to change."""
        if failure.is_over_the_rate:
            return _fit_cap_to_rate(body, failure)
        if failure.status not in (400, 422):
            return False
        if _TOO_COMPLEX.search(failure.gist):  # Anthropic's limits on schemas, whose errors name no parameter
            for path, holder in _parameters(body):
                if path[-1] in _SCHEMAS:
                    self._drop(path, holder.pop(path[-1]), True, model)
                    return True
        is_refusal = bool(_REFUSED.search(" ".join([*failure.codes, failure.gist])))
        for path, holder in _named(body, failure):
            name = path[-1]
            if name in _CAPS:  # never dropped: limits rest on it
                return self._amend_cap(holder, name, failure, is_refusal)
            if is_refusal and not failure.is_overflow:
                self._drop(path, holder.pop(name), "unsupported_value" in failure.codes, model)
                return True
        return False

    def _amend_cap(self, holder: dict[str, Any], name: str, failure: Failure, is_refusal: bool) -> bool:
        if _TOO_LARGE.search(failure.gist) and holder[name] >= 2 * _SMALLEST_CAP:
            stated = [int(number) for number in re.findall(r"(?<![\w.-])\d{3,7}(?![\w-])", failure.gist)]
            smaller = [number for number in stated if _SMALLEST_CAP <= number < holder[name]]
            if failure.is_overflow:  # the cap and this prompt do not fit together, which says nothing of the next
                holder[name] //= 2
            else:
                holder[name] = self._largest_cap = max(smaller, default=holder[name] // 2)
            return True
        if is_refusal and name in _OTHER_CAP and name not in self._renamed.values():
            self._renamed[name] = _OTHER_CAP[name]
            holder[_OTHER_CAP[name]] = holder.pop(name)
            return True
        return False

    def _drop(self, path: Path, value: object, only_this_value: bool, model: str) -> None:
        known = self._dropped.get(path, set())
        if known is None or fingerprint(value) in known:
            return
        self._dropped[path] = known | {fingerprint(value)} if only_this_value or path[-1] in _SCHEMAS else None
        if path[-1] not in _UNASKED:
            self.unannounced.append(f"{model} refuses {'.'.join(path)}, so it is left out from now on.")


def _fit_cap_to_rate(body: dict[str, Any], failure: Failure) -> bool:
    """The output cap counts towards a rate limit. If it takes most of that, a shorter prompt would not help."""
    if limit := re.search(r"Limit (\d{1,12})", failure.gist):
        half = max(int(limit[1]) // 2, _SMALLEST_CAP)
        for path, holder in _parameters(body):
            if path[-1] in _CAPS and holder[path[-1]] > half:
                holder[path[-1]] = half
                return True
    return False


def _parameters(body: dict[str, Any]) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Each parameter that could be changed, with the object that holds it."""
    for name, value in body.items():
        if name in _GROUPS and isinstance(value, dict):
            yield from (((name, inner), value) for inner in value)
        if name not in _ESSENTIAL:
            yield (name,), body


def _named(body: dict[str, Any], failure: Failure) -> list[tuple[Path, dict[str, Any]]]:
    """The parameters that the error names, in its order. It may spell them in either case style."""
    blamed = _words(failure.param)
    if blamed and blamed[0] in _ESSENTIAL:
        return []
    words = blamed[::-1] or _words(failure.gist)
    places: list[tuple[int, Path, dict[str, Any]]] = []
    for path, holder in _parameters(body):
        spellings = _words(f"{path[-1]} {_ALIASES.get(path[-1], '')}")
        if path[-1] == "format" and not blamed and _words(path[0])[0] not in words:
            spellings = spellings[1:]  # alone, the word is too common
        if found := [words.index(word) for word in spellings if word in words]:
            is_group = path[-1] in _GROUPS
            if not is_group or blamed:
                places.append((min(found) + is_group * len(words), path, holder))
    return [(path, holder) for _, path, holder in sorted(places, key=lambda place: place[0])]


def _words(text: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", text.lower().replace("_", ""))
