"""What is remembered for one user, as the store keeps it."""

from __future__ import annotations

import math
import time
from collections import Counter
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from patternry.core.agents.options import StoreLike
from patternry.core.base.errors import ConfigError, require_name
from patternry.core.base.json_data import fingerprint
from patternry.core.base.text import clean
from patternry.core.base.threads import block_on
from patternry.core.journal.store import entry_key, read_entry
from patternry.core.runtime.registry import resolve_store
from patternry.tools.ranking import words

MAX_LENGTH = 2000
# Among a handful of memories these can be rare, and would then pass for a match.
_FILLERS = frozenset(words("a about an and are at do for I in is it me my of on s that the to user was what which"))


class Memory(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    text: str
    written: float
    """Unix time."""
    untrusted: list[str] = []
    """The sources of untrusted text that its run had read by then."""


class Memories:
    """Reads and changes a user's memories. Runs that name no user share those of `user=None`."""

    def __init__(self, store: StoreLike, user: str | None = None) -> None:
        if user is not None:
            require_name("A user", user)
        self.store, self.user = resolve_store(store), user

    def _key(self, id: str = "") -> str:
        return entry_key("memory", self.user or "", id)

    async def aall(self) -> list[Memory]:
        found = [msgspec.convert(entry.data, Memory) for entry in await self.store.entries(self._key())]
        return sorted(found, key=lambda memory: -memory.written)

    def all(self) -> list[Memory]:
        """Newest first."""
        return block_on(self.aall())

    async def asearch(self, query: str) -> list[Memory]:
        return matching(await self.aall(), query)

    def search(self, query: str) -> list[Memory]:
        """Those that share a word with `query`, best first."""
        return block_on(self.asearch(query))

    async def aadd(self, text: str, *, untrusted: Sequence[str] = ()) -> Memory:
        text = " ".join(clean(text).split())  # on one line, so that no memory can pass for two
        if not 0 < len(text) <= MAX_LENGTH:
            raise ConfigError(f"A memory has 1 to {MAX_LENGTH:,} characters, and this has {len(text):,}.")
        id = fingerprint(text)[:12]
        while True:
            entry = await read_entry(self.store, self._key(id))
            sources = [*dict.fromkeys([*(entry.data or {}).get("untrusted", ()), *untrusted])]
            memory = Memory(id=id, text=text, written=time.time(), untrusted=sources)
            if await self.store.change_entries([replace(entry, data=msgspec.to_builtins(memory))]):
                return memory

    def add(self, text: str, *, untrusted: Sequence[str] = ()) -> Memory:
        """The same text again is the same memory: it becomes the newest, and keeps its marks."""
        return block_on(self.aadd(text, untrusted=untrusted))

    async def adelete(self, id: str) -> bool:
        while (entry := await read_entry(self.store, self._key(id))).data is not None:
            if await self.store.change_entries([replace(entry, data=None)]):
                return True
        return False

    def delete(self, id: str) -> bool:
        """False if this user has no such memory."""
        return block_on(self.adelete(id))

    async def aclear(self) -> int:
        while True:
            entries = await self.store.entries(self._key())
            if not entries or await self.store.change_entries([replace(entry, data=None) for entry in entries]):
                return len(entries)

    def clear(self) -> int:
        """Delete them all, and say how many there were."""
        return block_on(self.aclear())


def matching(memories: Sequence[Memory], query: str) -> list[Memory]:
    """A rare word counts for more than a common one. Equals keep their order."""
    asked = set(words(query))
    wanted = asked - _FILLERS or asked
    shared = [(memory, wanted.intersection(words(memory.text))) for memory in memories]
    counts = Counter(word for _, found in shared for word in found)
    shared.sort(key=lambda pair: -math.fsum(math.log(1 + len(memories) / counts[word]) for word in pair[1]))
    return [memory for memory, found in shared if found]
