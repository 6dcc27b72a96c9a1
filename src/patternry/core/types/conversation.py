"""Working memory: a conversation that grows, and is cut down only when the context window forces it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from msgspec.structs import replace

from patternry.core.base.copies import Copies
from patternry.core.base.json_data import as_text
from patternry.core.base.text import shorten
from patternry.core.types.messages import BYTES_PER_TOKEN, Message, files_as_text, user, without_images

Summarise = Callable[[str, int], Awaitable[str]]
"""Takes a transcript and a size in tokens, and gives the text that stands in for the transcript."""

UNBOUND = "unbound:"
"""Begins the keys of `Message.opaque` that stay valid when earlier messages change. A cut drops all the others."""

_OLD_RESULT_CHARS = 300
_TASK_CHARS = 600


class Conversation:
    """`messages` is what the model is sent, and `log` everything that was ever added.

    System messages and the `pinned` ones, such as the task, always stay.
    """

    def __init__(self, messages: Iterable[Message] = (), *, pinned: Iterable[Message] = ()) -> None:
        self.messages: list[Message] = []
        self.log: list[Message] = []
        self.tokens = 0
        self._call_ids = {""}
        self._has_media = False
        self._copies: Copies[Message] = Copies()
        self.ceiling: int | None = None
        """The size that an overflow has shown to be too large."""
        self._pinned = list(pinned)
        self._heard = 0
        self.add(*messages)
        if any(message.role == "tool" for message in self._pinned):  # a result cannot stay without its call
            task = [message for message in self.messages if message.role == "user"][-1:]
            self._pinned = [message for message in self._pinned if message.role != "tool"] + task

    def add(self, *messages: Message) -> None:
        self.messages += messages
        self.log += messages
        for message in messages:
            self.tokens += message.tokens
            self._call_ids.add(message.call_id)
            self._has_media |= bool(message.files or message.images)

    def _pin(self, message: Message) -> None:
        self.add(message)
        self._pinned.insert(0, message)

    @property
    def _fixed_tokens(self) -> int:
        """The size of what always stays."""
        return sum(message.tokens for message in self.messages if self._stays(message))

    async def _halve(self, summarise: Summarise | None) -> bool:
        """Halve all that can be cut."""
        return await self._shrink((self.tokens + self._fixed_tokens) // 2, summarise)

    async def _shrink(self, target: int, summarise: Summarise | None, *, at_most: int = 0) -> bool:
        """Get down to about `target` tokens, and say whether anything went.

        First old tool results are shortened, then old turns are summarised, or dropped if there is no `summarise`.
        The latest turn is cut only to get below `at_most`. A call and its results always stay or go together.
        """
        before, at_most = self.tokens, max(at_most, target)
        latest = self._turn_start(len(self.messages) - 1)
        self._shorten([place for place in range(latest) if self.messages[place].role == "tool"], _OLD_RESULT_CHARS)
        if self.tokens > target:
            await self._fold(latest, target, summarise)
        loose = [place for place, message in enumerate(self.messages) if not self._stays(message)]
        if self.tokens > at_most and loose:
            sizes = [self.messages[place].tokens for place in loose]
            share = _fair_share(sizes, at_most - self._fixed_tokens) - 40  # for the note that says what was cut
            self._shorten(loose, max(share * BYTES_PER_TOKEN, _OLD_RESULT_CHARS))
        if self.tokens < before:
            self._set([without_bound_reasoning(message) for message in self.messages])
        return self.tokens < before

    async def _fold(self, latest: int, target: int, summarise: Summarise | None) -> None:
        free = max(target - self._fixed_tokens, 0)
        room = max(free // 4, 40)
        excess, end = self.tokens - target + room, 0
        while end < latest and (excess > 0 or self.messages[end].role == "tool"):
            excess -= 0 if self._stays(self.messages[end]) else self.messages[end].tokens
            end += 1
        old = [message for message in self.messages[:end] if not self._stays(message)]
        if sum(message.tokens for message in old) <= room + 40:
            return
        kept = [message for message in self.messages[:end] if self._stays(message)]
        text = "Earlier turns were left out."
        if summarise:
            task = [f"task: {shorten(message.text, _TASK_CHARS)}" for message in kept if message.role == "user"]
            transcript = "\n".join([*task, *map(transcribe, old)])
            text = await summarise(within(transcript, target * BYTES_PER_TOKEN), room)
        self._set([*kept, user(within(text, room * BYTES_PER_TOKEN)), *self.messages[end:]])

    def _shorten(self, places: Iterable[int], size: int) -> None:
        messages = list(self.messages)
        for place in places:
            message = messages[place]
            if message.files and message.tokens * BYTES_PER_TOKEN > size:
                message = messages[place] = files_as_text(message)
            if (
                message.images
                and message.role == "tool"
                and message.tokens * BYTES_PER_TOKEN > size + _OLD_RESULT_CHARS
            ):
                message = messages[place] = without_images(message)
            calls = tuple(replace(call, arguments=_shortened(call.arguments, size)) for call in message.calls)
            if (text := _shortened(message.text, size)) != message.text or calls != message.calls:
                messages[place] = replace(message, text=text, calls=calls)
        self._set(messages)

    def _turn_start(self, place: int) -> int:
        while place > 0 and self.messages[place].role == "tool":
            place -= 1
        return place

    def _stays(self, message: Message) -> bool:
        return message.role == "system" or any(message is pinned for pinned in self._pinned)

    def _set(self, messages: list[Message]) -> None:
        self.messages = messages
        self.tokens = sum(message.tokens for message in messages)


def _fair_share(sizes: list[int], room: int) -> int:
    """The largest size to which the big ones must be cut so that all fit, the small ones staying whole."""
    sizes = sorted(sizes, reverse=True)
    while len(sizes) > 1 and sizes[-1] * len(sizes) <= room:
        room -= sizes.pop()
    return room // len(sizes)


def within(text: str, size: int) -> str:
    """`text` in about `size` bytes, which is what its tokens are estimated from."""
    return shorten(text, size * len(text) // max(len(text.encode()), 1))


def _shortened(value: Any, size: int) -> Any:
    if isinstance(value, dict):
        return {name: _shortened(inner, size) for name, inner in value.items()}
    text = as_text(value)
    return within(text, size) if len(text.encode()) > size + 100 else value


def without_bound_reasoning(message: Message) -> Message:
    if not message.opaque or all(key.startswith(UNBOUND) for key in message.opaque):
        return message
    return replace(
        message, opaque={key: kept for key, kept in message.opaque.items() if key.startswith(UNBOUND)} or None
    )


def transcribe(message: Message) -> str:
    calls = "".join(f" [calls {call.name} {as_text(call.arguments)}]" for call in message.calls)
    return f"{message.name or message.role}: {files_as_text(message).text}{calls}"
