"""The model protocol: one request in, one reply out."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from functools import cached_property
from typing import Any, Literal

import msgspec

from patternry.core.base.errors import PatternryError
from patternry.core.parsing.replies import without_thinking
from patternry.core.types.messages import BYTES_PER_TOKEN, Message, ToolCall
from patternry.core.types.usage import Price, Usage

Finish = Literal["stop", "length", "refusal", "paused"]
"""A model that says `paused` is called again, with its message as the request's `unfinished`."""
OnText = Callable[[str], Awaitable[None]]

MAX_REPLY_CHARACTERS = 4_000_000  # about a million tokens
MAX_REPLY_CALLS = 1000
OVERSIZED = f"A reply holds at most {MAX_REPLY_CHARACTERS:,} characters and {MAX_REPLY_CALLS:,} tool calls."
LONGEST_RETRY_AFTER = 120.0
"""Seconds. A provider that asks for a longer wait counts as down."""


class ToolSpec(msgspec.Struct, frozen=True, kw_only=True, dict=True):
    """A tool as a model sees it. `parameters` is a JSON Schema."""

    name: str
    description: str
    parameters: dict[str, Any]

    @cached_property
    def tokens(self) -> int:
        return len(msgspec.json.encode(self)) // BYTES_PER_TOKEN + 12

    @cached_property
    def encoded(self) -> dict[str, Any]:
        """Where adapters keep their wire form of this tool."""
        return {}


class Request(msgspec.Struct, frozen=True, kw_only=True):
    """`schema` is a JSON Schema for the reply, and never comes together with `tools`."""

    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    schema: dict[str, Any] | None = None
    max_tokens: int | None = None
    unfinished: Message | None = None
    """The reply so far. The model goes on from it and returns the whole, with the usage of this request alone."""

    @property
    def _goes_on(self) -> bool:
        """Whether a later request is likely to begin with this one, so that paying to cache it saves money."""
        return bool(self.tools) or any(message.role == "assistant" for message in self.messages)


class Reply(msgspec.Struct, frozen=True, kw_only=True):
    """A model's turn. `usage` is None if the provider gave none; `value` is what `ctx.ask` read from the text."""

    message: Message
    finish: Finish = "stop"
    usage: Usage | None = None
    value: Any = None
    warnings: tuple[str, ...] = ()
    """For the user, such as that a setting was left out."""
    model: str = ""
    """The provider's name for the model that answered, which may be more exact than the one asked for."""

    @property
    def text(self) -> str:
        return without_thinking(self.message.text)

    @property
    def calls(self) -> tuple[ToolCall, ...]:
        return self.message.calls


class Model(ABC):
    """Subclass it and write `complete`. Retries, limits, prices and the journal are the runtime's work.

    Making a model must be cheap and need no key or download, because offline replays make models too.
    """

    name: str = "custom"
    provider: str = ""
    address: str = ""
    """The server's URL, without any secret."""
    native_tools: bool = True
    """False if tools must be described in the prompt, with calls written as schema-constrained JSON."""
    sees_images: bool = True
    """False to get a note in place of each image that a tool returned."""
    reads_pdf: bool = False
    """True to get PDFs in `Message.files`. Every other file is already in the message's text."""
    window: int | None = None
    max_tokens: int | None = None
    price: Price | None = None
    retries: int = 4
    backoff: float = 0.5
    """Seconds before the first retry. Each later wait doubles, up to 8 seconds."""
    fallback: Model | str | None = None

    @property
    def is_small(self) -> bool:
        """Whether it needs simple prompts, and decoding that is constrained to the form of the reply."""
        return not self.native_tools

    @abstractmethod
    async def complete(self, request: Request, on_text: OnText | None = None) -> Reply:
        """Make one attempt, and raise `ModelError` if it fails. Given `on_text`, await it with each piece of text."""

    def pricing(self) -> Price | None:
        """The price to charge. Override it to look one up."""
        return self.price

    def list_price(self) -> Price | None:
        """A price that is slow to find or only a guess, for when a money limit needs one and `pricing` has none."""
        return None

    def _cost(self, usage: Usage, price: Price) -> float:
        """What a call came to, in dollars."""
        return price.cost(usage)

    def _most_fees(self) -> float:
        """What a call may cost beside its tokens, in dollars."""
        return 0.0

    async def prepare(self, notify: Callable[[str], None]) -> None:  # noqa: B027 - optional
        """Called before a run's first live request: the place to load weights and to tell the user so."""


class ModelError(PatternryError):
    """A model call failed. The runtime tries again if `retryable`, so adapters never do.

    `billed` says that the provider may have charged for the attempt, as when a stream breaks; `usage` is what it
    reported, if anything.
    """

    def __init__(
        self,
        message: str,
        *,
        status: int | None = None,
        retryable: bool = False,
        retry_after: float | None = None,
        billed: bool = False,
        usage: Usage | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.retryable = retryable
        self.retry_after = retry_after
        self.billed = billed
        self.usage = usage


class PolicyStop(ModelError):
    """The provider's safety system stopped the work. No retry, fallback or other branch may carry it on."""

    fatal = True


class ContextOverflow(ModelError):
    """The request does not fit the model's context window."""
