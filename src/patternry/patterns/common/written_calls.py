"""Tool calls for models that have no native ones: how tools are described, and how a written call is read."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from patternry.core.base.json_data import as_text
from patternry.core.parsing.edition import AS_FIRST_EDITION
from patternry.core.parsing.leaks import LEAKED, Leak, find_leak, has_markup, refuse_leak
from patternry.core.parsing.names import match_name
from patternry.core.parsing.replies import Unreadable, json_values, labelled_parts, read_arguments, read_labels
from patternry.core.parsing.schemas import schema_of
from patternry.core.types.messages import ToolCall
from patternry.core.types.tool import Tool
from patternry.patterns.common.actions import Turn
from patternry.patterns.common.schemas import THOUGHT, object_schema, with_definitions

_THOUGHTS, _ACTIONS, _INPUTS = ("Thought", "Reasoning"), ("Action", "Tool"), ("Action Input", "Input", "Tool Input")
_ANSWERS = ("Final Answer", "Answer")
_LABELS = (*_THOUGHTS, *_ACTIONS, *_INPUTS, *_ANSWERS, "Observation")
_ARGUMENTS = ("Arguments", "Args", "Parameters", "Params")
_FINISHING = ("finish", "final answer", "final_answer", "answer")
_NO_TOOL = ("", "none", "n/a", "null")
_COLON = re.compile("[:：]")
_BRACKETS = re.compile(r"[\[\]()]")


def turn_schema(tools: Mapping[str, Tool], output: Any = None, *, thinks: bool = True) -> dict[str, Any]:
    """A JSON Schema that allows a thought and then one valid call, or an answer: text, or an `output`."""
    thought = {"thought": THOUGHT} if thinks else {}
    calls = [object_schema(**thought, tool={"const": name}, arguments=tool.parameters) for name, tool in tools.items()]
    answer = schema_of(output or str)
    parts = [answer, *(tool.parameters for tool in tools.values())]
    return with_definitions({"anyOf": [*calls, object_schema(**thought, answer=answer)]}, parts)


def read_json_turn(text: str, tools: Mapping[str, Tool]) -> Turn:
    """`{"tool": …, "arguments": …}` or `{"answer": …}`. An answer that comes beside a call is invented, and dropped."""
    leak = find_leak(text, signatures(tools))
    if leak and (leak.calls or not leak.mark.startswith(("{", '"'))):
        return _leaked_turn(leak)
    quotes_markup = has_markup(text)
    for data in json_values(text):
        if not isinstance(data, dict) or (quotes_markup and not data.keys() & {"tool", "answer"}):
            continue
        thought = as_text(data.get("thought") or "")
        name = data.get("tool") or (data.get("name") if "arguments" in data else None)
        if isinstance(name, str) and (name in tools or name.lower() not in _NO_TOOL):
            return Turn(calls=[written_call(name, as_text(data.get("arguments") or ""), tools)], thought=thought)
        if data.get("answer") is not None and as_text(data["answer"]).strip():
            return Turn(answer=refuse_leak(as_text(data["answer"])), thought=thought)
    if text.lstrip("` \n").removeprefix("json").lstrip().startswith("{"):
        raise Unreadable('it must be one complete JSON object with "tool" and "arguments", or with "answer"')
    return read_text_turn(text, tools)


def read_text_turn(text: str, tools: Mapping[str, Tool]) -> Turn:
    """The first action or answer in labelled text. Whatever the model invents after an action is dropped."""
    leak = find_leak(text, signatures(tools))
    if leak and not labelled_parts(text[: leak.start], _ACTIONS):
        return _leaked_turn(leak, read_labels(text[: leak.start], _THOUGHTS).get("Thought", ""))
    turn = _labelled_turn(text, tools)
    refuse_leak(turn.answer, signatures(tools))
    return turn


def signatures(tools: Mapping[str, Tool]) -> dict[str, dict[str, Any]]:
    return {name: tool.parameters for name, tool in tools.items()}


def _leaked_turn(leak: Leak, thought: str = "") -> Turn:
    """These protocols take one call a turn."""
    if not leak.calls:
        raise Unreadable(LEAKED)
    name, arguments = leak.calls[0]
    return Turn(calls=[ToolCall(name=name, arguments=arguments)], thought=thought)


def _labelled_turn(text: str, tools: Mapping[str, Tool]) -> Turn:
    if not labelled_parts(text, _LABELS):
        return Turn(answer=text.strip())
    parts = labelled_parts(text, _LABELS if AS_FIRST_EDITION.get() else (*_LABELS, *_ARGUMENTS))
    thought = next((value for label, value, _ in parts if label in _THOUGHTS), "")
    for place, (label, value, offset) in enumerate(parts):
        if label in _ANSWERS and (answer := _rest(text, offset, value)):
            return Turn(answer=answer, thought=thought)
        if label not in _ACTIONS:
            continue
        name, given = _split_action(value)
        if given is None:
            given = _input_after(parts[place + 1 :])
        is_tool = _find(name, tools) is not None
        is_finish = any(match_name(name, [word]) for word in _FINISHING)
        if not is_tool and is_finish and given:
            is_own_line = parts[place + 1 :] and parts[place + 1][1] == given
            return Turn(answer=_rest(text, parts[place + 1][2], given) if is_own_line else given, thought=thought)
        if is_tool or not (is_finish or name.lower() in _NO_TOOL):
            return Turn(calls=[written_call(name, given, tools)], thought=thought)
    raise Unreadable("it has neither an Action nor a Final Answer")


def _rest(text: str, offset: int, value: str) -> str:
    """An answer runs to the end, even through lines that look like labels."""
    return text[text.index(value, next(_COLON.finditer(text, offset)).start()) :].strip() if value else ""


def _input_after(parts: list[tuple[str, str, int]]) -> str:
    label, value, _ = next((part for part in parts if part[0] not in _THOUGHTS), ("", "", 0))
    return value if label in (*_INPUTS, *_ARGUMENTS) else ""


def _split_action(action: str) -> tuple[str, str | None]:
    """`Search[x]` and `search(x)` give a name and an input; a bare name gives no input."""
    first_line = action.partition("\n")[0]
    opened = re.search(r"[\[(]", first_line)
    name = first_line[: opened.start() if opened else None].strip("\"'`*. \t\r")
    if not opened:
        return name, None
    if not name:
        return first_line.strip("\"'`*[](). \t\r"), None
    opener, closer = ("[", "]") if opened[0] == "[" else ("(", ")")
    depth = 0
    for mark in _BRACKETS.finditer(action, opened.start()):
        depth += (mark[0] == opener) - (mark[0] == closer)
        if not depth:
            return name, action[opened.end() : mark.start()].strip() or None
    raise Unreadable(f"the {opener} after {name} is never closed")


def _find(name: str, tools: Mapping[str, Tool]) -> Tool | None:
    return tools.get(match_name(name, tools) or name)


def written_call(name: str, given: str, tools: Mapping[str, Tool]) -> ToolCall:
    """A call whose input is a JSON object of arguments or, for a tool that needs just one, that argument's text."""
    tool = _find(name, tools)
    if tool is None:
        return ToolCall(name=name, arguments={"input": given} if given else {})
    properties = tool.parameters.get("properties", {})
    needed = tool.parameters.get("required") or list(properties)
    if fenced := re.match(r"```\w*[ \t]*\r?\n(.*?)\n```", given, re.DOTALL):
        given = fenced[1].strip()
    if not given or not (properties or given.startswith("{")):
        return ToolCall(name=tool.name)
    if given.startswith("{") or len(needed) != 1:
        arguments, problem = read_arguments(given)
        return ToolCall(name=tool.name, arguments=arguments, problem=problem)
    if labelled := re.match(rf"{re.escape(needed[0])}(?: ?=(?!=)|: )\s*(?=\S)", given):
        given = given[labelled.end() :]  # `city: "Oslo"` and `city="Oslo"` mean the value
    form = properties.get(needed[0])
    if isinstance(form, dict) and form.get("type") == "array":
        return ToolCall(name=tool.name, arguments={needed[0]: next(json_values(given), given)})
    is_quoted = len(given) > 1 and given[0] in "\"'`" and given.find(given[0], 1) == len(given) - 1
    return ToolCall(name=tool.name, arguments={needed[0]: given[1:-1] if is_quoted else given})
