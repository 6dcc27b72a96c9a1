"""A report's files."""

from __future__ import annotations

import json
import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

import msgspec

from patternry import agentfile
from patternry.agentfile import origins
from patternry.agentfile.files import write_text
from patternry.core.agents.agent import Agent
from patternry.core.base.errors import ConfigError, StoreError
from patternry.core.base.json_data import fingerprint
from patternry.core.types.usage import Price
from patternry.evals.findings import Findings
from patternry.evals.pricing import priced
from patternry.evals.render.page import page
from patternry.evals.render.sheets import candidate_lines, run_lines

WINNER = "winner.toml"
_ELSEWHERE = "reports-elsewhere"
_FILES = ("report.html", "report.json", "report.csv", "runs.csv", "runs.jsonl", WINNER)

log = logging.getLogger("patternry")


def save_report(report: Findings, folder: Path) -> None:
    try:
        set_aside(folder, _FILES)
        if report.winner:
            save_agent(report.winner, folder / WINNER, report.notes, report._prices)
        # With a byte order mark, without which Excel misreads UTF-8.
        write_text(folder / "report.csv", candidate_lines(report), encoding="utf-8-sig")
        write_text(folder / "runs.csv", run_lines(report), encoding="utf-8-sig")
        write_text(folder / "runs.jsonl", (f"{msgspec.json.encode(run).decode()}\n" for run in report.runs()))
        write_text(folder / "report.html", page(report))
        write_text(folder / "report.json", json.dumps(report.to_dict(), indent=2))
    except OSError as error:
        raise StoreError(f"Cannot write the report to {folder}: {error.strerror}.") from None


def list_folder(folder: Path, home: Path) -> None:
    """Let a server whose folder is `home` find the reports in `folder`."""
    place = os.fsencode(folder.resolve())
    with suppress(OSError):  # the report itself is saved
        (home / _ELSEWHERE).mkdir(parents=True, exist_ok=True)
        (home / _ELSEWHERE / fingerprint(place.hex())).write_bytes(place)


def listed_folders(home: Path) -> list[Path]:
    return [Path(os.fsdecode(note.read_bytes())) for note in (home / _ELSEWHERE).glob("*") if note.is_file()]


def set_aside(folder: Path, names: Sequence[str]) -> None:
    """Number the files of an earlier save. They stay in their folder, since an agent file's paths start there."""
    paths = [folder / name for name in names]
    if not (earlier := [path for path in paths if path.is_file()]):
        return

    def numbered(path: Path, number: int) -> Path:
        return path.with_stem(f"{path.stem}.{number}")

    free = next(number for number in count(1) if not any(numbered(path, number).exists() for path in paths))
    kept = [path.rename(numbered(path, free)).name for path in earlier]
    log.warning("The earlier results in %s are kept as %s.", folder, ", ".join(kept))


def save_agent(agent: Agent, path: Path, notes: list[str], prices: Mapping[str, Price] | None = None) -> None:
    """An agent that a file cannot hold must not cost the user the results."""
    note = ""
    if (with_prices := priced(agent, prices or {})) is not agent:
        with suppress(ConfigError):  # a file can only point to a model that was made in Python, not to a copy of it
            return agentfile.save(origins.derived(with_prices, agent), path)
        note = f"{path.name} could not take the given prices. Set price= where its models are made."
    try:
        agentfile.save(agent, path)
    except ConfigError as error:
        note = f"No {path.name} was written. {error}"
    if note and note not in notes:
        notes.append(note)
