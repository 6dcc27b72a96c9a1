"""A tool whose call ends the work of the agent that made it."""

from __future__ import annotations

from dataclasses import dataclass

from patternry.core.types.signals import Interrupt
from patternry.core.types.tool import Tool


@dataclass(frozen=True, kw_only=True, eq=False)
class Transfer(Tool):
    """Whoever lends one catches `Transferred`."""

    to: str


class Transferred(Interrupt):
    """A transfer has its result. The calls beside it get theirs too, and of several transfers the first counts."""

    def __init__(self, transfer: Transfer) -> None:
        self.transfer = transfer
