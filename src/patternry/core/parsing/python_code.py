"""A model's Python, parsed with no warning about what it wrote, such as a stray escape in a string."""

from __future__ import annotations

import ast
import warnings

_FILE = "<model>"


def _parse(source: str, mode: str) -> ast.AST:
    # `catch_warnings` is not safe among threads. This filter can stay: no module has that name.
    warnings.filterwarnings("ignore", module=_FILE)
    return ast.parse(source, _FILE, mode)


def is_python(source: str) -> bool:
    try:
        _parse(source, "exec")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True


def parse_expression(source: str) -> ast.expr:
    tree = _parse(source, "eval")
    assert isinstance(tree, ast.Expression)
    return tree.body
