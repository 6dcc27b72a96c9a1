"""`ctx.ask`: fits the conversation to the window, calls the model, reads the reply, and asks again if it must."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from patternry.core.conversation import Conversation
from patternry.core.errors import ContextOverflow, LimitReached, ReplyError
from patternry.core.exchange import ModelStep
from patternry.core.messages import Message, assistant, user
from patternry.core.model import Reply, Request, ToolSpec
from patternry.core.plain import shorten
from patternry.core.reading import Unreadable
from patternry.core.scope import current_scope

if TYPE_CHECKING:
    from patternry.core.context import Context

READ_ATTEMPTS = 3
_SHRINK_ATTEMPTS = 6
_SMALLEST_WINDOW = 400  # tokens; below this no window is worth looking up
_FULL, _AFTER_SHRINKING = 0.8, 0.5  # shares of the window; shrinking well below full keeps it rare and caches warm


@dataclass(kw_only=True, slots=True)
class Asking:
    ctx: Context
    conversation: Conversation
    role: str | None
    tools: Sequence[ToolSpec]
    schema: dict[str, Any] | None
    read: Callable[[str], Any] | None
    suffix: list[Message]
    """Sent after the conversation, without becoming part of it."""
    quiet: bool
    on_line: Callable[[str], Any] | None
    max_tokens: int | None

    async def perform(self) -> Reply:
        problem = ""
        for _ in range(READ_ATTEMPTS):
            step, reply = await self._exchange()
            if reply.finish == "refusal":
                step.relay.retract()
                raise ReplyError(f"The model refused: {reply.text or 'it gave no reason.'}")
            try:
                return self._accept(reply)
            except ValueError as error:
                problem = shorten(str(error), 1000).rstrip(".")
            step.relay.retract()
            if step.closing is not None and not reply.text.strip():
                break
            said = [assistant(shorten(reply.text, 4000))] if reply.text.strip() else []
            self.suffix = [*self.suffix, *said, user(self.ctx.prompt("ask_again", problem=problem))]
        raise ReplyError(f"The model's reply could not be used: {problem}.")

    def _accept(self, reply: Reply) -> Reply:
        if reply.calls and self.tools:
            return reply
        if reply.calls:  # some servers call tools whatever they are offered
            reply = replace(reply, message=assistant(reply.text))
            if not reply.text.strip():
                raise Unreadable("no tools are available now, so answer in text")
        if self.read:
            try:
                reply = replace(reply, value=self.read(reply.text))
            except ValueError as error:
                raise Unreadable("it was cut off, so be brief") if reply.finish == "length" else error from None
        if reply.finish == "length":
            self.ctx.warn("A reply was cut off at the model's output cap. Raise max_tokens to get all of it.")
        if not self.quiet:
            self.ctx._offer(reply.text)
        return reply

    async def _exchange(self) -> tuple[ModelStep, Reply]:
        conversation = self.conversation
        if conversation.tokens > _SMALLEST_WINDOW and len(conversation.messages) > 2:
            window = self.ctx._traits(self.role)["window"]
            room = min(filter(None, (window and window - self._overhead(), conversation.ceiling)), default=None)
            if room is not None and conversation.tokens > room * _FULL:
                await conversation.shrink(int(room * _AFTER_SHRINKING), self._summarise)
        attempts_left = _SHRINK_ATTEMPTS
        while True:
            request = Request(
                messages=conversation.messages + self.suffix,
                tools=self.tools,
                schema=None if self.tools else self.schema,  # with both, some servers stop calling tools
                max_tokens=self.max_tokens,
            )
            step = ModelStep(self.ctx, request, self.role, self.quiet, self.on_line)
            attempts_left -= 1
            try:
                return step, await step.perform()
            except ContextOverflow:
                conversation.ceiling = conversation.tokens
                if not attempts_left or not await conversation.shrink(conversation.tokens // 2, self._summarise):
                    raise
            except LimitReached:
                # A closing answer from part of the conversation is better than none.
                if step.closing is None or not attempts_left:
                    raise
                if not await conversation.shrink(conversation.tokens // 2, None):
                    raise

    def _overhead(self) -> int:
        return sum(tool.tokens for tool in self.tools) + sum(message.tokens for message in self.suffix)

    async def _summarise(self, transcript: str, tokens: int) -> str:
        return await summarise(self.ctx, self.role, transcript, tokens)


async def summarise(ctx: Context, role: str | None, transcript: str, tokens: int) -> str:
    """The text that stands in for `transcript`. Where no model call can be spared, that is its start and end."""
    summary = transcript
    if current_scope().closing is None:
        prompt = user(ctx.prompt("summarise", words=tokens // 2, conversation=transcript))
        try:
            summary = (await ModelStep(ctx, Request(messages=[prompt]), role, True, None).perform()).text or summary
        except ContextOverflow:
            ctx.warn("Old turns were cut, not summarised: they did not fit the context window.")
    return ctx.prompt("summary", summary=summary)
