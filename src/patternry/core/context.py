"""The context: a pattern's only way to touch the world."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Literal, NoReturn, TypeVar, overload

from patternry.core import branches, effects, registry
from patternry.core.asking import Asking
from patternry.core.branches import Handle
from patternry.core.budget import Budget
from patternry.core.calling import ToolStep
from patternry.core.closing import Closing
from patternry.core.conversation import Conversation
from patternry.core.errors import ConfigError, Escalation, Stop, unknown_name
from patternry.core.execution import execute
from patternry.core.limits import NO_LIMITS, Limits
from patternry.core.messages import Message, Task, ToolCall, user
from patternry.core.model import Model, Reply
from patternry.core.people import ask_person
from patternry.core.plain import as_text, clean, plain
from patternry.core.prompts import RUNTIME_PROMPTS, render
from patternry.core.result import Result, Status
from patternry.core.run import Run
from patternry.core.scope import SCOPE, current_scope
from patternry.core.shapes import convert, read_value, schema_of
from patternry.core.tool import Tool, ToolLike, ToolResult, by_name, flatten
from patternry.core.toolsets import open_tools

if TYPE_CHECKING:
    from pathlib import Path

    from patternry.core.agent import Agent

T = TypeVar("T")
_ENDINGS = ("done", "limit", "needs_human", "cancelled", "failed")
_MAX_NESTING = 50
_SPEC = attrgetter("spec")


class Context:
    """One agent's view of its run. Everything done through it is limited, journaled and traced.

    A resumed run executes `solve` again from the top, and these methods then return what was recorded. So `solve`
    must make the same calls when given the same answers. Only the runtime makes one.
    """

    def __init__(
        self,
        run: Run,
        agent: Agent,
        task: Task,
        *,
        key: str = "",
        parent: Context | None = None,
        limits: Limits | None = None,
        model: Model | str | None = None,
        lent: ToolLike = (),
        quiet: bool = False,
    ) -> None:
        self.agent, self.task = agent, task
        self.transcript: Sequence[Message] | None = None
        """Set it to give `Result.messages` more than the task and the answer."""
        self.smallest_window: int | None = None
        """The tightest context window, in tokens, that has forced a cut in this agent or in one below it."""
        self._run, self._key, self._parent, self._label = run, key, parent, agent.label
        self._model, self._lent, self._quiet = model, lent, quiet
        earlier = run.journal.past.charges.get(key, ())
        self._budget: Budget = Budget(
            limits or NO_LIMITS, parent._budget if parent else None, run.journal.clock, earlier
        )
        self._draft: str | None = None
        self._latest_text = ""
        self._latest_rank: tuple[bool, list[int]] = (False, [])
        self._state: dict[str, Any] = {}
        self._spawned: list[Handle[Any]] = []
        self._toolsets = 0
        self._known_traits: dict[str | None, Mapping[str, Any]] = {}
        self._pattern = run.pin("pattern", type(agent).__qualname__, self._describe_pattern)

    def _describe_pattern(self) -> dict[str, Any]:
        return {"version": self.agent.version, "prompts": dict(self.agent.default_prompts)}

    @property
    def run_id(self) -> str:
        return self._run.id

    @property
    def parent_task(self) -> Task | None:
        """The task of the agent that is running this one."""
        return self._parent.task if self._parent else None

    @property
    def deps(self) -> Any:
        return self._run.deps

    @property
    def version(self) -> int:
        """The pattern's version when this run began. Branch on it to change a pattern without stranding old runs."""
        return int(self._pattern["version"])

    @property
    def workspace(self) -> Path:
        """The run's folder, else the nearest agent's `workspace`, else one that is made for the run."""
        run, ctx = self._run, self
        while not getattr(ctx.agent, "workspace", None) and ctx._parent:
            ctx = ctx._parent
        path = run.workspace or getattr(ctx.agent, "workspace", None)
        folder = registry.make_workspace(path, run.id, run.folder)
        run.used_workspace = str(folder)
        return folder

    def model(self, role: str | None = None) -> Model:
        return self._run.model(self._model_for(role))

    def _model_for(self, role: str | None) -> Model | str | None:
        return self.agent.models.get(role, self._model) if role else self._model

    def native_tools(self, role: str | None = None) -> bool:
        """Whether the model takes tools natively. Unlike the model's own attribute, it is the same in a replay."""
        return bool(self._traits(role)["native_tools"])

    def _traits(self, role: str | None) -> Mapping[str, Any]:
        if role not in self._known_traits:
            key = f"{self._key}/{role or ''}"
            self._known_traits[role] = self._run.pin("traits", key, lambda: _traits_of(self.model(role)))
        return self._known_traits[role]

    def _met_window(self, tokens: int) -> None:
        self.smallest_window = min(tokens, self.smallest_window or tokens)
        if self._parent:
            self._parent._met_window(tokens)

    def prompt(self, step: str, /, **values: object) -> str:
        """A step's prompt, filled in: the agent's override, else the default as it was when this run began."""
        if step in self.agent.prompts:
            return render(self.agent.prompts[step], values)
        if step in self.agent.default_prompts:
            return render(self._pattern["prompts"].get(step, self.agent.default_prompts[step]), values)
        if step not in RUNTIME_PROMPTS:
            raise ConfigError(unknown_name("prompt step", step, self.agent.default_prompts))
        return render(self._run.pin("prompt", step, lambda: {"text": RUNTIME_PROMPTS[step]})["text"], values)

    def conversation(self, task: str | Task, *, system: str = "") -> Conversation:
        """The instructions and `system`, then the history, then the task. Text gets this agent's images and history."""
        task = self.task.with_text(task) if isinstance(task, str) else task
        *history, request = task.messages
        own = ("", self._label)
        heard = [turn.labelled if turn.name not in own and turn.role != "tool" else turn for turn in history]
        return Conversation([*self._system(system), *heard, request], pinned=[request])

    def _conversation_of(self, messages: Sequence[Message]) -> Conversation:
        if not messages:
            raise ConfigError("There is nothing to ask: the list of messages is empty.")
        return Conversation(
            [*([] if messages[0].role == "system" else self._system()), *messages], pinned=messages[-1:]
        )

    def _system(self, extra: str = "") -> list[Message]:
        text = "\n\n".join(filter(None, (self.agent.instructions, extra)))
        return [Message(role="system", text=clean(text))] if text else []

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
    ) -> Reply:
        """Call the model of `role`. The reply is not added to a `Conversation`: the caller decides what to keep.

        Args:
            prompt: Text is sent with the agent's instructions and its task's history and images; a `Task` with its own.
            tools: Offered natively. The caller runs `reply.calls` with `call`.
            output: A type for `reply.value`. Its schema is added to the prompt.
            schema: As `output`, for a prompt that already explains the form. A JSON Schema only constrains the reply.
            read: Makes `reply.value` from the text. Its `ValueError` goes back to the model, and at last `ReplyError`.
            quiet: The reply is working text, to be kept out of the answer's stream.
            on_line: Gets each line while the reply streams, once that line is journaled. It may `spawn`.
        """
        if not isinstance(prompt, Conversation):
            prompt = self.conversation(prompt) if isinstance(prompt, str | Task) else self._conversation_of(prompt)
        shape = schema if output is None else output
        if shape is not None and not isinstance(shape, dict):
            read, shape = read or partial(read_value, kind=shape), schema_of(shape)
        suffix = [user(self.prompt("output_format", schema=shape))] if output is not None else []
        specs = tuple(map(_SPEC, tools.values())) if tools else ()
        return await Asking(
            ctx=self,
            conversation=prompt,
            role=role,
            tools=specs,
            schema=shape,
            read=read,
            suffix=suffix,
            quiet=quiet,
            on_line=on_line,
            max_tokens=max_tokens,
        ).perform()

    async def tools(self, own: ToolLike = ()) -> dict[str, Tool]:
        """The agent's `own` tools and those lent to it, by name. Its own win a clash."""
        self._toolsets += 1
        place = f"{self._key}/{self._toolsets}"
        tools = await open_tools(self._run, own, place)
        if self._lent != ():
            lent = await open_tools(self._run, self._lent, f"{place}/lent")
            tools |= {name: tool for name, tool in lent.items() if name not in tools}
        for capped, likely in self._budget.misspelt_tools(tools) if self._budget.is_limited else ():
            self.warn(f"Limits.per_tool caps {capped!r}, which {self._label} lacks. Did you mean {likely!r}?")
        return tools

    @overload
    async def call(self, call: ToolCall, tools: Mapping[str, Tool], /) -> ToolResult: ...
    @overload
    async def call(self, tool: Callable[..., Any] | Agent, arguments: Mapping[str, Any] = ..., /) -> ToolResult: ...
    async def call(self, what: Any, using: Mapping[str, Any] | None = None, /) -> ToolResult:
        """Run a model's call against `tools`, or one tool with `arguments`. A failure is a result, with `is_error`."""
        if not isinstance(what, ToolCall):
            named = by_name(tool for tool in flatten(what) if isinstance(tool, Tool))
            if len(named) != 1:
                raise ConfigError("ctx.call takes one tool and its arguments, or a model's call and the tools.")
            what, using = ToolCall(name=next(iter(named)), arguments=plain(dict(using or {}))), named
        return await ToolStep(self, what, using or {}).perform()

    async def run(
        self,
        agent: Agent,
        task: str | Task,
        *,
        role: str | None = None,
        model: Model | str | None = None,
        tools: ToolLike | None = None,
        quiet: bool = False,
        candidate: bool = False,
        check: bool = True,
    ) -> Result:
        """Run a child. Text is a task with no images or history: use `task.with_text` to pass them on.

        Args:
            role: A child with no model of its own gets this role's.
            model: Replaces the child's own.
            tools: Lent to the child. By default it gets those that were lent to this agent.
            quiet: Keeps the child's text out of the answer's stream.
            candidate: Though quiet, its text is this agent's draft until this agent sets one.
            check: Raises `Escalation` if the child ends as `needs_human` or `failed`.
        """
        if not hasattr(agent, "solve") or isinstance(agent, type):
            raise ConfigError(f"{agent!r} is no agent. Pass an instance, such as Direct().")
        if self._budget.depth >= _MAX_NESTING:
            raise ConfigError(f"Agents are nested more than {_MAX_NESTING} deep. Does one run itself without end?")
        child = Context(
            self._run,
            agent,
            Task.of(task),
            key=current_scope().next_key(),
            parent=self,
            limits=agent.limits,
            model=model or agent.model or self._model_for(role),
            lent=self._lent if tools is None else tools,
            quiet=quiet or self._quiet,
        )
        try:
            result = await execute(child)
        finally:
            if candidate or not quiet:
                self._offer(child._best_text)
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
        self._spawned.append(handle)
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
        value = await effects.perform(self, name or getattr(function, "__name__", "step"), function, args)
        return value if returns is None else convert(value, returns)

    async def approve(self, action: str, arguments: Mapping[str, Any] | None = None) -> bool:
        """Ask a person whether to go ahead. With nobody to ask, the run ends as `waiting` and resumes here."""
        return await ask_person(self, tool=clean(action), arguments=plain(dict(arguments or {}))) is True

    async def ask_human(self, question: str) -> str:
        """Ask a person a question. With nobody to ask, the run ends as `waiting` and resumes here."""
        return str(await ask_person(self, question=clean(question)))

    def closing(self, answer: Callable[[], Awaitable[str]]) -> AbstractAsyncContextManager[None]:
        """Hold back one model call. If a limit or `stop("limit", reason)` ends the block, `answer` gives the draft."""
        return Closing(self, answer)

    def draft(self, answer: object) -> None:
        """What the caller gets if the run ends before `solve` returns."""
        self._draft = None if answer is None else as_text(answer)

    def _offer(self, text: str, *, closing: bool = False) -> None:
        """Where a pattern sets no draft, the last answer-like text stands in: last in the tree, not in time."""
        rank = (closing, scope.place if (scope := SCOPE.get()) else [])
        if text and rank >= self._latest_rank:
            self._latest_text, self._latest_rank = text, rank

    @property
    def _best_text(self) -> str:
        return self._latest_text if self._draft is None else self._draft

    def note(self, state: Mapping[str, Any] | None = None, /, **entries: Any) -> None:
        """Set entries of `Result.state`. Lists and dicts are held, not copied, so later changes to them show too."""
        entries = {**(state or {}), **entries}
        self._state.update(entries)
        if self._run.streams_text:
            self._run.emit("state", self._key, self._label, **plain(entries))

    def emit(self, kind: str, text: str = "", /, **data: Any) -> None:
        self._run.emit(kind, self._key, self._label, text, **data)

    def warn(self, text: str, *, topic: str | None = None) -> None:
        """A warning event, or a log line if nobody is watching. Each text or `topic` is said once a run."""
        self._run.tell("warning", self._key, self._label, text, topic=topic)

    def stop(self, status: Status, reason: str = "", text: str | None = None) -> NoReturn:
        """End this agent. Without `text`, the draft is its answer."""
        if status not in _ENDINGS:
            raise ConfigError(unknown_name("status", status, _ENDINGS))
        raise Stop(status, reason, text)


def _traits_of(model: Model) -> dict[str, Any]:
    return {"native_tools": model.native_tools, "window": model.window}
