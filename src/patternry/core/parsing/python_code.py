"""A model's Python, parsed with no warning about what it wrote, such as a stray escape in a string."""

from __future__ import annotations

import ast
import warnings
from typing import Any

from patternry.core.base.json_data import plain

_FILE = "<model>"
_CONSTANTS = {"true": True, "false": False, "null": None}


def _parse(source: str, mode: str) -> ast.AST:
    # `catch_warnings` is not safe among threads. This filter can stay: no module has that name.
    warnings.filterwarnings("ignore", module=_FILE)
    return ast.parse(source, _FILE, mode)


def parse_module(source: str) -> ast.AST:
    return _parse(source, "exec")


def is_python(source: str) -> bool:
    try:
        parse_module(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True


def parse_expression(source: str) -> ast.expr:
    tree = _parse(source, "eval")
    assert isinstance(tree, ast.Expression)
    return tree.body


class _JsonConstants(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.AST:
        return ast.Constant(_CONSTANTS[node.id]) if node.id in _CONSTANTS else node


def literal(node: ast.expr) -> Any:
    """A value in Python's or JSON's spelling, as plain data. Nothing is evaluated."""
    return plain(ast.literal_eval(_JsonConstants().visit(node)), strict=True)
