"""Splits the cases, searches, and measures the change on the test cases."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from statistics import fmean
from typing import Any, Literal, Unpack

from patternry.agentfile import origins
from patternry.core.agents.agent import Agent
from patternry.core.base.errors import ConfigError, require_count, unknown_name
from patternry.core.base.text import clean
from patternry.core.base.threads import block_on
from patternry.core.types.model import Model
from patternry.core.types.usage import Usage
from patternry.evals import statistics
from patternry.evals.analysis import paired
from patternry.evals.candidates import AgentLike, as_model, build_candidates
from patternry.evals.data import sampling
from patternry.evals.data.cases import Data, as_cases
from patternry.evals.findings import Difference
from patternry.evals.outcomes import Outcome
from patternry.evals.render.words import count, gap_span, percent, points
from patternry.evals.scoring.choosing import choose_scorer
from patternry.evals.session import EvalOptions, Session, Stopped, check_options
from patternry.evals.tuning.result import Standing, Tuning
from patternry.evals.tuning.search import Search, measure
from patternry.evals.tuning.slots import INSTRUCTIONS, prompts_of
from patternry.patterns.reasoning.direct import Direct

_METHODS = ("feedback", "opro")
_GROWTH = 2  # how much dearer than the original a tuned agent may be, and still be tested within the budget
_PROMPT_TOKENS = 200  # what a longer prompt may add to each call, however short the original was
_ONLY_TEXT = "The instructions are a function, which tuning cannot rewrite."

Outcomes = Mapping[int, Outcome]


class TuneOptions(EvalOptions, total=False):
    method: Literal["feedback", "opro"]
    prompts: str | Sequence[str]
    """Default: `instructions`, and the pattern's steps that its runs use."""
    rounds: int
    batch: int
    """How many training cases a round of feedback looks at."""
    split: Sequence[float]
    """The shares for training, validation and test."""
    model: Model | str | None
    optimizer: Model | str | None
    """The model that writes the prompts. Default: the agent's."""
    tools: Any


def tune(data: Data, agent: AgentLike, **options: Unpack[TuneOptions]) -> Tuning:
    """Improve an agent's prompts, and report the change on cases that the search never saw."""
    return block_on(atune(data, agent, **options))


async def atune(data: Data, agent: AgentLike, **options: Unpack[TuneOptions]) -> Tuning:
    check_options(options, TuneOptions.__annotations__)
    method, rounds, seed = options.get("method", "feedback"), options.get("rounds", 8), options.get("seed", 0)
    if method not in _METHODS:
        raise ConfigError(unknown_name("method", str(method), _METHODS))
    require_count("rounds", rounds)
    require_count("batch", batch := options.get("batch", 4))
    model, optimizer = options.get("model"), options.get("optimizer")
    (original,) = build_candidates([agent], [model] if model else None, options.get("tools")).values()
    names, writer = _names(options.get("prompts") or (), original), as_model(optimizer) if optimizer else original.model
    cases = as_cases(data)
    scorer = choose_scorer(options.get("scorer"), cases, judge=writer)
    order = sampling.shuffled(cases, seed, options.get("sample"))
    training, validation, test = sampling.split(cases, order, options.get("split", (40, 30, 30)))

    source = getattr(cases, "path", None)
    session = Session(cases, scorer, source, options)
    session.notes_prompts = True
    session.check_names([original, Direct(model=writer)])
    search = Search(
        session=session,
        agent=original,
        training=training,
        validation=validation,
        model=writer,
        batch=batch,
        seed=seed,
        names=names,
    )
    before, after, stopped = await _search_between_tests(search, test, method, rounds)

    marks = [{case: float(one.score >= scorer.pass_mark) for case, one in side.items()} for side in (after, before)]
    change = paired("after", "before", marks[0], marks[1], statistics.critical_value())
    old = prompts_of(original)
    scores: Sequence[float | None] = search.validation_scores or (None,)
    changed = {name: text for name, text in prompts_of(search.agent).items() if text != old[name]}
    is_down = session.is_down or (bool(before) and not any(one.answered for one in (*before.values(), *after.values())))
    is_down |= search.was_unanswered
    standings = _standing(before, scorer.pass_mark, scores[0]), _standing(after, scorer.pass_mark, scores[-1])
    parts = {"training": training, "validation": validation, "test": test}
    tuning = Tuning(
        agent=origins.derived(search.agent, original),
        title=clean(options.get("title") or (source.name if source else "Tuning")),
        method=method,
        status="failed" if is_down else "limit" if stopped else "done",
        verdict=_verdict(bool(changed), standings[0], change),
        prompts=changed,
        _prices=search.session.prices,
        before=standings[0],
        after=standings[1],
        change=change,
        split={name: [cases[case].id for case in part] for name, part in parts.items()},
        attempts=search.attempts,
        notes=_notes(
            search, stopped, [*before.values(), *(after.values() if changed else ())], len(test) - change.cases
        ),
        spent=session.allowance.spent,
    )
    if session.folder:
        tuning.save(session.folder)
    return tuning


def _names(given: str | Sequence[str], agent: Agent) -> list[str]:
    names = [name.strip() for name in (given.split(",") if isinstance(given, str) else given) if name.strip()]
    if callable(agent.instructions) and (INSTRUCTIONS in names or not (names or agent.default_prompts)):
        raise ConfigError(f"{_ONLY_TEXT} Tune a copy whose instructions are text, and use the result in the function.")
    for name in names:
        if name not in prompts_of(agent):
            raise ConfigError(unknown_name("prompt", name, prompts_of(agent)))
    return list(dict.fromkeys(names))


async def _search_between_tests(
    search: Search, test: Sequence[int], method: str, rounds: int
) -> tuple[Outcomes, Outcomes, str]:
    """The original is tested first, only to learn how much of the budget the last test needs."""
    session, original = search.session, search.agent
    session.announce("Testing the original")
    before = await measure(session, original, test)
    if session.stopped:
        return before, before, session.stopped
    used = sum((outcome.usage for outcome in before.values()), Usage())
    used = max(used, session.allowance.spent, key=lambda usage: usage.tokens)  # a judge spends too
    tokens = _GROWTH * used.tokens + _PROMPT_TOKENS * used.model_calls
    needed = Usage(
        model_calls=_GROWTH * used.model_calls,
        tool_calls=_GROWTH * used.tool_calls,
        input_tokens=tokens,
        usd=used.usd * tokens / max(used.tokens, 1),
    )
    seconds = sum(outcome.seconds for outcome in before.values()) / min(session.concurrency, len(test))
    session.allowance.keep_back(needed, _GROWTH * seconds)
    session.announce("Validating the original")
    with suppress(Stopped):
        await search.run(method, rounds)
    stopped = session.stopped
    if search.agent is original:
        return before, before, stopped
    session.allowance.keep_back(Usage(), 0)
    session.stopped = ""
    session.announce("Testing the tuned agent")
    return before, await measure(session, search.agent, test), session.stopped or stopped


def _standing(outcomes: Outcomes, pass_mark: float, validation: float | None) -> Standing:
    marks = [outcome.score >= pass_mark for outcome in outcomes.values()]
    return Standing(
        cases=len(marks),
        correct=sum(marks),
        accuracy=fmean(marks or [0]),
        interval=statistics.accuracy_interval(marks, len(marks)),
        mean_score=fmean([outcome.score for outcome in outcomes.values()] or [0]),
        tokens=sum(outcome.usage.tokens for outcome in outcomes.values()),
        validation=validation,
    )


def _verdict(changed: bool, before: Standing, change: Difference) -> str:
    if not change.cases:
        return "No test case was finished, so no change was measured."
    cases = count(change.cases, "untouched test case")
    if not changed:
        return f"No change: no proposal beat the original in validation. It gets {percent(before.accuracy)} of {cases}."
    figure = f"{points(change.difference)} points on {cases} (95% interval {gap_span(change.interval)})"
    if not change.measurable:
        return f"The change is {figure}. The data cannot tell the tuned agent from the original."
    return (
        f"Measurably better: {figure}." if change.difference > 0 else f"Measurably worse: {figure}. Keep the original."
    )


def _notes(search: Search, stopped: str, tested: Sequence[Outcome], untested: int) -> list[str]:
    notes = []
    if stopped:
        where = f"with {count(untested, 'test case')} to go" if untested else "the search"
        where += "" if untested or search.session.is_down else ", to leave enough for the test"
        again = " Run the same command again to go on." if search.session.folder else ""
        notes.append(f"Stopped {where}. {stopped}{again}")
    if failed := [outcome for outcome in tested if not outcome.answered]:
        notes.append(
            f"{count(len(failed), 'test run')} failed, and counted as wrong. One said: {failed[0].reason[:300]}"
        )
    if untested and not stopped:
        notes.append(f"Left out: {count(untested, 'test case')} that a provider failed.")
    if callable(search.agent.instructions):
        notes.append(_ONLY_TEXT if search.names else f"{_ONLY_TEXT} The runs used no other prompt.")
    if search.was_unanswered:
        notes.append(f"Nothing was tried, because in every round {search.attempts[-1].verdict}")
    if search.validation_scores[-1:] == [1]:
        notes.append("Every validation case is right, so the search ended. Harder cases would give it more to do.")
    return notes
