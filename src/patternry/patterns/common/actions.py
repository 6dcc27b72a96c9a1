"""Runs the calls of each turn, and notices a model that goes in circles."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec

from patternry.core.agents.context import Context, offer_evidence, retraces_first_edition
from patternry.core.base.json_data import fingerprint
from patternry.core.types.messages import Message, ToolCall
from patternry.core.types.tool import Tool, ToolFinder

_MISSES = ("KeyError", "LookupError", "IndexError", "ValueError")


class Turn(msgspec.Struct, frozen=True, kw_only=True):
    """What the model decided: calls to make, or else the answer."""

    calls: Sequence[ToolCall] = ()
    thought: str = ""
    answer: str = ""


class _Action(msgspec.Struct):
    call: ToolCall
    tool: Tool | None
    identity: str
    result: Message | None = None
    is_reused: bool = False


def may_change_things(tool: Tool | None) -> bool:
    """Whether a cached result can be out of date once this tool has run."""
    return tool is not None and (tool.read_only is False or not (tool.read_only or tool.cache))


def is_miss(tool: str | None, error: str) -> bool:
    """Whether a tool could not look its argument up. A refusal or a limit is no reason to try another tool."""
    return error.startswith(tuple(f"{tool} failed with {kind}" for kind in _MISSES))


class Actions:
    """The agent must have a `repeated` prompt. `Result.state["steps"]` lists what was done."""

    def __init__(self, ctx: Context, tools: Mapping[str, Tool]) -> None:
        self.repeats = 0
        """How many turns in a row have brought nothing new."""
        self._ctx, self._tools = ctx, tools
        self._seen: dict[str, Message] = {}
        """Each call's latest result, since the last write that did something new."""
        self._fresh: set[str] = set()
        """The calls whose results nothing can have changed since."""
        self._is_unsettled = False
        """A write has failed. If it timed out, it can take effect at any moment."""
        self._steps: list[dict[str, Any]] = []
        ctx.note(steps=self._steps)

    async def perform(self, turn: Turn, observe: Callable[[Sequence[Message]], None]) -> None:
        """Run the calls together. `observe` gets a result for each, even if a limit stops some of them."""
        actions = [_Action(c, self._tools.get(c.name), fingerprint(c.name, c.arguments)) for c in turn.calls]
        # The first edition reused the result of every tool, and took no step for a turn that was one such call.
        took_no_step = len(actions) == 1 and self._has_result(actions[0])
        is_old = retraces_first_edition(self._ctx, skip=0 if took_no_step else 1)
        for action in actions:
            is_fresh = action.tool is not None and action.tool.cache and action.identity in self._fresh
            action.is_reused = self._has_result(action) and (is_old or is_fresh)
            if may_change_things(action.tool) and not action.is_reused:
                self._fresh.clear()
        try:
            await (self._run(actions[0]) if len(actions) == 1 else self._ctx.gather(*map(self._run, actions)))
        finally:
            before = {action.identity: self._seen.get(action.identity) for action in actions}
            repeated = [self._remember(turn.thought, action, before[action.identity], is_old) for action in actions]
            observe([action.result or _result(action.call, "This call did not finish.", True) for action in actions])
        changes = [action.result for action in actions if may_change_things(action.tool) and action.result]
        self._is_unsettled |= any(result.is_error for result in changes)
        if not self._is_unsettled and (len(actions) == 1 or not changes):
            self._fresh.update(action.identity for action in actions)
        self.repeats = self.repeats + 1 if all(repeated) else 0

    def _has_result(self, action: _Action) -> bool:
        before = self._seen.get(action.identity)
        return bool(before and not before.is_error and _can_repeat(action))

    async def _run(self, action: _Action) -> None:
        if action.is_reused:
            action.result = _result(action.call, self._seen[action.identity].text)
        else:
            action.result = (await self._ctx.call(action.call, self._tools)).message

    def _remember(self, thought: str, action: _Action, before: Message | None, is_old: bool) -> bool:
        """Returns whether it was the same call with the same result. Only then is the model told so."""
        call, result = action.call, action.result
        if result is None:
            return False
        is_same = before is not None and before.is_error == result.is_error and (is_old or before.text == result.text)
        is_repeat = is_same and _can_repeat(action)
        if not call.problem and not action.is_reused:
            if action.tool and action.tool.read_only is False and (is_old or not is_repeat):
                self._seen.clear()  # the world has moved on, so looking again is no circle
            self._seen[action.identity] = result
            if not result.is_error and not isinstance(action.tool, ToolFinder):
                offer_evidence(self._ctx, result.text)
        if is_repeat and not result.is_error:
            action.result = result = _result(call, self._ctx.prompt("repeated", result=result.text))
        step = {"thought": thought, "tool": call.name, "arguments": call.arguments, "observation": result.text}
        self._steps.append(step)
        return is_repeat


def _can_repeat(action: _Action) -> bool:
    return not action.call.problem and not (action.tool and action.tool.poll)


def _result(call: ToolCall, text: str, is_error: bool = False) -> Message:
    return Message(role="tool", text=text, name=call.name, call_id=call.id, is_error=is_error)
