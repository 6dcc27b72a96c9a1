"""A run's records, indexed: what stands at each step once later records have had their say."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import msgspec

from patternry.core.base.errors import StoreError
from patternry.core.journal.store import FORMAT, Record, searchable
from patternry.core.types.messages import Message, Task
from patternry.core.types.result import Pending
from patternry.core.types.usage import Usage

STEP_KINDS = frozenset({"agent", "model", "line", "intent", "tool", "step", "question", "limit", "failure"})
TITLE_LENGTH = 300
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
        self.history: Sequence[Message] = ()
        """The session's earlier turns. Until it is set, lists of messages come without them."""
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
        self.states: dict[str, dict[str, Any]] = {}
        """Each agent's `Result.state`, as of its latest result."""
        self.forked_at = 0
        self._by_digest: dict[str, Message] = {}
        try:
            if records:
                self._index()
        except (KeyError, TypeError) as error:
            raise StoreError(f"This journal is damaged: a record has no sound {error}.") from error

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
            if record.seq in self.tentative and _is_verdict(record):
                continue
            if record.kind in STEP_KINDS:
                self._add_step(record)
                continue
            self.facts[record.kind, record.key] = record
            if record.kind == "result":
                self.states[record.key] = changed_state(self.states.get(record.key, {}), record.data)
            elif record.kind == "fork":
                self._fork(record)
            elif record.kind == "decision" and record.data.get("withdrawn"):
                del self.facts[record.kind, record.key]
            elif record.kind == "history":
                self.history = [m for _, part in record.data["parts"] for m in msgspec.convert(part, list[Message])]
        for record in self._spending():
            for key in ancestors(record.key):
                self.charges[key].append(record)

    def _add_step(self, record: Record) -> None:
        key, earlier = record.key, self.steps.get(record.key)
        self.steps[key] = record
        if record.seq not in self.tentative:
            self.branching.update(ancestors(key))
        is_reworded = ("reworded", f"{key}/{record.data['digest']}") in self.facts
        if earlier and earlier.kind == "line" and (earlier.seq < self.forked_at or is_reworded):  # in mid-stream
            self.lines[key, record.data["digest"]] = self.lines[key, earlier.data["digest"]]
        if record.kind == "line":
            self.lines[key, record.data["digest"]].append(record.data["text"])

    def _fork(self, record: Record) -> None:
        """A fork uses today's prompts, and its own model's traits wherever no kept reply depends on the old ones."""
        self.forked_at = record.seq
        answered = {above for key, step in self.steps.items() if step.kind != "agent" for above in ancestors(key)}
        for kind, key in list(self.facts):
            if kind in ("pattern", "prompt", "end", "unread") or (
                kind == "traits" and key.partition("/")[0] not in answered
            ):
                del self.facts[kind, key]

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
        """The first record's data, with the metadata as it now stands."""
        return self.records[0].data | (self.fact("metadata") or {})

    @property
    def metadata(self) -> dict[str, Any]:
        return dict(self.start["metadata"])

    @property
    def end(self) -> dict[str, Any] | None:
        """How the run last ended, unless it has been resumed since."""
        last = self.latest("end", "resume", "fork")
        return last.data if last and last.kind == "end" else None

    @property
    def task(self) -> Task:
        """Without a session's earlier turns."""
        return self.task_of(self.start["task"])

    @property
    def hooked_task(self) -> Task:
        return self.task_of((self.fact("hook", "/before_run") or {}).get("task") or self.start["task"])

    def task_of(self, thread: str) -> Task:
        *history, last = self.thread(thread)
        return Task(last.text, last.images, history, last.files)

    @property
    def session(self) -> str | None:
        """A fork sees its original's history, but is no turn of the session."""
        return None if self.forked_at else self.start.get("session")

    @cached_property
    def has_one_model(self) -> bool:
        """Whether it is a fork whose top agent's model takes the calls of every member and role."""
        return bool((self.fact("one_model") or {}).get("value"))

    @property
    def raised(self) -> dict[str, float]:
        """The agent's numbers that a resume has raised, by place."""
        return self.fact("raised") or {}

    @cached_property
    def sent(self) -> dict[str, str]:
        """The messages that were sent to the run and taken in, by name."""
        return {key: record.data["text"] for (kind, key), record in self.facts.items() if kind == "sent"}

    @property
    def untrusted(self) -> list[str]:
        """The sources of untrusted text that the run, or its session before it, has read."""
        records = (record for record in self.records if record.kind in ("turn", "tool", "untrusted"))
        return [*dict.fromkeys(source for record in records for source in record.data.get("untrusted", ()))]

    def message(self, digest: str) -> Message:
        if earlier := self._earlier.get(digest):
            return earlier
        data = self._required("message", digest)
        if "files_in" in data:
            data = data | {"files": self._required("message", data["files_in"])["files"]}
        return msgspec.convert(data, Message)

    @property
    def _earlier(self) -> dict[str, Message]:
        if self.history and not self._by_digest:
            self._by_digest = {message.digest: message for message in self.history}
        return self._by_digest

    def thread(self, digest: str) -> list[Message]:
        return [self.message(entry) for entry in self.thread_digests(digest) if entry]

    def thread_digests(self, digest: str) -> list[str]:
        """A list of messages is stored as the start of an earlier list and what was added to it."""
        links = [self._required("thread", digest)]
        while "base" in links[-1]:
            links.append(self._required("thread", links[-1]["base"]))
        digests: list[str] = []
        for link in reversed(links):
            del digests[link.get("keep", 0) :]
            for entry in link["add"]:
                digests += [entry] if isinstance(entry, str) else self._span(*entry)
        return digests

    def _span(self, start: int, end: int) -> list[str]:
        return [message.digest for message in self.history[start:end]] if self.history else [""] * (end - start)

    def last_of(self, thread: str) -> Message:
        return self.message(
            (self._required("thread", thread)["add"] or [*filter(None, self.thread_digests(thread))])[-1]
        )

    def _required(self, kind: str, key: str) -> dict[str, Any]:
        data = self.fact(kind, key)
        if data is None:
            raise StoreError(f"This journal is damaged: {kind} {key} is missing.")
        return data

    def latest(self, *kinds: str) -> Record | None:
        """The latest record about the whole run that is of one of `kinds`."""
        found = [self.facts[kind, ""] for kind in kinds if (kind, "") in self.facts]
        return max(found, key=lambda record: record.seq, default=None)

    @property
    def settings(self) -> dict[str, Any]:
        """The limits, workspace and budgets that the run last had."""
        data = self.fact("resume") or self.fact("start") or {}
        shared = {name: data[name] for name in ("budget", "batch") if data.get(name)}
        return {"limits": data.get("limits", {}), "workspace": data.get("workspace"), **shared}

    @property
    def has_settled(self) -> bool:
        """Whether running it again as it is would only repeat its result."""
        return self.end is not None and self.end["status"] in ("done", "limit", "needs_human")

    @cached_property
    def standing(self) -> dict[str, Record]:
        """The steps, without those that were superseded and that the run did not take again."""
        unused = set((self.fact("end") or {}).get("unused", ()))
        return {key: record for key, record in self.steps.items() if record.seq not in unused}

    def result_of(self, key: str) -> Record | None:
        """The latest ending of the agent that now stands at `key`."""
        result, agent = self.facts.get(("result", key)), self.steps.get(key)
        return result if result and agent and result.seq > agent.seq else None

    @cached_property
    def first_edition(self) -> int:
        """How many of the records the first edition of the runtime wrote."""
        marked = (r.seq for r in self.records if r.kind in ("start", "resume") and "edition" in r.data)
        return next(marked, len(self.records))

    def is_inherited(self, record: Record | None) -> bool:
        """Whether the first edition wrote it, and it still binds."""
        return record is not None and record.seq < self.first_edition and record.seq not in self.tentative

    def inherited_ending(self, key: str) -> dict[str, Any] | None:
        result = self.result_of(key)
        is_final = result and self.is_inherited(result) and result.data["status"] not in ("waiting", "cancelled")
        return result.data if result and is_final else None

    @cached_property
    def inherited_steps(self) -> dict[str, int]:
        """For each scope, how many steps the first edition took in it."""
        taken: dict[str, int] = {}
        for key in (key for key, record in self.steps.items() if self.is_inherited(record)):
            while key:
                key, _, place = key.rpartition(".")
                taken[key] = max(taken.get(key, 0), int(place))
        return taken

    def was_cancelled(self, key: str) -> bool:
        return bool(self.facts) and any(("cancel", above) in self.facts for above in (key, *ancestors(key)))

    @property
    def decisions(self) -> dict[str, dict[str, Any]]:
        return {key: record.data for (kind, key), record in self.facts.items() if kind == "decision"}

    @property
    def open_requests(self) -> list[Pending]:
        """What a person can decide now, in the order of the tree."""
        if self.end and self.end["status"] == "waiting":
            asked = self.end["pending"]
        elif self.has_settled:
            return []
        else:
            steps = sorted(self.standing.values(), key=lambda record: place_in_tree(record.key))
            asked = [r.data["pending"] for r in steps if r.kind == "question" and not self.was_cancelled(r.key)]
        return [msgspec.convert(entry, Pending) for entry in asked if ("decision", entry["id"]) not in self.facts]

    def first_verdict(self, *, nested: bool) -> int | None:
        """Where a limit first changed the run's course: one of the whole run's, or with `nested` any agent's."""

        def counts(record: Record) -> bool:
            kind, data = record.kind, record.data
            if limit := data if kind == "limit" else data.get("capped") if kind == "model" else None:
                return nested or limit["depth"] == 0
            if kind == "timeout" or (kind == "result" and data["status"] == "limit"):
                return nested or not record.key
            return nested and kind == "model" and "closing" in data

        return min((r.seq for r in (*self.standing.values(), *self.facts.values()) if counts(r)), default=None)


NO_PAST = Recording(())
"""A new run's."""


def searched_text(records: Sequence[Record]) -> str:
    """What a search for words looks in. A summary has only the start of the task."""
    start = records[0].data
    is_cut = len(start["title"]) >= TITLE_LENGTH and "task" in start
    task = Recording(records).last_of(start["task"]).text if is_cut else start["title"]
    return " ".join(dict.fromkeys(searchable(f"{start['agent']} {task}").split()))


def _is_verdict(record: Record) -> bool:
    return record.kind in _VERDICTS or (record.kind == "model" and "capped" in record.data)


def place_in_tree(key: str) -> list[int]:
    return [int(part) for part in key.split(".") if part]


def state_change(before: dict[str, Any], after: dict[str, Any]) -> dict[str, Any]:
    """How a result records its state. A run that pauses often would otherwise store its growing lists each time."""
    if not before or before.keys() - after.keys():
        return {"state": after}
    changed = {name: value for name, value in after.items() if name not in before or before[name] != value}
    grown = {
        name: value[len(old) :]
        for name, value in changed.items()
        if isinstance(value, list) and isinstance(old := before.get(name), list) and value[: len(old)] == old
    }
    return {"set": {name: value for name, value in changed.items() if name not in grown}, "append": grown}


def changed_state(before: dict[str, Any], change: dict[str, Any]) -> dict[str, Any]:
    if "state" in change:
        return dict(change["state"])
    return {**before, **change["set"], **{name: before[name] + more for name, more in change["append"].items()}}


def spent_by(record: Record) -> Usage:
    return Usage(tool_calls=1) if record.kind == "intent" else msgspec.convert(record.data["usage"], Usage)
