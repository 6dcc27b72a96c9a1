"""The `memory` entry: what an agent keeps about its user from one run to the next."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from patternry.core.base.errors import ConfigError, ToolError
from patternry.core.journal.store import Store
from patternry.core.types.tool import Tool, ToolContext, tool
from patternry.tools.kit import Approval, Count, ToolKit
from patternry.tools.memories import MAX_LENGTH, Memories, Memory, matching

# Without the example, a small model invents the answer and never looks.
_RECALL = (
    "Search the saved facts about the user. Always use it for a question about them. "
    'Example: "Where is my car?" -> {"tool": "recall", "arguments": {"query": "car"}}'
)


def memories_in(store: Store | None, user: str | None) -> Memories:
    if store is None:
        raise ConfigError('Memory is kept in a store. Pass one to the run: store="runs.db", or store=MemoryStore().')
    return Memories(store, user)


def pass_on_marks(recalled: Sequence[Memory], context: ToolContext) -> None:
    """Whoever reads a memory has read, at one remove, what its writer had read."""
    context.untrusted.extend(dict.fromkeys(source for memory in recalled for source in memory.untrusted))


async def remember(text: str, context: ToolContext) -> str:
    """Save a new fact that the user tells you, for later conversations.

    Args:
        text: The fact, as one full sentence.
    """
    memories = memories_in(context.store, context.user)
    if not 0 < len(text.strip()) <= MAX_LENGTH:
        raise ToolError(f"Nothing was saved. Give one fact, in 1 to {MAX_LENGTH:,} characters.")
    await memories.aadd(text, untrusted=context.untrusted)
    return "Saved."


async def forget(id: str, context: ToolContext) -> str:
    """Delete a saved fact that is wrong or unwanted.

    Args:
        id: As recall shows it.
    """
    if not await memories_in(context.store, context.user).adelete(id.strip(" []")):
        raise ToolError(f"No saved fact has the id {id!r}. Use recall to see the ids.")
    return "Deleted."


@dataclass(frozen=True, kw_only=True, repr=False)
class MemoryTools(ToolKit):
    results: Count = 5
    """The most memories that one recall gives."""
    read_only: bool = False
    """Leaves out `remember` and `forget`."""
    approval: Approval = False
    """For `remember` and `forget`."""

    entry = "memory"

    def _make_tools(self) -> Iterator[Tool]:
        async def recall(query: str, context: ToolContext) -> str:
            """Search the saved facts.

            Args:
                query: A few words on the subject.
            """
            if not (known := await memories_in(context.store, context.user).aall()):
                return "Nothing has been saved yet."
            found = matching(known, query)
            shown = (found or known)[: self.results]  # a question often lacks the words of its answer
            pass_on_marks(shown, context)
            heading = [] if found else ["No saved fact has those words. These are the latest:"]
            return "\n".join([*heading, *map(_line, shown)])

        yield tool(recall, description=_RECALL, read_only=True)
        if not self.read_only:
            yield from (tool(change, read_only=False, approval=self.approval) for change in (remember, forget))


def _line(memory: Memory) -> str:
    caution = " (saved after untrusted text was read)" if memory.untrusted else ""
    return f"[{memory.id}]{caution} {memory.text}"


memory = MemoryTools()
