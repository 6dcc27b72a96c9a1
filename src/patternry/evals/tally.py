"""One candidate's runs, as a few numbers each."""

from __future__ import annotations

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator

from patternry.core.types.usage import Usage
from patternry.evals.outcomes import Outcome, lost_too_many
from patternry.evals.session import Entrant, Job


class Tally:
    def __init__(self, entrant: Entrant, cases: int, trials: int, pass_mark: float) -> None:
        self.entrant, self.trials, self.pass_mark = entrant, trials, pass_mark
        self.usage, self.seconds = Usage(), array("f")
        self.limited = self.outages = self.unjudged = 0
        self.outage_reason = ""
        self.unpriced: set[str] = set()
        self.passes: Counter[str] = Counter()
        self.score_sums: defaultdict[str, float] = defaultdict(float)
        self.failed: set[int] = set()
        self.dropped_after: int | None = None
        self._scores = array("d", [math.nan]) * (cases * trials)
        self._calls = array("I", [0]) * (cases * trials)

    def add(self, job: Job, outcome: Outcome) -> None:
        if outcome.outage:  # it says nothing about the candidate
            self.outages, self.outage_reason = self.outages + 1, outcome.reason
            return
        slot = job.case * self.trials + job.trial
        self._scores[slot], self._calls[slot] = outcome.score, outcome.usage.model_calls
        self.usage += outcome.usage
        self.seconds.append(outcome.seconds)
        self.limited += outcome.status == "limit"
        self.unpriced.update(name for name, usage in outcome.by_model.items() if usage.unpriced_calls)
        for name, mark in outcome.marks.items():
            self.passes[name] += mark.passed
            self.score_sums[name] += mark.score
        self.unjudged += not outcome.scored_by
        if not outcome.answered and not self.passed(slot):
            self.failed.add(slot)

    @property
    def is_unmeasured(self) -> bool:
        return lost_too_many(self.outages, self.outages + len(self.seconds))

    def slots(self) -> Iterator[int]:
        """The runs that have ended."""
        return (slot for slot, score in enumerate(self._scores) if not math.isnan(score))

    def job(self, slot: int) -> Job:
        return Job(self.entrant, *divmod(slot, self.trials))

    def score(self, slot: int) -> float:
        return self._scores[slot]

    def calls(self, slot: int) -> int:
        return self._calls[slot]

    def passed(self, slot: int) -> bool:
        return self._scores[slot] >= self.pass_mark

    def shares(self) -> dict[int, float]:
        """For each case that it has met, the share of its trials that passed."""
        shares = {}
        for case in range(len(self._scores) // self.trials):
            if scores := [s for s in self._scores[case * self.trials : (case + 1) * self.trials] if not math.isnan(s)]:
                shares[case] = sum(score >= self.pass_mark for score in scores) / len(scores)
        return shares
