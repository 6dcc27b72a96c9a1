"""Tools as Python functions: their names, the signatures that the model sees, and how a call's arguments are bound."""

from __future__ import annotations

import builtins
import inspect
import keyword
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import msgspec

from patternry.core.parsing.schemas import schema_of
from patternry.core.types.messages import Image, ToolCall
from patternry.core.types.tool import Tool
from patternry.patterns.common.actions import may_change_things

PARALLEL = "parallel"
RESERVED = frozenset({PARALLEL, *dir(builtins)})
_TYPES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
_DEEPEST = 4


def python_names(names: Iterable[str], taken: Collection[str] = ()) -> dict[str, str]:
    """Each name by an identifier that stands for it. One that is an identifier already keeps it."""
    names = list(names)
    given: dict[str, str] = {}
    used = {*taken}
    for name in sorted(names, key=lambda name: not name.isidentifier()):
        word = "".join(sign if f"_{sign}".isidentifier() else "_" for sign in unicodedata.normalize("NFKC", name))
        word = word if word.isidentifier() else f"_{word}"
        while keyword.iskeyword(word) or word in used:
            word += "_"
        used.add(word)
        given[name] = word
    return {given[name]: name for name in names}


def _parameters(tool: Tool) -> dict[str, str]:
    required = tool.parameters.get("required", ())
    return python_names(sorted(tool.parameters.get("properties", {}), key=lambda name: name not in required))


class Function(msgspec.Struct, frozen=True):
    """What a name in the code means."""

    tool: str
    parameters: list[tuple[str, str]]
    """In order, each with the tool's name for it."""
    cache: bool = False
    writes: bool = True

    @classmethod
    def of(cls, tool: Tool) -> Function:
        return cls(tool.name, [*_parameters(tool).items()], tool.cache, may_change_things(tool))

    def bind(self, args: list[Any], kwargs: Mapping[str, Any]) -> ToolCall:
        """Raises `TypeError`. Whatever else is wrong is for the tool's own validation to say."""
        names = dict(self.parameters)
        if len(args) > len(names):
            raise TypeError(f"{self.tool}({', '.join(names)}) was given {len(args)} positional arguments")
        arguments = dict(zip(names.values(), args, strict=False))
        for word, value in kwargs.items():
            if (name := names.get(word, word)) in arguments:
                raise TypeError(f"{self.tool} got two values for the argument {word!r}")
            arguments[name] = value
        return ToolCall(name=self.tool, arguments=arguments)


def signature(name: str, tool: Tool, returns: str) -> str:
    forms, required = tool.parameters.get("properties", {}), tool.parameters.get("required", ())
    parameters, notes = [], [" ".join(tool.description.split())]
    for word, original in _parameters(tool).items():
        form = forms[original] if isinstance(forms[original], dict) else {}
        default = "" if original in required else f" = {form['default']!r}" if "default" in form else " = ..."
        parameters.append(f"{word}: {_annotation(form, tool.parameters)}{default}")
        notes += [f"{word}: {' '.join(str(form['description']).split())}"] if form.get("description") else []
    if tool.parameters.get("additionalProperties"):
        parameters.append("**more")
    heading = f"{name}({', '.join(parameters)}){f' -> {returns}' if returns else ''}"
    return "\n    ".join(filter(None, [heading, *notes]))


def return_type(tool: Tool) -> str:
    """As the code gets it: a dataclass or a model has become a dict. Empty if the tool does not say."""
    try:
        if tool.agent:
            schema = schema_of(tool.agent.output or str)
        else:
            schema = getattr(tool.function, "result_schema", None) or schema_of(_return_hint(tool.function))
    except Exception:  # an annotation may name what only a type checker imports, or a type that JSON lacks
        return ""
    return re.sub(r"^Any$", "", _annotation(schema, schema))


def _return_hint(function: Any) -> Any:
    function = inspect.unwrap(getattr(function, "func", function))
    holder = type("Holder", (), {"__annotations__": {"it": inspect.signature(function).return_annotation}})
    hint = get_type_hints(holder, getattr(function, "__globals__", {}))["it"]
    if Image in (kinds := _kinds_in(hint)):  # the code gets an image's mark, in text
        return str if kinds <= {str, Image} else Any
    return Any if hint is inspect.Signature.empty else hint


def _kinds_in(hint: Any) -> set[Any]:
    is_several = get_origin(hint) in (list, Union, UnionType)
    return {kind for inner in get_args(hint) for kind in _kinds_in(inner)} if is_several else {get_origin(hint) or hint}


def _annotation(form: Any, root: dict[str, Any], depth: int = 0) -> str:
    if not isinstance(form, dict) or depth > _DEEPEST:
        return "Any"
    if isinstance(reference := form.get("$ref"), str):
        named = (root.get("$defs") or root.get("definitions") or {}).get(reference.rpartition("/")[2])
        return _annotation(named, root, depth + 1)
    if choices := [form["const"]] if "const" in form else form.get("enum"):
        return f"Literal[{', '.join(map(repr, choices))}]"
    kind = form.get("type")
    options = [form | {"type": one} for one in kind] if isinstance(kind, list) else form.get("anyOf", form.get("oneOf"))
    if options:
        return " | ".join(dict.fromkeys(_annotation(option, root, depth) for option in options))
    if kind == "array":
        return f"list[{_annotation(form.get('items'), root, depth + 1)}]"
    if fields := form.get("properties"):
        return f"{{{', '.join(f'{key!r}: {_annotation(inner, root, depth + 1)}' for key, inner in fields.items())}}}"
    if kind == "object":
        return f"dict[str, {_annotation(form.get('additionalProperties'), root, depth + 1)}]"
    return _TYPES.get(str(kind), "Any")
