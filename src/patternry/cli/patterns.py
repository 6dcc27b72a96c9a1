"""`patternry patterns`."""

from __future__ import annotations

import inspect
import textwrap
from dataclasses import fields
from typing import Any

from patternry.agentfile.catalog import pattern_class, pattern_names
from patternry.cli.common import JsonOption, print_json, printable
from patternry.core.agents.agent import Agent


def patterns(name: str | None = None, /, *, as_json: JsonOption = False) -> int:
    """List the patterns, or show one's fields, roles and prompts.

    Args:
        name: The pattern to show.
    """
    described = [_describe(each) for each in ([name] if name else pattern_names())]
    if as_json:
        print_json(described[0] if name else described)
    elif name:
        print(printable(_page(described[0])))
    else:
        width = max(len(entry["name"]) for entry in described)
        print(printable("\n".join(f"{entry['name']:{width}}  {entry['summary']}" for entry in described)))
    return 0


def _describe(name: str) -> dict[str, Any]:
    kind = pattern_class(name)
    common = {field.name for field in fields(Agent)}
    return {
        "name": name,
        "summary": " ".join((inspect.getdoc(kind) or "").partition("\n\n")[0].split()),
        "fields": {
            field.name: field.default if isinstance(field.default, str | int | float) else None
            for field in fields(kind)
            if field.name not in common
        },
        "roles": list(kind.roles),
        "prompts": dict(kind.default_prompts),
    }


def _page(entry: dict[str, Any]) -> str:
    settings = [name if default is None else f"{name}={default!r}" for name, default in entry["fields"].items()]
    lines = [f"{entry['name']}: {entry['summary']}", "", f"Fields: {', '.join(settings) or 'none'}"]
    lines.append(f"Roles: {', '.join(entry['roles']) or 'none'}")
    for step, template in entry["prompts"].items():
        lines += ["", f"Prompt {step}:", textwrap.indent(template, "    ")]
    return "\n".join(lines)
