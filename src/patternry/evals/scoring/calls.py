"""The scorers of tool calls: those that a run must make, and those that it must not."""

from __future__ import annotations

import ast
import json
import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from patternry.core.base.errors import ConfigError
from patternry.core.base.json_data import as_text, plain
from patternry.core.base.text import shorten
from patternry.core.types.messages import ToolCall
from patternry.evals.data.cases import Case
from patternry.evals.data.columns import fold
from patternry.evals.outcomes import Call
from patternry.evals.scoring.base import Consult, Run, Scorer
from patternry.patterns.common.checks import Evaluation

CallLike = str | Mapping[str, Any] | ToolCall
"""A tool's name, `refund(order=7)`, or a dict with `name` and `arguments`."""

_NAME = re.compile(r"[\w.-]+")
_JSON_WORDS = {"true": True, "false": False, "null": None}


@dataclass(frozen=True)
class ExpectedCalls:
    """Right if the run made these calls, and those in the case's `expected_calls`. An empty list expects no call.

    Args:
        ordered: They must come in this order.
        only: No other call may come before, between or after them.
    """

    calls: CallLike | Sequence[CallLike] | None = None
    _: KW_ONLY
    ordered: bool = True
    only: bool = False


@dataclass(frozen=True)
class ForbiddenCalls:
    """Right if the run tried none of these calls, nor any in the case's `forbidden_calls`."""

    calls: CallLike | Sequence[CallLike] | None = None


def read_calls(value: object) -> list[ToolCall]:
    try:
        return _calls(value)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        raise ConfigError(
            f"Cannot read the calls {shorten(as_text(value), 200)!r}. Write them as lookup, refund(order=7) "
            'or as JSON: [{"name": "refund", "arguments": {"order": 7}}].'
        ) from None


def _calls(value: object) -> list[ToolCall]:
    if isinstance(value, ToolCall):
        return [value]
    if isinstance(value, list | tuple):
        return [call for item in value for call in _calls(item)]
    if isinstance(value, Mapping) and value.keys() <= {"name", "arguments"}:
        return [ToolCall(name=_name(value.get("name")), arguments=plain(dict(value.get("arguments") or {})))]
    if not isinstance(value, str):
        raise ValueError
    if (text := value.strip()).startswith(("[", "{")):
        return _calls(json.loads(text))
    if "(" not in text:
        return [ToolCall(name=_name(name.strip())) for name in re.split(r"[,;\n]", text) if name.strip()]
    lines = [line.value if isinstance(line, ast.Expr) else line for line in ast.parse(text).body]
    return [_written(node) for line in lines for node in (line.elts if isinstance(line, ast.Tuple) else [line])]


def _written(node: ast.AST) -> ToolCall:
    if not isinstance(node, ast.Call):
        return ToolCall(name=_name(ast.unparse(node)))
    if node.args:
        raise ValueError
    arguments = {_name(keyword.arg): _literal(keyword.value) for keyword in node.keywords}
    return ToolCall(name=_name(ast.unparse(node.func)), arguments=plain(arguments))


def _literal(node: ast.expr) -> Any:
    return _JSON_WORDS.get(node.id, node.id) if isinstance(node, ast.Name) else ast.literal_eval(node)


def _name(text: object) -> str:
    if not isinstance(text, str) or not _NAME.fullmatch(text):
        raise ValueError
    return text


def spelling(name: str) -> str:
    """A name typed as `Refund.` must not let a forbidden `refund` through."""
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".")


def _fits(call: Call, wanted: ToolCall) -> bool:
    """Arguments that `wanted` leaves out may be anything. 7 is "7", as it is to the tool."""
    given = call.arguments
    return spelling(call.name) == spelling(wanted.name) and all(
        name in given and (given[name] == value or as_text(given[name]) == as_text(value))
        for name, value in wanted.arguments.items()
    )


def _shown(calls: Sequence[Call | ToolCall]) -> str:
    def spelt(call: Call | ToolCall) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in call.arguments.items())
        return f"{call.name}({shorten(arguments, 200)})" if arguments else call.name

    return shorten(", ".join(map(spelt, calls)), 1000) or "nothing"


def cell(case: Case, column: str) -> Any:
    """None if the case has no such column, or it is empty."""
    value = next((value for name, value in case.row.items() if fold(name) == fold(column)), None)
    return None if value == "" else value


@dataclass(frozen=True)
class _OfCalls(Scorer, ABC):
    """Goes by the calls that it was given and by those in the column of its name."""

    calls: CallLike | Sequence[CallLike] | None = None

    @property
    def sees_run(self) -> bool:
        return True

    def listed(self, case: Case) -> list[ToolCall] | None:
        sources = [source for source in (self.calls, cell(case, self.name)) if source is not None]
        return read_calls(sources) if sources else None

    def prepared(self, cases: Sequence[Case]) -> Scorer:
        if self.calls is not None:
            read_calls(self.calls)
        elif all(cell(case, self.name) is None for case in cases):
            raise ConfigError(f"The {self.name} scorer has no calls. Add a column {self.name}, or give it some.")
        for case in cases:
            try:
                self.listed(case)
            except ConfigError as error:
                raise ConfigError(f"The {self.name} of {case.place}: {error}") from None
        return self

    async def score_run(self, run: Run, case: Case, consult: Consult) -> Evaluation:
        listed = self.listed(case)
        fault = "" if listed is None else self.fault(run.calls, listed)
        return Evaluation(score=float(not fault), feedback=fault)

    @abstractmethod
    def fault(self, made: Sequence[Call], listed: Sequence[ToolCall]) -> str: ...


@dataclass(frozen=True)
class Expecting(ExpectedCalls, _OfCalls):
    name = "expected_calls"

    def fault(self, made: Sequence[Call], listed: Sequence[ToolCall]) -> str:
        rest = iter(made)
        if (self.only or not listed) and len(made) > len(listed):
            is_met = False
        elif self.ordered:
            is_met = all(any(_fits(call, wanted) for call in rest) for wanted in listed)
        else:
            is_met = _can_pair(made, listed)
        return "" if is_met else f"Expected {_shown(listed)}, but it called {_shown(made)}."


def _can_pair(made: Sequence[Call], listed: Sequence[ToolCall]) -> bool:
    """Whether each can have a call of its own. One that took the call that another needs looks again (Kuhn)."""
    holders: dict[int, ToolCall] = {}

    def place(wanted: ToolCall, tried: set[int]) -> bool:
        fitting = [at for at, call in enumerate(made) if _fits(call, wanted)]
        for at in sorted(fitting, key=holders.__contains__):
            if at not in tried:
                tried.add(at)
                if at not in holders or place(holders[at], tried):
                    holders[at] = wanted
                    return True
        return False

    return all(place(wanted, set()) for wanted in listed)


@dataclass(frozen=True)
class Forbidding(ForbiddenCalls, _OfCalls):
    name = "forbidden_calls"

    def fault(self, made: Sequence[Call], listed: Sequence[ToolCall]) -> str:
        found = [call for call in made if any(_fits(call, forbidden) for forbidden in listed)]
        return f"It called {_shown(found)}, which is forbidden." if found else ""
