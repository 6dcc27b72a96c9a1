"""Gives a turn its session's history. What no longer fits is summarised here, once, and kept for later turns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from patternry.core.journal.session_log import Head
from patternry.core.runtime.frame import Frame
from patternry.core.runtime.toolsets import flatten
from patternry.core.steps.ask import summarise
from patternry.core.types.agent_spec import AgentSpec, descendants
from patternry.core.types.conversation import transcribe, within
from patternry.core.types.messages import BYTES_PER_TOKEN, Message, user
from patternry.core.types.tool import Tool

_FULL, _AFTER_FOLDING = 0.6, 0.25  # shares of the room; folding well below full keeps it rare and caches warm
History = Mapping[int, Sequence[Message]]


def plan_turn(frame: Frame, head: Head, history: History) -> dict[str, Any]:
    """The part of the log that this turn sees, and the place up to which it will summarise that."""
    turn = {"first": head.first, "upto": head.size, "untrusted": head.untrusted, "carried": head.carried}
    sizes = {place: _tokens(part) for place, part in history.items()}
    left, room = sum(sizes.values()), _room(frame, head.window) if history else None
    if room is None or left <= room * _FULL:
        return turn
    for place, size in sizes.items():
        left -= size
        if place >= 0 and left <= room * _AFTER_FOLDING:
            return turn | {"fold": place + 1, "room": room}
    return turn


def _room(frame: Frame, shown: int | None) -> int | None:
    """The smallest window among the run's models, less what stands before the history in a request."""
    agents = descendants(frame.agent)
    models = [model for agent in agents for model in (agent.model, *agent.models.values()) if model]
    windows = [model.window or shown for model in [*map(frame.run.model, models)] or [frame.model()]]
    windows += [vars(agent)["memory"] for agent in agents if getattr(agent, "_memory_is_in_tokens", False)]
    if (window := min(filter(None, windows), default=None)) is None:
        return None
    return max(window - max(map(_preamble, agents)), window // 4)


def _preamble(agent: AgentSpec) -> int:
    items = flatten(getattr(agent, "tools", ()))
    tools = [item.spec.tokens for item in items if isinstance(item, Tool) and not item.hidden]
    return sum(tools) + len(str(agent.instructions)) // BYTES_PER_TOKEN


def _tokens(messages: Sequence[Message]) -> int:
    return sum(message.tokens for message in messages)


async def give_history(frame: Frame) -> None:
    turn, history = frame.journal.fact("turn"), frame.run.history
    if frame.parent or turn is None:
        return
    messages = [
        message for place, part in history.items() if "fold" not in turn or place >= turn["fold"] for message in part
    ]
    if "fold" in turn:
        old = [message for place, part in history.items() if place < turn["fold"] for message in part]
        summary = await _summary(frame, old, turn["room"])
        if frame.journal.fact("folded") is None:
            frame.journal.write("folded", "", {"text": summary})
        messages.insert(0, user(summary))
    frame.task = frame.hooks.scrub(replace(frame.task, history=(*messages, *frame.task.history)))


async def _summary(frame: Frame, old: Sequence[Message], room: int) -> str:
    """In as many calls as it takes, each of which reads the summary so far: the window may have shrunk."""
    named = (model for agent in descendants(frame.agent) for model in (agent.model, *agent.models.values()) if model)
    writer, size = frame.using(next(named, None)), max(room // 8, 40)
    most = int(room * _FULL * BYTES_PER_TOKEN)
    lines, summary = [within(transcribe(message), most // 2) for message in reversed(old)], ""
    while lines:
        taken, length = [summary, lines.pop()], 0
        while lines and (length := length + len(taken[-1].encode())) + len(lines[-1].encode()) < most:
            taken.append(lines.pop())
        summary = within(await summarise(writer, None, "\n".join(taken).strip(), size), size * BYTES_PER_TOKEN + 100)
    return summary
