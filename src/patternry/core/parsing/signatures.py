"""A function's signature and docstring as a tool's schema and validator."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from functools import partial
from importlib import import_module
from types import SimpleNamespace
from typing import Any, get_args, get_origin, get_type_hints

import msgspec

from patternry.core.base.errors import ConfigError, unknown_name
from patternry.core.parsing.replies import Unreadable
from patternry.core.parsing.schemas import convert, schema_of
from patternry.core.parsing.stand_ins import from_pydantic_field, is_pydantic_field

Validator = Callable[[dict[str, Any]], dict[str, Any]]
_SECTION = re.compile(r"^(?:Args|Arguments|Parameters)(?::$|\n-{3})|^:param ", re.MULTILINE)


def describe_function(function: Callable[..., Any], context_type: type) -> dict[str, Any]:
    """The fields of a `Tool` that can be read off `function`."""
    inner = function.func if isinstance(function, partial) else function
    name = getattr(inner, "__name__", type(inner).__name__).strip("<>")
    try:
        parameters = dict(inspect.signature(function).parameters)
    except (ValueError, TypeError) as error:
        raise ConfigError(f"Cannot read the signature of tool {name!r}: {error}.") from None
    for bound in function.keywords if isinstance(function, partial) else ():
        parameters.pop(bound, None)  # the user fixed these, so the model must not change them
    if any(p.kind is p.POSITIONAL_ONLY for p in parameters.values()):
        raise ConfigError(f"Tool {name!r} has positional-only parameters. Wrap it in a function that names them.")

    named = [p for p in parameters.values() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    hints = _hints(inner if inspect.isroutine(inner) else type(inner).__call__, named, context_type, name)
    context = next((key for key, hint in hints.items() if _is_context(hint, context_type)), None)
    description, notes = _read_docstring(inspect.getdoc(inner) or "")
    is_open = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    arguments = Arguments(name, [p for p in named if p.name != context], hints, notes, is_open)
    return {
        "name": name,
        "description": description,
        "parameters": arguments.schema(),
        "validator": arguments,
        "context_parameter": context,
    }


def _is_context(hint: object, context_type: type) -> bool:
    """With or without a type argument, and also if it is optional or annotated."""
    return any((get_origin(part) or part) is context_type for part in (hint, *get_args(hint)))


def _hints(function: Any, parameters: list[inspect.Parameter], context_type: type, tool: str) -> dict[str, Any]:
    """Only these parameters' types are looked up: the others may be imported for a type checker alone."""
    written = getattr(function, "__annotations__", {})
    scope = getattr(inspect.unwrap(function), "__globals__", {})
    local = {variable.__name__: variable for variable in getattr(function, "__type_params__", ())}
    hints: dict[str, Any] = {}
    for name in (parameter.name for parameter in parameters if parameter.name in written):
        while name not in hints:
            try:
                holder = SimpleNamespace(__annotations__={name: written[name]})
                hints |= get_type_hints(holder, scope, local, include_extras=True)
            except (NameError, TypeError, SyntaxError, AttributeError) as error:
                if re.match(rf"['\"]?(?:Optional\[|\w+\.)*{context_type.__name__}\b", str(written[name])):
                    hints[name] = context_type
                elif isinstance(error, NameError) and error.name and (known := _standard_type(error.name)):
                    local[error.name] = known
                else:
                    raise ConfigError(
                        f"Cannot read the signature of tool {tool!r}: {error}. The model must be told the type of "
                        f"{name!r}, so define or import it at the top of the module, and not under TYPE_CHECKING."
                    ) from None
    return hints


def _standard_type(name: str) -> object:
    modules = map(import_module, ("collections.abc", "typing", "pathlib", "decimal", "datetime", "uuid"))
    return next((getattr(module, name) for module in modules if hasattr(module, name)), None)


class Arguments:
    """The arguments that a model may give a function. Calling it turns the model's into the function's."""

    def __init__(
        self,
        tool: str,
        parameters: list[inspect.Parameter],
        hints: dict[str, Any],
        notes: dict[str, str | None],
        is_open: bool,
    ) -> None:
        self._tool, self._parameters, self._hints, self._notes, self._is_open = tool, parameters, hints, notes, is_open
        self._shape = self._struct(bounds=True)
        self._optional = {field.name for field in msgspec.structs.fields(self._shape) if not field.required}

    def _struct(self, *, bounds: bool) -> type[msgspec.Struct]:
        fields: list[Any] = []
        for parameter in self._parameters:
            hint, default = self._hints.get(parameter.name, Any), parameter.default
            if bounds and is_pydantic_field(default):
                fields.append((parameter.name, *from_pydantic_field(hint, default)))
            else:
                fields.append((parameter.name, hint, msgspec.field() if default is parameter.empty else msgspec.UNSET))
        return msgspec.defstruct(f"The arguments of {self._tool}", fields, kw_only=True)

    def schema(self, *, bounds: bool = True) -> dict[str, Any]:
        schema = schema_of(self._shape if bounds else self._struct(bounds=False), bounds=bounds)
        properties = {
            p.name: schema["properties"][p.name] | _annotations(p, self._hints.get(p.name), self._notes.get(p.name))
            for p in self._parameters
        }
        return schema | {"additionalProperties": self._is_open, "properties": properties}

    def __call__(self, arguments: dict[str, Any]) -> dict[str, Any]:
        known = self._shape.__struct_fields__
        extra = {key: value for key, value in arguments.items() if key not in known}
        if extra and not self._is_open:
            raise Unreadable(unknown_name("argument", next(iter(extra)), known))
        try:
            values = convert(arguments, self._shape)
        except Unreadable:  # models often send null for an argument that they mean to leave out
            values = convert(
                {k: v for k, v in arguments.items() if v is not None or k not in self._optional}, self._shape
            )
        return {
            key: value for key, value in msgspec.structs.asdict(values).items() if value is not msgspec.UNSET
        } | extra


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
