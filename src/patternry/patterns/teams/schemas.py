"""JSON Schemas for replies."""

from __future__ import annotations

from typing import Any


def exactly(**properties: Any) -> dict[str, Any]:
    """An object with all of these properties and no others, which is the form that strict decoding accepts."""
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
