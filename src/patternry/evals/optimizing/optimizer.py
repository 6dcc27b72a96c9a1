"""Runs the base candidates, chooses among their compositions, tunes the winner and tests it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Unpack

from patternry.core.base.errors import ConfigError, require_count, unknown_name
from patternry.core.base.text import clean
from patternry.core.base.threads import block_on, in_thread
from patternry.core.types.model import Model
from patternry.core.types.usage import Usage, is_amount
from patternry.evals import elsewhere, statistics
from patternry.evals.candidates import Candidates, as_model, build_candidates
from patternry.evals.comparing import CompareOptions, entrants_of, thresholds
from patternry.evals.data import sampling
from patternry.evals.data.cases import Data, as_cases
from patternry.evals.optimizing import answers
from patternry.evals.optimizing.answers import Answer, Row
from patternry.evals.optimizing.choosing import FEWEST_VALIDATION_CASES, Choice, Goal, choose
from patternry.evals.optimizing.members import Members
from patternry.evals.optimizing.outages import Outages
from patternry.evals.optimizing.plans import Plan, Trial, frontier
from patternry.evals.optimizing.proof import Side, finding_of, put_to_test, verdict_of
from patternry.evals.optimizing.report import Optimization
from patternry.evals.optimizing.result import Point
from patternry.evals.outcomes import Outcome
from patternry.evals.pricing import FLAG
from patternry.evals.render.words import count, dollars, listed, percent
from patternry.evals.scoring.choosing import choose_scorer
from patternry.evals.session import Entrant, Job, Session, Stopped, check_options
from patternry.evals.tuning.search import Search
from patternry.evals.tuning.slots import INSTRUCTIONS, prompts_of
from patternry.patterns.reasoning.direct import Direct

_GOALS = ("cheapest", "best")
_MARGIN = 0.01
_RUNS_IN_A_TEST_CASE = 4  # the baseline, and about three members of a composition
_TUNING_BATCH = 4


class OptimizeOptions(CompareOptions, total=False):
    goal: Goal
    max_cost: float | None
    """The mean cost of a case, in dollars."""
    split: Sequence[float]
    """The shares for search, validation and test."""
    tune: bool
    """Then tune the winner's prompts."""
    rounds: int
    optimizer: Model | str | None
    """The model that writes the prompts. Default: the baseline's."""


def optimize(cases: Data, agent: Candidates | None = None, **options: Unpack[OptimizeOptions]) -> Optimization:
    """Find the cheapest agent that is as good as the best single one, and test it on cases that the search never saw.

    Args:
        cases: A file, or a list of cases, dicts or (task, answer) pairs.
        agent: One or several agents, pattern names or agent files. Each on each of `models` is a base candidate.
    """
    return block_on(aoptimize(cases, agent, **options))


async def aoptimize(cases: Data, agent: Candidates | None = None, **options: Unpack[OptimizeOptions]) -> Optimization:
    _check(options)
    if agent is None:
        agent = ["direct", "react"] if options.get("tools") else ["direct"]
    loaded, agents = as_cases(cases), build_candidates(agent, options.get("models"), options.get("tools"))
    if len({name.partition("@")[0] for name in agents}) == 1 < len(agents) and all("@" in name for name in agents):
        agents = {name.partition("@")[2]: one for name, one in agents.items()}  # the pattern tells none apart
    given, _, _ = thresholds(options)
    scorer = choose_scorer(options.get("scorer"), loaded, judge=next(iter(agents.values())).model, pass_mark=given)
    pass_mark = scorer.pass_mark if given is None else given
    order = sampling.shuffled(loaded, options.get("seed", 0), options.get("sample"))
    search, validation, test = sampling.split(loaded, order, options.get("split", (40, 30, 30)))
    source = getattr(loaded, "path", None)
    if cluster := options.get("cluster"):
        await elsewhere.check(cluster, list(agents.values()), options)
    session = Session(loaded, scorer, source, options)
    session.cluster = cluster
    writers = [Direct(model=as_model(writer))] if (writer := options.get("optimizer")) else []
    session.check_names([*agents.values(), *writers])
    if repeats := len(order) - len(search) - len(validation) - len(test):
        session.caveats.append(sampling.left_out(repeats))
    title = clean(options.get("title") or (source.name if source else "Optimisation"))
    found = await _Optimizer(session, entrants_of(session, agents), options, pass_mark, search, validation, test).run(
        title
    )
    if session.folder:
        found.save(session.folder)
    return found


def _check(options: OptimizeOptions) -> None:
    check_options(options, OptimizeOptions.__annotations__)
    if (goal := options.get("goal", "cheapest")) not in _GOALS:
        raise ConfigError(unknown_name("goal", str(goal), _GOALS))
    if options.get("baseline") is not None:
        raise ConfigError("The baseline of optimize is its best candidate. To check against a report, use compare.")
    if (max_cost := options.get("max_cost")) is not None and not (is_amount(max_cost) and max_cost > 0):
        raise ConfigError(f"max_cost is the dollars that a case may cost, above 0, not {max_cost!r}.")
    if options.get("race"):
        raise ConfigError("optimize cannot race: a weak candidate may be a good first step, so it needs every answer.")
    require_count("trials", options.get("trials", 1))
    require_count("rounds", options.get("rounds", 1))


@dataclass
class _Optimizer:
    session: Session
    entrants: Sequence[Entrant]
    options: OptimizeOptions
    pass_mark: float
    search: Sequence[int]
    validation: Sequence[int]
    test: Sequence[int]
    notes: list[str] = field(default_factory=list)
    stopped: str = ""
    validated: int = 0

    async def run(self, title: str) -> Optimization:
        self.notes += self.session.caveats
        with self._keeping_back_the_test():
            rows, searched = await self._base_runs()
        found, unit = self._nothing_yet(title), answers.unit_of(rows)
        if self.session.is_down:
            return self._ended(replace(found, verdict="A provider failed too many runs, so nothing was chosen."))
        if not any(answer.right for row in rows for answer in row):
            self.notes += self._failures(rows)
            reason = "No candidate got a case right" if rows else "No case was finished by every candidate"
            is_down = bool(rows) and all(answer.failure for row in rows for answer in row)
            return self._ended(replace(found, verdict=f"{reason}, so nothing was chosen."), is_down=is_down)

        self.validated = len(rows) - searched
        self.session.announce("Composing")
        normaliser, agreeing = answers.telling_normaliser(rows[:searched])
        members = Members(self.entrants, rows, normaliser, self.options.get("run_limits"))
        choice = await in_thread(
            lambda: choose(
                answers.columns_of(rows, normaliser, unit),
                searched,
                goal=found.goal,
                margin=found.margin,
                max_cost=found.max_cost,
                may_compose=members.may_compose,
            )
        )
        self.notes += self._remarks(rows, members, do_agree=agreeing > 0)
        points = _points(choice, members)
        baseline = points[choice.baseline.plan], self.entrants[choice.baseline.plan.members[0]]
        found = replace(
            found,
            agent=baseline[0].agent,
            baseline=baseline[0].agent,
            frontier=sorted((point for point in points.values() if point.frontier), key=lambda point: point.cost),
            candidates=[point for plan, point in points.items() if plan.kind == "single"],
            cost_unit=unit,
            compositions=len(choice.trials) - len(self.entrants),
        )
        if choice.winner is None:
            least, cap = found.frontier[0], dollars(found.max_cost)
            verdict = f"Nothing costs as little as {cap} a case: {least.name} costs {dollars(least.cost)}."
            return self._ended(replace(found, agent=least.agent, finding="unaffordable", verdict=verdict))
        winner = points[choice.winner.plan]
        found = replace(found, agent=winner.agent, chosen=winner)
        found = await self._proved(found, choice.winner.plan, winner, baseline)
        if found.finding == "baseline" and choice.near_miss:
            rival, bar = choice.near_miss
            found = replace(
                found, verdict=f"{found.verdict} Its closest rival is {points[rival.plan].name}, but {bar}."
            )
        return self._ended(found)

    def _nothing_yet(self, title: str) -> Optimization:
        parts = {"search": self.search, "validation": self.validation, "test": self.test}
        return Optimization(
            agent=self.entrants[0].agent,
            baseline=self.entrants[0].agent,
            frontier=[],
            candidates=[],
            chosen=None,
            test=None,
            title=title,
            status="done",
            finding="untested",
            verdict="The test could not be run, so nothing is proved.",
            goal=self.options.get("goal", "cheapest"),
            margin=_MARGIN if (margin := self.options.get("margin")) is None else margin,
            min_accuracy=self.options.get("min_accuracy"),
            max_cost=self.options.get("max_cost"),
            cost_unit="tokens",
            compositions=0,
            prompts={},
            split={name: [self.session.cases[case].id for case in part] for name, part in parts.items()},
            notes=self.notes,
            spent=Usage(),
            _prices=self.session.prices,
        )

    def _ended(self, found: Optimization, *, is_down: bool = False) -> Optimization:
        session = self.session
        if stopped := session.stopped or self.stopped:
            where = "" if session.stopped or not found.test else " the search, to leave enough for the test"
            again = " Run the same command again to go on." if session.folder else ""
            self.notes.insert(0, f"Stopped{where}. {stopped}{again}")
        if not found.passed:
            self.notes.append(
                f"It did not reach the minimum accuracy of {percent(found.min_accuracy or 0)} in the test."
            )
        is_down |= session.is_down
        return replace(
            found, status="failed" if is_down else "limit" if stopped else "done", spent=session.allowance.spent
        )

    @contextmanager
    def _keeping_back_the_test(self) -> Iterator[None]:
        """Of each limit, the share that the test has of the runs."""
        session, limits, field_size = self.session, self.session.allowance.limits, len(self.entrants)
        test = len(self.test) * self.options.get("trials", 1) * min(_RUNS_IN_A_TEST_CASE, field_size + 1)
        share = test / (test + field_size * (len(self.search) + len(self.validation)))
        calls, tools, tokens = (int(share * (n or 0)) for n in (limits.model_calls, limits.tool_calls, limits.tokens))
        kept = Usage(model_calls=calls, tool_calls=tools, input_tokens=tokens, usd=share * (limits.usd or 0))
        session.allowance.keep_back(kept, share * (limits.seconds or 0))
        yield
        session.allowance.keep_back(Usage(), 0)
        self.stopped = self.stopped or session.stopped
        if not session.is_down:
            session.stopped = ""

    async def _base_runs(self) -> tuple[list[Row], int]:
        """The cases that every candidate finished, search cases first, and how many those are."""
        session, places = self.session, {entrant.key: place for place, entrant in enumerate(self.entrants)}
        table: dict[int, dict[int, Answer]] = {case: {} for case in (*self.search, *self.validation)}

        outages = Outages(session)

        def take(job: Job, outcome: Outcome) -> None:
            if outages.hit(job, outcome):
                return
            if self.options.get("max_cost") and outcome.usage.unpriced_calls:
                raise ConfigError(f"max_cost needs a price for {job.entrant.name}. Give one with {FLAG}.")
            table[job.case][places[job.entrant.key]] = Answer.of(outcome, self.pass_mark)

        # Both parts advance together, so that a search which is cut short still has validation cases.
        turn = {case: at / len(part) for part in (self.search, self.validation) for at, case in enumerate(part)}
        session.total = len(table) * len(places)
        session.announce("Running the base candidates")
        await session.perform(
            (Job(one, case) for case in sorted(table, key=turn.__getitem__) for one in self.entrants), take
        )
        self.notes += outages.settle()
        whole = {case: [row[at] for at in sorted(row)] for case, row in table.items() if len(row) == len(places)}
        return list(whole.values()), len(whole.keys() & self.search)

    async def _proved(self, found: Optimization, plan: Plan, winner: Point, baseline: Side) -> Optimization:
        entrant = self.entrants[plan.members[0]] if plan.kind == "single" else self._entered(winner)
        if self.options.get("tune") and not self.stopped:
            tuned, prompts = await self._tuned(winner, plan, baseline[0])
            if prompts:
                winner, entrant, found = tuned, self._entered(tuned), replace(found, agent=tuned.agent, prompts=prompts)
        trials, unit = self.options.get("trials", 1), found.cost_unit
        proof = await put_to_test(self.session, (winner, entrant), baseline, self.test, trials, self.pass_mark, unit)
        if proof is None or self.session.is_down:
            return found
        if proof.change.cases < len(self.test):
            self.notes.append(f"Left out, as unfinished: {count(len(self.test) - proof.change.cases, 'test case')}.")
        if found.max_cost and proof.chosen.cost > found.max_cost:
            self.notes.append(f"In the test a case cost {dollars(proof.chosen.cost)}, which is more than max_cost.")
        is_capped = found.max_cost is not None and baseline[0].cost > found.max_cost
        finding = finding_of(proof, found.goal, found.margin)
        verdict = verdict_of(proof, finding, found.goal, found.margin, is_capped=is_capped)
        if finding == "baseline" and (checked := self.validated) < FEWEST_VALIDATION_CASES:
            verdict = (
                f"There are too few cases to know whether anything beats {winner.name}. "
                f"It takes {FEWEST_VALIDATION_CASES} validation cases to replace it, and there are {checked}."
            )
        return replace(
            found,
            agent=found.baseline if finding == "worse" and not is_capped else found.agent,
            test=proof,
            finding=finding,
            verdict=verdict,
        )

    def _entered(self, point: Point) -> Entrant:
        """Members may differ only inside a live object, so their names are part of the key."""
        entrant = self.session.enter(point.name, point.agent)
        return replace(entrant, key=f"{entrant.key} {point.description}")

    async def _tuned(self, winner: Point, plan: Plan, baseline: Point) -> tuple[Point, dict[str, str]]:
        session, writer = self.session, self.options.get("optimizer")
        search = Search(
            session=session,
            agent=winner.agent,
            training=self.search,
            validation=self.validation,
            model=as_model(writer) if writer else baseline.agent.model,
            batch=_TUNING_BATCH,
            seed=self.options.get("seed", 0),
            names=() if plan.kind == "single" else [f"{place}.{INSTRUCTIONS}" for place in winner.agent.children()],
        )
        session.total, session.notes_prompts = None, True
        with self._keeping_back_the_test(), suppress(Stopped):
            await search.run("feedback", self.options.get("rounds", 8))
        session.notes_prompts = False
        before = prompts_of(winner.agent)
        prompts = {name: text for name, text in prompts_of(search.agent).items() if text != before[name]}
        if not prompts:
            why = search.attempts[-1].verdict if search.was_unanswered else "no proposal did better in validation"
            self.notes.append(f"Tuning changed nothing: {why}.")
        description = f"{winner.description}, with tuned prompts"
        return replace(winner, name=f"{winner.name}, tuned", description=description, agent=search.agent), prompts

    def _remarks(self, rows: Sequence[Row], members: Members, *, do_agree: bool) -> Iterator[str]:
        if len(rows) < (planned := len(self.search) + len(self.validation)):
            yield f"The choice rests on {len(rows):,} of the {planned:,} search and validation cases."
        if names := [self.entrants[member].name for member in members.with_effects]:
            yield f"Never composed, for possible side effects: {listed(names)}. Mark harmless tools read_only=True."
        if len(self.entrants) - len(names) < 3:
            yield "A cascade or a vote needs three candidates that may be composed. Name more models."
        elif not do_agree:
            yield 'Right answers were not found equal, so few could agree. Ask for a last line "Answer: ...".'
        unpriced = [
            one.name for at, one in enumerate(self.entrants) if any(row[at].usage.unpriced_calls for row in rows)
        ]
        if unpriced:
            yield f"Costs are in tokens, since {listed(unpriced)} had no price. Give one with {FLAG}."
        yield from self._failures(rows)

    def _failures(self, rows: Sequence[Row]) -> Iterator[str]:
        for place, entrant in enumerate(self.entrants):
            if reasons := [row[place].failure for row in rows if row[place].failure]:
                yield f"{entrant.name} failed {count(len(reasons), 'run')}, which count as wrong: {reasons[0][:300]}"


def _points(choice: Choice, members: Members) -> dict[Plan, Point]:
    """The base candidates, the frontier and the winner."""
    best, numbers = {trial.plan for trial in frontier(choice.trials)}, Counter[str]()
    shown = best | ({choice.winner.plan} if choice.winner else set())

    def point(trial: Trial) -> Point:
        kind, description = trial.plan.kind, members.description(trial.plan)
        numbers[kind] += 1
        return Point(
            name=description if kind == "single" else f"{kind} #{numbers[kind]}",
            description=description,
            cases=len(trial.right),
            accuracy=trial.accuracy,
            interval=statistics.accuracy_interval(trial.right, len(trial.right)),
            cost=trial.cost,
            frontier=trial.plan in best,
            agent=members.agent(trial.plan),
        )

    by_cost = sorted(choice.trials, key=lambda trial: trial.cost)
    return {trial.plan: point(trial) for trial in by_cost if trial.plan.kind == "single" or trial.plan in shown}
