"""Regular expressions from someone who may not run code. Nothing can interrupt one that backtracks without end."""

from __future__ import annotations

import re
from dataclasses import dataclass
from math import prod

from patternry.agentfile.policy import NotAllowed

_MOST_WAYS, _LONGEST = 10_000, 500
_TOKEN = re.compile(
    r"(?P<open>\((?:\?(?:[:=!]|<[=!]))?)|(?P<close>\))|(?P<either>\|)"
    r"|(?P<repeat>[?*+]|\{(?:\d+|\d*,\d*)\})[?+]?|\[\^?+\]?+(?:\\.|[^\]\\])*+\]|\\.|.",
    re.DOTALL,
)
_SIGNS = {"?": "0,1", "*": "0,", "+": "1,"}


@dataclass
class _Cost:
    ways: int = 1
    """How many there are to try at one place in the text."""
    length: int = 1


def require_bounded(pattern: str) -> None:
    """Refuse it unless the work at each place in a text has a small bound."""
    refusal = NotAllowed(
        f"Not allowed here: the pattern {pattern!r:.100} may take too long. Use plain groups and short, bounded "
        "repeats, such as {1,40} in place of +."
    )
    if len(pattern) > _LONGEST:
        raise refusal
    groups: list[list[list[_Cost]]] = [[[]]]  # each open group's alternatives, and the parts of each
    for token in _TOKEN.finditer(pattern.removeprefix("(?i)")):
        parts = groups[-1][-1]
        if token["open"]:
            groups.append([[]])
        elif token["either"]:
            groups[-1].append([])
        elif token["close"] and len(groups) > 1:
            group = _of_group(groups.pop())
            groups[-1][-1].append(group)
        elif token["repeat"]:
            least, comma, most = _SIGNS.get(token["repeat"], token["repeat"].strip("{}")).partition(",")
            most = most if comma else least
            if not parts or not most or parts[-1].ways > _MOST_WAYS or int(most) * parts[-1].length > _LONGEST:
                raise refusal
            counts = range(int(least or 0), int(most) + 1)
            parts[-1] = _Cost(sum(parts[-1].ways ** count for count in counts), int(most) * parts[-1].length)
        else:
            parts.append(_Cost())
    whole = _of_group(groups[0])
    if whole.ways > _MOST_WAYS or whole.length > _LONGEST:
        raise refusal


def _of_group(alternatives: list[list[_Cost]]) -> _Cost:
    ways = sum(prod(part.ways for part in parts) for parts in alternatives)
    return _Cost(ways, max(1, *(sum(part.length for part in parts) for parts in alternatives)))
