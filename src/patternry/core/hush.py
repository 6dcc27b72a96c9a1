"""Silence one source of Python warnings, safely among threads.

`warnings.catch_warnings` swaps the whole process's filters, so two threads that overlap in it can leave them all off.
"""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any


@contextmanager
def ignoring_warnings(module: str) -> Iterator[None]:
    """Each use adds one filter, for modules whose name starts with `module`, and takes only that one away."""
    filters: Any = warnings.filters
    entry = ("ignore", None, Warning, re.compile(re.escape(module)), 0)
    filters.insert(0, entry)
    try:
        yield
    finally:
        with suppress(ValueError):  # the filters were reset meanwhile
            filters.remove(entry)


def parse_code(source: str) -> ast.Module:
    r"""A model's Python, with no warning about what it wrote, such as the escape in "\d"."""
    with ignoring_warnings("<model>"):
        return ast.parse(source, "<model>")


def is_python(source: str) -> bool:
    try:
        parse_code(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True


def parse_expression(source: str) -> ast.expr:
    with ignoring_warnings("<model>"):
        return ast.parse(source, "<model>", "eval").body
