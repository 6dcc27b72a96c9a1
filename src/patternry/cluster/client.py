"""Submitting, steering and working on a cluster's runs."""

from __future__ import annotations

import asyncio
import math
import os
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

from patternry.agentfile.policy import Policy
from patternry.agentfile.source import AgentSource
from patternry.cluster import definitions
from patternry.cluster.decisions import packed, redactions_of, unpacked
from patternry.cluster.turns import Line, follow_up_of
from patternry.core.agents import resume
from patternry.core.agents.agent import Agent
from patternry.core.agents.options import RunOptions, StoreLike, check_options, new_run_id
from patternry.core.agents.sending import deliver, stored_redactions
from patternry.core.base.errors import ConfigError, MissingExtra, RunBusy, RunNotFound, require_count
from patternry.core.base.threads import block_on
from patternry.core.journal.recording import NO_PAST, Recording
from patternry.core.journal.store import Lease
from patternry.core.journal.trace import Trace
from patternry.core.journal.writer import Journal
from patternry.core.runtime import registry
from patternry.core.runtime.hooks import NO_HOOKS, Hooks
from patternry.core.steps.approval import take_decisions
from patternry.core.types.budget import Budget
from patternry.core.types.limits import Limits
from patternry.core.types.messages import Task
from patternry.core.types.result import Decision, Result
from patternry.core.types.usage import is_amount
from patternry.stores.postgres import PostgresStore

_KEY = "cluster"
_MIN_TAKEOVER = 4
_SUBMITTING_SECONDS = 60  # longer than a submission waits for Temporal and Postgres together


class Cluster:
    """A Postgres store and a Temporal server.

    Every change signals Temporal first and writes the journal second, while it holds the run. So wherever the caller
    dies, either nothing is recorded or a worker will come and see it.

    Args:
        temporal: HOST:PORT. It and the next three default to Temporal's own variables, such as `TEMPORAL_ADDRESS`.
        queue: Workers take the runs that were submitted to their queue. It defaults to the agent's name.
        takeover_seconds: How long a worker may be silent before the runs submitted here move to another.
    """

    def __init__(
        self,
        store: StoreLike,
        temporal: str | None = None,
        *,
        namespace: str | None = None,
        tls: bool | None = None,
        api_key: str | None = None,
        queue: str | None = None,
        takeover_seconds: float = 8,
    ) -> None:
        opened = registry.resolve_store(store)
        if not isinstance(opened, PostgresStore):
            raise ConfigError("A cluster's machines share their runs through Postgres. Give a postgresql:// store.")
        if not is_amount(takeover_seconds) or not _MIN_TAKEOVER <= takeover_seconds <= 86_400:
            raise ConfigError(f"takeover_seconds goes from {_MIN_TAKEOVER} to 86400, not {takeover_seconds!r}.")
        try:
            from patternry.cluster.temporal import Temporal
        except ImportError as error:
            raise MissingExtra("Running on a cluster", "cluster") from error
        self.store, self._queue, self._takeover_seconds = opened, queue, takeover_seconds
        self._temporal = Temporal(temporal, namespace, tls, api_key)

    @staticmethod
    def _of_run(store: StoreLike, metadata: Mapping[str, Any]) -> Cluster | None:
        """The cluster that a run with this metadata was submitted to. `TEMPORAL_ADDRESS` overrides its address."""
        if not (home := metadata.get(_KEY)):
            return None
        address = os.environ.get("TEMPORAL_ADDRESS") or home["temporal"]
        return _shared(registry.resolve_store(store), address, namespace=home["namespace"], tls=home["tls"] or None)

    async def asubmit(
        self,
        agent: Agent,
        task: str | Task,
        *,
        run_id: str | None = None,
        limits: Limits | None = None,
        workspace: str | os.PathLike[str] | None = None,
        metadata: Mapping[str, Any] | None = None,
        session: str | None = None,
        user: str | None = None,
        budget: Budget | None = None,
    ) -> str:
        """Queue a run and return its id. The same `run_id` twice is one run. A session's turns run in this order."""
        options = RunOptions(
            store=self.store,
            limits=limits,
            workspace=workspace,
            metadata=metadata,
            session=session,
            user=user,
            budget=budget,
        )
        check_options(task, run_id, options)
        run_id, temporal = run_id or new_run_id(), self._temporal
        home = {"temporal": temporal.address, "namespace": temporal.namespace, "tls": temporal.uses_tls}
        home |= {"queue": self._queue or agent.label, "takeover_seconds": self._takeover_seconds}
        await self._enqueue(agent, Task.of(task), run_id, {**options, "metadata": {**(metadata or {}), _KEY: home}})
        return run_id

    async def _enqueue(self, agent: Agent, task: Task, run_id: str, options: RunOptions) -> None:
        session, user, home = options.get("session"), options.get("user"), (options["metadata"] or {})[_KEY]
        await self._temporal.client()
        if lease := await self._claim_if_new(run_id):
            async with lease:
                if not lease.records:
                    if session:
                        await Line(session, self.store).join(run_id, user)
                    await self._signal(run_id, home, "wake", {})
                    journal, settings = Journal(NO_PAST, lease), resume.settings_for(NO_PAST, options)
                    await resume.begin(journal, agent, task, settings, options)
                    return
        past = await self._read(run_id)
        resume.check_same_task(run_id, past, resume.hooks_of(agent, options).scrub(task))
        resume.check_same_owner(run_id, past, session, user)

    async def aresume(
        self,
        run_id: str,
        *,
        decisions: Mapping[str, Decision] | None = None,
        limits: Limits | None = None,
        budget: Budget | None = None,
        agent: Agent | None = None,
    ) -> None:
        """Have a worker go on with a run: after a decision, a failure or a cancel, or under a higher limit.

        `agent` is needed only to redact a decision's text by patterns that the run could not store.
        """
        options = RunOptions(store=self.store, limits=limits, budget=budget)
        check_options(None, run_id, options)
        if not isinstance(decisions, Mapping | None):
            raise ConfigError("decisions maps the id of each pending request to its decision.")
        past, decisions = await self._read(run_id), decisions or {}
        has_text = not all(isinstance(decision, bool) for decision in decisions.values())
        given = packed(decisions, _redactions(past, agent) if has_text else NO_HOOKS)
        take_decisions(Journal(past, None), unpacked(given))  # refuses a wrong one, and writes nothing
        await self._temporal.client()
        if lease := await self._claim_soon(run_id):
            async with lease:
                if past.session:
                    await Line(past.session, self.store).join(run_id, past.start.get("user"))
                await self._signal(run_id, past.metadata[_KEY], "wake", {})
                await resume.queue_resume(run_id, lease, unpacked(given), options)
        elif limits in (None, Limits()) and budget is None:
            await self._signal(run_id, past.metadata[_KEY], "wake", given)
        else:
            raise RunBusy(f"Run {run_id!r} is running, so its limits cannot change. Wait for it to stop, or cancel it.")

    async def asend(self, run_id: str, text: str, *, agent: Agent | None = None) -> None:
        """Add a message to a run that is queued, working or waiting. `agent` is as for `aresume`."""
        await deliver(run_id, text, self.store, lambda past: _redactions(past, agent))

    async def acancel(self, run_id: str) -> None:
        """End a run at once. Its worker can record no more, and drops the calls in flight when it hears."""
        past = await self._read(run_id)
        if past.end and past.end["status"] != "waiting":
            return
        await self._temporal.client()
        async with await self.store.claim_for_cluster(run_id, rank=math.inf, take_over=True) as lease:
            await self._signal(run_id, past.metadata[_KEY], "cancel")
            await resume.mark_ended(run_id, lease)

    async def aresult(self, run_id: str, *, timeout: float | None = None) -> Result:
        """Wait until the run ends or needs a person. A failure is a result too, and `output` is plain data."""
        await self.store.summary(run_id)
        return await self._result(run_id, time.monotonic(), math.inf if timeout is None else timeout)

    async def _result(self, run_id: str, began: float, timeout: float) -> Result:
        # A run is owned while it is queued, and until its worker has seen to the messages that it left unread.
        while await self.store.is_owned(run_id) or (await self.store.summary(run_id)).status == "running":
            if (waited := time.monotonic() - began) >= timeout:
                raise TimeoutError(f"Run {run_id!r} is still queued or running. Is a worker on its queue?")
            await asyncio.sleep(min(0.05 + waited / 10, 1))
        trace = Trace(await self.store.read(run_id), run_id)
        if following := follow_up_of(run_id, trace.past):
            with suppress(RunNotFound):
                return replace(trace.result, follow_up=await self._result(following.run_id, began, timeout))
        return trace.result

    async def _arequire_workers(self, agents: Iterable[Agent]) -> None:
        """Raise `ConfigError` unless each agent has a queue of its own, with a worker on it."""
        queues = Counter(self._queue or agent.label for agent in agents)
        for queue, count in queues.items():
            if count > 1:
                raise ConfigError(f"{count} agents would share the queue {queue!r}. Give each its own name.")
            if not await self._temporal.has_workers(await self._qualified(queue)):
                if queue == definitions.QUEUE:
                    raise ConfigError("No worker takes the runs of saved agents. Start one: patternry worker.")
                raise ConfigError(f"No worker takes the runs of {queue!r}. Start one: patternry worker --agent FILE.")

    async def awork(
        self,
        agent: Agent | Policy,
        *,
        concurrency: int = 32,
        drain_seconds: float = 25,
        deps: Any = None,
        stop: asyncio.Event | None = None,
    ) -> None:
        """Work on the agent's runs until `stop` is set or, without one, until SIGTERM or Ctrl-C. Then drain.

        Given a `Policy`, work on the runs of a server's saved agents, which may use what it allows.
        """
        from patternry.cluster import worker
        from patternry.cluster.stretch import Stretches

        require_count("concurrency", concurrency)
        if not is_amount(drain_seconds):
            raise ConfigError(f"drain_seconds must be a finite number, zero or more, not {drain_seconds!r}.")
        if isinstance(agent, Policy) and self._queue:
            raise ConfigError("The runs of a server's saved agents have a queue of their own. Name none.")
        name = definitions.QUEUE if isinstance(agent, Policy) else self._queue or agent.label
        queue, client = await self._qualified(name), await self._temporal.client()
        stretches = Stretches(
            partial(definitions.agent_for, agent), self.store, deps, drain_seconds, self._enqueue, self._wake
        )
        stopping = stop or asyncio.Event()
        with nullcontext() if stop else worker.stop_on_signals(stopping):
            await worker.work(client, queue, stretches, concurrency, drain_seconds, stopping)

    def submit(
        self,
        agent: Agent,
        task: str | Task,
        *,
        run_id: str | None = None,
        limits: Limits | None = None,
        workspace: str | os.PathLike[str] | None = None,
        metadata: Mapping[str, Any] | None = None,
        session: str | None = None,
        user: str | None = None,
        budget: Budget | None = None,
    ) -> str:
        return block_on(
            self.asubmit(
                agent,
                task,
                run_id=run_id,
                limits=limits,
                workspace=workspace,
                metadata=metadata,
                session=session,
                user=user,
                budget=budget,
            )
        )

    def resume(
        self,
        run_id: str,
        *,
        decisions: Mapping[str, Decision] | None = None,
        limits: Limits | None = None,
        budget: Budget | None = None,
        agent: Agent | None = None,
    ) -> None:
        block_on(self.aresume(run_id, decisions=decisions, limits=limits, budget=budget, agent=agent))

    def send(self, run_id: str, text: str, *, agent: Agent | None = None) -> None:
        block_on(self.asend(run_id, text, agent=agent))

    def cancel(self, run_id: str) -> None:
        block_on(self.acancel(run_id))

    def result(self, run_id: str, *, timeout: float | None = None) -> Result:
        return block_on(self.aresult(run_id, timeout=timeout))

    def work(
        self, agent: Agent | Policy, *, concurrency: int = 32, drain_seconds: float = 25, deps: Any = None
    ) -> None:
        block_on(self.awork(agent, concurrency=concurrency, drain_seconds=drain_seconds, deps=deps))

    async def _read(self, run_id: str) -> Recording:
        past = Recording(await self.store.read(run_id))
        if _KEY not in past.metadata:
            raise ConfigError(f"Run {run_id!r} was not submitted to a cluster. Resume it with its agent.")
        return past

    async def _claim_if_new(self, run_id: str) -> Lease | None:
        """None if the run is stored and held. Whoever holds one that is not stored is about to store it or let go."""
        deadline = time.monotonic() + _SUBMITTING_SECONDS
        while time.monotonic() < deadline:
            with suppress(RunBusy):
                return await self.store.claim_for_cluster(run_id)
            with suppress(RunNotFound):
                await self.store.summary(run_id)
                return None
            await asyncio.sleep(0.05)
        raise RunBusy(f"Another process is submitting run {run_id!r}. Try again.")

    async def _wake(self, run_id: str) -> None:
        await self._signal(run_id, (await self._read(run_id)).metadata[_KEY], "wake", {})

    async def _claim_soon(self, run_id: str) -> Lease | None:
        """A worker lets go of a run a moment after recording that it waits."""
        for pause in (0.02, 0.1, 0.4, 0):
            with suppress(RunBusy):
                return await self.store.claim_for_cluster(run_id)
            await asyncio.sleep(pause)
        return None

    async def _signal(self, run_id: str, home: Mapping[str, Any], name: str, *arguments: object) -> None:
        from patternry.cluster.workflow import Job

        job, queue = Job(run_id, home["takeover_seconds"]), await self._qualified(home["queue"])
        await self._temporal.signal(await self._qualified(run_id), queue, job, name, *arguments)

    async def _qualified(self, name: str) -> str:
        """Clusters with different databases may share a namespace. It is asked each time: a database can be reset."""
        return f"patternry/{await self.store.identity()}/{name}"


def _redactions(past: Recording, agent: Agent | None) -> Hooks:
    if agent is None and stored_redactions(past) is None and "agent_source" in past.metadata:
        agent = AgentSource.from_metadata(dict(past.metadata)).build()
    return redactions_of(past, agent)


_shared = lru_cache(maxsize=16)(Cluster)
