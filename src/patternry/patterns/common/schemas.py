"""JSON Schemas for replies."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

TEXT: dict[str, Any] = {"type": "string"}
THOUGHT: dict[str, Any] = TEXT | {"maxLength": 400}
"""A small model chooses far better after a sentence or two, and unbounded it can go on to its output cap."""


def object_schema(**properties: object) -> dict[str, Any]:
    """An object with all of these properties and no others, which is the form that strict decoding accepts."""
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def list_of(name: str, item: Mapping[str, Any], most: int) -> dict[str, Any]:
    """An object that holds one list, of 1 to `most` items."""
    return object_schema(**{name: {"type": "array", "items": item, "minItems": 1, "maxItems": most}})


def with_definitions(schema: dict[str, Any], parts: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """`schema` with the `$defs` of the `parts` inside it, whose references start at the top."""
    definitions = {name: form for part in parts for name, form in part.get("$defs", {}).items()}
    return schema | {"$defs": definitions} if definitions else schema
