"""Runs the calls of each turn, and answers repeated ones from memory."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec

from patternry.core.context import Context
from patternry.core.messages import Message, ToolCall
from patternry.core.plain import fingerprint
from patternry.core.tool import Tool


class Turn(msgspec.Struct, frozen=True, kw_only=True):
    """What the model decided: calls to make, or else the answer."""

    calls: Sequence[ToolCall] = ()
    thought: str = ""
    answer: str = ""


class Actions:
    """The agent must have a `repeated` prompt. `Result.state["steps"]` lists what was done."""

    def __init__(self, ctx: Context, tools: Mapping[str, Tool]) -> None:
        self.repeats = 0
        """How many turns in a row have brought nothing new."""
        self._ctx, self._tools = ctx, tools
        self._seen: dict[str, Message] = {}
        self._steps: list[dict[str, Any]] = []
        ctx.note(steps=self._steps)

    async def perform(self, turn: Turn, observe: Callable[[Sequence[Message]], None]) -> None:
        """Run the calls concurrently. `observe` gets a result for each, even if a limit stops some of them."""
        identities = [fingerprint(call.name, call.arguments) for call in turn.calls]
        earlier = [self._earlier(call, identity) for call, identity in zip(turn.calls, identities, strict=True)]
        results: dict[int, Message] = {}

        async def run(place: int) -> None:
            call, before = turn.calls[place], earlier[place]
            if before and not before.is_error:
                results[place] = _result(call, self._ctx.prompt("repeated", result=before.text))
            else:
                results[place] = (await self._ctx.call(call, self._tools)).message

        try:
            if len(turn.calls) == 1:
                await run(0)
            else:
                await self._ctx.gather(*map(run, range(len(turn.calls))))
        finally:
            observe(
                [
                    results.get(i) or _result(call, "This call did not finish.", True)
                    for i, call in enumerate(turn.calls)
                ]
            )
            for place in sorted(results):
                self._remember(turn, turn.calls[place], identities[place], results[place], earlier[place])
        is_stale = all(before and (not before.is_error or results[i].is_error) for i, before in enumerate(earlier))
        self.repeats = self.repeats + 1 if is_stale else 0

    def _earlier(self, call: ToolCall, identity: str) -> Message | None:
        tool = self._tools.get(call.name)
        return None if call.problem or (tool and tool.poll) else self._seen.get(identity)

    def _remember(self, turn: Turn, call: ToolCall, identity: str, result: Message, before: Message | None) -> None:
        step = {"thought": turn.thought, "tool": call.name, "arguments": call.arguments, "observation": result.text}
        self._steps.append(step)
        if call.problem or (before and not before.is_error):
            return
        if (tool := self._tools.get(call.name)) and tool.read_only is False:
            self._seen.clear()  # it has changed the world, so earlier results may be out of date
        self._seen[identity] = result
        if not result.is_error:
            self._ctx.draft(result.text)


def _result(call: ToolCall, text: str, is_error: bool = False) -> Message:
    return Message(role="tool", text=text, name=call.name, call_id=call.id, is_error=is_error)
