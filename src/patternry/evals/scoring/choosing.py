"""A scorer from its name, or from the look of the answers."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from itertools import chain, count
from pathlib import Path
from typing import Any

from patternry.agentfile import references
from patternry.core.base.errors import ConfigError, unknown_name
from patternry.core.base.text import clean
from patternry.core.runtime.registry import resolve_model
from patternry.core.types.model import Model
from patternry.evals.data.cases import Case
from patternry.evals.data.columns import fold
from patternry.evals.scoring.base import Scorer, accepted
from patternry.evals.scoring.calls import ExpectedCalls, Expecting, ForbiddenCalls, Forbidding, cell
from patternry.evals.scoring.graders import Custom, Judge, Judged, Tests
from patternry.evals.scoring.matching import F1, NO_VALUE, Choice, Contains, Exact, Number, expected_number
from patternry.evals.scoring.panel import Panel, members_of
from patternry.evals.scoring.phrases import normal
from patternry.patterns.common.answers import stated_line
from patternry.patterns.common.numbers import HALF_WIDTH

OneScorer = str | Judge | ExpectedCalls | ForbiddenCalls | Scorer | Callable[..., Any]
ScorerLike = OneScorer | Sequence[OneScorer] | Mapping[str, OneScorer] | None

_NAMED: dict[str, type[Scorer]] = {
    kind.name: kind for kind in (Exact, Number, Choice, F1, Contains, Tests, Judged, Expecting, Forbidding)
}
_BARE_NUMBER = re.compile(r"[^\w\s]{0,2} ?(?!0\d)[\d.][\d.,'’ \xa0\u202f]{0,40}(?:[eE][-+]?\d+|/\d+)? ?[^\w\s]?")


def choose_scorer(
    scorer: ScorerLike, cases: Sequence[Case], *, judge: Model | str | None = None, pass_mark: float | None = None
) -> Scorer:
    """`judge` is the model for a judge that names none. `pass_mark` is for the members of a panel."""
    entries = _entries(scorer, cases)
    if not entries:
        raise ConfigError("The list of scorers is empty. Name one, or leave it out.")
    members: dict[str, Scorer] = {}
    for name, entry in entries:
        member = _one(entry, cases, judge)
        label = clean(name or member.label)
        spellings = chain([label], (f"{label}-{copy}" for copy in count(2)))
        members[next(free for free in spellings if free not in members)] = member
    return next(iter(members.values())) if len(members) == 1 else Panel(members, pass_mark)


def _entries(scorer: ScorerLike, cases: Sequence[Case]) -> list[tuple[str, OneScorer]]:
    """Each with the user's name for it, if any. `auto` goes by the answers. A column of calls always counts."""
    entries: list[tuple[str, OneScorer]]
    if isinstance(scorer, Mapping):
        entries = [(str(name), entry) for name, entry in scorer.items()]
    else:
        given: Sequence[Any] = scorer if isinstance(scorer, list | tuple) else ["auto" if scorer is None else scorer]
        entries = [("", part) for entry in given for part in _split(entry)]
    entries = [(name, _with_behaviour(entry)) for name, entry in entries]
    others = [(name, entry) for name, entry in entries if entry != "auto"]
    covered = {entry.lower() if isinstance(entry, str) else getattr(entry, "name", None) for _, entry in others}
    of_calls = [kind.name for kind in _columns(cases) if kind.name not in covered]
    if len(others) == len(entries):
        return entries and [*entries, *(("", name) for name in of_calls)]
    has_answers = any(case.expected is not None for case in cases)
    guessed = [_guess(cases)] if has_answers or not (of_calls or others) else []
    return [*(("", name) for name in (*guessed, *of_calls)), *others]


def _with_behaviour(entry: OneScorer) -> OneScorer:
    """The public classes hold only settings."""
    if isinstance(entry, ExpectedCalls):
        return Expecting(**vars(entry))
    return Forbidding(**vars(entry)) if isinstance(entry, ForbiddenCalls) else entry


def _split(entry: OneScorer) -> Sequence[OneScorer]:
    """At commas, unless they belong to a file's path."""
    if not isinstance(entry, str):
        return [entry]
    names = [name.strip() for name in entry.split(",")]
    return names if all(":" in name or name.lower() in (*_NAMED, "auto") for name in names) else [entry]


def _columns(cases: Sequence[Case]) -> list[type[Scorer]]:
    names = {fold(name) for name in {name for case in cases for name in case.row}}
    present = [kind for kind in (Expecting, Forbidding) if fold(kind.name) in names]
    return [kind for kind in present if any(cell(case, kind.name) is not None for case in cases)]


def _one(scorer: OneScorer, cases: Sequence[Case], judge: Model | str | None) -> Scorer:
    if isinstance(scorer, str):
        scorer = _with_behaviour(_named(scorer))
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


def judges_in(scorer: Scorer) -> list[Model | str | None]:
    return [member.model for member in members_of(scorer) if isinstance(member, Judge)]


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
