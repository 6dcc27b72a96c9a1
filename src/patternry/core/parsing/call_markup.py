"""Reads tool calls in the markup of open models' chat templates. Nothing is repaired: a call is whole or is none."""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from patternry.core.base.text import clean
from patternry.core.parsing.names import match_name
from patternry.core.parsing.python_code import literal, parse_expression
from patternry.core.parsing.replies import read_arguments

Call = tuple[str, dict[str, Any]]
Signatures = Mapping[str, Mapping[str, Any]]
"""Each tool's name, and the JSON Schema of its arguments."""

_MOST_CALLS = 100
_LONGEST_PYTHON = 100_000  # characters
_WRAPPING = re.compile(
    r"(?:[\s;,]|</?(?:\w++:|[|｜]DSML[|｜] ?)?(?:tool_?calls?|function_?calls?)>|</function>|<[|｜][\w▁]++[|｜]>"
    r"|<\|tool_call>|<tool_call\|>|<(?:start|end)_function_call>|</s>|\[TOOL_CALLS\]|\[CALL_ID\]\w++|\[ARGS\]"
    r"|```\w*+|functools(?=\[)|function(?=<[|｜])|json(?=\s*+[<{])"
    r"|(?:assistant|commentary|analysis)++(?= to=| json|\s*+<\|))*+",
    re.IGNORECASE,
)
_NAME = re.compile(r"(?:to=|(?P<gemma>call:))?(?:functions\.)?(?P<name>[\w.-]++)(?::\d++)?")
_TAG = r"(?:[|｜]DSML[|｜] ?)?"
_FUNCTION = re.compile(rf'<{_TAG}(?:function=|(?:function|invoke) name=)"?([\w.-]++)"?>\s*+')
_FUNCTION_END = re.compile(rf"\s*+</{_TAG}(?:function|invoke|tool_call)>")
_PARAMETER = re.compile(
    rf'\s*+<{_TAG}parameter(?:=| name=)"?([\w.-]++)"?[^<>]*+>\n?((?:(?!<{_TAG}parameter[= ]).)*?)\n?</{_TAG}parameter>'
    r"|\s*+<arg_key>([^<]++)</arg_key>\s*+<arg_value>((?:(?!<arg_key>).)*?)</arg_value>",
    re.DOTALL,
)
_GEMMA_END = re.compile(r"<tool_call\|>|<end_function_call>|\Z")
_GEMMA_PART = re.compile(r'(<escape>|<\|"\|>)(.*?)(?:\1|\Z)|"(?:[^"\\]|\\.)*+"?|(?<=[{,])\s*+([\w.-]++)(?=:)', re.S)
_PYTHON = re.compile(r"\[?\s*+[\w.]++\(")
_PYTHON_PART = re.compile(r""""(?:[^"\\]|\\.)*+"?|'(?:[^'\\]|\\.)*+'?|[()\[\]]""", re.DOTALL)
_decode_at = json.JSONDecoder(strict=False).raw_decode


def read_markup(text: str, start: int, tools: Signatures) -> list[Call]:
    """The calls from `start` on. There are none unless each is whole, and nothing else follows."""
    markup = _Markup(text, start, tools)
    calls: list[Call] = []
    try:
        while markup.skip_wrapping() and len(calls) <= _MOST_CALLS:
            calls += markup.next_calls()
        return [_sound(name, arguments, tools) for name, arguments in calls] if len(calls) <= _MOST_CALLS else []
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return []


def _sound(name: object, given: object, tools: Signatures) -> Call:
    if isinstance(given, str):
        given = json.loads(given)
    if not isinstance(name, str) or not re.fullmatch(r"[\w. -]{1,128}", name) or not isinstance(given, dict):
        raise ValueError("not a call")
    arguments, problem = read_arguments(clean(json.dumps(given, allow_nan=False, ensure_ascii=False)))
    if problem:
        raise ValueError(problem)
    return match_name(name, tools) or name, arguments


class _Markup:
    def __init__(self, text: str, start: int, tools: Signatures) -> None:
        self._text, self._at, self._tools = text, start, tools

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self._text, self._at):
            self._at = found.end()
        return found

    def _sees(self, *starts: str) -> bool:
        return self._text.startswith(starts, self._at)

    def skip_wrapping(self) -> bool:
        """Returns whether anything is left."""
        self._take(_WRAPPING)
        return self._at < len(self._text)

    def next_calls(self) -> list[Call]:
        if function := self._take(_FUNCTION):
            return [(function[1], self._json() if self._sees("{") else self._parameters(function[1]))]
        if _PYTHON.match(self._text, self._at):
            return self._python()
        if not (named := self._take(_NAME)):
            value = self._json()
            return [_from_object(item) for item in (value if isinstance(value, list) and value else [value])]
        name = named["name"]
        if named["gemma"]:
            return [(name, self._gemma())]
        if _PARAMETER.match(self._text, self._at) or _FUNCTION_END.match(self._text, self._at):
            return [(name, self._parameters(name))]
        self.skip_wrapping()
        return [(name, self._json())]

    def _json(self) -> Any:
        value, self._at = _decode_at(self._text, self._at)
        return value

    def _parameters(self, name: str) -> dict[str, Any]:
        forms = self._tools.get(match_name(name, self._tools) or name, {}).get("properties", {})
        arguments = {}
        while found := self._take(_PARAMETER):
            key, value = found.group(1, 2) if found[1] else found.group(3, 4)
            arguments[key] = _typed(value, forms.get(key))
        if not self._take(_FUNCTION_END):
            raise ValueError("cut off")
        return arguments

    def _gemma(self) -> Any:
        """JSON, but with bare keys, and a token in place of each quotation mark."""

        def as_json(part: re.Match[str]) -> str:
            return json.dumps(part[2] if part[1] else part[3]) if part[1] or part[3] else part[0]

        start, self._at = self._at, next(_GEMMA_END.finditer(self._text, self._at)).start()
        return json.loads(_GEMMA_PART.sub(as_json, self._text[start : self._at]), strict=False)

    def _python(self) -> list[Call]:
        depth = 0
        for part in _PYTHON_PART.finditer(self._text, self._at, self._at + _LONGEST_PYTHON):
            depth += (part[0] in "([") - (part[0] in ")]")
            if not depth:
                tree, self._at = parse_expression(self._text[self._at : part.end()]), part.end()
                return [_from_python(node) for node in (tree.elts if isinstance(tree, ast.List) else [tree])]
        raise ValueError("cut off")


def _from_object(value: Any) -> Call:
    if isinstance(value, dict) and isinstance(value.get("function"), dict):
        value = value["function"]
    if not isinstance(value, dict):
        raise ValueError("not a call")
    fields = {key: item for key, item in value.items() if key not in ("type", "id", "tool_call_id")}
    name: Any = next((fields.pop(key) for key in ("name", "tool_name", "tool") if key in fields), None)
    arguments = next((fields.pop(key) for key in ("arguments", "parameters", "args") if key in fields), None)
    if fields:
        raise ValueError("arguments would be lost")
    return name, {} if arguments is None else arguments


def _from_python(node: ast.expr) -> Call:
    match node:
        case ast.Call(func=ast.Name(id="print"), args=[ast.Call() as inner]):  # as Gemma 3 writes it
            return _from_python(inner)
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(value=ast.Name(id=name), attr="call"), args=[]):
            if all(keyword.arg for keyword in node.keywords):
                return name, {str(keyword.arg): literal(keyword.value) for keyword in node.keywords}
    raise ValueError("not a call with named, plain values")


def _typed(value: str, form: object) -> Any:
    """XML has only text, so the tool's schema says whether 42 is a number."""
    options = form.get("anyOf", [form]) if isinstance(form, dict) else []
    kinds = str([option.get("type", option.get("enum")) for option in options if isinstance(option, dict)])
    if value in ("null", "None") and "'null'" in kinds:
        return None
    if "'string'" not in kinds and repr(value) not in kinds:
        with suppress(ValueError):
            return json.loads(value.lower() if value in ("True", "False") else value)
    return value
