"""Prompt files, and templates in the style of `str.format`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

from agent_patterns._bridge.llms import MissingKey
from patternry import ConfigError
from patternry.core.base.errors import unknown_name
from patternry.core.base.text import decoded

Overrides = Mapping[str, Mapping[str, str]]

HALVES = ("system", "user")
_FIELD = re.compile(r"\{([A-Za-z_]\w*+)((?:![rsa])?(?::[^{}\s\"']{1,20}+)?)\}")
_BRACE = re.compile(r"[{}]")


def read_halves(folder: str) -> dict[str, str]:
    halves = {}
    for half in HALVES:
        if (path := Path(folder, f"{half}.md")).is_file():
            data = path.read_bytes()
            try:
                text = decoded(data)
            except UnicodeError:
                raise ConfigError(f"{path} is not UTF-8. Save it as UTF-8.") from None
            halves[half] = text.replace("\r\n", "\n").replace("\r", "\n").strip()
    return halves


def fill(template: str, values: Mapping[str, object]) -> str:
    """As `str.format`, except that braces which enclose no name, such as JSON's, are text."""
    pieces, place, open_braces = [], 0, 0
    while brace := _BRACE.search(template, place):
        start = brace.start()
        pieces.append(template[place:start])
        field = _FIELD.match(template, start)
        if field and field[1] in values:
            pieces.append(field[0].format_map(values))
            place = field.end()
        elif field and not field[2]:
            raise MissingKey(f"{unknown_name('placeholder', field[1], values)} Double the braces to keep them as text.")
        else:
            is_escape = not open_braces and template.startswith(brace[0] * 2, start)
            open_braces = max(open_braces + (0 if is_escape else 1 if brace[0] == "{" else -1), 0)
            pieces.append(brace[0])
            place = start + 1 + is_escape
    return "".join([*pieces, template[place:]])
