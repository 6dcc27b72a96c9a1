"""A run that a provider failed says nothing of its agent, and must not make a rival look better."""

from __future__ import annotations

from collections import Counter

from patternry.evals.outcomes import Outcome, lost_too_many
from patternry.evals.render.words import count
from patternry.evals.session import Job, Session


class Outages:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._runs, self._lost = Counter[str](), Counter[str]()
        self._reasons: dict[str, str] = {}

    def hit(self, job: Job, outcome: Outcome) -> bool:
        name = job.entrant.name
        self._runs[name] += 1
        if outcome.outage:
            self._lost[name] += 1
            self._reasons[name] = outcome.reason[:300]
        return outcome.outage

    def settle(self) -> list[str]:
        """Ends the session if an agent lost too many runs. Gives a note for each that lost a few."""
        notes = []
        for name, lost in self._lost.items():
            account = f"{count(lost, 'run')} of {name} failed at the provider: {self._reasons[name]}"
            if lost_too_many(lost, self._runs[name]):
                self._session.note_down(account)
            else:
                notes.append(f"Cases were left out, since {account}")
        return notes
