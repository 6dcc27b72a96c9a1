"""Getting a live reply: fallbacks, retries and continuations, each request under a reservation of its own."""

from __future__ import annotations

import asyncio
import random
from operator import attrgetter

import msgspec
from msgspec.structs import replace

from patternry.core.base.json_data import fingerprint
from patternry.core.base.text import clean
from patternry.core.budget.shared import reserve_everywhere
from patternry.core.budget.tree import DEFAULT_CAP, Claim, Reservation
from patternry.core.runtime.frame import Frame
from patternry.core.steps.media import Media
from patternry.core.steps.sound_replies import storable, with_sound_calls
from patternry.core.steps.streaming import ReplyStream
from patternry.core.types.conversation import Conversation
from patternry.core.types.messages import BYTES_PER_TOKEN, Message, assistant, calls_as_text, user
from patternry.core.types.model import (
    LONGEST_RETRY_AFTER,
    ContextOverflow,
    Model,
    ModelError,
    PolicyStop,
    Reply,
    Request,
)
from patternry.core.types.signals import LimitReached
from patternry.core.types.usage import Price, Usage

_CALL_ID, _TOKENS = attrgetter("call_id"), attrgetter("tokens")

_LONGEST_BACKOFF = 8.0

_LONG_PROMPT = 2000  # tokens

_LARGEST_DEFAULT_CAP = 65_536

_MOST_BYTES_PER_TOKEN = 7  # text that a tokenizer packs tighter than this is rare

_MOST_CONTINUATIONS = 20


class Replied(msgspec.Struct):
    model: str
    reply: Reply
    seconds: float
    cut_off_by: LimitReached | None
    address: str = ""


class ModelRequest(msgspec.Struct):
    frame: Frame
    key: str
    request: Request
    size: int
    """How many messages it has. Their list may be a conversation's, to which another branch adds meanwhile."""
    thread: str
    """The name of its messages in the journal."""
    whole: Conversation | None
    stream: ReplyStream | None
    closing: int | None
    least_cap: int
    _raised_cap: int | None = None
    _failures: int = 0
    _was_empty: bool = False

    async def send(self, model: Model) -> Replied:
        passed = {id(model)}
        while True:
            fallback = None if model.fallback is None else self.frame.run.model(model.fallback)
            if fallback is None or id(fallback) in passed:
                return await self._with_retries(model)
            can_serve = fallback.native_tools or not self.request.tools
            if id(model) not in self.frame.run.down or not can_serve:
                try:
                    return await self._with_retries(model)
                except ModelError as error:
                    if isinstance(error, ContextOverflow | PolicyStop) or (
                        error.status in (400, 422) and not error.retryable
                    ):
                        raise  # the request is at fault, not the model
                    if not can_serve:
                        advice = f"Set native_tools=False on {model.name} too, so that it can take over."
                        self.frame.warn(f"The fallback {fallback.name} takes no native tools. {advice}")
                        raise
                    self.frame.run.down += (id(model),)
                    news = f"{model.name} is down, so {fallback.name} takes over."
                    self.frame.warn(f"{news} {error}", topic=news)
            passed.add(id(fallback))
            model = fallback

    async def _with_retries(self, model: Model) -> Replied:
        if id(model) not in self.frame.run.prepared:
            await model.prepare(lambda text: self.frame.run.tell("notice", self.key, self.frame.label, text))
            self.frame.run.prepared += (id(model),)
        attempt = 0
        while True:
            try:
                return await self._attempt(model)
            except ModelError as error:
                self._failures += 1
                if self.stream:
                    self.stream.discard_partial()
                is_last = attempt >= model.retries or id(model) in self.frame.run.down
                if error.fatal or not error.retryable or is_last or (error.retry_after or 0) > LONGEST_RETRY_AFTER:
                    raise
                backoff = min(model.backoff * 2 ** min(attempt, 32), _LONGEST_BACKOFF) * random.uniform(0.75, 1)
                wait = backoff if error.retry_after is None else error.retry_after
                self.frame.run.emit("warning", self.key, self.frame.label, f"{error} Trying again in {wait:.1f} s.")
            attempt += 1
            await asyncio.sleep(wait)

    async def _attempt(self, model: Model) -> Replied:
        whole, stream, messages = self.whole, self.stream, self.request.messages
        its_own = whole._copies.of(messages, self.size) if whole else messages[: self.size]
        request = replace(self.request, messages=its_own)
        if stream and stream.lines:
            so_far = [assistant("\n".join(stream.lines)), user(self.frame.prompt("continue_lines"))]
            request, whole = replace(request, messages=[*request.messages, *so_far], schema=None), None
        if not model.native_tools and not request.tools and any(message.calls for message in request.messages):
            request = replace(request, messages=calls_as_text(request.messages))
        estimate = whole.tokens + _beside_messages(request) if whole else estimate_tokens(request)
        has_media = whole._has_media if whole else any(message.files or message.images for message in request.messages)
        if has_media or self.frame.run.images:
            media = Media(self.frame, model, request)
            request = media.request()
            try:
                return await self._continued(model, request, estimate_tokens(request) + media.page_tokens())
            except ModelError as error:
                if not media.give_way(error):
                    raise
            return await self._attempt(model)
        return await self._continued(model, request, estimate)

    async def _continued(self, model: Model, request: Request, estimate: int) -> Replied:
        stream = self.stream
        replied = await self._exchange(model, request, estimate)
        for _ in range(_MOST_CONTINUATIONS):
            if (reply := replied.reply).finish != "paused":
                break
            size = max(estimate + reply.message.tokens, reply.usage.tokens if reply.usage else 0)
            try:
                replied = await self._exchange(model, replace(request, unfinished=reply.message), size)
            except LimitReached as limit:  # what was said so far is paid for already
                replied.reply = replace(reply, message=assistant(reply.message.text), finish="length", usage=Usage())
                replied.cut_off_by = limit
        if replied.reply.finish == "paused":
            raise ModelError(f"{model.name} had not ended its reply after {_MOST_CONTINUATIONS} continuations.")
        if stream:
            replied.reply = replace(replied.reply, message=stream.whole(replied.reply.message))
        return replied

    async def _exchange(self, model: Model, request: Request, estimate: int) -> Replied:
        """One request, under a reservation of its own."""
        stream, budget = self.stream, self.frame.budget
        cap = request.max_tokens or model.max_tokens or self._raised_cap
        if cap and model.max_tokens:
            cap = min(cap, model.max_tokens)
        price, fees = (budget.price_of(model), model._most_fees()) if budget.limits_money else (None, 0.0)
        claim = Claim(model.name, price, estimate, cap, self.least_cap, self.closing, fees)
        if shared := self.frame.run.shared:
            local, reservation, release = await reserve_everywhere(budget, shared, claim)
        else:
            local = reservation = await budget.reserve(claim)
        spent, started = reservation.worst, self.frame.journal.clock.now()  # what it costs if its usage is lost
        try:
            if budget.is_limited and spent.tokens:
                self._write_spending("reserve", model, spent)
                await self.frame.journal.sync()
            request = replace(request, max_tokens=reservation.cap)
            reply = storable(await model.complete(request, stream.receive if stream else None), model.name)
            if reply.usage and not request.unfinished:
                budget.calibrate(claim, reply.usage.input_tokens)
                if estimate >= _LONG_PROMPT:
                    self._check_nothing_dropped(model, estimate, reply.usage.input_tokens)
            spent = _charged(reply.usage or _assumed(reservation, claim, reply.message), model, budget.price_of(model))
            for warning in reply.warnings:
                self.frame.warn(warning)
            message = reply.message
            if reply.finish == "paused":
                self._write_spending("charge", model, spent)
            else:
                message = self._checked(model, reply, reservation, spent)
        except ModelError as error:
            if error.usage:
                spent = _charged(error.usage, model, budget.price_of(model))
            elif not error.billed:
                spent = Usage()
            if spent.tokens or reservation.worst.tokens:
                self._write_spending("charge", model, spent)
            raise
        except asyncio.CancelledError:  # the provider bills for what it had done
            heard = assistant(stream.heard if stream else "")
            spent = _charged(_assumed(reservation, claim, heard), model, budget.price_of(model))
            self._write_spending("charge", model, spent)
            raise
        finally:
            seconds = self.frame.journal.clock.now() - started
            budget.settle(local, self.frame.label, model.name, spent, seconds)
            if shared:
                await release(spent)
        reply = Reply(message=message, finish=reply.finish, usage=spent, model=clean(reply.model) or model.name)
        cut_off_by = reservation.capped_by if reply.finish == "length" else None
        return Replied(model.name, reply, seconds, cut_off_by, model.address)

    def _write_spending(self, kind: str, model: Model, usage: Usage) -> None:
        self.frame.journal.write(
            kind, self.key, {"agent": self.frame.label, "model": model.name, "usage": msgspec.to_builtins(usage)}
        )

    def _checked(self, model: Model, reply: Reply, reservation: Reservation, spent: Usage) -> Message:
        message = reply.message
        if message.calls:
            return self.with_sound_calls(reply)
        is_cut_off = reply.finish == "length"
        if (
            reply.text.strip()
            or (self.stream and self.stream.lines and (self._was_empty or not self._failures or model.retries < 2))
            or reply.finish == "refusal"
            or (is_cut_off and reservation.capped_by)
        ):
            return message
        self._was_empty = True  # from a faulty server, it means that a broken plan was whole only if it comes twice
        if is_cut_off and reservation.cap and reservation.cap >= DEFAULT_CAP:  # it thought all of our default away
            self._raised_cap = min(4 * reservation.cap, _LARGEST_DEFAULT_CAP)
        advice = " It used up its output cap first: raise max_tokens." if is_cut_off else ""
        raise ModelError(f"{model.name} sent an empty reply.{advice}", retryable=True, retry_after=0, usage=spent)

    def with_sound_calls(self, reply: Reply) -> Message:
        earlier = self.whole._call_ids if self.whole else set(map(_CALL_ID, self.request.messages))
        return with_sound_calls(reply, earlier, self._new_call_id)

    def _new_call_id(self, place: int) -> str:
        return f"call_{fingerprint(self.key, place, self.thread)[:16]}"

    def _check_nothing_dropped(self, model: Model, estimate: int, reported: int) -> None:
        if not 0 < reported < estimate / 2:
            return
        size = sum(len(message.text) for message in self.request.messages)
        if size > max(reported * _MOST_BYTES_PER_TOKEN, 6000):
            self.frame.warn(
                f"{model.name} read {reported} tokens of a prompt of about {size // 4}: the server has probably "
                "dropped its start. Raise the server's context size, or set the model's window.",
                topic="dropped prompt",
            )


def estimate_tokens(request: Request) -> int:
    return int(sum(map(_TOKENS, request.messages))) + _beside_messages(request)


def _beside_messages(request: Request) -> int:
    size: int = sum(map(_TOKENS, request.tools))
    return size + (len(msgspec.json.encode(request.schema)) // BYTES_PER_TOKEN if request.schema else 0)


def _assumed(reservation: Reservation, claim: Claim, reply: Message) -> Usage:
    """The usage of a reply that came without any."""
    if reservation.worst.tokens:
        return reservation.worst
    return Usage(input_tokens=claim.estimate, output_tokens=reply.tokens)


def _charged(usage: Usage, model: Model, price: Price | None) -> Usage:
    """One call's usage, with its cost: what the provider says that it charged, else what its price comes to."""
    usd = usage.usd or (model._cost(usage, price) if price else 0.0)
    counts = Usage() + usage  # without what an adapter added for its own pricing
    return replace(counts, model_calls=1, usd=usd, unpriced_calls=0 if price or usd else 1)
