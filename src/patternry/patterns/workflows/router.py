"""Router: a classifier gives a label, and code picks the path."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from patternry.core.agents.agent import Agent
from patternry.core.agents.context import Context
from patternry.core.base.errors import ConfigError, unknown_name
from patternry.core.types.messages import Task
from patternry.core.types.result import Output
from patternry.patterns.common.defaults import default_worker
from patternry.patterns.common.function import Worker, as_agent
from patternry.patterns.common.workers import Workers, named
from patternry.patterns.workflows.labels import classify
from patternry.patterns.workflows.outcomes import answer_of

_DEFAULT_ROUTES = {"quick": "A fact or a short, simple request.", "careful": "A problem that takes several steps."}


@dataclass(frozen=True)
class Router(Agent[Output]):
    """Classify the task, and hand it to the one route that fits."""

    routes: Workers = ()
    classifier: Worker | None = None
    """A function or an agent that gives a route's name. By default the `classifier` role's model does."""
    default: Worker | str | None = None
    """A route's name or a worker, for tasks that fit no route. Else the route named "default", or one model call."""

    roles = ("classifier", "worker", *_DEFAULT_ROUTES)
    default_prompts = {
        "classify": 'Routes:\n{choices}\n\nWhich fits this request? Reply as {"route": "NAME"}.\n\nRequest: {task}',
        "quick": "Answer directly and briefly.",
        "careful": "Work through the task in short steps, then answer.",
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        routes = named("routes", self.routes) or _DEFAULT_ROUTES
        if isinstance(self.default, str) and self.default not in routes:
            raise ConfigError(f"In default: {unknown_name('route', self.default, routes)}")
        for worker in (self.classifier, None if isinstance(self.default, str) else self.default):
            if worker is not None:
                as_agent(worker)

    async def solve(self, task: Task, ctx: Context) -> str:
        routes = named("routes", self.routes) or {
            name: await default_worker(ctx, ctx.prompt(name), name=name, description=description, output=self.output)
            for name, description in _DEFAULT_ROUTES.items()
        }
        label = next(iter(await classify(ctx, task, routes, self.classifier, field="route", most=1)), "")
        route, agent = await self._pick(ctx, label, routes)
        ctx.note(label=label, route=route)
        role = route if not self.routes and route in _DEFAULT_ROUTES else "worker"
        return answer_of(ctx, await ctx.run(agent, task, role=role, final=True))

    async def _pick(self, ctx: Context, label: str, routes: Mapping[str, Agent]) -> tuple[str, Agent]:
        if label in routes:
            return label, routes[label]
        if self.default is not None and not isinstance(self.default, str):
            return "default", as_agent(self.default)
        route = self.default or "default"
        return route, routes.get(route) or await default_worker(ctx, name=route, output=self.output)
