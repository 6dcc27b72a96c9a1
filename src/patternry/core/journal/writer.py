"""A live run's journal: recalls the steps that were recorded, and appends the ones that were not."""

from __future__ import annotations

import asyncio
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from hashlib import blake2b
from operator import attrgetter
from typing import Any

import msgspec

from patternry.core.base.errors import Diverged, PatternryError, StoreError
from patternry.core.base.json_data import new_hash
from patternry.core.journal.clock import Clock
from patternry.core.journal.divergence import describe, difference
from patternry.core.journal.memory_store import MemoryLease
from patternry.core.journal.recording import Recording, ancestors
from patternry.core.journal.store import Lease, Record
from patternry.core.types.messages import Message
from patternry.core.types.signals import Abandoned, Suspended

_DIGEST = attrgetter("digest")
_SOON = 0.005  # seconds


class Journal:
    """Without a lease it is offline: it replays, writes nothing, and allows no live step."""

    def __init__(self, past: Recording, lease: Lease | None, *, ended: dict[str, Any] | None = None) -> None:
        self.past = past
        self.ended = ended
        """How the run had ended before this resume."""
        self.handover: threading.Event | None = None
        """Once it is set, no further step starts."""
        self.clock = Clock(past.records[-1].clock if past.records else 0.0)
        self.next_seq = len(past.records)
        self.broken: PatternryError | None = None
        """Once set, every later step raises it, so that no broad `except` can carry on past it."""
        self.latest_thread: Sequence[Message] = ()
        """The input of an agent or a model call, as that step begins."""
        self._hashed: tuple[list[Message], list[str], blake2b] = [], [], new_hash()
        self._lease = lease
        self._in_memory = isinstance(lease, MemoryLease)
        self.unsaved: list[Record] = []
        self._saved_up_to = self.next_seq
        self._saving: asyncio.Task[None] | None = None
        self._reminder: asyncio.TimerHandle | None = None
        self._recent_threads: dict[str, tuple[str, list[str], int]] = {}
        """Each one's name, and its messages' names: so many of a list that may have grown since."""
        self.is_strict = False
        """In a replay, a step whose wording has changed is an error too."""
        self._written: list[Record] = []
        self._facts: defaultdict[str, dict[str, dict[str, Any]]] = defaultdict(dict)
        """By kind and then key: a pair for each record would bring on the collector's full passes sooner."""
        self._earlier_turns: Sequence[Message] = ()
        self._history: list[str] = []
        self._history_places: dict[str, int] = {}
        self.visited: set[str] = set()
        self.given_up: set[str] = set()
        """Keys whose work this process cut short, perhaps before replaying all of it."""
        self._stored = {key for kind, key in past.facts if kind in ("message", "thread")}

    @property
    def offline(self) -> bool:
        return self._lease is None

    @property
    def suspending(self) -> bool:
        return self.handover is not None and self.handover.is_set()

    def is_handing_over(self, error: BaseException) -> bool:
        """Whether `error` ends only this process's part of the run."""
        return self.suspending and isinstance(error, Suspended | asyncio.CancelledError)

    def write(self, kind: str, key: str, data: dict[str, Any]) -> Record:
        """Append a record. It is durable after the next `sync`, along with every record before it."""
        now, worked = int(time.time() * 1e6) / 1e6, int(self.clock.now() * 1e4) / 1e4  # `round` is far slower
        record = Record(seq=self.next_seq, kind=kind, key=key, at=now, clock=worked, data=data)
        self.next_seq += 1
        self.unsaved.append(record)
        self._written.append(record)
        self._facts[kind][key] = data
        return record

    def fact(self, kind: str, key: str = "") -> dict[str, Any] | None:
        """As `past.fact`, with what has been written since."""
        return written[key] if key in (written := self._facts[kind]) else self.past.fact(kind, key)

    def reread(self) -> Recording:
        """The whole run so far."""
        whole = Recording([*self.past.records, *(r for r in self._written if r.seq >= len(self.past.records))])
        whole.history = self._earlier_turns
        return whole

    def refer_to(self, history: Sequence[Message]) -> None:
        """These are stored with the session, so that lists of messages only point to them."""
        self._earlier_turns, self._history = history, list(map(_DIGEST, history))
        self._history_places = {name: place for place, name in reversed([*enumerate(self._history)])}
        if self.past.records:
            self.past.history = history

    async def sync(self) -> None:
        if self._lease is None:
            return
        if self._in_memory:
            await self._save(self._lease)
            return
        target = self.next_seq
        while self._saved_up_to < target and not isinstance(self.broken, StoreError):
            await asyncio.shield(self._save_now(self._lease))  # a cancelled branch must not tear a shared write
        if isinstance(self.broken, StoreError):
            raise self.broken

    def sync_soon(self) -> None:
        """For records that a `sync` is about to follow. If none does, they are saved all the same."""
        if not self._in_memory and self._lease and self._reminder is None:
            self._reminder = asyncio.get_running_loop().call_later(_SOON, self._remind, self._lease)

    def _remind(self, lease: Lease) -> None:
        self._reminder = None
        if self.unsaved and not isinstance(self.broken, StoreError):
            self._save_now(lease)
            self.sync_soon()  # an earlier write may still be under way

    def _save_now(self, lease: Lease) -> asyncio.Task[None]:
        if self._saving is None or self._saving.done():
            self._saving = asyncio.create_task(self._save(lease))
        return self._saving

    async def _save(self, lease: Lease) -> None:
        batch, self.unsaved = self.unsaved, []
        if self._reminder:
            self._reminder.cancel()
            self._reminder = None
        try:
            await lease.append(batch)
        except StoreError as error:
            self.broken = error
        except Exception as error:
            self.broken = StoreError(f"The journal could not be written: {error!r}")
        else:
            self._saved_up_to += len(batch)

    def recall(
        self, key: str, request: str, what: str, is_alike: Callable[[Record], bool] | None = None
    ) -> Record | None:
        """The latest record of this step if it answers the same `request`, a hash; None if the step is new.

        A record that `is_alike` is the same step in other words. It stands, since new words are for new steps.
        """
        if self.broken:
            raise self.broken
        past = self.past
        record = past.steps.get(key)
        if record is None:
            if key and key in past.branching:
                raise self.diverge(key, f"it is now {what}, but was parallel work")
            return None
        was = "" if record.data["digest"] == request else describe(record)
        # A fork keeps its earlier steps, whatever has been reworded since. Calls and approvals have to match.
        kept = record.seq < past.forked_at and record.seq not in past.tentative
        if not was or (kept and was == what and record.kind not in ("intent", "tool", "question")):
            self.visited.add(key)
            return record
        if record.seq in past.tentative:
            return None
        was_reworded = past.fact("reworded", f"{key}/{request}") is not None
        if was_reworded or (is_alike and not self.is_strict and is_alike(record)):
            if not was_reworded:
                self.write("reworded", f"{key}/{request}", {})
            self.visited.add(key)
            return record
        raise self.diverge(key, difference(past, record, what, self.latest_thread))

    def expect_branches(self, key: str) -> None:
        record = self.past.steps.get(key)
        if record and record.seq not in self.past.tentative:
            was = describe(record)
            raise self.diverge(key, f"it is now parallel work, but was {was}")

    def was_cancelled(self, key: str) -> bool:
        return self.past.was_cancelled(key)

    def go_live(self, key: str, what: str) -> None:
        """Call it before any effect that the journal could not supply."""
        if self.broken:
            raise self.broken
        if self.past.facts and self.past.was_cancelled(key):
            raise Abandoned(key)
        if self._lease is None:
            raise self.diverge(key, f"it is {what}, which was never recorded")
        if self.handover and self.suspending:
            raise Suspended

    def require_all_taken(self) -> None:
        """Code that leaves out a recorded step has changed, just as code that alters one has."""
        past = self.past
        for key, record in past.steps.items():
            if key in self.visited or record.seq in past.tentative or record.seq < past.forked_at:
                continue
            if not past.was_cancelled(key) and self.given_up.isdisjoint((key, *ancestors(key))):
                raise self.diverge(key, "it was recorded, but the agent no longer takes it")

    def diverge(self, key: str, how: str, advice: str = "") -> PatternryError:
        self.broken = self.broken or Diverged(key, how, advice)
        return self.broken

    def blame(self, error: BaseException) -> None:
        """Note where `error` began to leave records. If it ends the run, a resume tries again from there."""
        vars(error).setdefault("_retry_from", self.next_seq)

    def keep_message(self, message: Message) -> str:
        if (name := message.digest) not in self._stored:
            self._stored.add(name)
            data = msgspec.to_builtins(message)
            if message.files and message != (holder := Message(role="user", files=message.files)):
                del data["files"]  # every prompt of a pattern has its task's files, which are stored once
                data["files_in"] = self.keep_message(holder)
            self.write("message", name, data)
        return name

    def keep_thread(self, messages: Sequence[Message], owner: str, reader: str = "") -> str:
        """Store a list of messages as a change to a recent one, so that a conversation takes linear space."""
        name, digests = self.name_thread(messages)
        recent, view = self._recent_threads, f"{digests[0]}/{reader}"  # each member of a team sees a chat its own way
        if name not in self._stored:
            self._stored.add(name)
            base, earlier, size = recent.get(owner) or recent.get(view) or recent.get(digests[0]) or ("", [], 0)
            keep = size if earlier is digests else _shared_start(digests, earlier[:size])
            added = [
                *(self._entries(messages, digests, keep) if self._history else map(self.keep_message, messages[keep:]))
            ]
            self.write("thread", name, {"base": base, "keep": keep, "add": added} if keep else {"add": added})
        recent[owner] = recent[view] = recent[digests[0]] = (name, digests, len(digests))
        return name

    def _entries(self, messages: Sequence[Message], digests: list[str], place: int) -> Iterator[str | list[int]]:
        """Each message's name, or the start and end of a stretch of the session's history. The last is always named."""
        while place < len(messages):
            start = self._history_places.get(digests[place])
            size = 0 if start is None else _shared_start(digests[place:-1], self._history[start:])
            yield [start, start + size] if start is not None and size > 1 else self.keep_message(messages[place])
            place += max(size, 1)

    def name_thread(self, messages: Sequence[Message]) -> tuple[str, list[str]]:
        """The hash of the messages' hashes, and those. Most lists go on from the last, so its hashing is kept."""
        known, digests, hashing = self._hashed
        known += messages[len(known) :]
        if known != messages:
            known, digests, hashing = self._hashed = list(messages), [], new_hash()
        added = list(map(_DIGEST, known[len(digests) :]))
        hashing.update("".join(added).encode())
        digests += added
        return hashing.hexdigest(), digests

    def continue_thread(self, name: str, owner: str) -> None:
        """Have the owner's next list stored as a change to this recorded one."""
        digests = self.past.thread_digests(name)
        self._recent_threads[owner] = (name, digests, len(digests))

    def drop_thread_owner(self, owner: str) -> None:
        self._recent_threads.pop(owner, None)


def _shared_start(new: list[str], old: list[str]) -> int:
    if new[: len(old)] == old:
        return len(old)
    if new[: len(old) - 1] == old[:-1]:  # the old list ended on a cue
        return len(old) - 1
    return next((place for place, pair in enumerate(zip(new, old, strict=False)) if pair[0] != pair[1]), len(new))
