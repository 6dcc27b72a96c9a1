"""When a vote or a cascade stops, and whose answer wins. It runs no agent, so it can count stored answers too."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from math import exp, lgamma, log
from operator import attrgetter

import msgspec

_LARGEST_WAVE = 256  # starting a wave keeps the event loop busy, even if a limit then refuses every call
_ROUNDING = 1e-9


class Group(msgspec.Struct):
    answer: str
    votes: int
    samples: list[int]


@dataclass
class Ballot:
    """The count of one vote. Samples are numbered from 1."""

    samples: int
    early_stop: bool = True
    confidence: float | None = None
    drawn: int = 0
    groups: list[Group] = field(default_factory=list)
    """The winner first."""
    _by_answer: dict[str, Group] = field(default_factory=dict)

    def count(self, answers: Iterable[str | None]) -> None:
        """Add the next samples' answers. An empty one is no vote."""
        for answer in answers:
            self.drawn += 1
            if answer:
                group = self._by_answer.setdefault(answer, Group(answer, 0, []))
                group.votes += 1
                group.samples.append(self.drawn)
        self.groups = sorted(self._by_answer.values(), key=attrgetter("votes"), reverse=True)

    def next_wave(self) -> int:
        """How many more samples are needed, even if they all agree with the leader."""
        wanted = self.samples - self.drawn
        if self.early_stop:
            wanted = min(wanted, self._fewest_to_decide(wanted))
        if self.confidence is not None:
            leader, runner_up, *_ = (*(group.votes for group in self.groups[:2]), 0, 0)
            wanted = min(wanted, max(0, _convincing_votes(runner_up, self.confidence) - leader))
        return min(wanted, _LARGEST_WAVE)

    def _fewest_to_decide(self, left: int) -> int:
        if not self.groups:
            return (left + 1) // 2
        leader, *rivals = self.groups
        to_beat = max((rival.votes + (rival.samples[0] < leader.samples[0]) for rival in rivals), default=0)
        return max(0, (to_beat + left - leader.votes + 1) // 2)


@lru_cache(maxsize=4096)
def _convincing_votes(runner_up: int, confidence: float) -> int:
    """The Beta rule of Aggarwal et al.: the fewest votes that make the leader so likely the commoner answer."""
    # The doubt, that Beta(votes + 1, runner_up + 1) is below a half, is the chance of at most `runner_up` heads in
    # votes + runner_up + 1 tosses of a coin. Each further vote takes off half the chance of exactly that many.
    votes, doubt = runner_up, 0.5
    while doubt > 1 - confidence + _ROUNDING:
        votes += 1
        tosses = votes + runner_up
        doubt -= exp(lgamma(tosses + 1) - lgamma(runner_up + 1) - lgamma(votes + 1) - (tosses + 1) * log(2))
    return votes


@dataclass
class Quorum:
    """The count of one cascade."""

    agree: int | None
    _votes: Counter[str | None] = field(default_factory=Counter)

    def is_reached_by(self, answer: str | None) -> bool:
        """Add the next step's answer. An empty one agrees with nothing."""
        self._votes[answer] += 1
        return bool(answer) and self._votes[answer] == self.agree
