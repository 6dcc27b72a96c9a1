"""Runs agents on cases, concurrently and under one budget, and scores them. What the ledger holds is not run again."""

from __future__ import annotations

import asyncio
import dataclasses
import logging
import os
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from contextlib import nullcontext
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
from patternry.core.base.threads import in_thread
from patternry.core.journal.memory_store import MemoryStore
from patternry.core.journal.trace import Trace, build_trace
from patternry.core.types.limits import Limits
from patternry.core.types.messages import Task
from patternry.core.types.result import Approver
from patternry.core.types.signals import LimitReached
from patternry.core.types.usage import Usage
from patternry.evals import elsewhere, identity, isolation, pricing
from patternry.evals.allowance import Allowance
from patternry.evals.data.cases import Case
from patternry.evals.ledger import Ledger
from patternry.evals.outcomes import Outcome, calls_of, joined, outcome_of
from patternry.evals.portions import Portions
from patternry.evals.pricing import Prices, Tariff
from patternry.evals.remodelling import has_fallbacks, without_fallbacks
from patternry.evals.scoring.base import Scorer, Unanswered, Unreachable, run_of
from patternry.evals.scoring.call_names import check_call_names
from patternry.evals.scoring.choosing import ScorerLike, judges_in
from patternry.patterns.reasoning.direct import Direct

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
    """One, or several in a list or by name. Then a run is right if each of them passes it."""
    price: Prices | None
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


Turn = tuple[Outcome, Trace]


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
        self.caveats: list[str] = []
        self.notes_prompts = False
        self.cluster: elsewhere.Workers | None = None
        self._secrets = [path for path in (source, self.folder) if path]
        self._case_keys, self._scorer_key = _case_keys(cases), identity.key_of(scorer)
        self._sees_run = scorer.sees_run
        self.concurrency = options.get("concurrency") or _CONCURRENCY
        self._outages = 0
        self.prices = pricing.read_prices(options.get("price"))
        self._tariffs: dict[str, Tariff] = {}
        self._portions = Portions(self.allowance)
        self._prepared: set[str] = set()
        self._warned: set[str] = set()

    def enter(self, name: str, agent: Agent) -> Entrant:
        if any(model.name.partition(":")[0] == "local" for model in identity.models_of(agent)):
            self.concurrency = self.options.get("concurrency") or 1  # it serves one at a time: a queue is no latency
        # Older ledgers hold runs that a fallback may have served. The mark keeps them from being reused.
        alone = ["without fallbacks"] if has_fallbacks(agent) else []
        key = identity.key_of([identity.agent_key(agent), self.options.get("run_limits"), self.notes_prompts, *alone])
        return Entrant(name=name, agent=agent, key=key, workspace=isolation.workspace_of(agent, self._secrets))

    def stored(self, job: Job) -> Outcome | None:
        """At today's prices. None too if the ledger lacks what those or the scorer need."""
        outcome = self.ledger.get(job.entrant.key, f"{self._case_keys[job.case]}.{job.trial}")
        tariff = self._tariff(job.entrant)
        if outcome is None or not tariff.can_price(outcome) or (self._sees_run and calls_of(outcome) is None):
            return None
        return tariff.applied(outcome)

    def _tariff(self, entrant: Entrant) -> Tariff:
        if entrant.key not in self._tariffs:
            self._tariffs[entrant.key] = Tariff(entrant.agent, self.prices)
        return self._tariffs[entrant.key]

    def check_names(self, agents: Collection[Agent]) -> None:
        """Refuses a price for a model that neither these agents nor a judge has, and a call that none could make."""
        pricing.require_used(self.prices, [*agents, *(Direct(model=model) for model in judges_in(self.scorer))])
        if caveat := check_call_names(self.scorer, self.cases, agents):
            log.warning("%s", caveat)
            self.caveats.append(caveat)

    def note_down(self, reason: str) -> None:
        self.stopped, self.is_down = self.stopped or reason, True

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
            if running:  # what they spent counts, though they never finished
                self.announce(self.stage)

    async def _complete(self, job: Job, outcome: Outcome | None, take: Callable[[Job, Outcome], None]) -> None:
        try:
            if outcome is None or (outcome.outage and not self.stopped):
                outcome = await self._run(job.entrant, self.cases[job.case], self.options)
                outcome = self._tariff(job.entrant).applied(outcome)
                self.allowance.note_finished(job.entrant.key, outcome.usage)
                self._keep(job, outcome)  # before scoring, which may take long or fail
            else:
                self.reused += 1
            outcome = await self._scored(outcome, job)
        except Stopped:
            return
        except Unreachable as error:  # the stored run stands, and the next command asks the judge again
            assert outcome
            self._deliver(job, replace(outcome, outage=True, score=0.0, reason=f"The judge: {error}"), take)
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
        return fingerprint(self._scorer_key, case.expected, case.row, *([self.prices] if self._sees_run else []))

    async def _scored(self, outcome: Outcome, job: Job) -> Outcome:
        if outcome.outage:
            return replace(outcome, scored_by=self._scoring_key(job))
        try:
            mark = await self.scorer.grade(run_of(outcome), self.cases[job.case], self.consult)
        except Unreachable:
            raise
        except Unanswered as error:
            return replace(outcome, scored_by="", score=0.0, marks={}, feedback=f"The judge gave no verdict: {error}")
        key = self._scoring_key(job)
        return replace(outcome, scored_by=key, score=mark.score, feedback=mark.feedback, marks=mark.parts)

    async def consult(self, agent: Agent, prompt: str, *, salt: object = None) -> str:
        """The reply of a judge or an optimiser. It is kept, so that a resumed session takes the same path."""
        entrant, question = Entrant(name="", agent=agent, key=identity.agent_key(agent)), fingerprint(prompt, salt)
        outcome = self.ledger.get(entrant.key, question)
        if outcome is None or outcome.outage:
            outcome = await self._run(entrant, Case(prompt), {})
            if outcome.status == "done" or salt is not None:  # a judge that failed is asked again next time
                self.ledger.put(entrant.key, question, outcome)
        if outcome.status != "done":
            raise (Unreachable if outcome.outage else Unanswered)(outcome.reason)
        return outcome.answer

    async def _run(self, entrant: Entrant, case: Case, options: EvalOptions) -> Outcome:
        left = self.allowance.seconds_left
        if not self.stopped and (left is None or left > 0):
            try:
                async with asyncio.timeout(left):
                    if self.cluster and entrant.name:  # a judge has no name, and runs here
                        return self._watched(await _converse(case, lambda task: self._submit(entrant, task)))
                    async with self._portions.take(1) if self.cluster else nullcontext():
                        return self._watched(await self._run_here(entrant, case, options))
            except LimitReached as limit:
                self.stopped = self.stopped or self.allowance.explain(limit)
            except TimeoutError:
                pass
        self.stopped = self.stopped or f"The limit seconds={self.allowance.limits.seconds:g} was reached."
        raise Stopped

    async def _submit(self, entrant: Entrant, task: Task) -> Turn:
        """Its time leaves out the wait in the queue."""
        assert self.cluster
        trace = await elsewhere.run(self.cluster, entrant.agent, task, self.options, self._portions, self.concurrency)
        return outcome_of(trace, trace.past.records[-1].clock), trace

    async def _prepare(self, entrant: Entrant) -> None:
        """Loading weights is no part of a run's latency."""
        if entrant.key not in self._prepared:
            for model in identity.models_to_load(entrant.agent):
                await model.prepare(log.warning)
            self._prepared.add(entrant.key)

    async def _run_here(self, entrant: Entrant, case: Case, options: EvalOptions) -> Outcome:
        await self._prepare(entrant)
        with tempfile.TemporaryDirectory(prefix="patternry-eval-", ignore_cleanup_errors=True) as folder:
            workspace = Path(folder, "workspace")
            if source := entrant.workspace:
                try:
                    await in_thread(lambda: isolation.copy_workspace(source, workspace, self._secrets))
                except (OSError, shutil.Error) as error:
                    raise ConfigError(f"Cannot copy the workspace {source}: {error}") from None
            return await _converse(case, lambda task: self._execute(entrant, task, options, workspace))

    async def _execute(self, entrant: Entrant, task: Task, options: EvalOptions, workspace: Path) -> Turn:
        store, run_id = MemoryStore(), new_run_id()
        settings = RunOptions(
            store=store,
            limits=options.get("run_limits"),
            approve=options.get("approve"),
            deps=options.get("deps"),
            workspace=workspace,
        )
        agent = pricing.priced(without_fallbacks(entrant.agent) if entrant.name else entrant.agent, self.prices)
        started, failure = time.perf_counter(), None
        host = Host(budget=self.allowance.budget, warned=self._warned)
        try:
            await launch(agent, task, run_id, None, settings, host)
        except ConfigError as error:
            advice = f" Here, a price is given by {pricing.FLAG}." if "needs a price" in str(error) else ""
            raise ConfigError(f"{entrant.name or agent.label}: {error}{advice}") from error
        except Exception as error:
            failure = error
        seconds, trace = time.perf_counter() - started, build_trace(await store.read(run_id))
        self.allowance.require_not_met(trace.past.records)
        prompts = _prompts_used(agent, trace) if self.notes_prompts else []
        return replace(outcome_of(trace, seconds, failure), prompts=prompts), trace

    def _watched(self, outcome: Outcome) -> Outcome:
        self._outages = self._outages + 1 if outcome.outage else 0
        if self._outages >= _OUTAGES_IN_A_ROW and not self.stopped:
            self.note_down(f"{self._outages} runs in a row failed at the provider: {outcome.reason}")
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
        task = fingerprint(*(turn if isinstance(turn, str) else turn.messages for turn in (*case.earlier, case.task)))
        keys.append(f"{task}.{seen[task]}")
        seen[task] += 1
    return keys


async def _converse(case: Case, run: Callable[[Task], Awaitable[Turn]]) -> Outcome:
    """Each turn is a run that sees the earlier ones. One that gives no answer ends the conversation."""
    turns: list[Outcome] = []
    trace = None
    for task in map(Task.of, (*case.earlier, case.task)):
        if trace:
            task = dataclasses.replace(task, history=(*trace.result.messages, *task.history))
        outcome, trace = await run(task)
        turns.append(outcome)
        if outcome.outage or not outcome.answered:
            break
    return joined(turns, len(case.earlier) + 1)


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
