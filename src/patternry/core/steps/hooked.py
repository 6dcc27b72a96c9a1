"""Runs a user's hooks and instructions. What they return is journaled, so a resumed run does not call them again."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any

import msgspec
from msgspec.structs import replace

from patternry.core.base.errors import HookError
from patternry.core.base.json_data import detached, fingerprint, plain
from patternry.core.base.text import clean
from patternry.core.base.threads import invoke
from patternry.core.runtime.frame import Frame
from patternry.core.types.hooks import Blocked
from patternry.core.types.messages import Task, ToolCall, assistant
from patternry.core.types.model import Request, ToolSpec
from patternry.core.types.signals import Halted

Data = dict[str, Any]


async def _once(frame: Frame, name: str, is_due: bool, work: Callable[[], Awaitable[Data]]) -> Data:
    """What `work` changed, now or when the run was last here. Raises `Blocked` if it did."""
    journal = frame.journal
    data = journal.fact("hook", name)
    if data is None and is_due and not journal.offline:
        try:
            data = await work()
        except Blocked as blocked:
            data = {"blocked": str(blocked)}
        journal.write("hook", name, data)
        await journal.sync()
    if data and "blocked" in data:
        raise Blocked(data["blocked"])
    return data or {}


async def before_run(frame: Frame) -> Task:
    async def work() -> Data:
        task = await frame.hooks.apply("before_run", frame.task, frame.info, only=frame.own_hooks)
        return {} if task == frame.task else {"task": frame.journal.keep_thread(task.messages, "task")}

    with halting():
        is_due = "before_run" in frame.hooks.points and frame.key not in frame.journal.past.steps
        data = await _once(frame, f"{frame.key}/before_run", is_due and bool(frame.own_hooks), work)
    return frame.journal.reread().task_of(data["task"]) if data else frame.task


async def before_message(root: Frame, name: str, text: str) -> str:
    """A message that is sent to the run passes the hooks that its task did."""

    async def work() -> Data:
        return {"text": (await root.hooks.apply("before_run", Task(text), root.info)).text}

    with halting():
        data = await _once(root, f"{name}/before_run", "before_run" in root.hooks.points, work)
    return str(data.get("text", root.hooks.scrub(text)))


async def as_heard_by(frame: Frame, name: str, text: str) -> str:
    """An agent that cleans its task before a model sees it, as `Desk` does, cleans a sent message too."""
    text = await as_heard_by(frame.parent, name, text) if frame.parent else text
    if not (cleaned := getattr(frame.agent, "_cleaned_message", None)):
        return text

    async def work() -> Data:
        return {"text": frame.hooks.scrub(await cleaned(text))}

    async with frame.run.listening:
        return str((await _once(frame, f"{name}/{frame.key}/clean", True, work)).get("text", text))


async def after_run(frame: Frame, text: str) -> str:
    async def work() -> Data:
        changed = await frame.hooks.apply("after_run", text, frame.info, only=frame.own_hooks)
        return {} if changed == text else {"text": changed}

    if not frame.guards_answer and not frame.journal.past.facts:
        return text
    was_given = (earlier := frame.journal.past.result_of(frame.key)) and earlier.data["answer"] == assistant(
        text
    ).digest
    with halting():
        data = await _once(
            frame, f"{frame.key}/after_run/{fingerprint(text)}", frame.guards_answer and not was_given, work
        )
    return str(data.get("text", text))


def recall_block(frame: Frame, name: str) -> None:
    """A model call that a hook blocked has no record of its own."""
    if blocked := (frame.journal.past.fact("hook", f"{name}/before_model") or {}).get("blocked"):
        raise Halted(blocked)


async def before_model(frame: Frame, name: str, request: Request) -> Request:
    async def work() -> Data:
        given = replace(request, messages=[*request.messages])  # a hook may add to the list in place
        changed = await frame.hooks.apply("before_model", given, frame.info)
        if changed == request:
            return {}
        thread = frame.journal.keep_thread(changed.messages, f"{frame.key}/hooked", frame.label)
        tools = {} if [*changed.tools] == [*request.tools] else {"tools": msgspec.to_builtins([*changed.tools])}
        live.append(changed)
        return {"thread": thread, "schema": changed.schema, "max_tokens": changed.max_tokens, **tools}

    live: list[Request] = []
    request = replace(request, messages=[*request.messages])  # its conversation may grow while the hooks work
    with halting():
        data = await _once(frame, f"{name}/before_model", "before_model" in frame.hooks.points, work)
    if live or not data:
        return live[0] if live else request
    tools = msgspec.convert(data["tools"], list[ToolSpec]) if "tools" in data else request.tools
    messages = frame.journal.past.thread(data["thread"])
    return Request(messages=messages, tools=tools, schema=data["schema"], max_tokens=data["max_tokens"])


async def before_tool(frame: Frame, name: str, call: ToolCall, *, is_new: bool) -> ToolCall:
    """Raises `Blocked`, which goes back to the model."""

    async def work() -> Data:
        changed = await frame.hooks.apply("before_tool", replace(call, arguments=detached(call.arguments)), frame.info)
        return {} if changed == call else {"name": changed.name, "arguments": plain(changed.arguments)}

    data = await _once(frame, f"{name}/before_tool", is_new and "before_tool" in frame.hooks.points, work)
    return replace(call, **data) if data else call


@contextmanager
def halting() -> Iterator[None]:
    try:
        yield
    except Blocked as blocked:
        raise Halted(str(blocked)) from None


async def settle_instructions(frame: Frame) -> None:
    """Give the frame a copy of its agent whose instructions are text, so that no pattern need know of functions."""
    function: Any = frame.agent.instructions
    if not callable(function):
        return
    run, recorded = frame.run, frame.journal.past.fact("instructions", frame.key)
    if recorded and (frame.journal.offline or run.lacks_deps):
        text = recorded["text"]
    else:
        try:
            text = frame.hooks.scrub(await invoke(function, frame.info))
        except Exception as error:
            raise HookError(f"The instructions of {frame.label} raised {type(error).__name__}: {error}") from error
        if not isinstance(text, str):
            raise HookError(f"The instructions of {frame.label} must return text, not {type(text).__name__}.")
        if recorded != {"text": (text := clean(text))}:
            frame.journal.write("instructions", frame.key, {"text": text})
    frame.agent = copy(frame.agent)
    object.__setattr__(frame.agent, "instructions", text)
