"""The base candidates: which of them may be composed, and the real agent that a plan stands for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from patternry.core.agents.agent import Agent
from patternry.core.runtime.toolsets import flatten
from patternry.core.types.agent_spec import descendants
from patternry.core.types.limits import NO_LIMITS, Limits
from patternry.evals.equipment import has_function_workers
from patternry.evals.optimizing.answers import Row
from patternry.evals.optimizing.plans import Plan
from patternry.evals.render.words import listed
from patternry.evals.session import Entrant
from patternry.patterns.common.function import Function
from patternry.patterns.teams.human import Human
from patternry.patterns.workflows.cascade import Cascade
from patternry.patterns.workflows.vote import Vote

_METERS = ("model_calls", "tool_calls", "tokens", "usd")


class Members:
    def __init__(
        self, entrants: Sequence[Entrant], rows: Sequence[Row], normaliser: str, limits: Limits | None
    ) -> None:
        self.entrants, self._normaliser = entrants, normaliser
        runs = list(zip(*rows, strict=True))
        self.with_effects = [
            member
            for member, entrant in enumerate(entrants)
            if _may_have_effects(entrant.agent, only_asked=all(answer.only_asked for answer in runs[member]))
        ]
        self._limited = [
            (limit, [max(getattr(answer.usage, meter) for answer in answers) for answers in runs])
            for meter in _METERS
            if (limit := getattr(limits or NO_LIMITS, meter)) is not None
        ]

    def may_compose(self, plan: Plan) -> bool:
        """A composition does a task several times over, gives one type of answer, and is one run to `run_limits`."""
        first, *others = (self.entrants[member].agent.output for member in plan.members)
        return (
            not any(member in self.with_effects for member in plan.members)
            and all(output == first for output in others)
            and all(sum(peaks[member] for member in plan.members) <= limit for limit, peaks in self._limited)
        )

    def agent(self, plan: Plan) -> Agent:
        agents = tuple(self.entrants[member].agent for member in plan.members)
        if plan.kind == "single":
            return agents[0]
        settings: dict[str, Any] = {"normalise": self._normaliser, "output": agents[0].output}
        if all(agent.model for agent in agents):  # it makes no call itself, but must not need a default model
            settings["model"] = agents[0].model
        return Vote(agents, **settings) if plan.kind == "vote" else Cascade(agents, plan.agree, **settings)

    def description(self, plan: Plan) -> str:
        names = [self.entrants[member].name for member in plan.members]
        if plan.kind == "cascade":
            return f"a cascade of {listed(names)}, until {plan.agree} agree"
        return f"a vote among {listed(names)}" if plan.kind == "vote" else names[0]


def _may_have_effects(agent: Agent, *, only_asked: bool) -> bool:
    """What is not known to be harmless counts. Of a user's own pattern we know only what its runs did."""
    for part in descendants(agent):
        is_ours = getattr(type(part), "without_tools", type(part)).__module__.startswith("patternry.")
        acts_itself = isinstance(part, Human | Function) or hasattr(part, "workspace") or hasattr(part, "sandbox")
        only_reads = all(getattr(tool, "read_only", False) for tool in flatten(getattr(part, "tools", None) or ()))
        if acts_itself or has_function_workers(part) or not only_reads or not (is_ours or only_asked):
            return True
    return False
