"""The folder of saved agents: reading its files, and changing them without losing anything."""

from __future__ import annotations

import hashlib
import os
import re
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from starlette.responses import JSONResponse

from patternry.agentfile.decoding import MAX_BYTES, field_name, read_text
from patternry.agentfile.files import revised
from patternry.agentfile.inspection import Finding, inspect, objections
from patternry.agentfile.policy import Policy
from patternry.core.base.errors import ConfigError, StoreError
from patternry.core.base.text import clean
from patternry.patterns.common.toml import parse_toml
from patternry.web.guards import Refusal
from patternry.web.inflight import write_whole

NAME = r"[a-z0-9][a-z0-9_-]{0,63}"
"""Of a new agent. A file that somebody put in the folder may have any name."""
_FILE = re.compile(r"[^.].*\.toml", re.IGNORECASE)
_MOST_BROKEN_LINES = 10


class Mistakes(Refusal):
    """Says where each one is, so that a form can show it at its field."""

    def __init__(self, findings: Sequence[Finding]) -> None:
        super().__init__(422, " ".join(finding.message for finding in findings[:5]))
        self._findings = findings

    def response(self) -> JSONResponse:
        error = {"message": clean(str(self)), "type": "invalid_request_error", "mistakes": placed(self._findings)}
        return JSONResponse({"error": error}, self.status)


def placed(findings: Sequence[Finding]) -> list[dict[str, Any]]:
    return [
        {"keys": [clean(key) if isinstance(key, str) else key for key in each.keys], "message": clean(each.reason)}
        for each in findings
    ]


@dataclass(frozen=True, kw_only=True)
class Saving:
    """What a save starts from, and what must hold for it to go ahead."""

    overwrite: bool = True
    source: str | None = None
    """Another agent, of which this is a copy."""
    move: bool = False
    """The source is removed, which renames it."""
    version: str | None = None
    """That of the source, or else of the file that is replaced, when it was read."""


class AgentFolder:
    def __init__(self, path: Path, policy: Policy) -> None:
        self.path, self._policy = path, policy
        self._changing = threading.Lock()

    def files(self, start: str = "") -> dict[str, Path]:
        """By name. A name is looked up among them and never made into a path, so it cannot lead out of the folder."""
        names = os.listdir(self.path) if self.path.is_dir() else []
        found = [self.path / name for name in sorted(names) if name.startswith(start) and _FILE.fullmatch(name)]
        return {path.stem: path for path in found if path.stem.isprintable() and path.is_file()}

    def opened(self, path: Path) -> dict[str, Any]:
        """What an editor needs. All of it comes from one reading, so that the version is that of the content."""
        try:
            text = read_text(path)
        except ConfigError:
            return {}
        entry: dict[str, Any] = {"text": text, "version": _version(text), "definition": None}
        with suppress(ValueError):
            entry["definition"] = data = parse_toml(text)
            entry["mistakes"] = placed([each for each in inspect(data, self._policy) if each.withheld is None])
        return entry

    def save(self, name: str, content: Mapping[str, Any] | str, saving: Saving) -> None:
        """`content` is a definition or a file's text. It may keep what the policy refuses, and add none of it."""
        with self._changing:
            files, source = self.files(), saving.source or name
            self._check_name(name, files, overwrite=saving.overwrite and source == name)
            before = self._text_before(source, files, saving)
            text = self._checked(content, before)
            text = text if source == name else _renamed(text, name, _salvaged(before))
            if len(data := text.encode()) > MAX_BYTES:
                raise ConfigError(f"An agent file holds at most {MAX_BYTES:,} bytes.")
            write_whole(files.get(name, self.path / f"{name}.toml"), data)
            if saving.move and source != name and source in files:
                _remove(files[source])

    def delete(self, path: Path) -> None:
        with self._changing:
            _remove(path)

    def _check_name(self, name: str, files: Mapping[str, Path], *, overwrite: bool) -> None:
        if name not in files and not re.fullmatch(NAME, name):
            raise Refusal(422, "A new agent's name has up to 64 lower-case letters, digits, - and _.")
        for other in files:  # on some systems, names that differ only in case are one file
            if other.casefold() == name.casefold() and not (overwrite and name in files):
                raise Refusal(412, f"An agent named {other!r} exists already. Choose another name.")

    def _text_before(self, name: str, files: Mapping[str, Path], saving: Saving) -> str:
        text = None
        with suppress(KeyError, ConfigError):
            text = read_text(files[name])
        if saving.version is not None and (text is None or _version(text) != saving.version):
            happened = "changed" if name in files else "deleted or renamed"
            raise Refusal(412, f"The file of {name} was {happened} after you opened it, so nothing was saved.")
        return text or ""

    def _checked(self, content: Mapping[str, Any] | str, before: str) -> str:
        data = _parsed(content) if isinstance(content, str) else content
        if findings := inspect(data, self._policy):
            findings = objections(findings, inspect(_salvaged(before), self._policy))
        if findings:
            raise Mistakes(findings)
        if isinstance(content, str):  # a browser gives every line the same ending
            return re.sub(r"\r?\n", "\r\n" if "\r\n" in before else "\n", clean(content))
        try:
            return revised(before, content)
        except (TypeError, ValueError) as error:
            raise ConfigError(f"This cannot be written as TOML: {error}") from None


def _version(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _remove(path: Path) -> None:
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise StoreError(f"Cannot remove {path}: {error.strerror}.") from None


def _parsed(text: str) -> dict[str, Any]:
    if len(text) > MAX_BYTES:
        raise ConfigError(f"An agent file holds at most {MAX_BYTES:,} bytes.")
    try:
        return parse_toml(text)
    except ValueError as error:
        raise ConfigError(str(error)) from None


def _salvaged(text: str) -> dict[str, Any]:
    """What a file says without its broken lines, so that mending them does not cost it its references."""
    lines = text.split("\n")
    for _ in range(_MOST_BROKEN_LINES):
        try:
            return parse_toml("\n".join(lines))
        except ValueError as error:
            place = re.search(r"\(at line (\d+)", str(error))
            lines = [line for number, line in enumerate(lines, 1) if number != (int(place[1]) if place else len(lines))]
    return {}


def _renamed(text: str, name: str, before: Mapping[str, Any]) -> str:
    """A file that gives the agent a name would go on giving its runs the old one."""
    data = parse_toml(text)
    names = {key: name for key in data if field_name(key) == "name" and data[key] == before.get(key)}
    return revised(text, data | names) if names else text
