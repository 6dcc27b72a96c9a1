"""`ctx.ask`: fits the conversation to the window, calls the model, reads the reply, and asks again if it must."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from patternry.core.base.errors import ReplyError
from patternry.core.base.json_data import fingerprint
from patternry.core.base.text import shorten
from patternry.core.budget.tree import CLOSING_CAP
from patternry.core.parsing.edition import reading_as_first_edition
from patternry.core.parsing.leaks import LEAKED, PLAIN_JSON, Leak, find_leak, refuse_plan
from patternry.core.parsing.replies import Unreadable
from patternry.core.parsing.schemas import read_value, schema_of
from patternry.core.runtime.frame import Frame
from patternry.core.runtime.scope import current_scope
from patternry.core.steps.long_preamble import watch_preamble
from patternry.core.steps.model_call import ModelStep
from patternry.core.steps.steering import hear
from patternry.core.types.conversation import Conversation
from patternry.core.types.messages import Message, ToolCall, assistant, user
from patternry.core.types.model import ContextOverflow, Reply, Request, ToolSpec
from patternry.core.types.signals import LimitReached
from patternry.core.types.tool import Tool

READ_ATTEMPTS = 3
_SHRINK_ATTEMPTS = 10
_SMALLEST_WINDOW = 400  # tokens; below this no window is worth looking up
_FULL, _AFTER_SHRINKING = 0.8, 0.5  # shares of the room; shrinking well below full keeps it rare and caches warm


async def ask(
    frame: Frame,
    conversation: Conversation,
    *,
    role: str | None = None,
    tools: Mapping[str, Tool] | None = None,
    output: Any = None,
    schema: Any = None,
    read: Callable[[str], Any] | None = None,
    quiet: bool = False,
    on_line: Callable[[str], Any] | None = None,
    max_tokens: int | None = None,
    final: bool = False,
) -> Reply:
    shape = schema if output is None else output
    if shape is not None and not isinstance(shape, dict):
        read, shape = read or _Typed(read_value, kind=shape), schema_of(shape)
    suffix = [user(frame.prompt("output_format", schema=shape))] if output is not None else []
    specs = [tool.spec for tool in (tools or {}).values()]
    # A reply that may turn out to be unreadable is no answer until it is whole.
    final = final and frame.is_final and not (shape or read)
    return await _Asking(
        frame, conversation, role, tuple(specs), shape, read, suffix, quiet, on_line, max_tokens, final
    ).perform()


class _Typed(partial[Any]):
    """The reader of a type. It would find a value even among the arguments of a call."""


class _Asking(msgspec.Struct):
    frame: Frame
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
    final: bool

    async def perform(self) -> Reply:
        watch_preamble(self.frame, self.conversation, self.tools)
        problem = ""
        for _ in range(READ_ATTEMPTS):
            step, reply = await self._exchange()
            if reply.finish == "refusal":
                step.retract()
                raise ReplyError(f"The model refused: {reply.text or 'it gave no reason.'}")
            if step.is_inherited and (asked_again := self._inherited_objection(step.request)):
                step.retract()
                self.suffix = [*self.suffix, *asked_again]
                continue
            try:
                with reading_as_first_edition(True) if step.is_inherited else nullcontext():
                    return self._accept(step, reply)
            except ValueError as error:
                problem = shorten(str(error), 1000).rstrip(".")
            step.retract()
            if step.closing is not None and not reply.text.strip():
                break
            said = [assistant(shorten(reply.text, 4000))] if reply.text.strip() else []
            self.suffix = [*self.suffix, *said, user(self.frame.prompt("ask_again", problem=problem))]
        raise ReplyError(f"The model's reply could not be used: {problem}.")

    def _inherited_objection(self, request: Request) -> list[Message]:
        """What the first edition added in order to ask again, if it did. It stands, however the reply reads today."""
        past = self.frame.journal.past
        record = past.steps.get(current_scope().coming_key)
        if record is None or not past.is_inherited(record) or "thread" not in record.data:
            return []
        thread, size = past.thread(record.data["thread"]), len(request.messages)
        if thread[:size] != request.messages or not size < len(thread) <= size + 2:
            return []
        before, _, after = self.frame.prompt("ask_again", problem="\0").partition("\0")
        return (
            thread[size:] if before and thread[-1].text.startswith(before) and thread[-1].text.endswith(after) else []
        )

    def _accept(self, step: ModelStep, reply: Reply) -> Reply:
        if self.tools and reply.message.calls:
            return reply
        if reply.calls:  # some servers call tools whatever they are offered
            reply = replace(reply, message=assistant(reply.text))
            if not reply.text.strip():
                raise Unreadable("no tools are available now, so answer in text")
        leak = self._leak_in(reply.text)
        if leak and self.tools and leak.calls and reply.finish != "length":
            step.retract()
            return _with_calls(reply, leak, step)
        if leak and (self.tools or not self.read or isinstance(self.read, _Typed)):
            raise Unreadable(LEAKED)
        if self.frame.is_built_in and self.frame.signatures and not (self.read or self.quiet):
            refuse_plan(reply.text, self.frame.signatures)
        if self.read:
            try:
                reply = replace(reply, value=self.read(reply.text))
            except ValueError as error:
                raise Unreadable("it was cut off, so be brief") if reply.finish == "length" else error from None
            if leak and leak.mark in repr(reply.value):  # a pattern's reader may act on a call, but not pass it on
                raise Unreadable(LEAKED)
        if reply.finish == "length":
            self.frame.warn("A reply was cut off at the model's output cap. Raise max_tokens to get all of it.")
        if not self.quiet and not leak:
            self.frame.offer(reply.text)
        return reply

    def _leak_in(self, text: str) -> Leak | None:
        if self.on_line:  # its lines have been acted on already
            return None
        if not (self.tools or self.read or self.frame.is_built_in or current_scope().closing is not None):
            return None  # a user's pattern may read such calls itself; its answer is checked instead
        leak = find_leak(text, self.frame.signatures | {tool.name: tool.parameters for tool in self.tools})
        may_be_output = leak and leak.mark == PLAIN_JSON and not leak.calls and self.frame.agent.output is not None
        return None if may_be_output else leak

    async def _exchange(self) -> tuple[ModelStep, Reply]:
        conversation = self.conversation
        await hear(self.frame, conversation, self.role)
        if conversation.tokens > _SMALLEST_WINDOW or self.frame.journal.past.facts:
            await self._fit_window()
        attempts_left, wants_room = _SHRINK_ATTEMPTS, True
        while True:
            request = Request(
                messages=conversation.messages + self.suffix if self.suffix else conversation.messages,
                tools=self.tools,
                schema=None if self.tools else self.schema,  # with both, some servers stop calling tools
                max_tokens=self.max_tokens,
            )
            step = ModelStep(self.frame, request, self.role, self.quiet, self.on_line)
            if step.stream and self.final and step.closing is None:
                step.stream.promise = {"tentative" if self.tools else "final": True}
            step.whole = None if self.suffix else conversation
            if step.closing is not None and wants_room:
                step.least_cap = CLOSING_CAP
            attempts_left -= 1
            try:
                return step, await step.perform()
            except ContextOverflow as overflow:
                self.frame.met_window(conversation.tokens)
                conversation.ceiling = min(conversation.tokens, conversation.ceiling or conversation.tokens)
                if attempts_left <= 0 or not await conversation._halve(self._summarise):
                    overflow.args = (f"{overflow} Shorten the task or the instructions, or use a larger window.",)
                    raise
            except LimitReached as limit:
                # A closing answer from part of the conversation is better than none, and then so is a short one.
                if step.closing is None or not wants_room or limit.limit not in ("tokens", "usd"):
                    raise
                wants_room = attempts_left > 0 and await conversation._halve(None)

    async def _fit_window(self) -> None:
        """Each cut is journaled: longer instructions or another tool would move it, and every step after it."""
        journal, key, conversation = self.frame.journal, current_scope().coming_key, self.conversation
        cut, record = journal.past.fact("cut", key), journal.past.steps.get(key)
        is_open = record is None or record.seq in journal.past.tentative or journal.past.is_inherited(record)
        if cut is None and is_open and (cut := self._needed_cut()):
            journal.write("cut", key, cut)
        if cut:
            if cut["window"]:
                self.frame.met_window(cut["window"])
            fixed = conversation._fixed_tokens
            await conversation._shrink(fixed + cut["to"], self._summarise, at_most=fixed + cut["at_most"])

    def _needed_cut(self) -> dict[str, Any] | None:
        """Its sizes are in tokens, beside what always stays."""
        conversation = self.conversation
        if conversation.tokens <= _SMALLEST_WINDOW or len(conversation.messages) <= 2:
            return None
        window = self.frame.traits(self.role)["window"]
        rooms = [max(window - self._overhead(), 1) if window else None, conversation.ceiling]
        room = min(filter(None, rooms), default=None)
        if room is None or conversation.tokens <= room * _FULL:
            return None
        fixed = conversation._fixed_tokens
        free = max(room - fixed, room // 4)
        if conversation.tokens <= fixed + (full := int(free * _FULL)):
            return None
        return {"to": int(free * _AFTER_SHRINKING), "at_most": full, "window": window if room == rooms[0] else None}

    def _overhead(self) -> int:
        return sum(tool.tokens for tool in self.tools) + sum(message.tokens for message in self.suffix)

    async def _summarise(self, transcript: str, tokens: int) -> str:
        return await summarise(self.frame, self.role, transcript, tokens)


def _with_calls(reply: Reply, leak: Leak, step: ModelStep) -> Reply:
    """The reply as the server should have sent it. Mistral's templates take only ids of nine letters and digits."""
    calls = tuple(
        ToolCall(name=name, arguments=arguments, id=fingerprint(step.key, step.digest, place)[:9])
        for place, (name, arguments) in enumerate(leak.calls)
    )
    return replace(reply, message=Message(role="assistant", text=reply.text[: leak.start].strip(), calls=calls))


async def summarise(frame: Frame, role: str | None, transcript: str, tokens: int) -> str:
    """The text that stands in for `transcript`. Where no model call can be spared, that is its start and end."""
    summary = transcript
    if current_scope().closing is None:
        prompt = user(frame.prompt("summarise", words=tokens // 2, conversation=transcript))
        try:
            reply = await ModelStep(frame, Request(messages=[prompt]), role, True, None).perform()
            summary = reply.text if reply.text.strip() and reply.finish != "refusal" else summary
        except ContextOverflow:
            frame.warn("Old turns were cut, not summarised: they did not fit the context window.")
    return frame.prompt("summary", summary=summary)
