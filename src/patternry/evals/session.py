"""Runs agents on cases, concurrently and under one budget, and scores them. What the ledger holds is not run again."""

from __future__ import annotations

import asyncio
import logging
import os
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict

from msgspec.structs import replace

from patternry.core.agents.agent import Agent
from patternry.core.agents.life_cycle import Host, launch
from patternry.core.agents.options import RunOptions, new_run_id
from patternry.core.base.errors import ConfigError, require_count, unknown_name
from patternry.core.base.json_data import fingerprint
from patternry.core.base.templates import placeholders, render
from patternry.core.base.text import clean
from patternry.core.base.threads import in_thread
from patternry.core.journal.memory_store import MemoryStore
from patternry.core.journal.trace import Trace, build_trace
from patternry.core.types.limits import Limits
from patternry.core.types.messages import Task
from patternry.core.types.model import ModelError
from patternry.core.types.result import Approver
from patternry.core.types.signals import LimitReached
from patternry.core.types.usage import Usage
from patternry.evals import elsewhere, identity, isolation
from patternry.evals.allowance import Allowance
from patternry.evals.data.cases import Case
from patternry.evals.ledger import Ledger
from patternry.evals.outcomes import Outcome, brief_trace
from patternry.evals.scoring.base import Scorer, Unanswered
from patternry.evals.scoring.choosing import ScorerLike

_CONCURRENCY = 8
_OUTAGES_IN_A_ROW = 20

log = logging.getLogger("patternry")


@dataclass(frozen=True, kw_only=True)
class Progress:
    """`total` falls when a race drops a candidate, and is None where it cannot be known."""

    done: int
    total: int | None
    stage: str
    spent: Usage


class EvalOptions(TypedDict, total=False):
    scorer: ScorerLike
    sample: int | None
    """Use only this many cases, drawn by `seed`. A larger sample contains the smaller."""
    seed: int
    title: str
    limits: Limits | None
    """The budget of this whole call, judges and optimisers included."""
    run_limits: Limits | None
    """What each run may spend."""
    concurrency: int | None
    folder: str | os.PathLike[str] | None
    """Where runs are kept and results written. The same folder again resumes."""
    fresh: bool
    """Forget the runs that the folder holds."""
    progress: Callable[[Progress], object] | None
    approve: Approver | None
    deps: Any


@dataclass(frozen=True, kw_only=True)
class Entrant:
    name: str
    agent: Agent
    key: str
    workspace: Path | None = None


@dataclass(frozen=True, slots=True)
class Job:
    entrant: Entrant
    case: int
    trial: int = 0


class Stopped(Exception):
    """Nothing more may be spent."""


class Session:
    def __init__(self, cases: Sequence[Case], scorer: Scorer, source: Path | None, options: EvalOptions) -> None:
        self.cases, self.scorer, self.options = cases, scorer, options
        self.folder = Path(folder).expanduser().resolve() if (folder := options.get("folder")) else None
        self.allowance = Allowance(options.get("limits"))
        self.ledger = Ledger(self.folder)
        if options.get("fresh"):
            self.ledger.clear()
        self.stopped = ""
        """Why no more runs start."""
        self.is_down = False
        self.done = self.reused = 0
        self.total: int | None = None
        self.stage = ""
        self.notes_prompts = False
        self.cluster: elsewhere.Workers | None = None
        self._secrets = [path for path in (source, self.folder) if path]
        self._case_keys, self._scorer_key = _case_keys(cases), identity.key_of(scorer)
        self.concurrency = options.get("concurrency") or _CONCURRENCY
        self._outages = 0
        self._prepared: set[str] = set()
        self._warned: set[str] = set()

    def enter(self, name: str, agent: Agent) -> Entrant:
        if any(model.name.partition(":")[0] == "local" for model in identity.models_of(agent)):
            self.concurrency = self.options.get("concurrency") or 1  # it serves one at a time: a queue is no latency
        key = identity.key_of([identity.agent_key(agent), self.options.get("run_limits"), self.notes_prompts])
        return Entrant(name=name, agent=agent, key=key, workspace=isolation.workspace_of(agent, self._secrets))

    def stored(self, job: Job) -> Outcome | None:
        return self.ledger.get(job.entrant.key, f"{self._case_keys[job.case]}.{job.trial}")

    def _keep(self, job: Job, outcome: Outcome) -> None:
        self.ledger.put(job.entrant.key, f"{self._case_keys[job.case]}.{job.trial}", outcome)

    async def perform(self, jobs: Iterable[Job], take: Callable[[Job, Outcome], None]) -> None:
        """Give `take` the scored outcome of each job. Once the session has stopped, only of those that need nothing."""
        running: set[asyncio.Task[None]] = set()

        async def reap() -> None:
            finished, _ = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
            for task in finished:
                running.remove(task)
                task.result()

        try:
            for job in jobs:
                known = self.stored(job)
                if known and known.scored_by == self._scoring_key(job) and (self.stopped or not known.outage):
                    self.reused += 1
                    self._deliver(job, known, take)
                    continue
                while running and (len(running) >= self.concurrency or not self.allowance.covers(len(running) + 1)):
                    await reap()
                if known or not self.stopped:
                    if known is None or known.outage:
                        self.allowance.note_started(job.entrant.key)
                    running.add(asyncio.create_task(self._complete(job, known, take)))
            while running:
                await reap()
        finally:
            for task in running:
                task.cancel()
            await asyncio.gather(*running, return_exceptions=True)

    async def _complete(self, job: Job, outcome: Outcome | None, take: Callable[[Job, Outcome], None]) -> None:
        case = self.cases[job.case]
        try:
            if outcome is None or (outcome.outage and not self.stopped):
                outcome = await self._run(job.entrant, Task.of(case.task), self.options)
                self.allowance.note_finished(job.entrant.key, outcome.usage)
                self._keep(job, outcome)  # before scoring, which may take long or fail
            else:
                self.reused += 1
            outcome = await self._scored(outcome, job)
        except Stopped:
            return
        self._keep(job, outcome)
        self._deliver(job, outcome, take)

    def _deliver(self, job: Job, outcome: Outcome, take: Callable[[Job, Outcome], None]) -> None:
        take(job, outcome)
        self.done += 1
        self.announce(self.stage)

    def announce(self, stage: str) -> None:
        self.stage = stage
        if tell := self.options.get("progress"):
            tell(Progress(done=self.done, total=self.total, stage=stage, spent=self.allowance.spent))

    def _scoring_key(self, job: Job) -> str:
        case = self.cases[job.case]
        return fingerprint(self._scorer_key, case.expected, case.row)

    async def _scored(self, outcome: Outcome, job: Job) -> Outcome:
        if not outcome.answered:
            return replace(outcome, scored_by=self._scoring_key(job))
        try:
            verdict = await self.scorer.score(outcome.answer, self.cases[job.case], self.consult)
        except Unanswered as error:
            return replace(outcome, scored_by="", score=0.0, feedback=f"The judge gave no verdict: {error}")
        return replace(outcome, scored_by=self._scoring_key(job), score=verdict.score, feedback=verdict.feedback)

    async def consult(self, agent: Agent, prompt: str, *, salt: object = None) -> str:
        """The reply of a judge or an optimiser. It is kept, so that a resumed session takes the same path."""
        entrant, question = Entrant(name="", agent=agent, key=identity.agent_key(agent)), fingerprint(prompt, salt)
        outcome = self.ledger.get(entrant.key, question)
        if outcome is None or outcome.outage:
            outcome = await self._run(entrant, Task(prompt), {})
            if outcome.status == "done" or salt is not None:  # a judge that failed is asked again next time
                self.ledger.put(entrant.key, question, outcome)
        if outcome.status != "done":
            raise Unanswered(outcome.reason)
        return outcome.answer

    async def _run(self, entrant: Entrant, task: Task, options: EvalOptions) -> Outcome:
        left = self.allowance.seconds_left
        if not self.stopped and (left is None or left > 0):
            try:
                async with asyncio.timeout(left):
                    if self.cluster and entrant.name:  # a judge has no name, and runs here
                        trace = await elsewhere.run(self.cluster, entrant.agent, task, options.get("run_limits"))
                        self.allowance.note_spent(trace.result.usage)
                        return self._watched(_outcome_of(trace))
                    await self._prepare(entrant)
                    with tempfile.TemporaryDirectory(prefix="patternry-eval-", ignore_cleanup_errors=True) as folder:
                        return self._watched(await self._execute(entrant, task, options, Path(folder)))
            except LimitReached as limit:
                self.stopped = self.stopped or self.allowance.explain(limit)
            except TimeoutError:
                pass
        self.stopped = self.stopped or f"The limit seconds={self.allowance.limits.seconds:g} was reached."
        raise Stopped

    async def _prepare(self, entrant: Entrant) -> None:
        """Loading weights is no part of a run's latency."""
        if entrant.key not in self._prepared:
            for model in identity.models_of(entrant.agent):
                await model.prepare(log.warning)
            self._prepared.add(entrant.key)

    async def _execute(self, entrant: Entrant, task: Task, options: EvalOptions, folder: Path) -> Outcome:
        if source := entrant.workspace:
            try:
                await in_thread(lambda: isolation.copy_workspace(source, folder / "workspace", self._secrets))
            except (OSError, shutil.Error) as error:
                raise ConfigError(f"Cannot copy the workspace {source}: {error}") from None
        store, run_id = MemoryStore(), new_run_id()
        settings = RunOptions(
            store=store,
            limits=options.get("run_limits"),
            approve=options.get("approve"),
            deps=options.get("deps"),
            workspace=folder / "workspace",
        )
        started, failure = time.perf_counter(), None
        host = Host(budget=self.allowance.budget, warned=self._warned)
        try:
            await launch(entrant.agent, task, run_id, None, settings, host)
        except ConfigError as error:
            raise ConfigError(f"{entrant.name or entrant.agent.label}: {error}") from error
        except Exception as error:
            failure = error
        seconds, trace = time.perf_counter() - started, build_trace(await store.read(run_id))
        self.allowance.require_not_met(trace.past.records)
        result, is_model = trace.result, isinstance(failure, ModelError)
        return Outcome(
            answer=result.text,
            status=result.status if failure is None else "failed",
            reason=result.reason if failure is None or is_model else clean(f"{type(failure).__name__}: {failure}"),
            usage=result.usage + Usage(),
            seconds=seconds,
            trace=brief_trace(trace),
            prompts=_prompts_used(entrant.agent, trace) if self.notes_prompts else [],
            outage=isinstance(failure, ModelError) and _is_outage(failure),
        )

    def _watched(self, outcome: Outcome) -> Outcome:
        self._outages = self._outages + 1 if outcome.outage else 0
        if self._outages >= _OUTAGES_IN_A_ROW and not self.stopped:
            self.stopped, self.is_down = f"{self._outages} runs in a row failed at the provider: {outcome.reason}", True
        return outcome


def check_options(options: EvalOptions, known: Collection[str]) -> None:
    for name in options.keys() - known:
        raise ConfigError(unknown_name("option", name, known))
    if not all(isinstance(limits, Limits | None) for limits in (options.get("limits"), options.get("run_limits"))):
        raise ConfigError("limits and run_limits must be Limits, such as Limits(usd=2).")
    if options.get("concurrency") is not None:
        require_count("concurrency", options.get("concurrency"))


def _case_keys(cases: Sequence[Case]) -> list[str]:
    """By task, so that rows may be added, moved or corrected. A task that comes twice is run twice."""
    seen: Counter[str] = Counter()
    keys = []
    for case in cases:
        task = fingerprint(case.task if isinstance(case.task, str) else case.task.messages)
        keys.append(f"{task}.{seen[task]}")
        seen[task] += 1
    return keys


def _outcome_of(trace: Trace) -> Outcome:
    """Of a run that a worker did. Its time leaves out the wait in the queue."""
    result, records = trace.result, trace.past.records
    fatal = (r.data for r in records if r.kind == "failure" and r.data["error"] == result.reason)
    return Outcome(
        answer=result.text,
        status=result.status,
        reason=result.reason,
        usage=result.usage + Usage(),
        seconds=records[-1].clock,
        trace=brief_trace(trace),
        outage=any(
            not (data["overflow"] or "policy" in data) and _is_outage(ModelError("", status=data["status"]))
            for data in fatal
        ),
    )


def _is_outage(error: ModelError) -> bool:
    """As against a request that was at fault, or a model that was billed for a useless reply."""
    return type(error) is ModelError and error.status not in (400, 413, 422) and error.usage is None


def _prompts_used(agent: Agent, trace: Trace) -> list[str]:
    calls = [key for key, step in trace.steps.items() if step.kind == "model" and step.state == "done"]
    texts = {message.text for key in calls for message in trace.model_input(key)}
    used = []
    for step, default in agent.default_prompts.items():
        template = agent.prompts.get(step, default)
        wording = max(render(template, dict.fromkeys(placeholders(template), "\0")).split("\0"), key=len).strip()
        if wording and any(wording in text for text in texts):
            used.append(step)
    return used
