"""One model call as a step: recalled if it was recorded, else passed through hooks, sent and recorded."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec.structs import replace

from patternry.core.base.json_data import fingerprint
from patternry.core.base.text import clean
from patternry.core.budget.tree import SMALLEST_CAP
from patternry.core.journal.store import Record
from patternry.core.parsing.leaks import find_leak
from patternry.core.runtime.frame import Frame
from patternry.core.runtime.scope import current_scope
from patternry.core.steps.hooked import before_model, recall_block
from patternry.core.steps.model_request import ModelRequest, Replied
from patternry.core.steps.streaming import ReplyStream
from patternry.core.types.conversation import Conversation
from patternry.core.types.hooks import Blocked
from patternry.core.types.messages import assistant
from patternry.core.types.model import (
    ContextOverflow,
    ModelError,
    PolicyStop,
    Reply,
    Request,
)
from patternry.core.types.signals import Halted, LimitReached
from patternry.core.types.usage import Usage

_WHAT = "a model call"


class ModelStep:
    def __init__(
        self, frame: Frame, request: Request, role: str | None, quiet: bool, on_line: Callable[[str], Any] | None
    ) -> None:
        self.frame, self.role, self.quiet = frame, role, quiet
        self.request = request = frame.hooks.scrub(request)
        self.run, self.journal, self.agent = frame.run, frame.journal, frame.label
        scope = current_scope()
        self.key, self.closing = scope.next_key(), scope.closing
        if "before_model" in frame.hooks.points:  # only what the hooks make of it is stored
            thread = self.journal.name_thread(request.messages)[0]
        else:
            thread = self.journal.keep_thread(request.messages, frame.key, self.agent)
        self.digest = fingerprint("model", thread, [tool.name for tool in request.tools], request.schema)
        self._identity: dict[str, Any] = {"digest": self.digest, "agent": self.agent, "thread": thread}
        self.journal.latest_thread = request.messages
        self.stream: ReplyStream | None = None
        if on_line or self.run.streams_text:
            self.stream = ReplyStream(frame, self.key, self.digest, quiet, on_line)
        self.least_cap = SMALLEST_CAP
        """A limit that leaves room for less output than this refuses the call."""
        self.whole: Conversation | None = None
        """Set it if the request's messages are just this conversation's, to spare two passes over them."""
        self.is_inherited = False
        """Whether the reply is one that the first edition recorded and went on from."""

    def retract(self) -> None:
        """The reply turned out to be unusable."""
        if self.stream:
            self.stream.retract()

    async def perform(self) -> Reply:
        run, journal = self.run, self.journal
        if record := journal.recall(self.key, self._digest_as_recorded(), _WHAT, self._is_alike):
            if self.stream:
                await self.stream.replay_lines(record)
            if record.kind != "line":
                self.is_inherited = journal.past.is_inherited(record) and record.seq + 1 < journal.past.first_edition
                return await self._deliver(self._recalled(record), replayed=True)
        if journal.past.facts:
            recall_block(self.frame, f"{self.key}/{self.digest}")
        turns: list[None] = []
        asyncio.get_running_loop().call_soon(turns.append, None)
        self.frame.budget.check_time()
        journal.go_live(self.key, _WHAT)
        if "before_model" in self.frame.hooks.points:
            await self._pass_hooks()
        model = self.frame.model(self.role)
        if run.listeners:
            about = {"model": model.name, "provider": model.provider, "address": model.address}
            run.emit("model_start", self.key, self.agent, role=self.role, **about)
        thread, size = self._identity["thread"], len(self.request.messages)
        live = ModelRequest(
            self.frame, self.key, self.request, size, thread, self.whole, self.stream, self.closing, self.least_cap
        )
        try:
            replied = await live.send(model)
        except LimitReached as limit:
            self._write("limit", limit.verdict)
            run.emit("model_end", self.key, self.agent, model=model.name, error=limit.reason)
            raise
        except ModelError as error:
            journal.blame(error)
            error.args = self.frame.hooks.scrub(error.args)
            overflow = isinstance(error, ContextOverflow)
            failure = {"error": clean(str(error)), "status": error.status, "overflow": overflow}
            self._write("failure", failure | ({"policy": True} if isinstance(error, PolicyStop) else {}))
            run.emit("model_end", self.key, self.agent, model=model.name, error=str(error))
            raise
        blocked = await self._after_hooks(replied, live) if self.frame.hooks.all else None
        self._record(replied, blocked)
        if blocked:
            raise Halted(blocked)
        if replied.reply.calls:
            journal.sync_soon()  # it shares a commit with the first call's intent
        else:
            await journal.sync()
        if not turns:  # a model that never awaits must not keep its run from being cancelled
            await asyncio.sleep(0)
        return await self._deliver(replied, replayed=False)

    def _digest_as_recorded(self) -> str:
        """Built-in patterns held small models to other schemas in the first edition. The same messages are enough."""
        past = self.journal.past
        record = past.steps.get(self.key)
        if (
            not (record and past.is_inherited(record) and self.frame.is_built_in)
            or record.data["digest"] == self.digest
        ):
            return self.digest
        is_same = record.data.get("thread") == self._identity["thread"] and self.frame.is_small(self.role)
        return str(record.data["digest"]) if is_same else self.digest

    def _is_alike(self, record: Record) -> bool:
        """Whether only instructions, prompts or tools have changed since this call was recorded."""
        data, frame = record.data, self.frame
        if "thread" not in data or data["agent"] != self.agent or data.get("role", self.role) != self.role:
            return record.kind == "line" and frame.is_built_in
        was, now = (
            [message for message in messages if message.role != "system"]
            for messages in (self.journal.past.thread(data["thread"]), self.request.messages)
        )
        return data.get("turns", len(was)) == len(now) and (frame.is_built_in or "turns" in data or was == now)

    async def _pass_hooks(self) -> None:
        self._identity["turns"] = sum(message.role != "system" for message in self.request.messages)
        self.request, self.whole = await before_model(self.frame, f"{self.key}/{self.digest}", self.request), None
        self._identity["thread"] = self.journal.keep_thread(self.request.messages, self.frame.key, self.agent)

    async def _after_hooks(self, replied: Replied, live: ModelRequest) -> str | None:
        """Returns the reason if one blocked the reply. Whatever they do, the call has been paid for."""
        paid = replied.reply
        try:
            reply = await self.frame.hooks.apply("after_model", paid, self.frame.info)
        except Blocked as blocked:
            replied.reply = replace(paid, message=assistant(""))
            return str(blocked)
        except BaseException:
            spending = {"agent": self.agent, "model": replied.model, "usage": msgspec.to_builtins(paid.usage)}
            self.journal.write("charge", self.key, spending)
            raise
        replied.reply = replace(paid, message=live.with_sound_calls(reply) if reply.calls else reply.message)
        return None

    def _write(self, kind: str, data: dict[str, Any]) -> None:
        self.journal.write(kind, self.key, self._identity | data)

    def _record(self, replied: Replied, blocked: str | None) -> None:
        reply = replied.reply
        data = {
            "model": replied.model,
            "reply": self.journal.keep_message(reply.message),
            "usage": msgspec.to_builtins(reply.usage),
            "seconds": int(replied.seconds * 1e4) / 1e4,
        }
        details = {
            "blocked": blocked,
            "role": self.role,
            "tools": [tool.name for tool in self.request.tools],
            "schema": self.request.schema is not None,
            "finish": reply.finish != "stop" and reply.finish,
            "closing": self.closing is not None,
            "capped": replied.cut_off_by and replied.cut_off_by.verdict,
            "response_model": reply.model != replied.model and reply.model,
        }
        self._write("model", data | {name: value for name, value in details.items() if value})

    def _recalled(self, record: Record) -> Replied:
        data = record.data
        if record.kind == "limit":
            raise LimitReached.of(data)
        if "blocked" in data:
            raise Halted(data["blocked"])
        if record.kind == "failure":
            kind = ContextOverflow if data.get("overflow") else PolicyStop if data.get("policy") else ModelError
            error = kind(data["error"], status=data.get("status"))
            vars(error)["_retry_from"] = record.seq
            raise error
        self.run.emit("model_start", self.key, self.agent, "", True, model=data["model"], role=self.role)
        message, usage = self.journal.past.message(data["reply"]), msgspec.convert(data["usage"], Usage)
        name = data.get("response_model", data["model"])
        reply = Reply(message=message, finish=data.get("finish", "stop"), usage=usage, model=name)
        cut_off_by = LimitReached.of(data["capped"]) if "capped" in data else None
        return Replied(data["model"], reply, data["seconds"], cut_off_by)

    async def _deliver(self, replied: Replied, *, replayed: bool) -> Reply:
        reply = replied.reply
        if self.stream:
            await self.stream.finish(reply, replayed=replayed)
        if self.run.listeners:
            data = {"model": replied.model, "usage": reply.usage, "finish": reply.finish, "calls": reply.calls}
            data |= {"response_model": reply.model, "address": replied.address}
            self.run.emit("model_end", self.key, self.agent, reply.text, replayed, **data)
        if replied.cut_off_by:
            if not self.quiet and not reply.calls and not find_leak(reply.text, self.frame.signatures):
                self.frame.offer(reply.text)
            if self.closing is None:
                raise replied.cut_off_by
        return reply
