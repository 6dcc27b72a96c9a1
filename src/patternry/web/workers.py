"""Hands new runs to a cluster's workers."""

from __future__ import annotations

from patternry.cluster import Cluster
from patternry.cluster.definitions import QUEUE, is_defined
from patternry.core.agents.options import RunOptions
from patternry.core.base.errors import PatternryError
from patternry.core.journal.store import Store
from patternry.core.types.budget import Budget
from patternry.core.types.messages import Task
from patternry.evals.variants import Variant
from patternry.web.guards import Refusal
from patternry.web.library import Built


class Workers:
    """An agent that clients can change travels with its run, so that no worker runs an older copy of it."""

    def __init__(self, store: Store, temporal: str, budget: Budget | None) -> None:
        self._by_name, self._by_definition = Cluster(store, temporal), Cluster(store, temporal, queue=QUEUE)
        self._budget = budget

    def check_budget(self, budget: Budget | None) -> None:
        if budget and self._budget:
            raise Refusal(422, "A run on the workers counts against one budget, and this server has its own.")

    async def start(self, run_id: str, built: Built, task: Task, options: RunOptions, model: str | None) -> None:
        """`model` is the one that the client chose, if any."""
        self.check_budget(options.get("budget"))
        if is_defined(built.metadata):
            cluster, metadata = self._by_definition, built.metadata
        else:
            cluster, metadata = self._by_name, built.metadata | Variant(model=model).metadata()
        try:
            await cluster._arequire_workers([built.agent])
        except PatternryError as error:  # queued, it would look as if it were being worked on
            raise Refusal(409, str(error), retry_after="5") from None
        await cluster.asubmit(
            built.agent,
            task,
            run_id=run_id,
            limits=options.get("limits"),
            metadata=metadata,
            session=options.get("session"),
            user=options.get("user"),
            budget=options.get("budget") or self._budget,
        )
