"""The value of a formula. pylatexenc reads it, and the calculator, which runs no code and is bounded, works it out."""

from __future__ import annotations

import re
from collections.abc import Iterable
from fractions import Fraction
from functools import cache
from importlib.util import find_spec
from typing import Any

from patternry.core.base.errors import MissingExtra, ToolError
from patternry.tools.arithmetic import calculator

_MAX_LENGTH = 200
_FRACTION = ("{{", "({0}/{1})")
_MACROS = {
    **dict.fromkeys(("frac", "dfrac", "tfrac"), _FRACTION),
    "sqrt": ("[{", "({1}^(1/{0}))"),
    "pi": ("", "(π)"),
    "cdot": ("", "*"),
    "times": ("", "*"),
}
"""The arguments of each, as LaTeX delimits them, and its meaning for the calculator."""
_SPACING = re.compile(r"\\(?:left|right)\b|\\[,;! ()\[\]]|\$")
_MIXED_NUMBER = re.compile(r"\d *\\[dt]?frac(?:\{\d+\}|\d)(?:\{\d+\}|\d)")
_PRODUCT = re.compile(r"(?<=[\d)π]) *(?=[(π]|sqrt)|(?<=[)π]) *(?=\d)")


def can_read_formulas() -> bool:
    return find_spec("pylatexenc") is not None


@cache
def _grammar() -> Any:
    from pylatexenc import macrospec  # type: ignore[import-untyped]

    grammar = macrospec.LatexContextDb()
    grammar.add_context_category("sums", [macrospec.MacroSpec(name, form) for name, (form, _) in _MACROS.items()])
    grammar.set_unknown_macro_spec(macrospec.MacroSpec(""))
    return grammar


def value_of(formula: str) -> Fraction | None:
    """None unless it is made of numbers, the four operations, fractions, roots, powers and pi."""
    if not can_read_formulas():
        raise MissingExtra("Scoring formulas", "evals")
    from pylatexenc.latexwalker import LatexWalker, LatexWalkerError  # type: ignore[import-untyped]

    formula = _SPACING.sub("", formula)
    if len(formula) > _MAX_LENGTH or _MIXED_NUMBER.search(formula):
        return None
    try:
        text = _expression(LatexWalker(formula, _grammar(), tolerant_parsing=False).get_latex_nodes()[0])
        text = re.sub(r"√ *([\d.]+)?", lambda root: f"sqrt({root[1]})" if root[1] else "sqrt", text)
        return Fraction(calculator(_PRODUCT.sub("*", text)))
    except (LatexWalkerError, ToolError, ValueError, RecursionError):
        return None


def _expression(nodes: Iterable[Any]) -> str:
    return "".join(map(_term, nodes))


def _term(node: Any) -> str:
    if hasattr(node, "chars"):
        return str(node.chars)
    if hasattr(node, "nodelist"):
        return f"({_expression(node.nodelist)})"
    form, meaning = _MACROS.get(getattr(node, "macroname", ""), ("", ""))
    arguments = getattr(getattr(node, "nodeargd", None), "argnlist", ())
    if not meaning or len(arguments) != len(form):
        raise ValueError("not arithmetic")
    return meaning.format(*("2" if argument is None else _term(argument) for argument in arguments))  # a square root
