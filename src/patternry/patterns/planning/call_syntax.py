"""How ReWOO's and LLMCompiler's plans are written: a call to a line, or JSON where decoding is constrained."""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Mapping
from typing import Any

from patternry.core.base.json_data import as_text
from patternry.core.parsing.edition import AS_FIRST_EDITION
from patternry.core.parsing.leaks import find_leak
from patternry.core.parsing.names import match_name
from patternry.core.parsing.python_code import literal, parse_expression
from patternry.core.parsing.replies import BULLETS, Unreadable, json_values, read_labels
from patternry.core.types.tool import Tool
from patternry.patterns.common.outlines import read_outline
from patternry.patterns.common.schemas import object_schema
from patternry.patterns.common.written_calls import signatures, written_call
from patternry.patterns.planning.call_graph import Notation, Planned

DOLLAR = Notation(re.compile(r"\$\$(?=\{?\d)|\$\{(\d{1,4})\}|\$(\d{1,4}+)(?!\d|\.\d)"), "${}")
EVIDENCE = Notation(re.compile(r"#E(\d{1,4}+)(?!\d)"), "#E{}")

LONGEST_LINE = 50_000
_CALL = re.compile(
    r"[ \t>*_`-]*+(?:step ?|\$|#E)?(?P<id>\d{1,4}+)[*_`]*+ ?[.):=][ \t*`]*+(?:(?:\$|#E)\d{1,4}+ ?= ?)?"
    r"(?P<tool>[\w.-]++(?=[(\[])|(?<== )[\w .-]{1,64}+)(?P<input>[(\[].*)",
    re.IGNORECASE,
)
_QUOTED = r""""(?:[^"\\]|\\.)*+"?|'(?:[^'\\]|\\.)*+'?"""
_MOST_CONSTRAINED_CALLS = 8
_THOUGHT = {"type": "string", "pattern": r'^I want [^"\\\n.]{1,100}[.] I have [^"\\\n]{1,400}$'}
"""Begun as the example's is, it goes on like it, through to the last call."""


class PlanReader:
    """Reads a plan line by line. The words before a call are its thought."""

    def __init__(self, tools: Mapping[str, Tool], notation: Notation) -> None:
        self.tools, self.notation = tools, notation
        self._thought = ""
        self._has_ended = False

    def line(self, line: str) -> Planned | None:
        if self._has_ended:
            return None
        if len(line) > LONGEST_LINE:
            raise Unreadable(f"a line is longer than {LONGEST_LINE} characters")
        inline = re.search(r"#E\d{1,4}+ ?=", line) if self.notation is EVIDENCE else None
        before, line = (line[: inline.start()], line[inline.start() :]) if inline else ("", line)
        match = _CALL.fullmatch((line if AS_FIRST_EDITION.get() else line.lstrip(f" \t{BULLETS}")).rstrip())
        if thoughts := read_labels(before if match else line, ("Plan", "Thought")):
            self._thought = next(iter(thoughts.values()))
        if not match:
            return None
        name, given = match["tool"].strip(), match["input"]
        if name.lower() == "join" and (name not in self.tools or given.startswith("()")):
            self._has_ended = True
            return None
        name = match_name(name, self.tools) or name
        thought, self._thought = self._thought, ""
        arguments = self._arguments(name, given)
        return Planned(
            id=str(int(match["id"])), tool=name, arguments=arguments, notation=self.notation, thought=thought
        )

    def whole(self, text: str) -> list[Planned]:
        return [call for call in map(self.line, text.split("\n")) if call] or self.json(text)

    def json(self, text: str, first: int = 1) -> list[Planned]:
        """The calls of a reply that had none in its lines. No calls at all is a plan too."""
        for value in json_values(text):
            calls = value.get("calls") if isinstance(value, dict) else value
            if isinstance(calls, list) and all(isinstance(call, dict) and "tool" in call for call in calls):
                return [self._from_json(call, number) for number, call in enumerate(calls, first)]
        if (leak := find_leak(text, signatures(self.tools))) and not leak.calls:
            raise Unreadable("it holds no call in the form that was asked for")
        if leak:
            return [
                Planned(id=str(number), tool=name, arguments=arguments, notation=self.notation)
                for number, (name, arguments) in enumerate(leak.calls, first)
            ]
        is_json = text.lstrip("` \n").removeprefix("json").lstrip().startswith(("{", "["))
        if is_json or (read_outline(text) and not self._has_ended):
            raise Unreadable("it holds no call in the form that was asked for")
        return []

    def _from_json(self, data: dict[str, Any], number: int) -> Planned:
        call = written_call(as_text(data["tool"]), as_text(data.get("arguments") or ""), self.tools)
        if call.problem:
            raise Unreadable(f"the arguments of {call.name} must be a JSON object")
        given = re.search(r"\d{1,4}", as_text(data.get("id", "")))
        name = str(int(given[0]) if given else number)
        return Planned(id=name, tool=call.name, arguments=call.arguments, notation=self.notation)

    def _arguments(self, name: str, given: str) -> dict[str, Any]:
        """Python's or JSON's form or, for a tool that needs one argument, bare text."""
        end = given.rfind(")" if given[0] == "(" else "]")
        if end < 0:
            raise Unreadable(f"the call to {name} must end on the line where it starts")
        tool, inside = self.tools.get(name), given[1:end].strip()
        names = list(tool.parameters.get("properties", {})) if tool else ["input"]
        try:
            positional, keywords = self._parse(f"f({given[1:]}" if given[0] == "(" else f"f({inside})", inside)
            if (
                len(positional) == 1
                and isinstance(positional[0], dict)
                and (not tool or positional[0].keys() <= {*names})
            ):
                return positional[0] | keywords
            if len(positional) <= len(names):
                return dict(zip(names, positional, strict=False)) | keywords
        except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
            pass
        else:
            if (
                inside.startswith(('"', "'")) and not AS_FIRST_EDITION.get()
            ):  # bare text may hold commas, but this is not bare
                raise Unreadable(f"{name} takes only these arguments: {', '.join(names) or 'none'}")
        call = written_call(name, inside, self.tools)
        if call.problem or any(re.match(rf"{re.escape(key)} ?=(?!=)", inside) for key in names):
            raise Unreadable(f'the arguments of {name} must be plain values, as in {name}(name="text", number=2)')
        return call.arguments

    def _parse(self, source: str, inside: str) -> tuple[list[Any], dict[str, Any]]:
        """Only literals are read, and nothing is evaluated. `source` may end in a comment, and `inside` never does."""
        tokens = re.compile(f"{_QUOTED}|(?P<reference>{self.notation.pattern.pattern})")
        for attempt in (source, f"f({inside})"):
            quoted = tokens.sub(lambda match: f'"{match[0]}"' if match["reference"] else match[0], attempt)
            try:
                call = parse_expression(quoted)
            except SyntaxError:
                continue
            if isinstance(call, ast.Call) and isinstance(call.func, ast.Name) and all(k.arg for k in call.keywords):
                return [*map(literal, call.args)], {str(k.arg): literal(k.value) for k in call.keywords}
        raise ValueError("not a call")


def plan_example(notation: Notation) -> str:
    """How a small model is to write a plan."""
    first, second, third = map(notation.mark.format, "123")
    thought = (
        "I want a depth. I have only a boat's name. The tool that takes a boat's name is hull_number, which gives a "
        "hull number. The tool that takes a hull number is mooring, which gives a record with the berth. The tool "
        "that takes a berth is depth, which gives what I want."
    )
    calls = [
        {"id": first, "tool": "hull_number", "arguments": {"boat": "Petrel"}},
        {"id": second, "tool": "mooring", "arguments": {"hull_number": first}},
        {"id": third, "tool": "depth", "arguments": {"berth": f"{second}.berth"}},
    ]
    return (
        f"Plan all the calls that a task needs at once, as JSON. In a later call, "
        f"{first} stands for the result of call {first}, and {first}.NAME for one field of it. "
        "A name is not an id or a number: look that up first.\n\n"
        "An example, with other tools:\nTask: How deep is the berth of the Petrel?\n"
        + json.dumps({"thought": thought, "number_of_calls": len(calls), "calls": calls})
    )


def plan_schema(tools: Mapping[str, Tool], notation: Notation, first: int = 1) -> dict[str, Any]:
    """A JSON Schema that allows only calls to `tools`, with a reference in place of any argument."""
    mark = notation.mark.replace("$", "[$]").format("[1-9][0-9]?")
    reference = {"type": "string", "pattern": "^" + mark + "([.][A-Za-z_][A-Za-z0-9_]*)?$"}

    def arguments(tool: Tool) -> dict[str, Any]:
        if "$defs" in tool.parameters:
            return {"type": "object"}
        forms = tool.parameters.get("properties", {})
        is_text = {name: isinstance(form, dict) and form.get("type") == "string" for name, form in forms.items()}
        either = {name: form if is_text[name] else {"anyOf": [form, reference]} for name, form in forms.items()}
        return tool.parameters | {"properties": either}

    numbers = range(first, first + _MOST_CONSTRAINED_CALLS)
    own = {
        "enum": list(map(notation.mark.format, numbers))
    }  # a model that has to count its calls refers to the wrong one
    calls = [object_schema(id=own, tool={"const": name}, arguments=arguments(tool)) for name, tool in tools.items()]
    plans = [  # a model that has not said how many there are stops after the first
        object_schema(
            thought=_THOUGHT,
            number_of_calls={"const": count},
            calls={"type": "array", "items": {"$ref": "#/$defs/call"}, "minItems": count, "maxItems": count},
        )
        for count in range(_MOST_CONSTRAINED_CALLS + 1)
    ]
    return {"anyOf": plans, "$defs": {"call": {"anyOf": calls}}}
