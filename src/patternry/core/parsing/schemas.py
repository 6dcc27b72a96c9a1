"""Users' types as JSON Schemas, and data as those types. Dataclasses, TypedDicts, msgspec and pydantic all work."""

from __future__ import annotations

import sys
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec

from patternry.core.base.errors import ConfigError
from patternry.core.parsing.replies import Unreadable, json_values, read_labels, read_list, without_thinking


def _is_pydantic(kind: object) -> bool:
    return "pydantic" in sys.modules and hasattr(kind, "model_validate")


def _from_data(kind: type, data: object) -> object:
    if _is_pydantic(kind):
        return kind.model_validate(data)  # type: ignore[attr-defined]
    if hasattr(kind, "__fspath__") and isinstance(data, str):
        return kind(data)
    if kind is object:
        return data
    raise TypeError(f"cannot read a {kind.__name__}")


def _inline(node: Any, definitions: dict[str, Any], within: tuple[str, ...], kept: set[str]) -> Any:
    """Replace references by what they name, since many servers and small models cannot follow them."""
    if isinstance(node, list):
        return [_inline(item, definitions, within, kept) for item in node]
    if not isinstance(node, dict):
        return node
    reference = node.get("$ref")
    if isinstance(reference, str):
        name = reference.rpartition("/")[2]
        if name in within:  # a recursive type has to stay a reference
            kept.add(name)
            return node
        node = definitions[name] | {key: value for key, value in node.items() if key != "$ref"}
        within = (*within, name)
    return {
        key: _inline(value, definitions, within, kept)
        for key, value in node.items()
        if not (key == "title" and isinstance(value, str)) and not (key == "discriminator" and "mapping" in value)
    }


@lru_cache(maxsize=1024)
def schema_of(kind: Any) -> dict[str, Any]:
    """The JSON Schema of a type. Treat it as read-only: it is shared."""
    definitions: dict[str, Any] = {}

    def describe(custom: type) -> dict[str, Any]:
        if _is_pydantic(custom):
            schema: dict[str, Any] = custom.model_json_schema()  # type: ignore[attr-defined]
            definitions.update(schema.pop("$defs", {}))
            return schema
        if hasattr(custom, "__fspath__"):
            return {"type": "string"}
        raise NotImplementedError

    try:
        schema = msgspec.json.schema(kind, schema_hook=describe)
    except (TypeError, NameError) as error:
        raise ConfigError(
            f"{getattr(kind, '__name__', kind)} has no JSON form: {str(error).partition(' - ')[0]}. "
            "Use plain types, dataclasses, TypedDicts, or msgspec or pydantic models."
        ) from None
    definitions.update(schema.pop("$defs", {}))
    kept: set[str] = set()
    flat: dict[str, Any] = _inline(schema, definitions, (), kept)
    return flat | {"$defs": definitions} if kept else flat


def convert(data: object, kind: Any) -> Any:
    """Plain data as `kind`, reading "3" as 3 where a number is due. Raises `Unreadable` with what is wrong."""
    try:
        return msgspec.convert(data, kind, strict=False, dec_hook=_from_data)
    except msgspec.ValidationError as error:
        raise Unreadable(str(error)) from None


def read_value(text: str, kind: Any) -> Any:
    """A reply as `kind`: from JSON, else from lines labelled with the type's field names."""
    text = without_thinking(text).strip()
    if kind is str:
        return text
    schema = schema_of(kind)
    problem = None
    for data in json_values(text):
        try:
            return convert(data, kind)
        except Unreadable as error:
            problem = problem or error
            if "properties" not in schema and isinstance(data, dict) and len(data) == 1:
                with suppress(Unreadable):  # APIs that only return objects wrap other types in one
                    return convert(next(iter(data.values())), kind)
    try:
        return convert(_from_prose(text, schema), kind)
    except Unreadable as error:
        raise problem or error from None


def _from_prose(text: str, schema: dict[str, Any]) -> object:
    if schema.get("type") == "array":
        return read_list(text)
    if schema.get("type") != "object":
        bare = text.removeprefix("```json").strip("`*\"'. \n")
        if "enum" in schema:
            return next((option for option in schema["enum"] if str(option).casefold() == bare.casefold()), bare)
        return None if bare == "null" else bare
    properties = schema.get("properties", {})
    fields = read_labels(text, properties) if properties else {}
    if not fields:
        raise Unreadable("it holds no complete JSON object")
    return {name: _field(value, properties[name]) for name, value in fields.items()}


def _field(text: str, schema: dict[str, Any]) -> object:
    if schema.get("type") in ("array", "object") and text.startswith(("[", "{")):
        return next(json_values(text), text)
    is_text = any(form.get("type") == "string" and "enum" not in form for form in schema.get("anyOf", [schema]))
    return text if is_text else _from_prose(text, schema)
