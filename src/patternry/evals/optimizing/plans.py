"""The cascades and votes that are worth trying, and what each would have done with stored answers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations, compress
from typing import Literal, NamedTuple

from patternry.patterns.workflows.agreement import Ballot, Quorum

_MOST_MEMBERS = 10
_LONGEST_CASCADE = 5
_VOTE_SIZES = (3, 4, 5, 7)

Kind = Literal["single", "cascade", "vote"]


class Plan(NamedTuple):
    """`members` are places among the base candidates, in the order in which they run."""

    kind: Kind
    members: tuple[int, ...]
    agree: int = 0


class Column(NamedTuple):
    """One base candidate's runs, case by case. Within a case, equal answers have the same label."""

    labels: Sequence[str | None]
    """Empty for a reply in which no answer was found, and None where there was no reply."""
    right: Sequence[bool]
    costs: Sequence[float]


@dataclass(frozen=True)
class Trial:
    """What a plan gets right, case by case, and its mean cost."""

    plan: Plan
    right: bytes
    cost: float

    @property
    def accuracy(self) -> float:
        return self.right.count(1) / len(self.right)


def single(member: int) -> Plan:
    return Plan("single", (member,))


def simulate(plan: Plan, columns: Sequence[Column]) -> Trial:
    members = [columns[member] for member in plan.members]
    rows = zip(*(member.labels for member in members), strict=True)
    endings = [_ending(plan.kind, plan.agree, row) for row in rows]
    marks = zip(*(member.right for member in members), strict=True)
    right = bytes([winner is not None and row[winner] for row, (winner, _) in zip(marks, endings, strict=True)])
    ran = [count for _, count in endings]
    cost = sum(sum(compress(member.costs, map(place.__lt__, ran))) for place, member in enumerate(members))
    return Trial(plan, right, cost / len(right))


@lru_cache(maxsize=2**16)
def _ending(kind: Kind, agree: int, answers: tuple[str | None, ...]) -> tuple[int | None, int]:
    """The place of the member whose answer is returned, and how many members ran."""
    if kind == "vote":
        ballot = Ballot(len(answers))
        while size := ballot.next_wave():
            ballot.count(answers[ballot.drawn : ballot.drawn + size])
        return ballot.groups[0].samples[0] - 1 if ballot.groups else None, ballot.drawn
    quorum = Quorum(agree)
    last = next((place for place, answer in enumerate(answers) if quorum.is_reached_by(answer)), len(answers) - 1)
    return max((place for place in range(last + 1) if answers[place] is not None), default=None), last + 1


def compositions(singles: Sequence[Trial]) -> Iterator[Plan]:
    """Cascades run cheapest first, but may keep their most accurate member for last. Votes give ties to that one."""
    pool = _most_promising(singles)
    by_cost = [trial.plan.members[0] for trial in sorted(pool, key=lambda trial: trial.cost)]
    by_accuracy = [trial.plan.members[0] for trial in sorted(pool, key=lambda trial: (-trial.accuracy, trial.cost))]
    for size in range(3, _LONGEST_CASCADE + 1):
        for members in combinations(by_cost, size):
            best = min(members, key=by_accuracy.index)
            for order in dict.fromkeys([members, (*(member for member in members if member != best), best)]):
                yield from (Plan("cascade", order, agree) for agree in (2, 3) if agree < size)
    for size in _VOTE_SIZES:
        yield from (Plan("vote", members) for members in combinations(by_accuracy, size))


def frontier(trials: Sequence[Trial]) -> list[Trial]:
    """Cheapest first, each more accurate than all before it. Of equals, the one with the fewest members."""
    kept: list[Trial] = []
    for trial in sorted(trials, key=lambda trial: (round(trial.cost, 12), -trial.accuracy, len(trial.plan.members))):
        if not kept or trial.accuracy > kept[-1].accuracy:
            kept.append(trial)
    return kept


def _most_promising(singles: Sequence[Trial]) -> list[Trial]:
    """Subsets multiply, so only a few are composed: the frontier, then the frontier of the rest, and so on."""
    pool: list[Trial] = []
    while len(pool) < _MOST_MEMBERS and (rest := [trial for trial in singles if trial not in pool]):
        pool += reversed(frontier(rest))
    return pool[:_MOST_MEMBERS]
