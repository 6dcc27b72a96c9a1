"""A dict of callables as tools, under the two calling conventions."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import msgspec

from patternry import ConfigError, Tool, ToolError, tool
from patternry.core.base.threads import invoke
from patternry.core.parsing.replies import read_arguments

Functions = dict[str, Callable[..., Any]]

_LONGEST_RESULT = 1_000_000
_ONE_TEXT = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}
_SCALARS = {"integer": int | float, "number": int | float, "boolean": bool}


def text_tools(functions: Functions) -> list[Tool]:
    """Each is called as `f(text)` or, if the text is a JSON object of its own parameters, as `f(**json)`."""

    def adapt(name: str, function: Callable[..., Any]) -> Tool:
        async def call(input: str = "") -> Any:
            args, kwargs = _from_text(function, input)
            return await invoke(function, *args, **kwargs)

        return _tool(name, function, call, _ONE_TEXT, poll=True)

    return [adapt(name, function) for name, function in _checked(functions).items()]


def keyword_tools(functions: Functions) -> list[Tool]:
    """Each is called as `f(**json)`. Arguments that were no JSON come as `raw`."""

    def adapt(name: str, function: Callable[..., Any]) -> Tool:
        parameters = _parameters(function)

        async def call(**given: Any) -> Any:
            if given.keys() == {"raw"} and not _accepts(function, (), given):
                args, kwargs = _from_text(function, given["raw"])
                return await invoke(function, *args, **kwargs)
            forms = parameters["properties"]
            return await invoke(function, **{key: _as_declared(value, forms.get(key)) for key, value in given.items()})

        return _tool(name, function, call, parameters)

    return [adapt(name, function) for name, function in _checked(functions).items()]


def describe(functions: Functions) -> str:
    """Each one's name, parameters and docstring, for a model."""
    lines = [f"- {name}({', '.join(_parameters(f)['properties'])}): {_doc(f)}" for name, f in functions.items()]
    return "\n".join(line.removesuffix(": ") for line in lines) or "(none)"


def _checked(functions: object) -> Functions:
    if not isinstance(functions, Mapping) or not all(isinstance(k, str) and callable(v) for k, v in functions.items()):
        raise ConfigError('Tools are a dict of functions by name, such as {"search": search}.')
    return dict(functions)


def _tool(name: str, original: Any, call: Callable[..., Any], parameters: dict[str, Any], poll: bool = False) -> Tool:
    return Tool(
        name=name,
        function=call,
        description=_doc(original),
        parameters=parameters,
        validator=dict,
        approval=original.approval is not False if isinstance(original, Tool) else False,
        poll=poll,
        timeout=None,
        max_output=_LONGEST_RESULT,
    )


def _doc(function: Callable[..., Any]) -> str:
    return " ".join((function.description if isinstance(function, Tool) else inspect.getdoc(function) or "").split())


def _parameters(function: Callable[..., Any]) -> dict[str, Any]:
    with suppress(ConfigError, TypeError):
        return tool(function).parameters
    with suppress(ValueError, TypeError):  # annotations that have no schema
        return {"type": "object", "properties": {name: {} for name in inspect.signature(function).parameters}}
    return {"type": "object", "properties": {}}


def _accepts(function: Callable[..., Any], args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> bool:
    try:
        inspect.signature(function.function if isinstance(function, Tool) else function).bind(*args, **kwargs)
    except TypeError:
        return False
    except ValueError:  # some built-ins have no signature
        return not kwargs
    return True


def _from_text(function: Callable[..., Any], text: str) -> tuple[tuple[Any, ...], dict[str, Any]]:
    names = _parameters(function)["properties"]
    keywords = read_arguments(text)[0] if text.startswith(("{", "```")) else {}
    if keywords and keywords.keys() <= names.keys() and _accepts(function, (), keywords):
        return (), keywords
    if _accepts(function, (text,), {}):
        return (text,), {}
    if _accepts(function, (), keywords):
        return (), keywords
    raise ToolError(f"Give this tool's input as a JSON object with: {', '.join(names)}.")


def _as_declared(value: Any, form: Any) -> Any:
    """Text that was substituted for a result becomes the number or the bool that its parameter asks for."""
    if isinstance(value, str) and isinstance(form, dict) and (kind := _SCALARS.get(str(form.get("type")))):
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(value, type=kind)
    return value
