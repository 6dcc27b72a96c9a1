"""A function's signature and docstring as a tool's schema and validator."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from functools import partial
from typing import Any, get_args, get_type_hints

import msgspec

from patternry.core.base.errors import ConfigError, unknown_name
from patternry.core.parsing.replies import Unreadable
from patternry.core.parsing.schemas import convert, schema_of

Validator = Callable[[dict[str, Any]], dict[str, Any]]
_SECTION = re.compile(r"^(?:Args|Arguments|Parameters)(?::$|\n-{3})|^:param ", re.MULTILINE)


def describe_function(function: Callable[..., Any], context_type: type) -> dict[str, Any]:
    """The fields of a `Tool` that can be read off `function`."""
    inner = function.func if isinstance(function, partial) else function
    name = getattr(inner, "__name__", type(inner).__name__).strip("<>")
    try:
        parameters = dict(inspect.signature(function).parameters)
        hints = get_type_hints(inner if inspect.isroutine(inner) else type(inner).__call__, include_extras=True)
    except (NameError, ValueError, TypeError) as error:
        raise ConfigError(f"Cannot read the signature of tool {name!r}: {error}.") from None
    for bound in function.keywords if isinstance(function, partial) else ():
        parameters.pop(bound, None)  # the user fixed these, so the model must not change them

    context = next((key for key in parameters if context_type in (hints.get(key), *get_args(hints.get(key)))), None)
    if any(p.kind is p.POSITIONAL_ONLY for p in parameters.values()):
        raise ConfigError(f"Tool {name!r} has positional-only parameters. Wrap it in a function that names them.")
    named = [p for p in parameters.values() if p.name != context and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    is_open = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    fields: list[Any] = [
        (p.name, hints.get(p.name, Any), *(() if p.default is p.empty else (msgspec.UNSET,))) for p in named
    ]
    shape = msgspec.defstruct(f"The arguments of {name}", fields, kw_only=True)
    description, notes = _read_docstring(inspect.getdoc(inner) or "")

    schema: dict[str, Any] = schema_of(shape) | {"additionalProperties": is_open}
    schema["properties"] = {
        p.name: schema["properties"][p.name] | _annotations(p, hints.get(p.name), notes.get(p.name)) for p in named
    }
    validator = partial(_validate, shape, frozenset(p.name for p in named if p.default is not p.empty), is_open)
    return {
        "name": name,
        "description": description,
        "parameters": schema,
        "validator": validator,
        "context_parameter": context,
    }


def _annotations(parameter: inspect.Parameter, hint: object, note: str | None) -> dict[str, object]:
    note = next((extra for extra in getattr(hint, "__metadata__", ()) if isinstance(extra, str)), note)
    default = {"default": parameter.default} if type(parameter.default) in (str, int, float, bool) else {}
    return {"description": note, **default} if note else {**default}


def _read_docstring(text: str) -> tuple[str, dict[str, str | None]]:
    if not _SECTION.search(text):
        return text, {}
    import docstring_parser

    parsed = docstring_parser.parse(text)
    description = "\n\n".join(filter(None, (parsed.short_description, parsed.long_description)))
    return description, {parameter.arg_name: parameter.description for parameter in parsed.params}


def _validate(
    shape: type[msgspec.Struct], optional: frozenset[str], is_open: bool, arguments: dict[str, Any]
) -> dict[str, Any]:
    known = shape.__struct_fields__
    extra = {key: arguments[key] for key in arguments if key not in known} if arguments.keys() - known else {}
    if extra and not is_open:
        raise Unreadable(unknown_name("argument", next(iter(extra)), known))
    try:
        values = convert(arguments, shape)
    except Unreadable:  # models often send null for an argument that they mean to leave out
        values = convert({k: v for k, v in arguments.items() if v is not None or k not in optional}, shape)
    given = msgspec.structs.asdict(values)
    for key in optional:
        if given[key] is msgspec.UNSET:
            del given[key]
    return given | extra


def schema_validator(name: str, schema: dict[str, Any]) -> Validator:
    import jsonschema_rs

    def refuse_remote(address: str) -> Any:
        raise ValueError(f"{address} is outside the schema")

    try:
        compiled = jsonschema_rs.validator_for(schema, retriever=refuse_remote)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise ConfigError(f"Tool {name!r} has an invalid JSON Schema: {str(error).splitlines()[0]}") from None

    def validate(arguments: dict[str, Any]) -> dict[str, Any]:
        for error in compiled.iter_errors(arguments):
            place = ".".join(map(str, error.instance_path))
            raise Unreadable(f"{error.message} - at `{place}`" if place else error.message)
        return arguments

    return validate
