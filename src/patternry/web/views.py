"""Stored runs as the API shows them."""

from __future__ import annotations

import asyncio
import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from patternry.cluster.turns import follow_up_of
from patternry.core.agents.resume import allowances_of
from patternry.core.base.json_data import as_text
from patternry.core.journal.recording import spent_by
from patternry.core.journal.store import Record, RunSummary, Store
from patternry.core.journal.trace import Step, build_trace
from patternry.core.steps.approval import decision_data
from patternry.core.types.result import Decision, Pending
from patternry.stores.folders import own_workspace
from patternry.web.feed import frame
from patternry.web.guards import Refusal
from patternry.web.locks import Locks
from patternry.web.raising import reached

ROOT = "root"
"""The root step's key in a URL. In the journal it is empty."""
_KEPT_VIEWS = 8
_PREVIEW = 100
_PER_TOOL = ".limits.per_tool."
_JSON_MARKS = str.maketrans({"{": "", "}": "", '"': "", ",": ", "})


def in_brief(run: RunSummary) -> dict[str, Any]:
    return msgspec.structs.asdict(run) | {"usage": run.usage.to_dict()}


def _decided(request: Pending, data: Mapping[str, Any]) -> dict[str, Any]:
    made = {"decision": data["value"], "by": data.get("by", ""), "edited": data.get("arguments")}
    return made | {"request": request, "decided_at": data["at"]}


class View:
    """A run as of one moment."""

    def __init__(self, run_id: str, records: Sequence[Record], folder: Path | None) -> None:
        self.records, self.trace = records, build_trace(records, run_id)
        self._folder = folder

    @property
    def workspace(self) -> Path | None:
        result = self.trace.result
        folder = Path(result.workspace) if result.workspace else own_workspace(result.run_id, self._folder)
        return folder if folder.is_dir() else None

    def result(self) -> dict[str, Any]:
        result = self.trace.result
        fields = {name: getattr(result, name) for name in ("run_id", "status", "reason", "text", "output", "state")}
        following = follow_up_of(result.run_id, self.trace.past)
        late = {"unread": result.unread, "follow_up": following and following.run_id}
        return fields | late | {"usage": result.usage.to_dict(), "pending": result.pending}

    @cached_property
    def last_event(self) -> bytes:
        return frame({"kind": "result", "run_id": self.trace.result.run_id, "result": self.result()})

    def overview(self, *, active: bool, held: Mapping[str, Decision]) -> dict[str, Any]:
        """`held` has the decisions that were accepted, and may not be in the journal yet."""
        past, last, now = self.trace.past, self.records[-1], time.time()
        made = {name: decision_data(each) | {"at": now} for name, each in held.items()} | self._made
        return self.result() | {
            "agent": past.start["agent"],
            "pattern": past.start["pattern"],
            "task": past.task.text,
            "session": past.session,
            "user": past.start.get("user"),
            "pending": [pending for pending in self.trace.result.pending if pending.id not in made],
            "decisions": [_decided(self._asked[name], data) for name, data in made.items() if name in self._asked],
            "limits": self._limits(),
            "reached": self._reached,
            "per_tool": self._per_tool(),
            "active": active,
            "started": (past.latest("fork") or self.records[0]).at,
            "seconds": last.clock + (max(0.0, now - last.at) if active else 0.0),
            "as_of": now,
            "updated": last.at,
            "forked_from": past.fact("fork"),
            "warnings": list(dict.fromkeys(r.data["warning"] for r in self.records if "warning" in r.data)),
        }

    @cached_property
    def _asked(self) -> dict[str, Pending]:
        asked = (msgspec.convert(r.data["pending"], Pending) for r in self.records if r.kind == "question")
        return {pending.id: pending for pending in asked}

    @cached_property
    def _made(self) -> dict[str, dict[str, Any]]:
        past = self.trace.past
        return {name: data | {"at": past.facts["decision", name].at} for name, data in past.decisions.items()}

    @cached_property
    def _reached(self) -> dict[str, float]:
        return reached(self.trace)

    def _limits(self) -> dict[str, Any]:
        """The agent's own, except where the run has set others."""
        allowances = allowances_of(self.trace.past)
        own = {
            name.removeprefix(".limits."): value for name, value in allowances.items() if name.startswith(".limits.")
        }
        given = {name: value for name, value in self.trace.past.settings["limits"].items() if value is not None}
        return {name: value for name, value in (own | given).items() if not name.startswith("per_tool")}

    def _per_tool(self) -> list[dict[str, Any]]:
        past = self.trace.past
        own = {
            name.removeprefix(_PER_TOOL): most
            for name, most in allowances_of(past).items()
            if name.startswith(_PER_TOOL)
        }
        limits = own | past.settings["limits"].get("per_tool", {})
        charges = past.charges.get("", ()) if limits else ()
        calls = Counter(record.data.get("tool") for record in charges if spent_by(record).tool_calls)
        return [{"tool": name, "calls": calls[name], "limit": most} for name, most in limits.items()]

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        return [self._row(step) for step in self.trace.steps.values()]

    def detail(self, key: str) -> dict[str, Any]:
        step = self.trace.steps.get("" if key == ROOT else key)
        if step is None:
            raise Refusal(404, f"This run has no step {key[:100]!r}.")
        was_sent = step.kind == "model" and step.input is not None
        messages = self.trace.model_input(step.key) if was_sent else []
        return self._row(step) | {
            "model": step.name if step.kind == "model" else None,
            "input": step.input,
            "output": step.output,
            "usage": step.usage.to_dict(),
            "details": step.details,
            "messages": [msgspec.structs.replace(message, opaque=None) for message in messages],
        }

    def _row(self, step: Step) -> dict[str, Any]:
        calls = ", ".join(call["name"] for call in step.details.get("calls", ()))
        gist = step.input if step.kind in ("agent", "tool", "question") else f"→ {calls}" if calls else step.output
        if isinstance(gist, dict):
            gist = ", ".join(as_text(value)[:_PREVIEW] for value in gist.values())
        preview = "" if gist is None else as_text(gist)[:_PREVIEW]
        return {
            "key": step.key,
            "kind": step.kind,
            "name": step.details.get("role") or step.name,
            "agent": step.agent,
            "status": step.state,
            "start": self._clock(step.start),
            "seconds": step.seconds,
            "tokens": step.usage.tokens,
            "preview": preview.replace('":', ": ").translate(_JSON_MARKS) if preview.startswith("{") else preview,
        }

    def _clock(self, at: float) -> float:
        """A time of day as the seconds that the run had worked, so that a week's wait takes no room on a timeline."""
        place = min(bisect_left(self._times, at), len(self.records) - 1)
        after, before = self.records[place], self.records[max(place - 1, 0)]
        return round(max(before.clock, after.clock - max(0.0, after.at - at)), 4)

    @cached_property
    def _times(self) -> list[float]:
        return [record.at for record in self.records]


class Views:
    """Keeps the runs that were opened last, and reads only what has been added to them."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._kept: dict[str, View] = {}
        self._locks = Locks()

    async def open(self, run_id: str) -> View:
        async with self._locks[run_id]:  # clients that come together then share one copy of the run
            return await self._refreshed(run_id)

    async def _refreshed(self, run_id: str) -> View:
        view = self._kept.get(run_id)
        known = view.records if view else []
        added = await self._store.read(run_id, start=max(len(known) - 1, 0))
        if known and added[:1] != known[-1:]:  # it was deleted, and its id used again
            known, added = [], await self._store.read(run_id)
        if view is None or not known or len(added) > 1:
            view = await asyncio.to_thread(View, run_id, [*known[:-1], *added], self._store.folder)
        self._kept.pop(run_id, None)
        self._kept[run_id] = view
        if len(self._kept) > _KEPT_VIEWS:
            del self._kept[next(iter(self._kept))]
        return view
