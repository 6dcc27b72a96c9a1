"""One tool call: validated, limited, approved, announced in the journal, run, and recorded."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import msgspec

from patternry.core.base.errors import ConfigError, ToolError, unknown_name
from patternry.core.base.json_data import detached, fingerprint, plain
from patternry.core.base.text import clean, shorten
from patternry.core.base.threads import invoke
from patternry.core.journal.store import Record
from patternry.core.runtime.frame import Frame
from patternry.core.runtime.scope import SCOPE, Scope, current_scope
from patternry.core.steps.approval import decide
from patternry.core.types.agent_spec import AgentSpec
from patternry.core.types.messages import Message, ToolCall
from patternry.core.types.result import Escalation, Result
from patternry.core.types.signals import LimitReached
from patternry.core.types.tool import Tool, ToolContext, ToolResult

RunAgent = Callable[[AgentSpec, str], Awaitable[Result]]
"""Runs the agent behind a tool, on a task."""
_MAX_ERROR = 2000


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

    async def perform(self) -> ToolResult:
        journal, tool = self.journal, self.tools.get(self.call.name)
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
                await self._admit(tool, arguments, record)
            result = self._result(plain(await (self._delegate if tool.agent else self._invoke)(tool, arguments)), tool)
        except ToolError as error:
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
            self._write("tool", {"message": journal.keep_message(message), **details, **value})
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

    async def _admit(self, tool: Tool, arguments: dict[str, Any], record: Record | None) -> None:
        attempts = record.data.get("attempt", 0) if record else 0
        asked = record if record and record.kind == "question" else None
        budget = self.frame.budget
        budget.check_time()
        if not attempts and not asked:
            self._check_limits()  # nobody should approve a call that a limit would refuse
        is_in_doubt = attempts and (tool.approval or tool.once)
        if asked or is_in_doubt or (tool.approval and await self._needs_approval(tool, arguments)):
            await self._get_approval(attempts, asked)
        self.journal.go_live(self.key, self.what)
        if not attempts:
            self._check_limits()  # siblings may have used it up while a person was deciding
            budget.charge_tool(self.frame.label, tool.name)
        self._write("intent", self.details | {"attempt": attempts + 1})
        await self.journal.sync()
        self._announce(replayed=False)

    def _check_limits(self) -> None:
        try:
            refusal = self.frame.budget.check_tool(self.call.name)
        except LimitReached as limit:
            self.journal.go_live(self.key, self.what)
            self._write("limit", limit.verdict | {"arguments": plain(self.call.arguments)})
            raise
        if refusal:
            raise ToolError(refusal)

    async def _needs_approval(self, tool: Tool, arguments: dict[str, Any]) -> bool:
        if isinstance(tool.approval, bool):
            return tool.approval
        try:
            ruling = await invoke(tool.approval, **_rule_arguments(tool, arguments))
        except Exception as error:
            raise ConfigError(
                f"The approval rule of {tool.name!r} raised {error!r}, so the call did not run."
            ) from error
        if ruling == "deny":
            raise ToolError("This call is not allowed by the rules, so it did not run.")
        if not isinstance(ruling, bool) and ruling not in ("allow", "ask"):
            raise ConfigError(f'The approval rule of {tool.name!r} returned {ruling!r}, not "allow", "deny" or "ask".')
        return ruling in (True, "ask")

    async def _get_approval(self, attempts: int, asked: Record | None) -> None:
        if asked and asked.seq < self.journal.past.forked_at:
            asked = None  # an approval in the original run is no licence to run the call again in a fork
        question = {"digest": self.digest, "tool": self.call.name, "attempt": attempts}
        about = {"tool": self.call.name, "arguments": plain(self.call.arguments), "interrupted": attempts > 0}
        decision = await decide(self.frame, self.key, asked, question, about)
        if decision is not True:
            outcome = (
                "This call was cut off and may or may not have taken effect. A person denied running it again."
                if attempts
                else "A person denied this call, so it did not run."
            )
            raise ToolError(f"{outcome} Reason: {decision}" if decision else outcome)

    async def _invoke(self, tool: Tool, arguments: dict[str, Any]) -> Any:
        if tool.context_parameter:
            context = ToolContext(
                deps=self.run.deps,
                run_id=self.run.id,
                idempotency_key=fingerprint(self.run.id, self.key, self.digest),
                find_workspace=lambda: self.frame.workspace,
            )
            arguments = arguments | {tool.context_parameter: context}
        token = SCOPE.set(None)
        deadline = asyncio.timeout(tool.timeout)
        try:
            async with deadline:
                return await invoke(tool.function, **arguments)
        except (ToolError, ConfigError):
            raise
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            if isinstance(error, asyncio.CancelledError) and (task := asyncio.current_task()) and task.cancelling():
                raise  # otherwise it came from something that the tool was waiting for
            if deadline.expired():
                raise ToolError(f"{tool.name} timed out after {tool.timeout:g} seconds.") from None
            raise ToolError(f"{tool.name} failed with {type(error).__name__}: {error}") from error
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


def _rule_arguments(tool: Tool, arguments: dict[str, Any]) -> dict[str, Any]:
    """A rule names the arguments that it wants, or has one parameter of another name for all of them as a dict."""
    assert callable(tool.approval)
    defaults = {p.name: p.default for p in inspect.signature(tool.function).parameters.values()}
    values = {name: value for name, value in defaults.items() if value is not inspect.Parameter.empty} | arguments
    wanted = inspect.signature(tool.approval).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in wanted.values()):
        return values
    if len(wanted) == 1 and not wanted.keys() & tool.parameters.get("properties", {}).keys():
        return dict.fromkeys(wanted, values)
    return {name: values[name] for name in wanted if name in values}
