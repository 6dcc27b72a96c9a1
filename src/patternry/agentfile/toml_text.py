"""Plain data as TOML. Python can only read it, and this little is not worth a package in the base install."""

from __future__ import annotations

import datetime
import re
from collections.abc import Iterator, Mapping
from typing import Any

from patternry.core.base.errors import ConfigError
from patternry.core.base.text import clean

_WIDTH = 100
_SHORT_ESCAPES = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t"}
_ESCAPED = re.compile(r'[\\"\x00-\x1f\x7f]')
_ESCAPED_IN_LINES = re.compile(r'[\\\x00-\x09\x0b-\x1f\x7f]|"(?="|\Z)')


def to_toml(table: Mapping[str, Any]) -> str:
    return "".join(f"{line}\n" for line in _lines(table, "")).lstrip("\n")


def _lines(table: Mapping[str, Any], path: str) -> Iterator[str]:
    sections = {key: value for key, value in table.items() if _is_table(value) or _is_tables(value)}
    for key, value in table.items():
        if key not in sections:
            yield f"{_key(key)} = {_spread(value)}"
    for key, value in sections.items():
        name = path + _key(key)
        for header, item in [(f"[{name}]", value)] if _is_table(value) else [(f"[[{name}]]", item) for item in value]:
            if not (item is value and all(map(_is_table, item.values()))):  # a table of tables needs no header
                yield from ("", header)
            yield from _lines(item, f"{name}.")


def _is_table(value: object) -> bool:
    return isinstance(value, Mapping) and bool(value)


def _is_tables(value: object) -> bool:
    return isinstance(value, list | tuple) and bool(value) and all(map(_is_table, value))


def _key(key: object) -> str:
    return key if isinstance(key, str) and re.fullmatch(r"[A-Za-z0-9_-]+", key) else _inline(str(key))


def _spread(value: object) -> str:
    """Prompts and long lists over several lines, so that they are easy to edit."""
    if isinstance(value, str) and "\n" in value:
        return f'"""\n{_ESCAPED_IN_LINES.sub(_escape, clean(value))}"""'
    line = _inline(value)
    if isinstance(value, list | tuple) and len(line) > _WIDTH:
        return "[\n" + "".join(f"    {_inline(item)},\n" for item in value) + "]"
    return line


def _inline(value: object) -> str:
    if isinstance(value, str):
        return f'"{_ESCAPED.sub(_escape, clean(value))}"'
    if isinstance(value, int | float):
        return str(value).lower()
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_inline, value))}]"
    if isinstance(value, Mapping):
        return f"{{ {', '.join(f'{_key(key)} = {_inline(item)}' for key, item in value.items())} }}" if value else "{}"
    raise ConfigError(f"TOML cannot hold {value!r:.100}.")


def _escape(match: re.Match[str]) -> str:
    return _SHORT_ESCAPES.get(match[0], f"\\u{ord(match[0]):04x}")
