"""Works on one comparison or optimisation at a time, and takes it up again after a restart."""

from __future__ import annotations

import asyncio
import logging
import re
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any, Literal

import msgspec

from patternry.agentfile.policy import require_code
from patternry.core.agents.spending import day_of
from patternry.core.base.errors import ConfigError, PatternryError, StoreError
from patternry.core.journal.store import Store
from patternry.core.types.budget import Budget
from patternry.core.types.limits import NO_LIMITS, Limits
from patternry.core.types.usage import Usage
from patternry.evals.allowance import METERS
from patternry.evals.comparing import acompare
from patternry.evals.optimizing.optimizer import aoptimize
from patternry.evals.scoring.choosing import choose_scorer
from patternry.evals.scoring.graders import Tests
from patternry.evals.scoring.panel import members_of
from patternry.evals.session import Progress
from patternry.web import schemas
from patternry.web.evaluating import deposit
from patternry.web.evaluating.data_files import DataFiles, cases_in, in_page_terms
from patternry.web.evaluating.deposit import Deposit
from patternry.web.evaluating.orders import Definition, Lineup, Order
from patternry.web.guards import Refusal
from patternry.web.inflight import write_whole
from patternry.web.library import Library

log = logging.getLogger("patternry")
NOTE = "evaluation.json"
_USUAL_CONCURRENCY = 8


class Stretch(msgspec.Struct):
    """What was spent between a start and a stop."""

    day: str
    budget: str
    spent: Usage = Usage()
    seconds: float = 0.0


class Evaluation(msgspec.Struct):
    """As its folder keeps it. Its runs are in the ledger there, so going on repeats none."""

    order: dict[str, Any]
    state: Literal["running", "stopped", "failed", "ended"] = "running"
    stage: str = "Starting"
    done: int = 0
    total: int | None = None
    problem: str = ""
    stretches: list[Stretch] = []
    deposit: Deposit | None = None
    winner: Definition | None = None

    @property
    def spent(self) -> Usage:
        return sum((stretch.spent for stretch in self.stretches), Usage())

    @property
    def seconds(self) -> float:
        return sum(stretch.seconds for stretch in self.stretches)

    @classmethod
    def read(cls, folder: Path) -> Evaluation | None:
        with suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode((folder / NOTE).read_bytes(), type=cls)
        return None

    def keep(self, folder: Path) -> None:
        write_whole(folder / NOTE, msgspec.json.encode(self))

    def limits_left(self, limits: Limits) -> Limits:
        used = {meter: getattr(self.spent, meter) for meter in METERS} | {"seconds": self.seconds}
        left: dict[str, Any] = {
            meter: max(most - used[meter], 0) for meter in used if (most := getattr(limits, meter)) is not None
        }
        return replace(limits, **left)


@dataclass
class _Live:
    folder: Path
    evaluation: Evaluation
    begun: asyncio.Event = field(default_factory=asyncio.Event)
    """Set once all is checked and the runs start, or it has ended."""
    refusal: Exception | None = None
    task: asyncio.Task[None] = field(init=False)


class Evaluations:
    def __init__(
        self, home: Path, store: Store, library: Library, max_runs: int, deps: Any, budget: Budget | None
    ) -> None:
        self.data = DataFiles(home / "data")
        self._folder, self._store, self._library, self._budget = home / "compare", store, library, budget
        self._options: dict[str, Any] = {
            "deps": deps,
            "concurrency": max_runs if max_runs < _USUAL_CONCURRENCY else None,
        }
        self._live: _Live | None = None
        self._has_recovered = False

    def all(self) -> dict[Path, Evaluation]:
        folders = (path.parent for path in self._folder.glob(f"*/{NOTE}"))
        return {folder: evaluation for folder in folders if (evaluation := Evaluation.read(folder))}

    def recover(self) -> None:
        if not self._has_recovered:
            self._has_recovered = True
            for folder, evaluation in self.all().items():
                if evaluation.state == "running" and not self._live:
                    self._spawn(folder, evaluation)

    async def start(self, order: Order) -> str:
        """Returns its name. It works on a copy of the data, which later changes to the file do not reach."""
        self._require_room(order.limits)
        source = self.data.path(order.data)
        stem = re.sub(r"[^\w.-]+", "-", source.stem)
        folder = next(path for n in count(1) if not (path := self._folder / f"{stem}-{order.kind}-{n}").exists())
        try:
            (folder / "data").mkdir(parents=True)
            shutil.copy(source, folder / "data")
        except OSError as error:
            raise StoreError(f"Cannot write {folder}: {error.strerror}.") from None
        live = self._spawn(folder, Evaluation(order.to_keep()))
        await live.begun.wait()
        if live.refusal:
            shutil.rmtree(folder, ignore_errors=True)
            raise live.refusal
        return folder.name

    async def resume(self, folder: Path, limits: schemas.Limits | None) -> None:
        """`limits` replace those that it had, and count what it has spent already."""
        if not (before := Evaluation.read(folder)):
            raise Refusal(409, "This report was not started here. Run its command again.")
        order = Order.model_validate(before.order | ({"limits": limits} if limits else {}))
        self._require_room(order.limits)
        for meter, left in vars(before.limits_left(order.limits.build())).items():
            if left == 0 and meter != "tool_calls":
                raise ConfigError(f"The limit on {meter} is used up. Raise it.")
        changes = {"order": order.to_keep(), "state": "running", "problem": "", "winner": None}
        live = self._spawn(folder, msgspec.structs.replace(before, **changes))
        await live.begun.wait()
        if live.refusal:
            msgspec.structs.replace(before, deposit=None).keep(folder)
            raise live.refusal

    async def stop(self, folder: Path | None = None) -> None:
        """Without a folder it is the server that stops, and the next one goes on."""
        if not (live := self._live) or folder not in (None, live.folder):
            return
        if folder:
            live.evaluation.state = "stopped"
        if not live.task.cancelling():
            live.task.cancel()
        await asyncio.wait([live.task])

    def _require_room(self, limits: schemas.Limits) -> None:
        if limits.build() == NO_LIMITS:
            raise ConfigError("Give it a budget: a limit on dollars, tokens, calls or seconds.")
        if self._live:
            raise Refusal(429, f"{self._live.folder.name} is under way. Wait for it, or stop it.", retry_after="10")

    def _spawn(self, folder: Path, evaluation: Evaluation) -> _Live:
        def clear(_: object) -> None:
            self._live = None
            live.begun.set()

        self._live = live = _Live(folder, evaluation)
        live.task = asyncio.create_task(self._work(live))
        live.task.add_done_callback(clear)
        return live

    async def _work(self, live: _Live) -> None:
        evaluation = live.evaluation
        try:
            await self._evaluate(live)
            evaluation.state = "ended"
        except Exception as error:
            if not isinstance(error, PatternryError | Refusal):
                log.exception("%s failed.", live.folder.name)
            evaluation.state, evaluation.problem = "failed", in_page_terms(error, live.folder / "data")
            live.refusal = None if live.begun.is_set() else ConfigError(evaluation.problem)
        finally:
            await self._settle(live)

    async def _settle(self, live: _Live) -> None:
        """The note comes first: a crash between the two must not give money back twice."""
        paid, live.evaluation.deposit = live.evaluation.deposit, None
        live.evaluation.keep(live.folder)
        if paid:
            await asyncio.shield(deposit.settle(self._store, paid, live.evaluation.spent))

    async def _evaluate(self, live: _Live) -> None:
        evaluation, folder, order = live.evaluation, live.folder, Order(**live.evaluation.order)
        if evaluation.deposit:  # of a server that was killed
            await self._settle(live)
        lineup, limits = Lineup.of(order, self._library), evaluation.limits_left(order.limits.build())
        cases = await asyncio.to_thread(cases_in, folder / "data" / order.data, order.task_column, order.answer_column)
        scorer = choose_scorer(order.scorer, cases, judge=next(iter(lineup.agents.values())).model)
        if any(isinstance(member, Tests) for member in members_of(scorer)):
            require_code(self._library.policy, "Scoring by this file's tests")
        if self._budget:
            evaluation.deposit = await deposit.pay(self._store, self._budget, limits, evaluation.spent)
        stretch, began = Stretch(day_of(time.time()), self._budget.name if self._budget else ""), time.monotonic()
        evaluation.stretches = [*evaluation.stretches, stretch]

        def note(now: Progress) -> None:
            is_news = not live.begun.is_set() or now.spent != stretch.spent or now.stage != evaluation.stage
            evaluation.stage, evaluation.done, evaluation.total = now.stage, now.done, now.total
            stretch.spent, stretch.seconds = now.spent, time.monotonic() - began
            if is_news:
                evaluation.keep(folder)
            live.begun.set()

        options: dict[str, Any] = {"scorer": order.scorer, "sample": order.sample, "limits": limits}
        options |= {**self._options, "folder": folder, "progress": note}
        if order.kind == "compare":
            report = await acompare(cases, lineup.agents, **options)
            stretch.spent, winner = report.spent + Usage(), report.winner if report.status == "done" else None
        else:
            found = await aoptimize(cases, lineup.agents, goal=order.goal, **options)
            stretch.spent, winner = (
                found.spent + Usage(),
                found.agent if found.chosen and found.status == "done" else None,
            )
        evaluation.winner = lineup.definition_of(winner) if winner else None
