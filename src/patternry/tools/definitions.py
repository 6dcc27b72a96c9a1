"""Tools from JSON definitions that were written for a vendor's API, an MCP server or a data set."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Unpack

from patternry.core.base.errors import ConfigError
from patternry.core.types.tool import Tool, ToolOptions, tool

_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")
_PYTHON_TYPES = {"dict": "object", "list": "array", "tuple": "array", "float": "number", "int": "integer"}
_PYTHON_TYPES |= {"str": "string", "bool": "boolean"}
_TABLES = ("properties", "patternProperties", "$defs", "definitions")
_NESTED = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "not", "if", "then", "else")
_MAX_DEPTH = 100


def from_schema(definition: Mapping[str, Any], function: Callable[..., Any], **options: Unpack[ToolOptions]) -> Tool:
    """A tool from a name, a description and a JSON Schema. `function` gets the checked arguments as keywords."""
    if isinstance(definition, Mapping) and isinstance(definition.get("function"), Mapping):
        definition = definition["function"]
    if not isinstance(definition, Mapping) or not callable(function):
        raise ConfigError('from_schema takes {"name": ..., "description": ..., "parameters": ...} and a function.')
    schema: Any = next((definition[key] for key in _SCHEMA_KEYS if definition.get(key)), {})
    if not isinstance(schema, Mapping):
        raise ConfigError(f"The parameters of tool {definition.get('name')!r} must be a JSON Schema, as a dict.")
    made = Tool(
        name=options.get("name") or definition.get("name", ""),
        function=function,
        description=definition.get("description") or "",
        parameters={"type": "object", "properties": {}, **_standard(schema)},
    )
    made = tool(made, **options)
    _ = made.validate  # a wrong schema is refused now, not at the model's first call
    return made


def _standard(schema: Any, depth: int = 0) -> Any:
    """With JSON Schema's names for types, where Python's were written."""
    if depth > _MAX_DEPTH:
        raise ConfigError(f"A tool's schema is nested more than {_MAX_DEPTH} deep.")
    if isinstance(schema, list):
        return [_standard(item, depth + 1) for item in schema]
    if not isinstance(schema, Mapping):
        return schema
    node = {key: _standard(value, depth + 1) if key in _NESTED else value for key, value in schema.items()}
    for key in _TABLES:
        if isinstance(node.get(key), Mapping):
            node[key] = {name: _standard(inner, depth + 1) for name, inner in node[key].items()}
    kind = node.get("type")
    if kind == "any":
        del node["type"]
    elif isinstance(kind, str):
        node["type"] = _PYTHON_TYPES.get(kind, kind)
    elif isinstance(kind, list):
        node["type"] = [_PYTHON_TYPES.get(str(name), name) for name in kind]
    return node
