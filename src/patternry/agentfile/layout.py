"""Plain data as TOML that is easy to edit, laid out like the user's own file where there is one."""

from __future__ import annotations

import datetime
import json
import logging
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import AoT, InlineTable, Item, SingleKey, String, StringType, Table, Trivia

from patternry.core.base.errors import ConfigError
from patternry.core.base.text import clean
from patternry.patterns.common.toml import parse_toml

_WIDTH = 100

log = logging.getLogger("patternry")


def to_toml(data: Mapping[str, Any], *, like: str = "", implied: Mapping[str, Any] | None = None) -> str:
    """The text `like`, changed only where `data` differs. Keys that `data` leaves out stay if `implied` agrees."""
    document = tomlkit.document()
    _revise_table(document, {}, data)
    text = document.as_string()
    if not like.strip():
        return text
    try:
        old = parse_toml(like)
    except ValueError:  # a broken file is replaced
        return text
    wanted = _with_implied(parse_toml(text), old, implied)
    for inline in (False, True):  # a table that is written as dotted keys can take no header below it
        with suppress(ValueError, TOMLKitError):
            document = tomlkit.parse(re.sub(r"\r\n?", "\n", like).rstrip("\n") + "\n")
            _revise_table(document, old, wanted, inline=inline)
            revision = document.as_string().replace("\n", "\r\n" if "\r\n" in like else "\n")
            if _same(parse_toml(revision), wanted):
                return revision
    log.warning("The agent is saved, but without the comments and order of its earlier file.")
    return text


def _with_implied(new: Any, old: Any, implied: Any) -> Any:
    """`new`, and the defaults that `old` spells out."""
    if isinstance(new, dict) and isinstance(old, dict) and isinstance(implied, Mapping):
        spelt = {key: old[key] for key in old if key not in new and key in implied and _same(old[key], implied[key])}
        return spelt | {key: _with_implied(value, old.get(key), implied.get(key)) for key, value in new.items()}
    if isinstance(new, list) and isinstance(old, list) and isinstance(implied, list) and len(new) == len(old):
        return list(map(_with_implied, new, old, implied))
    return new


def _same(old: Any, new: Any) -> bool:
    if isinstance(old, dict) and isinstance(new, dict):
        return old.keys() == new.keys() and all(_same(value, new[key]) for key, value in old.items())
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(map(_same, old, new))
    return bool(old == new) and isinstance(old, bool) == isinstance(new, bool)


def _revise_table(table: Any, old: Mapping[str, Any], new: Mapping[str, Any], *, inline: bool = False) -> None:
    inline = inline or isinstance(table, InlineTable)
    for key in old.keys() - new.keys():
        del table[key]
    for key, value in new.items():
        if key in old:
            _revise(table, key, old[key], value, inline=inline)
        else:
            table[_key(key)] = _item(value, inline=inline)


def _revise_list(items: Any, old: Sequence[Any], new: Sequence[Any]) -> None:
    """Entries are matched by name or content, so that a comment stays with its own when another comes or goes."""
    inline = not isinstance(items, AoT)
    edits = SequenceMatcher(a=list(map(_identity, old)), b=list(map(_identity, new))).get_opcodes()
    for _, start, end, new_start, new_end in reversed(edits):
        paired = min(end - start, new_end - new_start)
        for index in reversed(range(start + paired, end)):
            del items[index]
        for value in reversed(new[new_start + paired : new_end]):
            items.insert(start + paired, _item(value, inline=inline))
        for offset in range(paired):
            _revise(items, start + offset, old[start + offset], new[new_start + offset], inline=inline)


def _identity(entry: Any) -> str:
    return repr(entry.get("name") or sorted(entry.items()) if isinstance(entry, dict) else entry)


def _revise(parent: Any, key: str | int, old: Any, new: Any, *, inline: bool) -> None:
    if _same(old, new):
        return
    if isinstance(old, dict) and _is_table(new):
        _revise_table(parent[key], old, new, inline=inline)
    elif isinstance(old, list) and isinstance(new, list) and (_is_tables(new) or not isinstance(parent[key], AoT)):
        _revise_list(parent[key], old, new)
    elif _is_tables(new) and isinstance(parent[key], Table):
        del parent[key]
        parent[key] = _item(new, inline=inline)
    else:  # on its own line, where its comment is
        parent[key] = _item(new, inline=inline or isinstance(new, dict | list))


def _item(value: Any, *, inline: bool) -> Item:
    """Prompts and long lists go over several lines, and tables get headers."""
    if isinstance(value, str):
        return _text(value, multiline="\n" in value and not inline)
    if isinstance(value, Mapping):
        is_section = _is_table(value) and not inline
        table = tomlkit.table(all(map(_is_table, value.values()))) if is_section else tomlkit.inline_table()
        _revise_table(table, {}, value)
        return table
    if isinstance(value, list | tuple):
        if _is_tables(value) and not inline:
            sections = tomlkit.aot()
            sections.extend(_section(entry) for entry in value)
            return sections
        array = tomlkit.array()
        array.extend(_item(entry, inline=True) for entry in value)
        return array.multiline(not inline and len(array.as_string()) > _WIDTH)
    if isinstance(value, int | float | datetime.date | datetime.time):
        return tomlkit.item(value)
    raise ConfigError(f"TOML cannot hold {value!r:.100}.")


def _section(entry: Mapping[str, Any]) -> Item:
    table = tomlkit.table(False)
    _revise_table(table, {}, entry)
    return table


def _text(value: str, *, multiline: bool) -> String:
    """With JSON's escapes, since tomlkit's own lose a carriage return and include `\\e`, which Python cannot read."""
    value = clean(value)
    if not multiline:
        return String(StringType.SLB, value, _escaped(value), Trivia())
    lines = ('"'.join(map(_escaped, line.split('"'))) for line in value.split("\n"))
    return String(StringType.MLB, value, re.sub(r'"(?="|\Z)', r'\\"', "\n".join(["", *lines])), Trivia())


def _key(key: object) -> SingleKey:
    name = clean(str(key))
    return SingleKey(name, original=name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else f'"{_escaped(name)}"')


def _escaped(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1].replace("\x7f", "\\u007f")


def _is_table(value: object) -> bool:
    return isinstance(value, Mapping) and bool(value)


def _is_tables(value: object) -> bool:
    return isinstance(value, list | tuple) and bool(value) and all(map(_is_table, value))
