"""A run's records, indexed: what stands at each step once later records have had their say."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from patternry.core.errors import StoreError
from patternry.core.messages import Message, Task
from patternry.core.store import FORMAT, Record
from patternry.core.usage import Usage

STEP_KINDS = frozenset({"agent", "model", "line", "intent", "tool", "step", "question", "limit", "failure"})
_VERDICTS = frozenset({"limit", "failure", "timeout", "cancel"})


def ancestors(key: str) -> Iterator[str]:
    """The keys above `key`, nearest first, down to the root's empty one."""
    while key:
        key = key.rpartition(".")[0]
        yield key


class Recording:
    """Reads a journal. docs/journal-format.md describes the kinds of record."""

    def __init__(self, records: Sequence[Record]) -> None:
        self.records = records
        self.steps: dict[str, Record] = {}
        """The latest record of each step."""
        self.facts: dict[tuple[str, str], Record] = {}
        """The latest record of every other kind, by kind and key."""
        self.lines: dict[tuple[str, str], list[str]] = defaultdict(list)
        self.tentative: set[int] = set()
        """Records that followed a superseded verdict. They are reused if asked for again, and else replaced."""
        self.branching: set[str] = set()
        """Keys with firm steps below them."""
        self.charges: dict[str, list[Record]] = defaultdict(list)
        """Under each key, the records that spent something. Superseded ones still count."""
        self.forked_at = 0
        if records:
            self._index()

    def _index(self) -> None:
        version = self.records[0].data.get("format")
        if self.records[0].kind != "start" or not isinstance(version, int):
            raise StoreError("This journal is damaged: it has no start record.")
        if version > FORMAT:
            raise StoreError(f"This run is in format {version}, newer than this Patternry's {FORMAT}. Upgrade it.")
        for record in self.records:
            if record.kind == "supersede":
                self.tentative.update(range(record.data["from"], record.seq))
        for record in self.records:
            kind, key = record.kind, record.key
            if kind in _VERDICTS and record.seq in self.tentative:
                continue
            if kind not in STEP_KINDS:
                self.facts[kind, key] = record
                self.forked_at = record.seq if kind == "fork" else self.forked_at
                continue
            self.steps[key] = record
            if record.seq not in self.tentative:
                self.branching.update(ancestors(key))
            if kind == "line":
                self.lines[key, record.data["digest"]].append(record.data["text"])
        for record in self._spending():
            for key in ancestors(record.key):
                self.charges[key].append(record)

    def _spending(self) -> Iterator[Record]:
        """A reservation that nothing settled was in flight at a crash, and counts in full."""
        held: dict[str, Record] = {}
        for record in self.records:
            if record.kind == "reserve":
                if record.key in held:
                    yield held[record.key]
                held[record.key] = record
            elif record.kind in ("model", "charge"):
                held.pop(record.key, None)
                yield record
            elif record.kind == "intent" and record.data["attempt"] == 1:
                yield record
        yield from held.values()

    def fact(self, kind: str, key: str = "") -> dict[str, Any] | None:
        record = self.facts.get((kind, key))
        return record.data if record else None

    @property
    def start(self) -> dict[str, Any]:
        return self.records[0].data

    @property
    def end(self) -> dict[str, Any] | None:
        """How the run last ended, unless it has been resumed since."""
        last = max((self.facts.get((kind, "")) for kind in ("end", "resume", "fork")), key=lambda r: r.seq if r else -1)
        return last.data if last and last.kind == "end" else None

    @property
    def task(self) -> Task:
        *history, last = self.thread(self.start["task"])
        return Task(last.text, last.images, history)

    def message(self, digest: str) -> Message:
        return msgspec.convert(self._required("message", digest), Message)

    def thread(self, digest: str) -> list[Message]:
        """A list of messages, which is stored as the start of an earlier list and what was added to it."""
        links = [self._required("thread", digest)]
        while "base" in links[-1]:
            links.append(self._required("thread", links[-1]["base"]))
        digests: list[str] = []
        for link in reversed(links):
            digests[link.get("keep", 0) :] = link["add"]
        return [self.message(entry) for entry in digests]

    def _required(self, kind: str, key: str) -> dict[str, Any]:
        data = self.fact(kind, key)
        if data is None:
            raise StoreError(f"This journal is damaged: {kind} {key} is missing.")
        return data

    def first_verdict(self) -> int | None:
        """Where a limit first changed the run's course."""
        marks = [*self.steps.values(), *self.facts.values()]
        return min(
            (
                record.seq
                for record in marks
                if record.kind in ("limit", "timeout")
                or (record.kind == "model" and (record.data.get("closing") or record.data.get("capped")))
                or (record.kind == "result" and record.data["status"] == "limit")
            ),
            default=None,
        )


def spent_by(record: Record) -> Usage:
    return Usage(tool_calls=1) if record.kind == "intent" else msgspec.convert(record.data["usage"], Usage)
