"""One tool call: validated, limited, approved, announced in the journal, run, and recorded."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from patternry.core.base.errors import ConfigError, OutcomeUnknown, ToolError, unknown_name
from patternry.core.base.json_data import as_text, detached, fingerprint, plain
from patternry.core.base.text import clean, shorten
from patternry.core.base.threads import invoke, invoke_inline
from patternry.core.journal.doubts import Doubt
from patternry.core.journal.store import Record
from patternry.core.parsing.names import match_name
from patternry.core.runtime.call_order import Place
from patternry.core.runtime.frame import Frame
from patternry.core.runtime.scope import SCOPE, Scope, current_scope
from patternry.core.steps.admission import Admission
from patternry.core.steps.found_tools import callable_tools, listing, note_found, shown_tools
from patternry.core.steps.hooked import before_tool
from patternry.core.steps.long_results import MOST_KEPT, READ_RESULT, keep_whole
from patternry.core.steps.media import mark_of, marked, split_images
from patternry.core.types.agent_spec import AgentSpec
from patternry.core.types.hooks import Blocked
from patternry.core.types.messages import Image, Message, ToolCall
from patternry.core.types.result import Escalation, Result
from patternry.core.types.signals import LimitReached
from patternry.core.types.tool import Tool, ToolFinder, ToolResult
from patternry.core.types.transfer import Transfer, Transferred

RunAgent = Callable[[AgentSpec, str], Awaitable[Result]]
"""Runs the agent behind a tool, on a task."""
_MAX_ERROR = 2000
_UNKNOWN = "Its outcome is unknown: it may have taken effect, or may yet. Check before you try again."
_WRONG_THREAD = re.compile(r"\b(same|another|different|wrong|main) thread", re.IGNORECASE)
_INLINE = "A blocking tool runs on a thread of its own. To run it on the caller's, mark it @tool(inline=True)."


class ToolStep:
    def __init__(self, frame: Frame, call: ToolCall, tools: Mapping[str, Tool], run_agent: RunAgent) -> None:
        self.frame, self.tools, self.run_agent = frame, callable_tools(frame, tools), run_agent
        self.call = self.written = frame.hooks.scrub(call)
        """`written` is the call as it was made. Hooks and a person may change `call`."""
        self.run, self.journal, self.scope = frame.run, frame.journal, current_scope()
        self.key = self.scope.next_key()
        self.digest = fingerprint("tool", self.call.name, self.call.arguments)
        self.what = f"a call to {call.name!r}"
        self.started = False
        self.images: dict[str, Image] = {}
        self.outcome: dict[str, Any] = {}
        """What its record has to say, besides the result."""

    async def perform(self, place: Place | None = None) -> ToolResult:
        """Whoever gives a `place` also enters it."""
        result = await self._in_order(place)
        self.run.evidence.append((self.call, result.message))
        if isinstance(tool := self.tools.get(self.call.name), Transfer) and not result.is_error:
            raise Transferred(tool)
        return result

    async def _in_order(self, place: Place | None) -> ToolResult:
        order = self.scope.order
        if place or order is None or self.scope.taken > 1:
            return await self._perform(place)
        with (place := order.join(self.tools.get(match_name(self.call.name, self.tools) or ""))):
            return await self._perform(place)

    async def _perform(self, place: Place | None) -> ToolResult:
        journal = self.journal
        record = journal.recall(self.key, self.digest, self.what)
        if record and record.kind == "limit":
            raise LimitReached.of(record.data)
        if record and record.kind == "tool":
            # An agent's own steps say how much of it still stands, so it is replayed, not recalled.
            tool = self.tools.get(record.data["tool"])
            if not (tool and tool.agent and f"{self.key}.1" in journal.past.steps) or "arguments" in record.data:
                return self._recalled(record)
        try:
            value, is_error = await self._outcome(record, place), False
        except (ToolError, Blocked) as error:
            value, is_error = clean(str(error)), True
        value, tool = self.frame.hooks.scrub(value), self.tools.get(self.call.name)
        text = value if type(value) is str else msgspec.json.encode(value).decode()
        most = tool.max_output if tool else _MAX_ERROR
        is_long = most < len(text) <= MOST_KEPT
        if len(text) > most and not is_long:
            value = text = shorten(text, most)
        result = self._result(value, text, is_error)
        if record and record.kind == "tool":
            forms = (result, self._result(value, shorten(text, most), is_error))  # as older runs recorded it
            if record.data.get("unhooked", record.data["message"]) in (form.message.digest for form in forms):
                return self._recalled(record)
        if not self.started:
            journal.go_live(self.key, self.what)
            self.outcome |= self._details  # else its intent has them
            self._announce(replayed=False)
        unhooked, result = result.message, await self._after_hooks(result)
        if result.is_error:
            self.outcome.pop("found", None)
        if is_long and len(result.text) > most:
            result = self._cut(result, most)
        if result.message.images:
            self.run.images.update((mark_of(image), image) for image in result.message.images)
        if result.message is not unhooked:
            self.outcome["unhooked"] = unhooked.digest
        note_found(self.frame, self.scope, self.outcome.get("found", ()))
        value = {} if result.value == result.text else {"value": plain(result.value)}
        self._write("tool", {"message": journal.keep_message(result.message), **self.outcome, **value})
        await journal.sync()
        self._emit("tool_end", result.text, False, is_error=result.is_error)
        return result

    async def _outcome(self, record: Record | None, place: Place | None) -> Any:
        if self.frame.hooks.all or self.journal.past.facts:
            self.call = await before_tool(self.frame, f"{self.key}/{self.digest}", self.call, is_new=record is None)
        if record is None and self.call.name not in self.tools and not self.call.problem:
            self.call = replace(self.call, name=match_name(self.call.name, self.tools) or self.call.name)
        elif record and record.data["tool"] != self.call.name:
            self.call = replace(self.call, name=record.data["tool"])
        admission = Admission(self.frame, self.key, self.digest, self.call, record)
        tool, self.call = self.tools.get(self.call.name), admission.call
        self.outcome |= {"edited": self.call.arguments} if admission.is_edited else {}
        if tool and tool.agent and record and record.kind in ("intent", "tool"):
            self._announce(replayed=True)
            return await self._delegate(tool, self._validated(tool)[1])
        if tool and admission.attempts:  # a crash cut it off, and only a success will say what came of that
            self._doubt(tool, admission)
        admission.require_unchanged(tool)
        tool, arguments = self._validated(tool)
        ahead = await place.wait() if place else None
        try:
            arguments = await admission.admit(tool, arguments, ahead)
        except LimitReached as limit:
            if limit is not ahead and limit.limit != "seconds":
                self.journal.go_live(self.key, self.what)
                self._write("limit", limit.verdict | {"arguments": plain(self.call.arguments)})
            raise
        finally:
            self.call = admission.call
            self.outcome |= {"edited": self.call.arguments} if admission.is_edited else {}
        self._write("intent", self._details | admission.attempt | {"attempt": admission.attempts + 1})
        await self.journal.sync()
        self._announce(replayed=False)
        return await (self._delegate(tool, arguments) if tool.agent else self._attempt(tool, arguments, admission))

    async def _attempt(self, tool: Tool, arguments: dict[str, Any], admission: Admission) -> Any:
        run, context = self.run, admission.context() if tool.context_parameter else None
        known = [*run.untrusted]
        if isinstance(tool, ToolFinder):
            return await self._find(tool, arguments)
        self.outcome |= {"found": [tool.name]} if tool.hidden else {}
        try:
            value = await self._invoke(
                tool, {**arguments, str(tool.context_parameter): context} if context else arguments
            )
        except OutcomeUnknown:
            self._doubt(tool, admission)
            raise
        except asyncio.CancelledError:  # by a time limit or a lost race, after which the run may go on
            self._doubt(tool, admission)
            if "unknown" in self.outcome:
                self.journal.write("cut_off", self.key, {"unknown": self.outcome["unknown"]})
            raise
        finally:  # an error's text can be planted too
            self._note_untrusted([tool.name] * tool.untrusted + (context.untrusted[len(known) :] if context else []))
        if (admission.retries or admission.attempts) and admission.idempotency_key in run.doubts:
            del run.doubts[admission.idempotency_key]
            self.outcome.pop("unknown", None)
            self.outcome["settles"] = admission.idempotency_key
        value, self.images = split_images(value)
        return plain(value)

    async def _find(self, finder: Tool, arguments: dict[str, Any]) -> str:
        names = await self._invoke(
            finder, {**arguments, "among": [tool for tool in self.tools.values() if tool.hidden]}
        )
        self.outcome["found"] = [name for name in names if name in self.tools]
        return listing(self.tools, self.outcome["found"])

    def _doubt(self, tool: Tool, admission: Admission) -> None:
        if not tool.read_only:
            key = self.outcome["unknown"] = admission.idempotency_key
            self.run.doubts[key] = Doubt(tool.name, plain(self.call.arguments))

    def _note_untrusted(self, sources: list[str]) -> None:
        if sources:
            self.outcome["untrusted"] = sources
            self.run.distrust(sources)

    async def _after_hooks(self, result: ToolResult) -> ToolResult:
        if "after_tool" not in self.frame.hooks.points:
            return result
        try:
            text, is_error = (
                await self.frame.hooks.apply("after_tool", result.text, self.frame.info, self.call),
                result.is_error,
            )
        except Blocked as blocked:
            text, is_error = str(blocked), True
        if (text, is_error) == (result.text, result.is_error):
            return result
        return ToolResult(message=self._message(text, is_error), value=text)

    @property
    def _details(self) -> dict[str, Any]:
        return {"arguments": plain(self.call.arguments), "agent": self.frame.label}

    def _recalled(self, record: Record) -> ToolResult:
        self.call = replace(self.call, name=record.data["tool"])
        note_found(self.frame, self.scope, record.data.get("found", ()))
        message = self.journal.past.message(record.data["message"])
        if message.images:
            self.images = {mark_of(image): image for image in message.images}
            self.run.images.update(self.images)
        if message.call_id != self.call.id:
            message = self._message(message.text, message.is_error)
        if not self.started:
            self._announce(replayed=True)
        self._emit("tool_end", message.text, True, is_error=message.is_error)
        return ToolResult(message=message, value=plain(record.data.get("value", message.text)))

    def _validated(self, tool: Tool | None) -> tuple[Tool, dict[str, Any]]:
        if self.call.problem:
            raise ToolError(self.call.problem)
        if tool is None:
            raise ToolError(unknown_name("tool", self.call.name, shown_tools(self.frame, self.tools)))
        try:
            return tool, tool.validate(detached(self.call.arguments))  # a tool may change what it is given
        except ConfigError:
            raise
        except ValueError as error:
            raise ToolError(f"Wrong arguments for {tool.name}: {shorten(str(error), _MAX_ERROR)}") from None

    async def _invoke(self, tool: Tool, arguments: dict[str, Any]) -> Any:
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
            if not tool.read_only and _lost_answer(error):
                raise OutcomeUnknown(f"{failure}\n{_UNKNOWN}") from error
            if not tool.inline and _WRONG_THREAD.search(str(error)):
                failure += f" {_INLINE}"
                self.frame.warn(failure, topic=f"thread of {tool.name}")
            raise ToolError(failure) from error
        finally:
            SCOPE.reset(token)

    async def _delegate(self, tool: Tool, arguments: dict[str, Any]) -> Any:
        assert tool.agent
        token = SCOPE.set(Scope(self.key, self.scope.closing, found=self.scope.found))
        try:
            result = await self.run_agent(tool.agent, arguments["task"])
        finally:
            SCOPE.reset(token)
        self._note_untrusted([tool.name] * tool.untrusted)
        if result.status == "needs_human":
            raise Escalation(result)
        if result.status == "failed":
            raise ToolError(f"{tool.name} failed: {result.reason}")
        if result.status != "done":
            return f"{result.text}\n[{tool.name} stopped early. {result.reason}]".lstrip()
        return result.text if tool.agent.output is None else plain(result.output)

    def _cut(self, result: ToolResult, most: int) -> ToolResult:
        text = shorten(result.text, most)
        value = text = "\n".join([text, *(mark for mark in map(mark_of, result.message.images) if mark not in text)])
        if self.call.name in self.frame.signatures:  # else the pattern called it, and no model could read on
            details, pointer = keep_whole(self.frame, result.text, most)
            self.outcome |= details | {"found": [*self.outcome.get("found", ()), READ_RESULT]}
            text = text.replace(" characters cut here]\n", f" characters cut here]\n{pointer}\n", 1)
        return ToolResult(message=self._message(text, result.is_error), value=value)

    def _result(self, value: Any, text: str, is_error: bool) -> ToolResult:
        if "edited" in self.outcome:
            text = f"[A person changed the arguments to {as_text(self.call.arguments)}.]\n{text}"
        return ToolResult(message=self._message(text, is_error), value=value)

    def _message(self, text: str, is_error: bool) -> Message:
        """An image stays as long as its mark does, so a hook can take it out."""
        name, images = self.written.name, marked(text, self.images)
        return Message(role="tool", text=text, name=name, images=images, call_id=self.call.id, is_error=is_error)

    def _write(self, kind: str, data: dict[str, Any]) -> None:
        self.journal.write(kind, self.key, {"digest": self.digest, "tool": self.call.name, **data})

    def _announce(self, *, replayed: bool) -> None:
        self.started = True
        self._emit("tool_start", "", replayed, arguments=self.call.arguments, call_id=self.call.id)

    def _emit(self, kind: str, text: str, replayed: bool, **data: Any) -> None:
        self.run.emit(kind, self.key, self.frame.label, text, replayed, tool=self.call.name, **data)


def _lost_answer(error: BaseException) -> bool:
    """Whether a client gave up on a request that it may have sent. HTTP libraries share no class for that."""
    names = " ".join(kind.__name__ for kind in type(error).__mro__)
    return bool(re.search("Timeout|Disconnected|ConnectionReset|ConnectionAborted|BrokenPipe|ReadError", names))
