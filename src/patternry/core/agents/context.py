"""The context: a pattern's only way to touch the world."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from functools import partial
from pathlib import Path
from typing import Any, Literal, NoReturn, TypeVar, cast, overload

from patternry.core.agents.solving import execute
from patternry.core.base.errors import ConfigError, unknown_name
from patternry.core.base.json_data import as_text, detached, plain
from patternry.core.base.text import clean
from patternry.core.journal.turns import work_of
from patternry.core.parsing.schemas import convert
from patternry.core.runtime import branches
from patternry.core.runtime.branches import Handle
from patternry.core.runtime.call_order import Place
from patternry.core.runtime.frame import AS_TOOL, Frame
from patternry.core.runtime.toolsets import by_name, flatten
from patternry.core.steps.approval import ask_person
from patternry.core.steps.ask import ask
from patternry.core.steps.effect import admit_as_step, perform_effect
from patternry.core.steps.final_answer import Closing, restate
from patternry.core.steps.found_tools import shown_tools
from patternry.core.steps.tool_call import RunAgent, ToolStep
from patternry.core.steps.value_call import ValueCall
from patternry.core.types.agent_spec import AgentSpec
from patternry.core.types.conversation import Conversation
from patternry.core.types.messages import Message, Task, ToolCall
from patternry.core.types.model import Model, Reply
from patternry.core.types.result import Escalation, Result, Status
from patternry.core.types.signals import Stop
from patternry.core.types.tool import Tool, ToolLike, ToolResult

T = TypeVar("T")
_ENDINGS = ("done", "limit", "needs_human", "cancelled", "failed")


class Context:
    """One agent's view of its run. Everything done through it is limited, journaled and traced.

    A resumed run executes `solve` again from the top, and these methods then return what was recorded. So `solve`
    must make the same calls when given the same answers. Only the runtime makes one.
    """

    def __init__(self, frame: Frame) -> None:
        self.agent, self.task = frame.agent, frame.task
        self._frame, self._run = frame, frame.run

    @property
    def transcript(self) -> Sequence[Message] | None:
        """Set it to give `Result.messages` more than the task and the answer."""
        return self._frame.transcript

    @transcript.setter
    def transcript(self, messages: Sequence[Message] | None) -> None:
        self._frame.transcript = messages

    @property
    def smallest_window(self) -> int | None:
        """The tightest context window, in tokens, that has forced a cut in this agent or in one below it."""
        return self._frame.smallest_window

    @property
    def run_id(self) -> str:
        return self._run.id

    @property
    def parent_task(self) -> Task | None:
        """The task of the agent that is running this one."""
        return parent.task if (parent := self._frame.parent) else None

    @property
    def deps(self) -> Any:
        return self._run.deps

    @property
    def version(self) -> int:
        """The pattern's version when this run began. Branch on it to change a pattern without stranding old runs."""
        return int(self._frame.pattern["version"])

    @property
    def workspace(self) -> Path:
        """The run's folder, else the nearest agent's `workspace`, else one that is made for the run."""
        return self._frame.workspace

    def model(self, role: str | None = None) -> Model:
        return self._frame.model(role)

    def native_tools(self, role: str | None = None) -> bool:
        """Whether the model takes tools natively. Unlike the model's own attribute, it is the same in a replay."""
        return bool(self._frame.traits(role)["native_tools"])

    def is_small(self, role: str | None = None) -> bool:
        """Whether the model needs simple prompts and constrained decoding. It is the same in a replay."""
        return self._frame.is_small(role)

    def prompt(self, step: str, /, **values: object) -> str:
        """A step's prompt, filled in: the agent's override, else the default as it was when this run began."""
        return self._frame.prompt(step, **values)

    def conversation(self, task: str | Task, *, system: str = "") -> Conversation:
        """The instructions and `system`, then the history, then the task. Text gets this agent's images and history."""
        return self._frame.conversation(task, system)

    async def ask(
        self,
        prompt: str | Task | Sequence[Message] | Conversation,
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
        """Call the model of `role`. The reply is not added to a `Conversation`: the caller decides what to keep.

        Args:
            prompt: Text is sent with the agent's instructions and its task's history and images; a `Task` with its own.
            tools: Offered natively, as far as they are `shown`. The caller runs `reply.calls` with `call`.
            output: A type for `reply.value`. Its schema is added to the prompt.
            schema: As `output`, for a prompt that already explains the form. A JSON Schema only constrains the reply.
            read: Makes `reply.value` from the text. Its `ValueError` goes back to the model, and at last `ReplyError`.
            quiet: The reply is working text, to be kept out of the answer's stream.
            on_line: Gets each line while the reply streams, once that line is journaled. It may `spawn`.
            final: A promise that the reply's text is this agent's answer, unchanged. Chat clients get it as it comes.
        """
        return await ask(
            self._frame,
            prompt if isinstance(prompt, Conversation) else self._frame.conversation(prompt),
            role=role,
            tools=tools and self.shown(tools),
            output=output,
            schema=schema,
            read=read,
            quiet=quiet,
            on_line=on_line,
            max_tokens=max_tokens,
            final=final,
        )

    async def tools(self, own: ToolLike = ()) -> dict[str, Tool]:
        """The agent's `own` tools and those lent to it, by name. Its own win a clash."""
        return await self._frame.tools(own)

    def shown(self, tools: Mapping[str, Tool]) -> dict[str, Tool]:
        """What to tell a model of now: no hidden tool that is yet to be found, and `read_result` after a cut result."""
        return shown_tools(self._frame, tools)

    @overload
    async def call(self, call: ToolCall, tools: Mapping[str, Tool], /) -> ToolResult: ...
    @overload
    async def call(self, tool: Callable[..., Any] | AgentSpec, arguments: Mapping[str, Any] = ..., /) -> ToolResult: ...
    async def call(self, what: Any, using: Mapping[str, Any] | None = None, /) -> ToolResult:
        """Run a model's call against `tools`, or one tool with `arguments`. A failure is a result, with `is_error`."""
        if not isinstance(what, ToolCall):
            named = by_name(tool for tool in flatten(what) if isinstance(tool, Tool))
            if len(named) != 1:
                raise ConfigError("ctx.call takes one tool and its arguments, or a model's call and the tools.")
            what, using = ToolCall(name=next(iter(named)), arguments=plain(dict(using or {}))), named
        return await call_in_place(self, what, using or {}, None)

    async def run(
        self,
        agent: AgentSpec,
        task: str | Task,
        *,
        role: str | None = None,
        model: Model | str | None = None,
        tools: ToolLike | None = None,
        quiet: bool = False,
        candidate: bool = False,
        check: bool = True,
        final: bool = False,
    ) -> Result:
        """Run a child. Text is a task with no images or history: use `task.with_text` to pass them on.

        Args:
            role: A child with no model of its own gets this role's.
            model: Replaces the child's own.
            tools: Lent to the child. By default it gets those that were lent to this agent.
            quiet: Keeps the child's text out of the answer's stream.
            candidate: Though quiet, its text is this agent's draft until this agent sets one.
            check: Raises `Escalation` if the child ends as `needs_human` or `failed`.
            final: A promise that the child's text is this agent's answer, unchanged.
        """
        if not hasattr(agent, "solve") or isinstance(agent, type):
            raise ConfigError(f"{agent!r} is no agent. Pass an instance, such as Direct().")
        child = self._frame.child(agent, Task.of(task), role=role, model=model, tools=tools, quiet=quiet, final=final)
        try:
            result = await solve_in(child)
        finally:
            if candidate or not quiet:
                self._frame.offer(child.best_text)
        if check and result.status in ("needs_human", "failed"):
            raise Escalation(result)
        return result

    @overload
    async def gather(self, *works: Awaitable[T], return_exceptions: Literal[False] = False) -> list[T]: ...
    @overload
    async def gather(self, *works: Awaitable[T], return_exceptions: bool) -> list[T | Exception]: ...
    async def gather(self, *works: Awaitable[T], return_exceptions: bool = False) -> list[Any]:
        """Run branches concurrently. An exception cancels the others; a pause or a limit lets them run on."""
        return await branches.gather(self._run, works, return_exceptions)

    def spawn(self, work: Awaitable[T]) -> Handle[T]:
        """Start a branch. It is cancelled when this agent ends, if not before."""
        handle = branches.spawn(self._run, work)
        self._frame.spawned.append(handle)
        return handle

    def as_completed(self, works: Iterable[Handle[T] | Awaitable[T]]) -> AsyncIterator[Handle[T]]:
        """Yield handles as they finish, in an order that a replay repeats. Await each for its value."""
        handles = [work if isinstance(work, Handle) else self.spawn(work) for work in works]
        return branches.as_completed(self._run, handles)

    async def step(self, function: Callable[..., Any], /, *args: Any, name: str = "", returns: Any = None) -> Any:
        """Run any other effect once: the clock, randomness, a file, a user's function. Raises `StepError` if it does.

        Pass what it depends on as `args`, so that a replay can check them. The value comes back as plain data, or as
        the type `returns`.
        """
        value = await perform_effect(self._frame, name or getattr(function, "__name__", "step"), function, args)
        return value if returns is None else convert(value, returns)

    async def approve(self, action: str, arguments: Mapping[str, Any] | None = None) -> bool:
        """Ask a person whether to go ahead. With nobody to ask, the run ends as `waiting` and resumes here."""
        return await ask_person(self._frame, tool=clean(action), arguments=plain(dict(arguments or {}))) is True

    async def ask_human(self, question: str) -> str:
        """Ask a person a question. With nobody to ask, the run ends as `waiting` and resumes here."""
        self._frame.show([clean(question)])
        return str(await ask_person(self._frame, question=clean(question)))

    def closing(self, answer: Callable[[], Awaitable[str]]) -> AbstractAsyncContextManager[None]:
        """Hold back one model call. If a limit or `stop("limit", reason)` ends the block, `answer` gives the draft."""
        return Closing(self._frame, answer)

    def draft(self, answer: object) -> None:
        """What the caller gets if the run ends before `solve` returns."""
        self._frame.draft = None if answer is None else as_text(answer)

    def note(self, state: Mapping[str, Any] | None = None, /, **entries: Any) -> None:
        """Set entries of `Result.state`. Lists and dicts are held, not copied, so later changes to them show too."""
        entries = {**(state or {}), **entries}
        self._frame.state.update(entries)
        if self._run.streams_text:
            self._run.emit("state", self._frame.key, self._frame.label, **self._frame.hooks.scrub(plain(entries)))

    def emit(self, kind: str, text: str = "", /, **data: Any) -> None:
        scrub = self._frame.hooks.scrub
        self._run.emit(kind, self._frame.key, self._frame.label, scrub(text), **scrub(data))

    def warn(self, text: str, *, topic: str | None = None) -> None:
        """A warning event, or a log line if nobody is watching. Each text or `topic` is said once a run."""
        self._frame.warn(text, topic=topic)

    def stop(self, status: Status, reason: str = "", text: str | None = None) -> NoReturn:
        """End this agent. Without `text`, the draft is its answer."""
        if status not in _ENDINGS:
            raise ConfigError(unknown_name("status", status, _ENDINGS))
        raise Stop(status, reason, text)


async def call_in_place(ctx: Context, call: ToolCall, tools: Mapping[str, Tool], place: Place | None) -> ToolResult:
    """`ctx.call`, for a pattern that keeps the order of its calls itself."""
    return await ToolStep(ctx._frame, call, tools, _agent_runner(ctx)).perform(place)


async def call_for_value(ctx: Context, call: ToolCall, tools: Mapping[str, Tool]) -> ToolResult:
    """`ctx.call`, for a result that code will use and no model will read."""
    return await ValueCall(ctx._frame, call, tools, _agent_runner(ctx)).perform()


def _agent_runner(ctx: Context) -> RunAgent:
    return partial(ctx.run, role=AS_TOOL, tools=(), quiet=True, check=False)


async def admit_worker(ctx: Context, tool: Tool) -> None:
    """Call it before running `tool` on the agent's task through `ctx.step`."""
    await admit_as_step(ctx._frame, tool, ctx.task.text)


async def restated(ctx: Context, answer: str, task: str | None = None) -> str:
    """`answer` in the agent's `output` type, by a model call if need be. That call sees `task` as the task."""
    return await restate(ctx._frame, answer, task)


def retraces_first_edition(ctx: Context, *, skip: int = 0) -> bool:
    """Whether what the pattern is about to decide was decided already, in a run that the first release recorded.

    Where a built-in pattern now decides otherwise, it keeps the old way for just as long as this holds.
    """
    return ctx._frame.retraces_first_edition(skip=skip)


def has_small_model(ctx: Context, child: AgentSpec[Any], role: str) -> bool:
    """`ctx.is_small`, for a child that may have a model of its own."""
    return ctx._frame.using(child.model).is_small(f"{role}/{child.label}") if child.model else ctx.is_small(role)


def carried(ctx: Context) -> dict[str, Any]:
    """Plain data of this agent's that lasts from one turn of a session to the next. Change it in place."""
    frame = ctx._frame
    if frame.carried is None:  # a copy each, or an agent that runs twice in a turn would see its own changes
        earlier = (frame.journal.fact("turn") or {}).get("carried", {})
        frame.carried = frame.run.carried[frame.path] = detached(earlier.get(frame.path, {}))
    return frame.carried


def earlier_turns(ctx: Context) -> set[str]:
    """The digests of the messages that the session gave this run."""
    return {message.digest for part in ctx._frame.run.history.values() for message in part}


def work_below(ctx: Context, key: str, earlier: Sequence[Message]) -> list[Message]:
    """The calls and results of the child that was step `key`, as messages that can follow `earlier`."""
    return work_of(ctx._frame.journal.reread(), below=key, ids=[message.call_id for message in earlier])


def offer_evidence(ctx: Context, text: str) -> None:
    """Make a tool's output the draft, as a last resort. A waiting run does not show it."""
    ctx._frame.evidence = ctx._frame.draft = text


async def solve_in(frame: Frame) -> Result:
    """Run the frame's agent, with a context of its own."""
    return await execute(frame, lambda: cast("Any", frame.agent).solve(frame.task, Context(frame)))
