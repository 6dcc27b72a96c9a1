"""One tool call: validated, limited, approved, announced in the journal, run, and recorded."""

from __future__ import annotations

import asyncio
import inspect
import re
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any

import msgspec

from patternry.core.base.errors import ConfigError, OutcomeUnknown, ToolError, unknown_name
from patternry.core.base.json_data import detached, fingerprint, plain
from patternry.core.base.text import clean, shorten
from patternry.core.base.threads import invoke, invoke_inline
from patternry.core.journal.doubts import Doubt, idempotency_key
from patternry.core.journal.store import Record
from patternry.core.runtime.call_order import Place
from patternry.core.runtime.frame import Frame
from patternry.core.runtime.scope import SCOPE, Scope, current_scope
from patternry.core.steps.approval import decide, missing_deps
from patternry.core.steps.approval_rule import needs_approval, with_defaults
from patternry.core.types.agent_spec import AgentSpec
from patternry.core.types.messages import Message, ToolCall
from patternry.core.types.result import Escalation, Result
from patternry.core.types.signals import LimitReached, Paused
from patternry.core.types.tool import Tool, ToolContext, ToolResult

RunAgent = Callable[[AgentSpec, str], Awaitable[Result]]
"""Runs the agent behind a tool, on a task."""
_MAX_ERROR = 2000
_UNKNOWN = "Its outcome is unknown: it may have taken effect, or may yet. Check before you try again."
_WRONG_THREAD = re.compile(r"\b(same|another|different|wrong|main) thread", re.IGNORECASE)
_INLINE = "A blocking tool runs on a thread of its own. To run it on the caller's, mark it @tool(inline=True)."


class ToolStep:
    def __init__(self, frame: Frame, call: ToolCall, tools: Mapping[str, Tool], run_agent: RunAgent) -> None:
        self.frame, self.call, self.tools, self.run_agent = frame, call, tools, run_agent
        self.run, self.journal = frame.run, frame.journal
        self.scope = current_scope()
        self.key = self.scope.next_key()
        self.digest = fingerprint("tool", call.name, call.arguments)
        self.details = {"arguments": plain(call.arguments), "agent": frame.label}
        self.what = f"a call to {call.name!r}"
        self.started = False
        self.idempotency_key = ""

    async def perform(self, place: Place | None = None) -> ToolResult:
        """Whoever gives a `place` also enters it."""
        tool, order = self.tools.get(self.call.name), self.scope.order
        if place or order is None or self.scope.taken > 1:
            return await self._perform(tool, place)
        with (place := order.join(tool)):
            return await self._perform(tool, place)

    async def _perform(self, tool: Tool | None, place: Place | None) -> ToolResult:
        journal, outcome = self.journal, {}
        record = journal.recall(self.key, self.digest, self.what)
        if record and record.kind == "limit":
            raise LimitReached.of(record.data)
        if record and record.kind == "tool":
            # An agent's own steps say how much of it still stands, so it is replayed, not recalled.
            delegated = tool and tool.agent and f"{self.key}.1" in journal.past.steps
            if not delegated or "arguments" in record.data:
                return self._recalled(record)
        try:
            tool, arguments = self._validated(tool)
            if tool.agent and record and record.kind in ("intent", "tool"):
                self._announce(replayed=True)
            else:
                await self._admit(tool, arguments, record, await place.wait() if place else None)
            result = self._result(plain(await (self._delegate if tool.agent else self._invoke)(tool, arguments)), tool)
            if self.run.doubts.pop(self.idempotency_key, None):
                outcome = {"settles": self.idempotency_key}
        except ToolError as error:
            if isinstance(error, OutcomeUnknown) and tool and not tool.read_only:
                self.run.doubts[self.idempotency_key] = Doubt(tool.name, plain(self.call.arguments))
                outcome = {"unknown": self.idempotency_key}
            text = shorten(clean(str(error)), tool.max_output if tool else _MAX_ERROR)
            result = ToolResult(message=self._message(text, True), value=text)
        message = result.message
        replayed = record is not None and record.data.get("message") == message.digest
        if not replayed:
            details = {} if self.started else self.details  # else its intent has them
            if not self.started:
                journal.go_live(self.key, self.what)
                self._announce(replayed=False)
            value = {} if isinstance(result.value, str) else {"value": plain(result.value)}
            self._write("tool", {"message": journal.keep_message(message), **details, **value, **outcome})
            await journal.sync()
        self._emit("tool_end", message.text, replayed, is_error=message.is_error)
        return result

    def _recalled(self, record: Record) -> ToolResult:
        message = self.journal.past.message(record.data["message"])
        if message.call_id != self.call.id:
            message = self._message(message.text, message.is_error)
        self._announce(replayed=True)
        self._emit("tool_end", message.text, True, is_error=message.is_error)
        return ToolResult(message=message, value=plain(record.data.get("value", message.text)))

    def _validated(self, tool: Tool | None) -> tuple[Tool, dict[str, Any]]:
        if self.call.problem:
            raise ToolError(self.call.problem)
        if tool is None:
            raise ToolError(unknown_name("tool", self.call.name, self.tools))
        try:
            return tool, tool.validate(detached(self.call.arguments))  # a tool may change what it is given
        except ConfigError:
            raise
        except ValueError as error:
            raise ToolError(f"Wrong arguments for {tool.name}: {shorten(str(error), _MAX_ERROR)}") from None

    async def _admit(
        self, tool: Tool, arguments: dict[str, Any], record: Record | None, ahead: BaseException | None
    ) -> None:
        """`ahead` is what stopped a call that this one has to follow."""
        if ahead and not isinstance(ahead, Paused):
            raise ahead
        earlier = record.data if record else {}
        attempts, asked = earlier.get("attempt", 0), record if record and record.kind == "question" else None
        retried = earlier.get("retries") if attempts else self._doubt_about(tool, arguments)
        self.idempotency_key = retried or idempotency_key(self.run.id, self.key, self.digest)
        attempt = {"attempt": attempts} | ({"retries": retried} if retried else {})
        self.frame.budget.check_time()
        if not attempts and not asked:
            self._check_limits()  # nobody should approve a call that a limit would refuse
        if asked and asked.seq < self.journal.past.forked_at:
            asked, must_ask = None, True  # an approval in the original run is no licence to run the call in a fork
        else:
            must_ask = bool(asked or ((attempts or retried) and (tool.approval or tool.once)))
        if must_ask or await needs_approval(self.frame, tool, arguments):
            await self._get_approval(tool, asked, attempt, is_interrupted=bool(attempts or retried))
        if ahead:
            raise Paused  # only now, so that the requests of one turn surface together
        self.journal.go_live(self.key, self.what)
        if self.run.deps is None and self._needs_deps(tool):
            raise missing_deps(tool.name)
        if not attempts:
            self._check_limits()  # siblings may have used it up while a person was deciding
            self.frame.budget.charge_tool(self.frame.label, tool.name)
        self._write("intent", self.details | attempt | {"attempt": attempts + 1})
        await self.journal.sync()
        self._announce(replayed=False)

    def _doubt_about(self, tool: Tool, arguments: dict[str, Any]) -> str | None:
        """The key of an earlier call of unknown outcome that gave the function these same values."""
        for key, doubt in self.run.doubts.items():
            with suppress(ValueError):
                if doubt.tool == tool.name and not tool.read_only:
                    theirs = with_defaults(tool, tool.validate(detached(doubt.arguments)))
                    if fingerprint(theirs) == fingerprint(with_defaults(tool, arguments)):
                        return key
        return None

    def _needs_deps(self, tool: Tool) -> bool:
        """A function that takes its context, and names no other part of it, may be passing it on."""
        if not tool.context_parameter or (self.run.deps is None and self.journal.past.fact("deps") is None):
            return False
        code = getattr(inspect.unwrap(tool.function), "__code__", None)
        names = set(code.co_names if code else ())
        is_ours = str(getattr(tool.function, "__module__", "")).startswith("patternry.")
        return not is_ours and ("deps" in names or names.isdisjoint({"idempotency_key", "workspace", "run_id"}))

    def _check_limits(self) -> None:
        try:
            refusal = self.frame.budget.check_tool(self.call.name)
        except LimitReached as limit:
            self.journal.go_live(self.key, self.what)
            self._write("limit", limit.verdict | {"arguments": plain(self.call.arguments)})
            raise
        if refusal:
            raise ToolError(refusal)

    async def _get_approval(
        self, tool: Tool, asked: Record | None, attempt: dict[str, Any], *, is_interrupted: bool
    ) -> None:
        question = {"digest": self.digest, "tool": tool.name, **attempt}
        question |= {"needs_deps": True} if self._needs_deps(tool) else {}
        about = {"tool": tool.name, "arguments": plain(self.call.arguments), "interrupted": is_interrupted}
        decision = await decide(self.frame, self.key, asked, question, about)
        if decision is not True:
            outcome = (
                "This call was cut off and may or may not have taken effect. A person denied running it again."
                if is_interrupted
                else "A person denied this call, so it did not run."
            )
            raise ToolError(f"{outcome} Reason: {decision}" if decision else outcome)

    async def _invoke(self, tool: Tool, arguments: dict[str, Any]) -> Any:
        if tool.context_parameter:
            context = ToolContext(
                deps=self.run.deps,
                run_id=self.run.id,
                idempotency_key=self.idempotency_key,
                find_workspace=lambda: self.frame.workspace,
            )
            arguments = arguments | {tool.context_parameter: context}
        token = SCOPE.set(None)
        deadline = asyncio.timeout(tool.timeout)
        try:
            async with deadline:
                return await (invoke_inline if tool.inline else invoke)(tool.function, **arguments)
        except (ToolError, ConfigError):
            raise
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            if isinstance(error, asyncio.CancelledError) and (task := asyncio.current_task()) and task.cancelling():
                raise  # otherwise it came from something that the tool was waiting for
            if deadline.expired():
                late = f"{tool.name} timed out after {tool.timeout:g} seconds."
                raise OutcomeUnknown(late if tool.read_only else f"{late} {_UNKNOWN}") from None
            failure = f"{tool.name} failed with {type(error).__name__}: {error}"
            if not tool.inline and _WRONG_THREAD.search(str(error)):
                failure += f" {_INLINE}"
                self.frame.warn(failure, topic=f"thread of {tool.name}")
            raise ToolError(failure) from error
        finally:
            SCOPE.reset(token)

    async def _delegate(self, tool: Tool, arguments: dict[str, Any]) -> Any:
        assert tool.agent
        token = SCOPE.set(Scope(self.key, self.scope.closing))
        try:
            result = await self.run_agent(tool.agent, arguments["task"])
        finally:
            SCOPE.reset(token)
        if result.status == "needs_human":
            raise Escalation(result)
        if result.status == "failed":
            raise ToolError(f"{tool.name} failed: {result.reason}")
        if result.status != "done":
            return f"{result.text}\n[{tool.name} stopped early. {result.reason}]".lstrip()
        return result.output

    def _result(self, value: Any, tool: Tool) -> ToolResult:
        text = value if type(value) is str else msgspec.json.encode(value).decode()
        if len(text) > tool.max_output:
            value = text = shorten(text, tool.max_output)
        return ToolResult(message=self._message(text, False), value=value)

    def _message(self, text: str, is_error: bool) -> Message:
        return Message(role="tool", text=text, name=self.call.name, call_id=self.call.id, is_error=is_error)

    def _write(self, kind: str, data: dict[str, Any]) -> None:
        self.journal.write(kind, self.key, {"digest": self.digest, "tool": self.call.name, **data})

    def _announce(self, *, replayed: bool) -> None:
        self.started = True
        self._emit("tool_start", "", replayed, arguments=self.call.arguments, call_id=self.call.id)

    def _emit(self, kind: str, text: str, replayed: bool, **data: Any) -> None:
        self.run.emit(kind, self.key, self.frame.label, text, replayed, tool=self.call.name, **data)
