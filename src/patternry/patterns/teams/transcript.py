"""The conversation that a team shares, and the record of who said what."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from patternry.core.agents.agent import Agent
from patternry.core.agents.context import Context
from patternry.core.types.conversation import Conversation
from patternry.core.types.messages import Message, Task, assistant
from patternry.core.types.result import Result
from patternry.patterns.common.function import Function
from patternry.patterns.reasoning.direct import Direct

MEMORY = 32_000
"""Tokens. It bounds what a turn costs on models whose window is huge or unknown."""
SMALLEST_MEMORY = 200
_FULL, _AFTER_SHRINKING = 0.5, 0.28  # shares of a member's window; the rest is for its instructions and its own work


class Turns:
    """`Result.state["turns"]`, and a `turn` event for each."""

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._turns: list[dict[str, Any]] = []
        ctx.note(turns=self._turns)

    def add(self, speaker: str, text: str, *, status: str = "done", **details: Any) -> None:
        about = {"speaker": speaker, **({} if status == "done" else {"status": status}), **details}
        self._turns.append({**about, "text": text})
        self._ctx.emit("turn", text, **about)


class Transcript:
    """Old turns are summarised once, for the whole team, so that a turn costs the same however long the chat is."""

    def __init__(self, ctx: Context, task: Task, members: Iterable[Agent], memory: int) -> None:
        self._ctx, self._memory, self._turns = ctx, memory, Turns(ctx)
        self._opening = task.messages[-1]
        self._conversation = Conversation(task.messages, pinned=[self._opening])
        self._listeners = [member for member in members if _may_use_a_model(member)]
        self.messages = [self._opening]
        """The task and every turn, in full."""
        ctx.transcript = self._conversation.log

    def add(self, speaker: str, text: str, *, status: str = "done") -> None:
        message = assistant(text, speaker)
        self._conversation.add(message)
        self.messages.append(message)
        self._turns.add(speaker, message.text, status=status)

    async def task(self, text: str) -> Task:
        """`text` as a task, with the conversation so far as its history."""
        window = min(self._memory / _FULL, getattr(self._ctx, "smallest_window", None) or float("inf"))
        if self._conversation.tokens > window * _FULL:
            summarise = self._summarise if self._listeners else None
            await self._conversation._shrink(int(window * _AFTER_SHRINKING), summarise)
        return Task(text, history=self._conversation.messages)

    async def hear(self, member: Agent, cue: str, *, role: str) -> tuple[str, Result]:
        """What `member` says next. A plain function cannot follow a cue, so it is given the latest message."""
        task = await self.task(self.messages[-1].text if isinstance(member, Function) else cue)
        result = await self._ctx.run(member, task, role=role, quiet=True)
        return result.text.removeprefix(f"{member.label}:").strip(), result  # models copy the labels that they see

    def conclude(self, answer: str) -> str:
        """End `Result.messages` with the answer, so that they can be the history of a follow-up."""
        self._conversation.log.append(assistant(answer))
        return answer

    async def _summarise(self, old_turns: str, tokens: int) -> str:
        ctx, team = self._ctx, self._ctx.agent
        # Where only the members have models, the default one must not be loaded just for this.
        borrowed = next((member.model for member in self._listeners if member.model), None)
        writer = Direct(name=f"{team.label} memory", model=team.models.get("memory") or team.model or borrowed)
        prompt = ctx.prompt("summarise", words=tokens // 2, conversation=old_turns)
        result = await ctx.run(writer, prompt, role="memory", quiet=True, check=False)
        return ctx.prompt("summary", summary=result.text or old_turns)


def _may_use_a_model(member: Agent) -> bool:
    return not isinstance(member, Function) and member.pattern not in ("code-executor", "human")


def since_last_turn(history: Sequence[Message], speaker: str) -> Sequence[Message]:
    """What `speaker` has not answered yet."""
    for place in reversed(range(len(history))):
        if history[place].role == "assistant" and history[place].name == speaker:
            return history[place + 1 :]
    return history
