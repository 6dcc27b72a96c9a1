"""Running a worker so that its failure stays its own."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn

from patternry.core.agents.agent import Agent
from patternry.core.agents.context import Context
from patternry.core.base.errors import PatternryError
from patternry.core.types.messages import Task
from patternry.core.types.result import Result
from patternry.patterns.common.endings import Gap


def answer_of(ctx: Context, result: Result) -> str:
    """A child's answer as this agent's own. A child that stopped short stops this agent in the same way."""
    if result.status != "done":
        ctx.stop(result.status, result.reason, result.text or None)
    return result.text


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """How one of several workers ended."""

    worker: str
    status: str
    text: str = ""
    output: Any = None
    reason: str = ""
    error: PatternryError | None = None

    @property
    def answered(self) -> bool:
        """A worker that reached a limit of its own still counts, if it has something to show."""
        return self.status == "done" or (self.status == "limit" and bool(self.text.strip()))

    def to_state(self) -> dict[str, str]:
        return {"worker": self.worker, "status": self.status, "text": self.text, "reason": self.reason}


def gaps_among(outcomes: Iterable[Outcome], parts: Iterable[str]) -> list[Gap]:
    ended = zip(parts, outcomes, strict=True)
    return [Gap(part, outcome.status, outcome.reason) for part, outcome in ended if outcome.status != "done"]


async def run_worker(ctx: Context, name: str, agent: Agent, task: Task, role: str = "worker") -> Outcome:
    try:
        result = await ctx.run(agent, task, role=role, quiet=True, check=False)
    except PatternryError as error:
        if error.fatal:
            raise
        return Outcome(worker=name, status="failed", reason=str(error), error=error)
    return Outcome(worker=name, status=result.status, text=result.text, output=result.output, reason=result.reason)


@contextmanager
def retrying_on_resume(outcomes: Iterable[Outcome]) -> Iterator[None]:
    """If an error ends the run within the block, a resume also gives the workers that failed another try.

    A resume goes back to the earliest error in the exception's chain, so theirs are added to it.
    """
    try:
        yield
    except PatternryError as error:
        chain = _chain_of(error)
        for outcome in outcomes:
            if outcome.error and not any(link in chain for link in _chain_of(outcome.error)):
                chain[-1].__context__ = outcome.error
                chain += _chain_of(outcome.error)
        raise


def _chain_of(error: BaseException | None) -> list[BaseException]:
    chain: list[BaseException] = []
    while error is not None and error not in chain:
        chain.append(error)
        error = error.__cause__ or error.__context__
    return chain


def raise_any_error(outcomes: Sequence[Outcome]) -> None:
    with retrying_on_resume(outcomes):
        for outcome in outcomes:
            if outcome.error:
                raise outcome.error


def give_up(ctx: Context, outcomes: Sequence[Outcome]) -> NoReturn:
    """No worker answered: end as they did, so that a provider's failure is still an error that can be resumed."""
    for outcome in outcomes:
        if outcome.status == "needs_human":
            ctx.stop("needs_human", outcome.reason, outcome.text or None)
    raise_any_error(outcomes)
    reasons = "; ".join(dict.fromkeys(outcome.reason or "its answer was empty" for outcome in outcomes))
    ctx.stop("limit" if all(o.status == "limit" for o in outcomes) else "failed", f"No worker answered: {reasons}")
