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
_NO_MATCH = (
    "No saved fact has those words. These are the latest:\n{}\n"
    "If the question is not about the user, answer it from your own knowledge."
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
    """Delete a saved fact for good. Only when the user asks you to forget it, or says that it is wrong.

    Args:
        id: As recall shows it.
    """
    if not await memories_in(context.store, context.user).adelete(id.strip(" []")):
        raise ToolError(f"No saved fact has the id {id!r}. To see a fact's id, recall it by its own words.")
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
            if found:
                return "\n".join(f"[{memory.id}] {_told(memory)}" for memory in shown)
            # No ids: a small model deletes facts that do not help with its question.
            return _NO_MATCH.format("\n".join(f"- {_told(memory)}" for memory in shown))

        yield tool(recall, description=_RECALL, read_only=True)
        if not self.read_only:
            yield from (tool(change, read_only=False, approval=self.approval) for change in (remember, forget))


def _told(memory: Memory) -> str:
    return f"(saved after untrusted text was read) {memory.text}" if memory.untrusted else memory.text


memory = MemoryTools()
