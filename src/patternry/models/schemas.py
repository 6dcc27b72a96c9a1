"""Tool names and JSON Schemas, in the forms that the APIs accept."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import msgspec

from patternry.core.base.json_data import digest

Schema = dict[str, Any]

_SAFE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
_TYPE_NAMES = {"dict": "object", "float": "number", "tuple": "array", "list": "array", "int": "integer"}
_TYPE_NAMES |= {"str": "string", "bool": "boolean"}
_BRANCHES = ("anyOf", "oneOf", "allOf")
_STRUCTURE = {"type", "properties", "required", "additionalProperties", "items", "anyOf", "enum", "description"}
_STRUCTURE |= {"$ref", "$defs"}
_WRAPPER = "value"


class _OpenEnded(Exception):
    """The schema allows keys or values that it does not list."""


@lru_cache(maxsize=4096)
def wire_name(name: str) -> str:
    """A name that every API accepts. The hash keeps `a.b` apart from `a_b`."""
    if _SAFE_NAME.fullmatch(name):
        return name
    stem = re.sub(r"[^A-Za-z0-9_]", "_", name)
    return f"{stem if stem[:1].isalpha() else f'_{stem}':.55}_{digest(name.encode())[:8]}"


def _rewrite(schema: Any, change: Callable[[Schema], Schema]) -> Any:
    """Apply `change` to a copy of each subschema, innermost first. A property called "type" is no keyword."""
    if isinstance(schema, list):
        return [_rewrite(item, change) for item in schema]
    if not isinstance(schema, dict):
        return schema
    node = dict(schema)
    for keyword in ("properties", "$defs", "definitions"):
        if isinstance(node.get(keyword), dict):
            node[keyword] = {name: _rewrite(inner, change) for name, inner in node[keyword].items()}
    for keyword in ("items", "prefixItems", "additionalProperties", *_BRANCHES):
        if keyword in node:
            node[keyword] = _rewrite(node[keyword], change)
    return change(node)


def tool_schema(schema: Schema) -> Schema:
    """An object with properties at the top, standard type names, and `items` on every array."""

    def standard(node: Schema) -> Schema:
        if isinstance(kind := node.get("type"), str):
            node["type"] = _TYPE_NAMES.get(kind, kind)
        if kind == "any":
            del node["type"]
        if node.get("type") == "array" and not isinstance(node.get("items"), dict):
            node["items"] = {}
        return node

    root: Schema = _rewrite(schema, standard)
    properties: Schema = {}
    for keyword in _BRANCHES:  # refused at the top. The arguments are still checked against the whole schema.
        for branch in root.pop(keyword, ()):
            properties |= branch.get("properties", {}) if isinstance(branch, dict) else {}
    root.pop("$schema", None)
    return root | {"type": "object", "properties": properties | root.get("properties", {})}


def as_object(schema: Schema) -> Schema:
    """Most APIs constrain only objects, so any other type goes inside one. `unwrapped` is the way back."""
    if schema.get("type") == "object":
        return schema
    inner = {keyword: value for keyword, value in schema.items() if keyword != "$defs"}
    outer = {"type": "object", "properties": {_WRAPPER: inner}, "required": [_WRAPPER]}
    return outer | ({"$defs": schema["$defs"]} if "$defs" in schema else {})


def unwrapped(text: str, schema: Schema) -> str:
    if schema.get("type") == "object":
        return text
    try:
        fields = msgspec.json.decode(text, type=dict[str, msgspec.Raw])
    except (msgspec.DecodeError, RecursionError):
        return text
    return bytes(fields[_WRAPPER]).decode() if list(fields) == [_WRAPPER] else text


def narrowed(schema: Schema, keywords: frozenset[str]) -> Schema:
    """The schema with only structure and `keywords`. Other constraints move to the description."""

    def narrow(node: Schema) -> Schema:
        if "$ref" in node:
            return {keyword: node[keyword] for keyword in ("$ref", "$defs") if keyword in node}
        if "oneOf" in node:
            node["anyOf"] = node.pop("oneOf")
        if "const" in node:
            node["enum"] = [node.pop("const")]
        if "type" not in node and node.get("enum") and all(isinstance(option, str) for option in node["enum"]):
            node["type"] = "string"
        moved = {keyword: node.pop(keyword) for keyword in list(node) if keyword not in _STRUCTURE | keywords}
        if told := {keyword: value for keyword, value in moved.items() if keyword not in ("title", "$schema")}:
            node["description"] = f"{node.get('description', '')} {msgspec.json.encode(told).decode()}".strip()
        return node

    narrow_schema: Schema = _rewrite(schema, narrow)
    return narrow_schema


def closed(schema: Schema, *, require_all: bool) -> Schema | None:
    """The schema with no unlisted keys allowed, or None if it needs them. What fits the result fits the original."""

    def close(node: Schema) -> Schema:
        kinds = node.get("type") or ()
        if not kinds and not node.keys() & {"anyOf", "enum", "$ref"}:
            raise _OpenEnded
        if "array" in kinds and not isinstance(node.get("items"), dict):
            raise _OpenEnded
        if "object" in kinds:
            if "properties" not in node or node.get("additionalProperties"):
                raise _OpenEnded
            node["additionalProperties"] = False
            if require_all:
                node["required"] = list(node["properties"])
        return node

    try:
        closed_schema: Schema = _rewrite(schema, close)
    except _OpenEnded:
        return None
    return closed_schema


_OPENAI_KEYWORDS = frozenset(
    ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minItems", "maxItems")
) | {"minLength", "maxLength", "pattern"}


def openai_format(schema: Schema, *, as_is: bool = False) -> Schema:
    """The fields of a `json_schema` format: strict wherever the type allows it.

    `as_is` is for small models, whose servers take any schema and which stumble if it differs from the prompt.
    """
    if as_is:
        return {"name": "reply", "schema": schema}
    schema = as_object(schema)
    strict = closed(narrowed(schema, _OPENAI_KEYWORDS), require_all=True)
    return {"name": "reply", "schema": strict or schema, "strict": strict is not None}
