"""Working memory: a conversation that grows, and is cut down only when the context window forces it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable

from msgspec.structs import replace

from patternry.core.messages import BYTES_PER_TOKEN, Message, user
from patternry.core.plain import as_text, shorten

Summarise = Callable[[str, int], Awaitable[str]]
"""Takes a transcript and a size in tokens, and gives the text that stands in for the transcript."""

_OLD_RESULT_CHARS = 300


class Conversation:
    """`messages` is what the model is sent, and `log` everything that was ever added.

    System messages and the `pinned` ones, such as the task, always stay.
    """

    def __init__(self, messages: Iterable[Message] = (), *, pinned: Iterable[Message] = ()) -> None:
        self.messages: list[Message] = []
        self.log: list[Message] = []
        self.tokens = 0
        self.ceiling: int | None = None
        """The size that an overflow has shown to be too large."""
        self._pinned = list(pinned)
        self.add(*messages)

    def add(self, *messages: Message) -> None:
        self.messages += messages
        self.log += messages
        for message in messages:
            self.tokens += message.tokens

    async def shrink(self, target: int, summarise: Summarise | None) -> bool:
        """Get down to about `target` tokens, and say whether anything went.

        First old tool results are shortened, then old turns are summarised, or dropped if there is no `summarise`,
        and last the latest turn is cut too. A call and its results always stay or go together.
        """
        before = self.tokens
        latest = self._turn_start(len(self.messages) - 1)
        self._shorten(range(latest), _OLD_RESULT_CHARS, tools_only=True)
        if self.tokens > target:
            await self._fold(latest, target, summarise)
        if self.tokens > target:
            loose = [place for place, message in enumerate(self.messages) if not self._stays(message)]
            room = target - sum(message.tokens for message in self.messages if self._stays(message))
            self._shorten(loose, max(room * BYTES_PER_TOKEN // max(len(loose), 1), _OLD_RESULT_CHARS))
        if self.tokens < before:  # providers bind reasoning blocks to all that came before them
            self._set([replace(message, opaque=None) if message.opaque else message for message in self.messages])
        return self.tokens < before

    async def _fold(self, latest: int, target: int, summarise: Summarise | None) -> None:
        room = max(target // 5, 40)
        excess, end = self.tokens - target + room, 0
        while end < latest and (excess > 0 or self.messages[end].role == "tool"):
            excess -= 0 if self._stays(self.messages[end]) else self.messages[end].tokens
            end += 1
        old = [message for message in self.messages[:end] if not self._stays(message)]
        if sum(message.tokens for message in old) <= room:
            return
        text = "Earlier turns were left out."
        if summarise:
            text = await summarise(shorten("\n".join(map(_transcribe, old)), target * BYTES_PER_TOKEN), room)
        kept = [message for message in self.messages[:end] if self._stays(message)]
        self._set([*kept, user(shorten(text, room * BYTES_PER_TOKEN)), *self.messages[end:]])

    def _shorten(self, places: Iterable[int], size: int, *, tools_only: bool = False) -> None:
        messages = list(self.messages)
        for place in places:
            message = messages[place]
            if len(message.text) > size + 100 and (message.role == "tool" or not tools_only):
                messages[place] = replace(message, text=shorten(message.text, size))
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


def _transcribe(message: Message) -> str:
    calls = "".join(f" [calls {call.name} {as_text(call.arguments)}]" for call in message.calls)
    return f"{message.name or message.role}: {message.text}{calls}"
