"""Describes patterns and tools for the form, from their own declarations, so that a plug-in's pattern gets one too."""

from __future__ import annotations

import ast
import dataclasses
import inspect
import textwrap
from functools import cache
from itertools import pairwise
from typing import Any

from patternry.agentfile.catalog import can_use_tools, pattern_class, pattern_names
from patternry.agentfile.hints import REQUIRED, Field, Hint, Tools, fields_of
from patternry.agentfile.policy import Policy, allowed, check_pattern
from patternry.core.agents.agent import Agent
from patternry.core.base.errors import ConfigError
from patternry.core.runtime.toolsets import flatten
from patternry.core.types.model import Model
from patternry.core.types.tool import Tool

_SCALARS = {bool: "boolean", int: "integer", float: "number", str: "text"}


def describe_patterns(policy: Policy) -> list[dict[str, Any]]:
    described = []
    for name in pattern_names():
        try:
            check_pattern(policy, name)
            described.append(_describe(name))
        except (ConfigError, ImportError):
            continue  # not allowed here, or a broken plug-in
    return described


def describe_tools(policy: Policy) -> list[dict[str, Any]]:
    described = []
    for name in policy.tools:
        tools = [item for item in flatten(allowed("tool", name, policy.tools)) if isinstance(item, Tool)]
        summary = tools[0].description if len(tools) == 1 else ", ".join(item.name for item in tools)
        described.append({"name": name, "summary": summary.partition("\n")[0]})
    return described


@cache
def _describe(name: str) -> dict[str, Any]:
    kind = pattern_class(name)
    notes = _field_notes(kind)
    own = [field for field in fields_of(kind).values() if field.name not in fields_of(Agent)]
    usual = {field.name for field in dataclasses.fields(kind) if not field.kw_only}
    controls = [
        entry | {"help": notes.get(field.name, ""), "advanced": bool(usual) and field.name not in usual}
        for field in own
        if (entry := _control(field))
    ]
    return {
        "name": name,
        "family": kind.__module__.split(".")[2] if kind.__module__.startswith("patternry.patterns.") else "other",
        "summary": " ".join((inspect.getdoc(kind) or "").partition("\n\n")[0].replace("`", "").split()),
        "takes_tools": can_use_tools(kind),
        "fields": controls,
        "roles": list(kind.roles),
        "prompts": dict(kind.default_prompts),
    }


def _control(field: Field) -> dict[str, Any] | None:
    """None for a field that only Python or a path could fill."""
    if field.name == "workspace" or field.hint.has(Tools) or not (kinds := _kinds(field.hint)):
        return None
    default = field.default if isinstance(field.default, str | int | float) else None
    entry = {"name": field.name, "kind": kinds[0], "default": default, "required": field.default is REQUIRED}
    return entry | {"kinds": kinds, "choices": field.hint.words}


def _kinds(hint: Hint) -> list[str]:
    """All that a field may hold, the usual first."""
    items, values = hint.items or Hint(()), hint.values or Hint(())
    takes = {
        "model": hint.first(Model),
        "agent": hint.takes_agent,
        "agents": items.takes_agent,
        "named_agents": values.takes_agent,
        "choice": hint.words,
        "lines": items.has(str),
        **{kind: hint.has(scalar) for scalar, kind in _SCALARS.items()},
        "tools": items.has(Tools) and items.takes_agent,
    }
    return [kind for kind, is_taken in takes.items() if is_taken]


def _field_notes(kind: type) -> dict[str, str]:
    """The docstring under each field. Python keeps none of them, so they are read from the source."""
    notes = {}
    for base in reversed(kind.__mro__):
        try:
            body = ast.parse(textwrap.dedent(inspect.getsource(base))).body[0]
        except (OSError, TypeError, SyntaxError):
            continue
        for line, below in pairwise(getattr(body, "body", ())):
            match line, below:
                case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(note))):
                    notes[name] = " ".join(note.replace("`", "").split())
    return notes
