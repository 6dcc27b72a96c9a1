"""A comparison's findings, with the ways to show and save them."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from patternry.evals.findings import Candidate, Difference, Findings, Reliability, ScoredRun
from patternry.evals.render.page import page
from patternry.evals.render.saving import save_report
from patternry.evals.render.sheets import candidate_lines
from patternry.evals.render.text import report_lines

__all__ = ["Candidate", "Difference", "Reliability", "Report", "ScoredRun"]


@dataclass(frozen=True, kw_only=True, repr=False)
class Report(Findings):
    def to_csv(self) -> str:
        return "".join(candidate_lines(self))

    def to_html(self) -> str:
        return page(self)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write report.html, report.json, report.csv, runs.csv, runs.jsonl and winner.toml.

        Earlier ones are kept, as report.1.html and so on.
        """
        save_report(self, Path(folder))

    def __str__(self) -> str:
        return "\n".join(line for line, _ in report_lines(self))

    __repr__ = __str__
