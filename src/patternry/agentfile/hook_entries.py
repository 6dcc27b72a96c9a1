"""How hooks are spelt in a file."""

from __future__ import annotations

import inspect
import re
from collections.abc import Mapping, Sequence
from typing import Any

from patternry.agentfile import origins, references
from patternry.agentfile.reader import Reader
from patternry.agentfile.regex_cost import require_bounded
from patternry.agentfile.writer import Writer
from patternry.core.base.errors import ConfigError, unknown_name
from patternry.core.types.hooks import Hook, Quarantine, Redact

_SETTINGS = {"redact": "patterns", "quarantine": "allow"}
_FLAGS = {"a": re.ASCII, "i": re.IGNORECASE, "m": re.MULTILINE, "s": re.DOTALL, "x": re.VERBOSE}


def read_hooks(reader: Reader, value: object) -> tuple[Hook, ...]:
    entries = value if isinstance(value, list | tuple) else [value] if value else []
    return tuple(hook for hooks in reader.each(entries, _read) for hook in hooks)


def _read(reader: Reader, entry: object) -> Sequence[Hook]:
    with reader.blamed():
        if isinstance(entry, Mapping) and entry.keys() == {"python"}:
            return _imported(reader, entry["python"])
        if isinstance(entry, str) and references.is_reference(entry):
            return _imported(reader, entry)
        table = {"name": entry} if isinstance(entry, str) else entry
        if not isinstance(table, Mapping) or not isinstance(table.get("name"), str):
            raise ConfigError('A hook is file.py:name, "quarantine" or { name = "redact", patterns = [...] }.')
        if (name := table["name"].lower()) not in _SETTINGS:
            raise ConfigError(unknown_name("hook", name, _SETTINGS))
        for key in table.keys() - {"name", _SETTINGS[name]}:
            raise ConfigError(unknown_name("key", str(key), [_SETTINGS[name]]))
        if name == "redact":
            return [_redact(reader, table.get("patterns"))]
        return [Quarantine(reader.python(table["allow"]) if table.get("allow") else None)]


def _redact(reader: Reader, given: Any) -> Redact:
    patterns = given if isinstance(given, list | tuple) else [given]
    if not all(isinstance(pattern, str) for pattern in patterns):
        raise ConfigError("redact needs patterns, a list of regular expressions: patterns = ['\\d{16}'].")
    for pattern in patterns:
        if "\b" in pattern:  # it would match nothing, and nobody would notice
            raise ConfigError("In double quotes, \\b is a backspace. Put a regular expression in single quotes.")
        if reader.policy:
            require_bounded(pattern)
    return Redact(*patterns)


def _imported(reader: Reader, reference: str) -> Sequence[Hook]:
    """A hook, a list of them, or a class that needs no arguments."""
    found = reader.python(reference)
    if isinstance(found, type) and issubclass(found, Hook):
        try:
            found = origins.remember(found(), {"named": found})
        except TypeError as error:
            raise ConfigError(f"{reference} needs arguments, so name an instance of it: {error}") from error
    hooks = found if isinstance(found, list | tuple) else [found]
    if not all(isinstance(hook, Hook) for hook in hooks):
        raise ConfigError(f"{reference} is no Hook, and no list of them: it is a {type(found).__name__}.")
    if hooks is found and hooks:
        origins.remember(hooks[0], {"list": found})
    return hooks


def write_hooks(writer: Writer, hooks: Sequence[Hook]) -> list[Any]:
    entries, left = [], list(hooks)
    while left:
        listed = origins.recall(left[0]).get("list", ())
        is_listed = bool(listed) and left[: len(listed)] == list(listed)
        entries.append(writer.reference(listed) if is_listed else _write(writer, left[0]))
        del left[: len(listed) if is_listed else 1]
    return entries


def _write(writer: Writer, hook: Hook) -> Any:
    # A name goes first: patterns that were kept in Python may be the secrets themselves.
    if reference := references.reference_to(origins.recall(hook).get("named", hook), writer.folder):
        return reference
    if type(hook) is Redact:
        return {"name": "redact", "patterns": list(map(_with_flags, hook.patterns))}
    if type(hook) is Quarantine:
        return {"name": "quarantine", "allow": writer.reference(hook.allow)} if hook.allow else "quarantine"
    has_settings = vars(hook) or inspect.signature(type(hook)).parameters
    return writer.reference(hook if has_settings else type(hook))


def _with_flags(pattern: re.Pattern[str]) -> str:
    inline = re.match(r"(?:\(\?[a-z]+\))*", pattern.pattern)
    flags = "".join(
        name for name, flag in _FLAGS.items() if pattern.flags & flag and not (inline and name in inline[0])
    )
    return f"(?{flags}){pattern.pattern}" if flags else pattern.pattern
