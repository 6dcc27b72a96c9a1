"""The reports of `compare` and `optimize`, wherever they were started and written."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from patternry.agentfile.decoding import read_toml
from patternry.core.base.json_data import fingerprint
from patternry.evals.optimizing.report import AGENT_FILE, DATA_FILE, PAGE_FILE
from patternry.evals.render.saving import WINNER, listed_folders
from patternry.web.evaluating.evaluations import NOTE, Evaluation
from patternry.web.evaluating.orders import Definition, Kind
from patternry.web.guards import Refusal

_FILES: dict[Kind, tuple[str, str, str]] = {
    "compare": ("report.json", "report.html", WINNER),
    "optimize": (DATA_FILE, PAGE_FILE, AGENT_FILE),
}


class _Point(msgspec.Struct):
    name: str


class _Test(msgspec.Struct):
    baseline: _Point


class _Brief(msgspec.Struct):
    title: str = ""
    verdict: str = ""
    status: str = "done"
    recommended: str | None = None
    cases: int = 0
    chosen: _Point | None = None
    test: _Test | None = None
    finding: str = ""
    split: dict[str, list[msgspec.Raw]] = {}

    @property
    def winner(self) -> str | None:
        if self.status != "done":  # it only led so far
            return None
        chosen = self.test.baseline if self.test and self.finding == "worse" else self.chosen
        return chosen.name if chosen else self.recommended


@dataclass(frozen=True)
class Report:
    name: str
    kind: Kind
    folder: Path

    @property
    def data(self) -> Path:
        return self.folder / _FILES[self.kind][0]

    @property
    def page(self) -> Path:
        return self.folder / _FILES[self.kind][1]

    def describe(self) -> dict[str, Any] | None:
        """None if its file is some other program's."""
        started = Evaluation.read(self.folder)
        is_over = not started or started.state == "ended"
        try:
            brief = msgspec.json.decode(self.data.read_bytes(), type=_Brief) if is_over else _Brief()
            written = (self.data if is_over else self.folder / NOTE).stat().st_mtime
        except (OSError, msgspec.DecodeError):
            return None
        has_agent = bool(started.winner) if started else (self.folder / _FILES[self.kind][2]).is_file()
        entry = {
            "name": self.name,
            "kind": self.kind,
            "title": started.order["data"] if started else brief.title,
            "status": started.state if started and not is_over else brief.status,
            "verdict": brief.verdict or (started.problem if started else ""),
            "recommended": brief.winner,
            "cases": brief.cases or sum(map(len, brief.split.values())),
            "written": written,
            "has_page": is_over and self.page.is_file(),
            "can_save": has_agent and brief.winner is not None,
        }
        if not started:
            return entry
        figures = {name: getattr(started, name) for name in ("stage", "done", "total")}
        return entry | {
            "progress": figures
            | {"spent": started.spent.to_dict() | {"seconds": started.seconds}, "limits": started.order["limits"]}
        }

    def winner(self) -> Definition:
        if not (self.describe() or {}).get("can_save"):
            raise Refusal(409, "This report has no winner that can be saved.")
        started = Evaluation.read(self.folder)
        return (started and started.winner) or read_toml(self.folder / _FILES[self.kind][2])


def reports_in(home: Path) -> dict[str, Report]:
    """A comparison in its usual place goes by its folder's name. Any other has more, so that no two share one."""
    found: dict[Path, list[Report]] = {}
    for folder in [*home.glob("compare/*"), *home.glob("optimize/*"), *listed_folders(home)]:
        started = Evaluation.read(folder)
        kinds = (
            [started.order["kind"]] if started else [kind for kind in _FILES if (folder / _FILES[kind][0]).is_file()]
        )
        found.setdefault(
            folder.resolve(), [Report(_name(home, folder, kind, bool(started)), kind, folder) for kind in kinds]
        )
    return {report.name: report for reports in found.values() for report in reports}


def _name(home: Path, folder: Path, kind: Kind, is_ours: bool) -> str:
    if folder.parent == home / "compare" and (kind == "compare" or is_ours):
        return folder.name
    place = "" if folder.parent == home / kind else f" {fingerprint(str(folder))[:6]}"
    return f"{folder.name} ({kind}{place})"
