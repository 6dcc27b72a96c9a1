"""A scorer from its name, or from the look of the answers."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from patternry.agentfile import references
from patternry.core.base.errors import ConfigError, unknown_name
from patternry.core.runtime.registry import resolve_model
from patternry.core.types.model import Model
from patternry.evals.data.cases import Case
from patternry.evals.scoring.base import Scorer, accepted
from patternry.evals.scoring.graders import Custom, Judge, Judged, Tests
from patternry.evals.scoring.matching import F1, NO_VALUE, Choice, Contains, Exact, Number, expected_number
from patternry.evals.scoring.phrases import normal
from patternry.patterns.common.answers import stated_line
from patternry.patterns.common.numbers import HALF_WIDTH

ScorerLike = str | Judge | Scorer | Callable[..., Any] | None

_NAMED: dict[str, type[Scorer]] = {kind.name: kind for kind in (Exact, Number, Choice, F1, Contains, Tests, Judged)}
_BARE_NUMBER = re.compile(r"[^\w\s]{0,2} ?(?!0\d)[\d.][\d.,'’ \xa0\u202f]{0,40}(?:[eE][-+]?\d+|/\d+)? ?[^\w\s]?")


def choose_scorer(scorer: ScorerLike, cases: Sequence[Case], *, judge: Model | str | None = None) -> Scorer:
    """`judge` is the model for a judge that names none."""
    if scorer is None:
        scorer = _guess(cases)
    if isinstance(scorer, str):
        scorer = _named(scorer)
    if isinstance(scorer, Judge):
        scorer = Judged(judge if scorer.model is None else scorer.model, scorer.criteria)
    if not isinstance(scorer, Scorer):
        if not callable(scorer) or isinstance(scorer, type):
            raise ConfigError(f"A scorer is a name, a Judge() or a function, not {scorer!r}.")
        scorer = Custom(scorer)
    return scorer.prepared(cases)


def _named(name: str) -> Any:
    if name.startswith("judge:"):
        resolve_model(model := name.removeprefix("judge:"))
        return Judge(model)
    if references.is_reference(name):
        return references.resolve(name, Path.cwd())
    if name.lower() not in _NAMED:
        raise ConfigError(f"{unknown_name('scorer', name, _NAMED)} Or give judge:MODEL, or file.py:function.")
    return _NAMED[name.lower()]()


def _guess(cases: Sequence[Case]) -> str:
    answers = [text.strip() for case in cases if case.expected is not None for text in accepted(case)]
    if not answers:
        raise ConfigError(
            "No column looks like the expected answer. Name it with --answer-column, "
            "or use a scorer that needs none: --scorer judge, or --scorer file.py:function."
        )
    if all(re.search(r"^[ \t]*assert\b", text, re.MULTILINE) for text in answers):
        return "tests"
    finals = [(stated_line(text) or text).strip() for text in answers]
    numbers = [text for text in finals if _BARE_NUMBER.fullmatch(text.translate(HALF_WIDTH))]
    # A stray "n/a" must not change the scorer without a word: `number` will name it.
    numeric = sum(expected_number(text) is not None or "," in text or "(" in text for text in numbers)
    if numeric and numeric >= 0.8 * sum(not NO_VALUE.fullmatch(text) for text in finals):
        return "number"
    if all(re.fullmatch(r"\(?[a-z]\)?|yes|no|true|false", normal(text)) for text in answers):
        return "choice"
    return "exact"
