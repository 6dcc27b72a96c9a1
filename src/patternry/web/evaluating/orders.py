"""What a client asks to have compared or optimised, and the agents that stand for it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field

from patternry.agentfile.decoding import field_name
from patternry.core.agents.agent import Agent
from patternry.core.base.errors import ConfigError
from patternry.evals.identity import models_of
from patternry.patterns.workflows.cascade import Cascade
from patternry.patterns.workflows.vote import Vote
from patternry.web.library import Library
from patternry.web.schemas import Body, Limits, Name

Kind = Literal["compare", "optimize"]
Definition = dict[str, Any]


class Order(Body):
    kind: Kind = "compare"
    data: Name
    agents: Annotated[list[Name], Field(min_length=1, max_length=20)]
    models: Annotated[list[Name], Field(max_length=20, description="Each agent runs on each. Default: its own.")] = []
    limits: Annotated[Limits, Field(description="One budget for all the runs. At least one limit is needed.")]
    scorer: Literal["auto", "exact", "number", "choice", "f1", "contains", "judge"] = "auto"
    task_column: Name | None = None
    answer_column: Name | None = None
    sample: Annotated[int, Field(ge=1, le=10**6)] | None = None
    goal: Annotated[Literal["cheapest", "best"], Field(description="For optimize.")] = "cheapest"

    def to_keep(self) -> dict[str, Any]:
        return self.model_dump() | {"limits": self.limits.model_dump(exclude_defaults=True)}


@dataclass(frozen=True)
class Lineup:
    agents: dict[str, Agent]
    definitions: dict[str, Definition | None]
    """None for an agent that the server was started with."""

    @classmethod
    def of(cls, order: Order, library: Library) -> Lineup:
        lineup = cls({}, {})
        models: list[str | None] = [*dict.fromkeys(order.models)] or [None]
        for name in order.agents:
            built, saved = library.build(name), library.describe(name).get("definition")
            saved = saved and {field_name(key): value for key, value in saved.items()}
            for model in models:
                label = f"{name}@{model}" if len(models) > 1 else name
                lineup.agents[label] = agent = library.with_model(built, model).agent
                lineup.definitions[label] = saved and saved | {
                    "model": model or saved.get("model") or library.default_model
                }
                if order.limits.usd is not None and not all(each.pricing() for each in models_of(agent)):
                    raise ConfigError(f"No price is known for the model of {label}. Limit its calls or tokens instead.")
        return lineup

    def definition_of(self, winner: Agent) -> Definition | None:
        """In the names that clients know tools and models by, which the agent itself has forgotten."""
        for label, agent in self.agents.items():
            if agent is winner:
                return self.definitions[label]
        assert isinstance(winner, Cascade | Vote)
        members = [self.definition_of(member) or {} for member in winner.children().values()]
        if not all(members):
            return None
        members = [{key: value for key, value in member.items() if key != "format"} for member in members]
        shape = {"steps": members, "agree": winner.agree} if isinstance(winner, Cascade) else {"agent": members}
        shared: Definition = {key: members[0][key] for key in ("model", "output") if key in members[0]}
        return {"pattern": winner.pattern, **shared, "normalise": winner.normalise, **shape}
