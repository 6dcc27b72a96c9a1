"""A calculator that walks the expression's syntax tree. It never calls `eval`, and refuses work before it grows."""

from __future__ import annotations

import ast
import math
import operator
import re
from collections.abc import Callable
from typing import Any

from patternry.core.base.errors import ToolError, unknown_name
from patternry.core.parsing.python_code import parse_expression
from patternry.core.types.tool import tool

_MAX_LENGTH = 2000
_MAX_DIGITS = 3000
_TOO_LARGE = "The result is too large to work out."
_EXAMPLE = "Write only numbers and operators, such as (12.5 + 3) * 2 ** 4."
_SPELLINGS = str.maketrans(
    {"^": "**", "×": "*", "·": "*", "÷": "/", "−": "-", "π": "pi", "²": "**2", "³": "**3", "$": "", "€": "", "£": ""}
)
_THOUSANDS = re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?:,\d{3})+(?![\d,])")


def _power(base: float, exponent: float) -> Any:
    if abs(base) > 1 and exponent * math.log10(abs(base)) > _MAX_DIGITS:
        raise OverflowError
    return base**exponent


def _counting(function: Callable[..., int]) -> Callable[..., int]:
    def count(*numbers: float) -> int:
        if any(number != int(number) for number in numbers):
            raise ValueError("it takes whole numbers")
        if numbers and numbers[-1] > 1200:
            raise OverflowError
        return function(*map(int, numbers))

    return count


def _round(number: float, places: int = 0) -> float:
    """Halves go away from zero, as people expect, and not to the even neighbour."""
    from decimal import ROUND_HALF_UP, Context, Decimal

    if abs(places) > 300:
        raise OverflowError
    context = Context(prec=2 * _MAX_DIGITS, rounding=ROUND_HALF_UP)
    rounded = context.quantize(Decimal(_show(number)), Decimal(1).scaleb(-places))
    return int(rounded) if places <= 0 or isinstance(number, int) else float(rounded)


_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_FROM_MATH = "sqrt cbrt exp log log2 log10 sin cos tan asin acos atan degrees radians floor ceil gcd"
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(math, name) for name in _FROM_MATH.split()},
    **{name: _counting(getattr(math, name)) for name in ("factorial", "comb")},
} | {"ln": math.log, "abs": abs, "min": min, "max": max, "pow": _power, "round": _round}
_CONSTANTS = {"pi": math.pi, "e": math.e}


def _value(node: ast.AST) -> float:
    match node:
        case ast.Constant(value=int() | float() as number) if not isinstance(number, bool):
            result = number
        case ast.Name(id=name) if name in _CONSTANTS:
            result = _CONSTANTS[name]
        case ast.UnaryOp(op=op, operand=operand) if type(op) in _OPERATORS:
            result = _OPERATORS[type(op)](_value(operand))
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            result = _OPERATORS[type(op)](_value(left), _value(right))
        case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
            if name not in _FUNCTIONS:
                raise ToolError(unknown_name("function", name, _FUNCTIONS))
            result = _FUNCTIONS[name](*map(_value, arguments))
        case _:
            raise ToolError(f"Cannot work out {ast.unparse(node)[:60]!r}. {_EXAMPLE}")
    if isinstance(result, complex):
        raise ValueError("the result is not a real number")
    if result.bit_length() * math.log10(2) > _MAX_DIGITS if isinstance(result, int) else not math.isfinite(result):
        raise OverflowError
    return result


def _show(number: float) -> str:
    """Fifteen digits are all that a float is sure of, so 0.1 + 0.2 is 0.3."""
    return str(number) if isinstance(number, int) else f"{number + 0.0:.15g}"


@tool(read_only=True)
def calculator(expression: str) -> str:
    """Work out an arithmetic expression."""
    if len(expression) > _MAX_LENGTH:
        raise ToolError(f"The expression is longer than {_MAX_LENGTH} characters. Work it out in parts.")
    text = " ".join(expression.translate(_SPELLINGS).replace("math.", "").lower().split()).strip("`=? ")
    if not re.search(r"[a-z\d] ?\(", text):  # in a call, commas separate the arguments
        text = _THOUSANDS.sub(lambda number: number[0].replace(",", ""), text)
    try:
        return _show(_value(parse_expression(text)))
    except SyntaxError:
        raise ToolError(f"Cannot read the expression. {_EXAMPLE}") from None
    except (RecursionError, MemoryError):
        raise ToolError("The expression is nested too deeply. Work it out in parts.") from None
    except ZeroDivisionError:
        raise ToolError("Cannot divide by zero.") from None
    except OverflowError:
        raise ToolError(_TOO_LARGE) from None
    except (ValueError, TypeError) as error:
        raise ToolError(f"Cannot work it out: {error}.") from None
