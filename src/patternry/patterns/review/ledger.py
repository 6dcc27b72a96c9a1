"""What a review remembers between iterations, and the verdict that follows from it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec.structs import replace

from patternry.core.agents.context import Context
from patternry.patterns.review.findings import Finding, Response

_SAME_AS_DEFERRED = 0.8  # high, because a match discards a finding
_SAME_AS_EARLIER = 0.5  # lower, because a match only flags one


class Ledger:
    def __init__(self, ctx: Context) -> None:
        self.findings: list[Finding] = []
        self.latest: list[Finding] = []
        self.deferred: list[Finding] = []
        self._ctx = ctx
        self._deferrals: list[dict[str, str]] = []
        self._iterations: list[dict[str, Any]] = []

    @property
    def open(self) -> list[Finding]:
        """The critic sees all of the work each time, so what it no longer raises is closed."""
        return [finding for finding in self.latest if finding.blocks]

    def defer(self, lines: Iterable[str]) -> None:
        for line in lines:
            try:
                finding, reason = self._deferrable(line)
            except ValueError as problem:
                self._ctx.warn(f"A deferral was refused, because {problem}: {line}")
                continue
            if finding not in self.deferred:
                self.deferred.append(finding)
                where = {"category": finding.category, "location": finding.location}
                self._deferrals.append({"id": finding.id, **where, "issue": finding.root_cause, "reason": reason})

    def _deferrable(self, line: str) -> tuple[Finding, str]:
        head, *tail = re.split(r"\|[ *_]{0,4}deferred[*_ ]{0,4}:", line, maxsplit=1, flags=re.I)
        parts = [part.strip(" *_`") for part in head.split("|", 3)]
        if len(parts) < 4 or not all(parts) or not tail or not tail[0].strip():
            raise ValueError("it lacks a part")
        severity, category, location, issue = parts
        candidates = [finding for finding in reversed(self.findings) if finding.is_about(category, location)]
        meant = max(candidates, key=lambda f: (f.likeness(category, location, issue), not f.blocks), default=None)
        if severity.upper() != "SUGGESTION" or meant is None or meant.blocks:
            raise ValueError("only a suggestion that the critic made can be deferred")
        return meant, tail[0].strip()

    def record(self, findings: Sequence[Finding], response: Response, changed: Sequence[str]) -> None:
        """Number an iteration's findings, drop those that were deferred, and flag those that came back."""
        earlier, self.latest, dropped = list(self.findings), [], []
        for finding in findings:
            if deferred := _match(finding, self.deferred, _SAME_AS_DEFERRED):
                dropped.append(finding.text)
                self._ctx.warn(f"{deferred} was deferred, so this finding was dropped: {finding.text}")
                continue
            repeats = _match(finding, earlier, _SAME_AS_EARLIER)
            finding = replace(finding, id=f"F{len(self.findings) + 1}", repeats=repeats)
            if repeats:
                self._ctx.warn(f"{finding.id} repeats {repeats}: {finding.text}")
            self.findings.append(finding)
            self.latest.append(finding)
        verdict = "REVISE" if self.open else "APPROVE"
        self._iterations.append(
            {
                "iteration": len(self._iterations) + 1,
                "verdict": verdict,
                "changed": list(changed),
                "addressed": response.addressed,
                "findings": self.latest,
                "dropped": dropped,
            }
        )
        open_ids = [finding.id for finding in self.open]
        self._ctx.note(verdict=verdict, open=open_ids, deferred=self._deferrals, iterations=self._iterations)

    def describe_open(self) -> str:
        return "\n".join(f"{finding.id}: {finding.text}" for finding in self.open)


def _match(finding: Finding, others: Sequence[Finding], threshold: float) -> str:
    """The id of the likest of `others`, and of equals the first, if it is like enough."""
    scores = {other.id: other.likeness(finding.category, finding.location, finding.root_cause) for other in others}
    best = max(scores, key=scores.__getitem__, default="")
    return best if best and scores[best] >= threshold else ""
