"""How to reach MCP servers, and the `mcpServers` files that other clients share."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path
from typing import Any

import msgspec

from patternry.core.base.errors import ConfigError
from patternry.tools.text import NotText, decode

_MAX_BYTES = 10_000_000
_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^{}]*))?\}")
# Each matches strings too, so that what looks like a comment or a comma inside one is kept.
_STRING = r'("(?:[^"\\\n]|\\.)*+"?)'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*[\s\S]*?(?:\*/|\Z)")
_LAST_COMMA = re.compile(rf"{_STRING}|,(?=\s*+[}}\]])")


class Server(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    command: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    cwd: str | None = None
    url: str | None = None
    headers: dict[str, str] = {}
    type: str = ""

    def __post_init__(self) -> None:
        if bool(self.command) == bool(self.url):
            raise ConfigError(f"The MCP server {self.name!r} needs either a command or a url.")

    def expanded(self) -> Server:
        """With ${NAME} and ${NAME:-default} taken from the environment."""

        def look_up(found: re.Match[str]) -> str:
            if (value := os.environ.get(found[1], found[2])) is None:
                raise ConfigError(f"The MCP server {self.name!r} needs the variable {found[1]}, which is not set.")
            return value

        def fill(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: fill(item) for key, item in value.items()}
            return tuple(map(fill, value)) if isinstance(value, tuple) else value and _VARIABLE.sub(look_up, value)

        return Server(**fill(msgspec.structs.asdict(self)) | {"name": self.name})


def read_servers(file: str) -> dict[str, Server]:
    """The enabled servers, by name. Comments and trailing commas are allowed, as editors allow them."""
    path = Path(file).expanduser()
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise NotText("it is larger than 10 MB")
        text = _COMMENT.sub(lambda found: found[1] or "\n" * found[0].count("\n"), decode(path.read_bytes()))
        data = json.loads(_LAST_COMMA.sub(lambda found: found[1] or "", text), object_pairs_hook=_unique)
    except OSError as error:
        raise ConfigError(f"Cannot read the MCP file {file}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"Cannot read the MCP file {file} as JSON: {error}.") from None
    entries = data.get("mcpServers", data.get("servers")) if isinstance(data, dict) else None
    if not isinstance(entries, dict) or not all(isinstance(entry, dict) for entry in entries.values()):
        raise ConfigError(f'{file} should look like {{"mcpServers": {{"NAME": {{"command": "..."}}}}}}.')
    enabled = {n: e for n, e in entries.items() if not e.get("disabled") and e.get("enabled") is not False}
    if not enabled:
        raise ConfigError(f"{file} lists no enabled server.")
    return {name: _server(name, entry, path) for name, entry in enabled.items()}


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for key, value in pairs:
        if table.setdefault(key, value) != value:
            raise ValueError(f"{key!r} is given twice")
    return table


def _server(name: str, entry: dict[str, Any], path: Path) -> Server:
    def as_text(value: Any) -> Any:
        return json.dumps(value) if isinstance(value, int | float) else value

    fields = {key: value for key, value in entry.items() if value is not None}
    fields |= {"name": name, "url": entry.get("url") or entry.get("serverUrl") or entry.get("httpUrl")}
    if isinstance(entry.get("args"), list):
        fields["args"] = list(map(as_text, entry["args"]))
    if isinstance(entry.get("env"), dict):
        fields["env"] = {key: as_text(value) for key, value in entry["env"].items()}
    if isinstance(cwd := entry.get("cwd"), str) and not cwd.startswith("$"):
        fields["cwd"] = str(path.parent / os.path.expanduser(cwd))
    try:
        return msgspec.convert(fields, Server)
    except msgspec.ValidationError as error:
        raise ConfigError(f"{path}, server {name!r}: {error}") from None
