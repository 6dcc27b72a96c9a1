"""How a run ended."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, Literal, overload

import msgspec
from typing_extensions import TypeVar

from patternry.core.base.errors import PatternryError
from patternry.core.base.json_data import plain
from patternry.core.types.messages import Message
from patternry.core.types.usage import Usage

Status = Literal["done", "limit", "waiting", "needs_human", "cancelled", "failed"]
Output = TypeVar("Output", covariant=True, default=Any)
"""The type that an agent declares as its `output`."""

if TYPE_CHECKING:

    class _OutputOrNone:
        """Reads as `Output | None`, but as `Any` where no type is declared, since `Any | None` would need a check."""

        @overload
        def __get__(self, result: Result[None], owner: object) -> Any: ...
        @overload
        def __get__(self, result: Result[Output], owner: object) -> Output | None: ...
        def __get__(self, result: Result, owner: object) -> Any: ...
        def __set__(self, result: Result, value: Any) -> None: ...


class Pending(msgspec.Struct, frozen=True, kw_only=True):
    """What a person is asked: to approve `tool` with `arguments`, or to answer `question`.

    `interrupted` says that the call was cut off once already, and may have taken effect. `reason` says why
    a person is asked, where that is not the tool's own setting. `defaults` has the values that the tool will use for
    the arguments that the call leaves out. `diff` is what a write would change in a file, as a unified diff.
    """

    id: str
    tool: str | None = None
    arguments: dict[str, Any] | None = None
    question: str | None = None
    step: str = ""
    agent: str = ""
    interrupted: bool = False
    reason: str = ""
    defaults: dict[str, Any] = {}
    diff: str = ""


@dataclass(frozen=True, kw_only=True)
class Result(Generic[Output]):
    """`text` is the answer, else the best draft. `output` is that text or, with a declared type, its value or None."""

    text: str
    if TYPE_CHECKING:  # mypy takes a field for a descriptor only if it has a value
        output: _OutputOrNone = _OutputOrNone()
    else:
        output: Any
    status: Status
    reason: str = ""
    usage: Usage = field(default_factory=Usage)
    run_id: str = ""
    messages: list[Message] = field(default_factory=list, repr=False)
    state: dict[str, Any] = field(default_factory=dict, repr=False)
    pending: list[Pending] = field(default_factory=list)
    workspace: str | None = None
    unread: list[str] = field(default_factory=list)
    """Messages that were sent to the run after its last model call."""
    follow_up: Result[Output] | None = field(default=None, repr=False)
    """In a session, the turn that those messages started."""

    def __str__(self) -> str:
        return self.text

    def to_dict(self) -> dict[str, Any]:
        """Every field, as plain data."""
        fields = {name: plain(value) for name, value in vars(self).items() if name != "follow_up"}
        return fields | {"usage": self.usage.to_dict(), "follow_up": self.follow_up and self.follow_up.to_dict()}


class Escalation(PatternryError):
    """A child ended as `needs_human` or `failed`. Uncaught, it ends the parent in the same way."""

    def __init__(self, child: Result) -> None:
        super().__init__(child.reason or child.status)
        self.child = child


@dataclass(frozen=True)
class Approve:
    """With `arguments`, the call runs with these in place of the model's. `by` is kept as who decided."""

    arguments: Mapping[str, Any] | None = None
    by: str = ""


@dataclass(frozen=True)
class Deny:
    reason: str = ""
    by: str = ""


Decision = bool | str | Approve | Deny
"""True approves. False denies, and so does text, which is the reason. To a question, text is the answer."""

Approver = Callable[[Pending], Any]
