"""One model call: reserved, retried, charged and recorded."""

from __future__ import annotations

import asyncio
import random
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from patternry.core.budget import Reservation
from patternry.core.errors import ContextOverflow, LimitReached, ModelError
from patternry.core.messages import BYTES_PER_TOKEN, Message, assistant, user
from patternry.core.model import LONGEST_RETRY_AFTER, Model, Reply, Request
from patternry.core.plain import clean, fingerprint
from patternry.core.relay import Relay
from patternry.core.scope import current_scope
from patternry.core.store import Record
from patternry.core.usage import Usage

if TYPE_CHECKING:
    from patternry.core.context import Context

_WHAT = "a model call"
_LONGEST_BACKOFF = 8.0
_CUT_OFF = "Your output was cut off in the middle of this call, so it did not run. Send it again, shorter if you can."


class ModelStep:
    def __init__(
        self, ctx: Context, request: Request, role: str | None, quiet: bool, on_line: Callable[[str], Any] | None
    ) -> None:
        self.ctx, self.request, self.role = ctx, request, role
        self.run, self.journal, self.agent = ctx._run, ctx._run.journal, ctx.agent.label
        scope = current_scope()
        self.key, self.closing = scope.next_key(), scope.closing
        self.thread = self.journal.keep_thread(request.messages, ctx._key)
        self.digest = fingerprint("model", self.thread, [tool.name for tool in request.tools], request.schema)
        self.relay = Relay(ctx, self.key, self.digest, quiet, on_line)

    async def perform(self) -> Reply:
        record = self.journal.recall(self.key, self.digest, _WHAT)
        if record:
            await self.relay.replay_lines(record)
        if record is None or record.kind == "line":
            return await self._live()
        if record.kind == "limit":
            raise LimitReached(record.data["reason"], record.data["depth"])
        if record.kind == "failure":
            kind = ContextOverflow if record.data.get("overflow") else ModelError
            error = kind(record.data["error"], status=record.data.get("status"))
            vars(error)["_retry_from"] = record.seq
            raise error
        self.run.emit("model_start", self.key, self.agent, "", True, model=record.data["model"], role=self.role)
        reply = Reply(
            message=self.journal.past.message(record.data["reply"]),
            finish=record.data.get("finish", "stop"),
            usage=msgspec.convert(record.data["usage"], Usage),
        )
        return await self._deliver(reply, record, replayed=True)

    async def _live(self) -> Reply:
        self.ctx._budget.check_time()
        self.journal.go_live(self.key, _WHAT)
        model = self.ctx.model(self.role)
        self.run.emit("model_start", self.key, self.agent, model=model.name, role=self.role)
        try:
            reply, record = await self._with_fallbacks(model)
        except LimitReached as limit:
            self._write("limit", {"reason": limit.reason, "depth": limit.depth})
            self.run.emit("model_end", self.key, self.agent, model=model.name, error=limit.reason)
            raise
        except ModelError as error:
            self.journal.blame(error)
            overflow = isinstance(error, ContextOverflow)
            self._write("failure", {"error": clean(str(error)), "status": error.status, "overflow": overflow})
            self.run.emit("model_end", self.key, self.agent, model=model.name, error=str(error))
            raise
        await self.journal.sync()
        return await self._deliver(reply, record, replayed=False)

    async def _deliver(self, reply: Reply, record: Record, *, replayed: bool) -> Reply:
        await self.relay.finish(reply, replayed=replayed)
        if self.run.listeners:
            data = {"model": record.data["model"], "usage": reply.usage, "finish": reply.finish, "calls": reply.calls}
            self.run.emit("model_end", self.key, self.agent, reply.text, replayed, **data)
        if capped := record.data.get("capped"):
            if self.relay.is_answer and not reply.calls:
                self.ctx._offer(reply.text)
            if self.closing is None:
                raise LimitReached(capped["reason"], capped["depth"])
        return reply

    async def _with_fallbacks(self, model: Model) -> tuple[Reply, Record]:
        while True:
            if id(model) not in self.run.down:
                try:
                    return await self._with_retries(model)
                except ModelError as error:
                    if model.fallback is None or isinstance(error, ContextOverflow) or error.status in (400, 422):
                        raise
                    self.run.down.add(id(model))
                    self.ctx.warn(f"{model.name} is down, so its fallback takes over. {error}", topic=model.name)
            model = self.run.model(model.fallback)

    async def _with_retries(self, model: Model) -> tuple[Reply, Record]:
        if id(model) not in self.run.prepared:
            await model.prepare(lambda text: self.run.tell("notice", self.key, self.agent, text))
            self.run.prepared.add(id(model))
        attempt = 0
        while True:
            try:
                return await self._attempt(model)
            except ModelError as error:
                self.relay.discard_partial()
                if not error.retryable or attempt >= model.retries or (error.retry_after or 0) > LONGEST_RETRY_AFTER:
                    raise
                backoff = min(model.backoff * 2**attempt, _LONGEST_BACKOFF) * random.uniform(0.75, 1)
                wait = backoff if error.retry_after is None else error.retry_after
                self.run.emit("warning", self.key, self.agent, f"{error} Trying again in {wait:.1f} s.")
            attempt += 1
            await asyncio.sleep(wait)

    async def _attempt(self, model: Model) -> tuple[Reply, Record]:
        request = self.request
        if self.relay.lines:
            so_far = [assistant("\n".join(self.relay.lines)), user(self.ctx.prompt("continue_lines"))]
            request = replace(request, messages=[*request.messages, *so_far], schema=None)
        estimate = estimate_tokens(request)
        size = round(estimate * self.run.token_ratio.get(model.name, 1.0))
        cap = min(filter(None, (request.max_tokens, model.max_tokens)), default=None)
        reservation = await self.ctx._budget.reserve(model, size, cap, self.closing)
        spender = {"agent": self.agent, "model": model.name}
        spent, started = reservation.worst, self.journal.clock.now()  # what it costs if its usage is lost
        try:
            if spent.tokens:
                self.journal.write("reserve", self.key, spender | {"usage": msgspec.to_builtins(spent)})
                await self.journal.sync()
            reply = await model.complete(replace(request, max_tokens=reservation.cap), self.relay.on_text)
            spent = _priced(model, reply.usage or _assumed(reservation, estimate, reply))
            reply = self._checked(model, reply, reservation, spent)
            spent = replace(spent, model_calls=1, unpriced_calls=int(model.pricing() is None))
        except ModelError as error:
            spent = _priced(model, error.usage) if error.usage else spent if error.billed else Usage()
            if spent.tokens or reservation.worst.tokens:
                self.journal.write("charge", self.key, spender | {"usage": msgspec.to_builtins(spent)})
            raise
        finally:
            seconds = self.journal.clock.now() - started
            self.ctx._budget.settle(reservation, self.agent, model.name, spent, seconds)
        for warning in reply.warnings:
            self.ctx.warn(warning)
        if reply.usage:
            self._compare_sizes(model, estimate, reply.usage.input_tokens)
        reply = replace(reply, message=self.relay.whole(reply.message), usage=spent)
        return reply, self._record(model, reply, reservation, seconds)

    def _checked(self, model: Model, reply: Reply, reservation: Reservation, spent: Usage) -> Reply:
        if reply.calls:
            return replace(reply, message=self._with_sound_calls(reply))
        explained = reply.finish == "refusal" or (reply.finish == "length" and reservation.capped_by)
        if not reply.text.strip() and not explained and not self.relay.lines:
            advice = " It used up its output cap first: raise max_tokens." if reply.finish == "length" else ""
            raise ModelError(f"{model.name} sent an empty reply.{advice}", retryable=True, usage=spent)
        return reply

    def _with_sound_calls(self, reply: Reply) -> Message:
        """Give every call an id of its own, and keep one that was cut off from running."""
        calls, seen = list(reply.calls), set()
        for place, call in enumerate(calls):
            if not call.id or call.id in seen:
                calls[place] = replace(call, id=f"call_{fingerprint(self.key, place)[:16]}")
            seen.add(call.id)
        if reply.finish == "length":
            calls[-1] = replace(calls[-1], problem=_CUT_OFF)
        return replace(reply.message, calls=tuple(calls))

    def _compare_sizes(self, model: Model, estimate: int, reported: int) -> None:
        if reported > estimate and estimate > 200:  # below that, a provider's fixed overhead would skew the ratio
            ratios = self.run.token_ratio
            ratios[model.name] = max(ratios.get(model.name, 1.0), reported / estimate)
        elif estimate > 3000 and 0 < reported < estimate / 4 and not any(m.images for m in self.request.messages):
            self.ctx.warn(
                f"{model.name} read {reported} tokens of a prompt of about {estimate * 3 // 4}: the server has "
                "probably dropped its start. Raise the server's context size, or set the model's window.",
                topic="dropped prompt",
            )

    def _record(self, model: Model, reply: Reply, reservation: Reservation, seconds: float) -> Record:
        limit = reservation.capped_by if reply.finish == "length" else None
        details = {
            "role": self.role,
            "tools": [tool.name for tool in self.request.tools],
            "schema": self.request.schema is not None,
            "finish": None if reply.finish == "stop" else reply.finish,
            "closing": self.closing is not None,
            "capped": limit and {"reason": limit.reason, "depth": limit.depth},
        }
        data = {
            "model": model.name,
            "reply": self.journal.keep_message(reply.message),
            "usage": msgspec.to_builtins(reply.usage),
            "seconds": round(seconds, 4),
        }
        return self._write("model", data | {name: value for name, value in details.items() if value})

    def _write(self, kind: str, data: dict[str, Any]) -> Record:
        common = {"digest": self.digest, "agent": self.agent, "thread": self.thread}
        return self.journal.write(kind, self.key, common | data)


def estimate_tokens(request: Request) -> int:
    size = sum([message.tokens for message in request.messages]) + sum([tool.tokens for tool in request.tools])
    return size + (len(msgspec.json.encode(request.schema)) // BYTES_PER_TOKEN if request.schema else 0)


def _assumed(reservation: Reservation, estimate: int, reply: Reply) -> Usage:
    """The usage of a reply that came without any."""
    if reservation.worst.tokens:
        return reservation.worst
    return Usage(input_tokens=estimate, output_tokens=reply.message.tokens)


def _priced(model: Model, usage: Usage) -> Usage:
    price = model.pricing()
    return replace(usage, usd=price.cost(usage)) if price and not usage.usd else usage
