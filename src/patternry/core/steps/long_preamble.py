"""Context economy: a warning when much of a prompt comes before the task."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from patternry.core.runtime.frame import Frame
from patternry.core.types.conversation import Conversation
from patternry.core.types.messages import BYTES_PER_TOKEN, Message
from patternry.core.types.model import ToolSpec

MAX_PREAMBLE = 3000  # tokens
_CHARACTERS_PER_TOKEN = 4  # the usual rate: unlike a limit, a warning should not err high
_PARTS_NAMED = 3


def watch_preamble(frame: Frame, conversation: Conversation, tools: Sequence[ToolSpec]) -> None:
    """Look at a conversation's first request. Later ones only add turns after the task."""
    if conversation.messages[-1].role == "tool" or frame.run.history:  # a session's history is meant to grow
        return
    if conversation.tokens + sum(tool.tokens for tool in tools) <= MAX_PREAMBLE:
        return
    parts = _before_task(frame, conversation)
    parts.update({f"tool {tool.name}": tool.tokens * BYTES_PER_TOKEN for tool in tools})
    if (total := parts.total() // _CHARACTERS_PER_TOKEN) > MAX_PREAMBLE:
        sizes = [(name, size // _CHARACTERS_PER_TOKEN) for name, size in parts.most_common(_PARTS_NAMED)]
        largest = ", ".join(f"{name} ({size:,})" for name, size in sizes if size)
        frame.warn(
            f"About {total:,} tokens come before the task in a prompt of {frame.label!r}, and every call pays for "
            f"them. The largest parts: {largest}. Shorten them, or put them in a file that a tool reads when needed. "
            "Many tools can be made searchable.",
            topic=f"preamble of {frame.label}",
        )


def _before_task(frame: Frame, conversation: Conversation) -> Counter[str]:
    """Characters by part. Turns that agents add, such as a team's transcript, are their work and do not count."""
    turns_left = len(frame.root.task.history)
    request = conversation._pinned[-1] if conversation._pinned else conversation.messages[-1]
    parts: Counter[str] = Counter()
    for message in conversation.messages:
        if message is request:
            tasks = (frame.task, (frame.parent or frame).task)  # a worker's task may be its parent's, in a prompt
            parts["the step's prompt"] = max(0, *(message.text.find(task.text) for task in tasks))
            break
        if message.role == "system":
            _count_system(parts, message, frame.agent.instructions)
        elif turns_left:
            parts["history"] += len(message.text)
            turns_left -= 1
    return parts


def _count_system(parts: Counter[str], message: Message, instructions: str) -> None:
    own = len(instructions) if message.text.startswith(instructions) else 0
    parts["instructions"] += own
    parts["the pattern's system prompt"] += len(message.text) - own
