"""Several scorers at once."""

from __future__ import annotations

from dataclasses import dataclass

from patternry.evals.data.cases import Case
from patternry.evals.outcomes import Mark
from patternry.evals.scoring.base import Consult, Run, Scorer


@dataclass(frozen=True)
class Panel(Scorer):
    """A run is right, and scores 1, if every member passes it. Else it gets the lowest score that did not pass."""

    members: dict[str, Scorer]
    common_mark: float | None = None
    """The pass mark of every member, in place of its own."""

    name = "panel"

    @property
    def label(self) -> str:
        return " + ".join(self.members)

    @property
    def sees_run(self) -> bool:
        return any(member.sees_run for member in self.members.values())

    async def grade(self, run: Run, case: Case, consult: Consult) -> Mark:
        parts = {}
        for name, member in self.members.items():
            mark = await member.grade(run, case, consult)
            passed = mark.score >= (self.common_mark or member.pass_mark)
            parts[name] = Mark(score=mark.score, feedback=mark.feedback, passed=passed)
        missed = {name: mark for name, mark in parts.items() if not mark.passed}
        return Mark(
            score=min((mark.score for mark in missed.values()), default=1.0),
            feedback="\n".join(f"{name}: {mark.feedback or 'wrong'}" for name, mark in missed.items()),
            passed=not missed,
            parts=parts,
        )


def members_of(scorer: Scorer) -> list[Scorer]:
    return list(scorer.members.values()) if isinstance(scorer, Panel) else [scorer]
