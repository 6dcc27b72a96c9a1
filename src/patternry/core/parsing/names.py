"""The one place where a name that a model wrote is matched to a tool, a member or a route."""

from __future__ import annotations

import re
from collections.abc import Collection

from patternry.core.parsing.edition import AS_FIRST_EDITION

_DRESSING = "\"'`*[](). \t\r\n"
_MORE_DRESSING = _DRESSING + "_<>{}“”‘’«»@•:,;!"
SEPARATORS = re.compile(r"[\s_\\‐‑–-]+")  # Markdown writes an underscore as \_


def bare_name(written: str) -> str:
    """Without the quotes, brackets and emphasis around it."""
    return written.strip(_DRESSING if AS_FIRST_EDITION.get() else _MORE_DRESSING)


def _folded(name: str) -> str:
    return SEPARATORS.sub("", bare_name(name)).casefold()


def match_name(written: str, names: Collection[str]) -> str | None:
    """The name that is meant, whatever its case, dressing, spaces, hyphens and underscores. None if two fit."""
    if written in names:
        return written
    if AS_FIRST_EDITION.get():
        return next((name for name in names if name.casefold() == written.casefold()), None)
    if (bare := bare_name(written)) in names:
        return bare
    for fold in (str.casefold, _folded):
        wanted = fold(bare)
        if wanted and (fitting := {name for name in names if fold(name) == wanted}):
            return fitting.pop() if len(fitting) == 1 else None
    return None
