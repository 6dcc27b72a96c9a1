"""Asking the person at the keyboard to approve a call or answer a question."""

from __future__ import annotations

import os
import select
import sys
import threading
from collections.abc import Awaitable, Callable
from typing import Any

from patternry.cli.terminal import decider, say
from patternry.core.base.json_data import as_text
from patternry.core.journal.posted import Prompt
from patternry.core.types.result import Approve, Decision, Deny, Pending

_POLL_SECONDS = 0.1
_CAN_POLL = os.name != "nt"


def describe_pending(pending: Pending, *, with_id: bool = False) -> str:
    label = f"  [{pending.id}]" if with_id else ""
    if pending.question is not None:
        return f"{pending.agent} asks: {pending.question}{label}"
    wish = f"{pending.agent} wants to run {pending.tool} with {as_text(pending.arguments)}"
    wish += f" and, by default, {as_text(pending.defaults)}" if pending.defaults else ""
    caution = "This call was cut off once already, and may have taken effect." if pending.interrupted else ""
    return "\n".join(filter(None, [wish + label, pending.diff.removesuffix("\n"), pending.reason, caution]))


class Keyboard:
    """`with_screen` calls the blocking function that it is given, while nothing else is drawn."""

    def __init__(self, with_screen: Callable[[Callable[[], Decision | None]], Awaitable[Any]]) -> None:
        self._with_screen = with_screen
        self._was_withdrawn = False

    @property
    def approver(self) -> Callable[[Pending], Awaitable[Decision | None]]:
        """A read that cannot be given up would stay behind and take the answer to the next request."""
        return Prompt(self._approve) if _CAN_POLL else self._approve

    async def _approve(self, pending: Pending) -> Decision | None:
        withdrawn = threading.Event()
        try:
            decision: Decision | None = await self._with_screen(lambda: self._ask(pending, withdrawn))
        finally:
            withdrawn.set()
        return decision

    def _ask(self, pending: Pending, withdrawn: threading.Event) -> Decision | None:
        if self._was_withdrawn:
            self._forget_typed()
        say(describe_pending(pending), "yellow")
        say("Answer: " if pending.question is not None else "Run it? [y/N, or a reason to deny] ", "bold", end="")
        while _CAN_POLL and not select.select([sys.stdin], [], [], _POLL_SECONDS)[0] and not withdrawn.is_set():
            pass
        self._was_withdrawn = _CAN_POLL and withdrawn.is_set()
        if self._was_withdrawn:
            self._forget_typed()
            say("")
            return None
        if not (typed := sys.stdin.readline()):  # end of input: leave it waiting
            return None
        answer = typed.strip()
        if pending.question is not None:
            return answer
        if answer.lower() in ("y", "yes"):
            return Approve(by=decider())
        return Deny("" if answer.lower() in ("n", "no") else answer, by=decider())

    @staticmethod
    def _forget_typed() -> None:
        """A "y" that was meant for a request which somebody else decided must not approve the next."""
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)
