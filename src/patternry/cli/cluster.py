"""`patternry worker` and `patternry submit`."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from cyclopts import Parameter

from patternry.agentfile.offers import offer
from patternry.agentfile.source import AgentSource
from patternry.cli.budgets import BudgetOption, parse_budget
from patternry.cli.common import JsonOption, LimitOptions, ModelOption, print_json, printable, read_task, say
from patternry.cli.live import report
from patternry.cli.serve import offered
from patternry.cluster import Cluster
from patternry.core.agents.agent import Agent
from patternry.core.base.errors import ConfigError, PatternryError
from patternry.core.journal.trace import Trace
from patternry.core.types.limits import Limits
from patternry.core.types.messages import Task
from patternry.core.types.result import Decision

AgentFile = Annotated[str, Parameter(help="An agent file (TOML), or file.py:name.")]


@Parameter(name="*", group="Cluster")
@dataclass(frozen=True, kw_only=True)
class Place:
    store: Annotated[str, Parameter(env_var="PATTERNRY_STORE", help="A postgresql:// address.")]
    temporal: Annotated[str | None, Parameter(help="HOST:PORT. Default: TEMPORAL_ADDRESS, else localhost:7233.")] = None
    namespace: Annotated[str | None, Parameter(help="Default: TEMPORAL_NAMESPACE, else default.")] = None
    tls: Annotated[bool | None, Parameter(help="Use TLS, as TEMPORAL_API_KEY and TEMPORAL_TLS_* also do.")] = None
    queue: Annotated[str | None, Parameter(help="Which runs go to which workers. Default: the agent's name.")] = None


def worker(
    *,
    agent: Annotated[str | None, Parameter(help="An agent file (TOML), or file.py:name.")] = None,
    place: Place,
    model: ModelOption = None,
    tools: str | None = None,
    concurrency: int = 32,
    drain_seconds: float = 25,
) -> None:
    """Work on an agent's runs until SIGTERM or Ctrl-C. Without --agent, on those of `serve --temporal`'s saved agents.

    Args:
        tools: Without --agent: the tools that agents may use, as for `serve`. --model then takes several, with commas.
        concurrency: How many runs to work on at once.
        drain_seconds: How long calls in flight may take to finish, once it is told to stop.
    """
    if agent and tools is not None:
        raise ConfigError("--tools is for a worker without --agent. Put this agent's tools in its file.")
    cluster = Cluster(**vars(place))
    built = AgentSource(file=agent, model=model).build() if agent else offer(**offered([model or ""], tools))
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("patternry.cluster").setLevel(logging.INFO)
    if isinstance(built, Agent) and not built.name and not place.queue:
        say(f"This agent has no name, so it takes the runs of every unnamed {built.pattern} agent.", "yellow")
    cluster.work(built, concurrency=concurrency, drain_seconds=drain_seconds)


def submit(
    task: str | None = None,
    /,
    *,
    agent: AgentFile,
    place: Place,
    image: list[str] | None = None,
    file: list[str] | None = None,
    workspace: str | None = None,
    run_id: str | None = None,
    session: str | None = None,
    user: str | None = None,
    budget: BudgetOption = None,
    takeover_seconds: float = 8,
    wait: bool = False,
    as_json: JsonOption = False,
    limits: LimitOptions | None = None,
) -> int:
    """Queue a run for the workers, and print its id.

    Args:
        task: What to do. Without it, the task is read from standard input.
        image: An image file or URL that belongs to the task. May be repeated.
        file: A document that belongs to the task. It is read here, and the workers need no copy. May be repeated.
        workspace: The folder that file and code tools work in, as the workers see it.
        run_id: Name the run. The same id twice is one run.
        session: The conversation of which this is the next turn.
        user: Whose run it is. Sessions and memory are separate for each.
        takeover_seconds: How long a worker may be silent before the run moves to another.
        wait: Wait until the run stops, and print its answer instead.
    """
    cluster, source = Cluster(**vars(place), takeover_seconds=takeover_seconds), AgentSource(file=agent)
    run_id = cluster.submit(
        built := source.build(),
        Task(read_task(task), images=image or (), files=file or ()),
        run_id=run_id,
        limits=limits.build() if limits else None,
        workspace=workspace,
        metadata=source.metadata(),
        session=session,
        user=user,
        budget=parse_budget(budget),
    )
    try:
        asyncio.run(cluster._arequire_workers([built]))
    except PatternryError as error:  # the run is queued all the same
        say(str(error), "yellow")
    if wait:
        say(f"Queued as run {run_id}.", "dim")
        return report(cluster.result(run_id), as_json=as_json, store=place.store)
    if as_json:
        _print_state(cluster, run_id)
    else:
        print(printable(run_id))
    return 0


def hand_back(
    run_id: str,
    store: str,
    metadata: Mapping[str, Any],
    decisions: Mapping[str, Decision],
    limits: Limits | None,
    as_json: bool,
    budget: str | None = None,
) -> int:
    """What `resume`, `approve` and `deny` do with a cluster's run. It does not wait: there may be no worker yet."""
    cluster = Cluster._of_run(store, metadata)
    assert cluster
    cluster.resume(run_id, decisions=decisions, limits=limits, budget=parse_budget(budget))
    if as_json:
        _print_state(cluster, run_id)
    say(f"Run {run_id} is with the workers. `patternry show` tells how far it is.", "dim")
    return 0


def _print_state(cluster: Cluster, run_id: str) -> None:
    print_json(Trace(asyncio.run(cluster.store.read(run_id)), run_id).result.to_dict())
