"""Tells a reply that has code to run from one that is the answer."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection
from contextlib import suppress

import msgspec

from patternry.core.parsing.python_code import parse_module
from patternry.core.parsing.replies import Unreadable
from patternry.patterns.common.fences import LANGUAGES, Block, find_blocks

_FENCE = re.compile("```|~~~")


class Outline(msgspec.Struct):
    """What can be told of code without running it. If Python cannot parse it, the interpreter will say why."""

    called: list[str] = []
    defined: list[str] = []
    is_async: bool = False

    @classmethod
    def of(cls, code: str) -> Outline:
        outline = cls()
        with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
            for node in ast.walk(parse_module(code)):
                if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
                    outline.called.append(node.func.id)
                elif isinstance(node, ast.FunctionDef):
                    outline.defined.append(node.name)
                outline.is_async |= isinstance(node, ast.Await | ast.AsyncFunctionDef)
        return outline


class Said(msgspec.Struct, frozen=True):
    text: str
    """The answer, or the reply up to the end of its code. What follows code can only guess at its output."""
    code: str = ""
    has_more_code: bool = False


def read_reply(text: str, functions: Collection[str]) -> Said:
    if not (text := text.strip()):
        raise Unreadable("it is empty")
    blocks = find_blocks(text) or [Block("", text)]
    code = [block for block in blocks if _is_code(block, functions)]
    if not code:
        return Said(text)
    if not code[0].closed:
        raise Unreadable("its code block is not closed, so nothing ran")
    if len(blocks) > 1 or not text.endswith("```"):
        thought, fence = (
            _FENCE.split(text)[0] if code[0].code != text else "",
            "````" if "```" in code[0].code else "```",
        )
        text = f"{thought.strip()}\n{fence}python\n{code[0].code}\n{fence}".lstrip()
    return Said(text, code[0].code, has_more_code=len(code) > 1)


def _is_code(block: Block, functions: Collection[str]) -> bool:
    """An answer may use a plain fence for anything, so one is code only if it would print or call a tool."""
    if block.tag:
        return LANGUAGES.get(block.tag) == "python" or block.tag == "tool_code"
    return any(name == "print" or name in functions for name in Outline.of(block.code).called)
