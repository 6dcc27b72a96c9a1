"""A report's files."""

from __future__ import annotations

import json
from pathlib import Path

import msgspec

from patternry import agentfile
from patternry.agentfile.files import write_text
from patternry.core.agent import Agent
from patternry.core.errors import ConfigError, StoreError
from patternry.evals.render.sheets import candidate_lines, run_lines
from patternry.evals.report import Report

WINNER = "winner.toml"


def save_report(report: Report, folder: Path) -> None:
    try:
        (folder / WINNER).unlink(missing_ok=True)
        if report.winner:
            save_agent(report.winner, folder / WINNER, report.notes)
        # With a byte order mark, without which Excel misreads UTF-8.
        write_text(folder / "report.csv", candidate_lines(report), encoding="utf-8-sig")
        write_text(folder / "runs.csv", run_lines(report), encoding="utf-8-sig")
        write_text(folder / "runs.jsonl", (f"{msgspec.json.encode(run).decode()}\n" for run in report.runs()))
        write_text(folder / "report.html", report.to_html())
        write_text(folder / "report.json", json.dumps(report.to_dict(), indent=2))
    except OSError as error:
        raise StoreError(f"Cannot write the report to {folder}: {error.strerror}.") from None


def save_agent(agent: Agent, path: Path, notes: list[str]) -> None:
    """An agent that a file cannot hold must not cost the user the results."""
    try:
        agentfile.save(agent, path)
    except ConfigError as error:
        if (note := f"No {path.name} was written. {error}") not in notes:
            notes.append(note)
