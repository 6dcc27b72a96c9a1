"""How the first release read verdicts. It is used only to retrace the runs that it recorded."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import AbstractContextManager

from patternry.core.agents.context import Context, retraces_first_edition
from patternry.core.base.json_data import as_text
from patternry.core.parsing.edition import reading_as_first_edition

_DRESSING = " \t\r\n*_`\"'[]()<>#.!"


def reading_as_recorded(ctx: Context) -> AbstractContextManager[None]:
    """For a reply that is read outside `ctx.ask`."""
    return reading_as_first_edition(retraces_first_edition(ctx))


def opening_word(text: str, stated: object, scale: Mapping[str, float]) -> float | None:
    """The word that opens the stated verdict, or else one that stands apart at the start or the end of the reply."""
    if stated is not None:
        return scale.get(re.split(r"[^a-z]", as_text(stated).lower().lstrip(_DRESSING), maxsplit=1)[0])
    lines = text.lower().strip().splitlines() or [""]
    words = [re.split(r"[:.,!–—]| - ", line, maxsplit=1)[0].strip(_DRESSING) for line in (lines[0], lines[-1])]
    found = {scale[word] for word in words if word in scale}
    return found.pop() if len(found) == 1 else None
