"""What the workflows share: naming workers, and running one so that its failure stays its own."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from typing import Any, NoReturn

from patternry.core.agent import Agent
from patternry.core.checks import Check
from patternry.core.context import Context
from patternry.core.errors import ConfigError, PatternryError
from patternry.core.messages import Task
from patternry.core.result import Result
from patternry.core.tool import Tool
from patternry.patterns.function import Worker, as_agent

Workers = Sequence[Worker] | Mapping[str, Worker]


def named(field: str, workers: Workers) -> dict[str, Agent]:
    """Workers by name, in order. In a list, the second of one name is `name-2`."""
    if isinstance(workers, Mapping):
        if not all(isinstance(name, str) and name.strip() for name in workers):
            raise ConfigError(f"The names in {field} must be text, not {list(workers)!r}.")
        agents = {name: as_agent(worker) for name, worker in workers.items()}
        return {name: agent if agent.name else replace(agent, name=name) for name, agent in agents.items()}
    if not isinstance(workers, list | tuple):
        raise ConfigError(f"{field} is a list of agents or functions, or a dict of them by name, not {workers!r}.")
    agents = {}
    for agent in map(as_agent, workers):
        name, copy = agent.label, 1
        while name in agents:
            copy += 1
            name = f"{agent.label}-{copy}"
        agents[name] = agent
    return agents


def rule_list(field: str, rules: Check | Sequence[Check]) -> list[Check]:
    listed = list(rules) if isinstance(rules, list | tuple) else [rules]
    if not all(map(callable, listed)):
        raise ConfigError(f"{field} holds functions that return a reason to block an answer or None, not {rules!r}.")
    return listed  # type: ignore[return-value]


def roster(agents: Mapping[str, Agent]) -> str:
    return "\n".join(f"- {name}: {agent.description}".removesuffix(": ") for name, agent in agents.items())


def bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def rebuilt(value: Any, change: Callable[[Agent], Agent]) -> Any:
    """`value` with `change` applied to every agent in it, however deeply nested."""
    if isinstance(value, Agent):
        inner = {field.name: rebuilt(getattr(value, field.name), change) for field in fields(value) if field.init}
        return change(replace(value, **inner))
    if isinstance(value, Tool) and value.agent:
        return replace(value, agent=rebuilt(value.agent, change))
    if type(value) in (list, tuple):
        return type(value)(rebuilt(item, change) for item in value)
    if isinstance(value, dict):
        return {name: rebuilt(item, change) for name, item in value.items()}
    return value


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


async def attempt(ctx: Context, name: str, agent: Agent, task: Task, role: str = "worker") -> Outcome:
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
