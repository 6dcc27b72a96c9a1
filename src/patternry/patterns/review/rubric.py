"""Rubrics: categories of defect, each with rules and a severity, and golden cases that test a critic on them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from importlib.resources import files
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec

from patternry.core.base.errors import ConfigError, unknown_name
from patternry.patterns.common.toml import parse_toml
from patternry.patterns.review.access import is_private
from patternry.patterns.review.findings import SEVERITIES, Severity, folded
from patternry.tools.text import NotText, decode

VERSION = 1
BUILT_IN = ("code", "prose")
MAX_BYTES = 1_000_000

RubricLike = str | os.PathLike[str] | Mapping[str, Any]


class Category(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    severity: Severity
    rules: list[str]


class Case(msgspec.Struct, frozen=True, kw_only=True):
    """Work, as `output` or `files`, and the categories that a critic must raise on it. With none, it must approve."""

    name: str
    task: str
    expect: list[str]
    output: str | None = None
    files: dict[str, str] = {}


class Rubric(msgspec.Struct, frozen=True, kw_only=True):
    version: int
    name: str = ""
    categories: list[Category]
    cases: list[Case] = []

    def describe(self) -> str:
        """For the critic, who never sees the cases."""
        return "\n".join(f"- {c.name} ({c.severity}): {' '.join(c.rules)}" for c in self.categories)


def load_rubric(source: RubricLike) -> Rubric:
    if not isinstance(source, str | os.PathLike | Mapping):
        raise ConfigError(f'A rubric is "code", "prose", the path of a file or a dict, not {source!r}.')
    try:
        rubric = msgspec.convert(_tidied(source if isinstance(source, Mapping) else _read(source)), Rubric)
        _check(rubric)
    except (ValueError, msgspec.ValidationError) as error:
        where = "the rubric" if isinstance(source, Mapping) else f"the rubric {os.fspath(source)}"
        raise ConfigError(f"In {where}: {error}") from None
    return rubric


def read_built_in(name: str) -> str:
    if name not in BUILT_IN:
        raise ConfigError(unknown_name("rubric", name, BUILT_IN))
    return (files(__package__) / "rubrics" / f"{name}.toml").read_text("utf-8")


def _read(source: str | os.PathLike[str]) -> dict[str, Any]:
    if source in BUILT_IN:
        return parse_toml(read_built_in(str(source)))
    try:
        with Path(source).expanduser().open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ValueError(f"{error.strerror}. Give the path of a TOML file, or one of: {', '.join(BUILT_IN)}.") from None
    if len(data) > MAX_BYTES:
        raise ValueError(f"It is larger than {MAX_BYTES:,} bytes.")
    try:
        return parse_toml(decode(data))
    except NotText as error:
        raise ValueError(f"It is not TOML: {error}.") from None


def _tidied(data: Mapping[str, Any]) -> dict[str, Any]:
    """Letter case and one text in place of a list are forgiven. A misspelt key is not: its rule would be lost."""
    version = next((value for key, value in data.items() if str(key).casefold() == "version"), VERSION)
    if isinstance(version, int) and version > VERSION:
        raise ValueError(f"It has version {version}, and this release reads up to {VERSION}. Upgrade patternry.")
    if version != VERSION:
        raise ValueError(f"Its version must be the number {VERSION}, not {version!r}.")
    top: dict[str, Any] = _keys(data, Rubric) | {"version": VERSION}
    for key, kind in (("categories", Category), ("cases", Case)):
        if isinstance(top.get(key), list | tuple):
            top[key] = [_keys(table, kind) if isinstance(table, Mapping) else table for table in top[key]]
    return top


def _keys(table: Mapping[str, Any], kind: type[msgspec.Struct]) -> dict[str, Any]:
    tidy = {}
    for given, value in table.items():
        key = str(given).casefold()
        if key not in kind.__struct_fields__:
            raise ValueError(unknown_name("key", str(given), kind.__struct_fields__))
        if key in tidy:
            raise ValueError(f"The key {key!r} is given twice.")
        if key == "severity" and (value := str(value).strip().upper()) not in SEVERITIES:
            raise ValueError(unknown_name("severity", value, SEVERITIES))
        if key == "files" and isinstance(value, Mapping) and any(isinstance(v, Mapping) for v in value.values()):
            raise ValueError('Put the name of a file in quotes, as in files."main.py".')
        tidy[key] = [value] if key in ("rules", "expect") and isinstance(value, str) else value
    return tidy


def _check(rubric: Rubric) -> None:
    if not rubric.categories:
        raise ValueError("It has no [[categories]].")
    _require_distinct("category", (category.name for category in rubric.categories))
    _require_distinct("case", (case.name for case in rubric.cases))
    for category in rubric.categories:
        if "|" in category.name or not category.rules or not all(map(str.strip, category.rules)):
            raise ValueError(f"The category {category.name!r} needs a name without '|', and rules that are not empty.")
    names = {folded(category.name): category.name for category in rubric.categories}
    for case in rubric.cases:
        if not case.task.strip() or (case.output is None) == (not case.files):
            raise ValueError(f"The case {case.name!r} needs a task, and either output or files.")
        for name in case.expect:
            if folded(name) not in names:
                raise ValueError(f"The case {case.name!r}: {unknown_name('category', name, names.values())}")
        for path in case.files:
            parts = PurePosixPath(path.replace("\\", "/")).parts
            if not parts or ".." in parts or parts[0].startswith("/") or ":" in path:
                raise ValueError(f"The case {case.name!r}: {path!r} is not a relative path inside its folder.")
            if is_private(Path(*parts)):
                raise ValueError(f"The case {case.name!r}: a critic cannot read {path!r}. Give the file another name.")


def _require_distinct(kind: str, names: Iterable[str]) -> None:
    seen = {""}
    for name in names:
        if folded(name) in seen:
            raise ValueError(f"Each {kind} needs a name of its own, which {name!r} is not.")
        seen.add(folded(name))
