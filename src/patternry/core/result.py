"""How a run ended."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec

from patternry.core.messages import Message
from patternry.core.plain import plain
from patternry.core.usage import Usage

Status = Literal["done", "limit", "waiting", "needs_human", "cancelled", "failed"]


class Pending(msgspec.Struct, frozen=True, kw_only=True):
    """What a person is asked: to approve `tool` with `arguments`, or to answer `question`.

    `interrupted` says that the call was cut off once already, and may have taken effect.
    """

    id: str
    tool: str | None = None
    arguments: dict[str, Any] | None = None
    question: str | None = None
    step: str = ""
    agent: str = ""
    interrupted: bool = False


@dataclass(frozen=True, kw_only=True)
class Result:
    """`text` is the answer, else the best draft. `output` is that text or, with a declared type, its value or None."""

    text: str
    output: Any
    status: Status
    reason: str = ""
    usage: Usage = field(default_factory=Usage)
    run_id: str = ""
    messages: list[Message] = field(default_factory=list, repr=False)
    state: dict[str, Any] = field(default_factory=dict, repr=False)
    pending: list[Pending] = field(default_factory=list)
    workspace: str | None = None

    def __str__(self) -> str:
        return self.text

    def to_dict(self) -> dict[str, Any]:
        """Every field, as plain data."""
        return {name: plain(value) for name, value in vars(self).items()} | {"usage": self.usage.to_dict()}
