"""Runs the calls of each turn, and answers repeated ones from memory."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec

from patternry.core.agents.context import Context, offer_evidence
from patternry.core.base.json_data import fingerprint
from patternry.core.types.messages import Message, ToolCall
from patternry.core.types.tool import Tool


class Turn(msgspec.Struct, frozen=True, kw_only=True):
    """What the model decided: calls to make, or else the answer."""

    calls: Sequence[ToolCall] = ()
    thought: str = ""
    answer: str = ""


class _Action(msgspec.Struct, gc=False):
    call: ToolCall
    identity: str
    before: Message | None
    """The result of an identical call that still holds."""
    result: Message | None = None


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
        actions = list(map(self._plan, turn.calls))
        try:
            await (self._run(actions[0]) if len(actions) == 1 else self._ctx.gather(*map(self._run, actions)))
        finally:
            observe([action.result or _result(action.call, "This call did not finish.", True) for action in actions])
            is_stale = True
            for action in actions:
                if action.result and self._remember(turn.thought, action, action.result):
                    is_stale = False
        self.repeats = self.repeats + 1 if is_stale else 0

    def _plan(self, call: ToolCall) -> _Action:
        identity = fingerprint(call.name, call.arguments)
        before = self._seen.get(identity)
        if before and (call.problem or ((tool := self._tools.get(call.name)) and tool.poll)):
            before = None
        return _Action(call, identity, before)

    async def _run(self, action: _Action) -> None:
        if action.before and not action.before.is_error:
            action.result = _result(action.call, self._ctx.prompt("repeated", result=action.before.text))
        else:
            action.result = (await self._ctx.call(action.call, self._tools)).message

    def _remember(self, thought: str, action: _Action, result: Message) -> bool:
        """Returns whether the action brought anything new."""
        call, before = action.call, action.before
        step = {"thought": thought, "tool": call.name, "arguments": call.arguments, "observation": result.text}
        self._steps.append(step)
        if before and not before.is_error:
            return False
        if not call.problem:
            if (tool := self._tools.get(call.name)) and tool.read_only is False:
                self._seen.clear()  # it has changed the world, so earlier results may be out of date
            self._seen[action.identity] = result
            if not result.is_error:
                offer_evidence(self._ctx, result.text)
        return not (before and result.is_error)


def _result(call: ToolCall, text: str, is_error: bool = False) -> Message:
    return Message(role="tool", text=text, name=call.name, call_id=call.id, is_error=is_error)
