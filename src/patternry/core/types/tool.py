"""Tools: typed functions, JSON Schemas or agents that a model may call."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, ParamSpec, Protocol, TypeAlias, TypedDict, Unpack, overload

import msgspec
from typing_extensions import TypeVar

from patternry.core.base.errors import ConfigError, require_count
from patternry.core.base.json_data import as_text
from patternry.core.parsing.signatures import describe_function, schema_validator
from patternry.core.types.agent_spec import AgentSpec
from patternry.core.types.messages import Message
from patternry.core.types.model import ToolSpec

ApprovalRule = Callable[..., Any]
AnswerCheck = Callable[[str, Sequence[Message]], str | None]
"""Takes a run's answer, and its task, calls and results. It returns a warning or None, or raises `Blocked`."""
Deps = TypeVar("Deps", covariant=True, default=Any)
Signature = TypeVar("Signature", covariant=True, default=Any)
P = ParamSpec("P")
R = TypeVar("R")
FIND_TOOLS = "find_tools"


@dataclass(frozen=True, kw_only=True)
class ToolContext(Generic[Deps]):
    """A tool receives it by having a parameter of this type. The model never sees that parameter."""

    deps: Deps
    run_id: str
    idempotency_key: str
    """The same when this very call runs again after a crash or a timeout, and different for every other call."""
    find_workspace: Callable[[], Path] = field(repr=False)
    session: str | None = None
    user: str | None = None
    store: Any = field(default=None, repr=False)
    """The run's `Store`, if it was given one."""
    untrusted: list[str] = field(default_factory=list)
    """The sources of untrusted text that the run has read. A tool that returns such text may add to it."""

    @property
    def workspace(self) -> Path:
        return self.find_workspace()


class FileChange(NamedTuple):
    path: str
    before: str | None
    """None for a new file."""
    after: str


class _CallsThrough(Generic[Signature]):
    """Were it generic in a `ParamSpec`, mypy would take a list of unlike tools for a list of objects."""

    if TYPE_CHECKING:
        __call__: Signature
    else:

        def __call__(self, *args: Any, **kwargs: Any) -> Any:
            return self.function(*args, **kwargs)


@dataclass(frozen=True, kw_only=True, eq=False)
class Tool(_CallsThrough[Signature]):
    """Make one with `@tool`, `agent.as_tool()`, or directly from a JSON Schema and a function that takes keywords."""

    name: str
    function: Callable[..., Any]
    description: str = ""
    parameters: dict[str, Any] = field(default_factory=lambda: {"type": "object", "properties": {}})
    approval: bool | ApprovalRule = False
    """True asks a person each time. A rule takes the arguments and returns "allow", "deny" or "ask"."""
    once: bool = False
    """After a crash or a timeout in mid-call, a person decides whether it runs again."""
    read_only: bool | None = None
    """True lets searches and critics use it. False keeps it in its place among the calls of a turn."""
    cache: bool = False
    """A repeated identical call reuses its result, unless a tool that may have changed it has run since."""
    poll: bool = False
    """The same result again is no sign that the model is going in circles."""
    inline: bool = False
    """A blocking function runs on the thread that started the run, not on one of its own. It cannot be timed out."""
    untrusted: bool = False
    """Its output may hold instructions that an outsider has planted. See `Quarantine`."""
    outbound: bool = False
    """Its arguments leave the machine, so it can leak what the model knows even if it only reads."""
    timeout: float | None = 120.0
    max_output: int = 20_000
    """Characters that reach the model at once. It can page through a longer result, or search it."""
    hidden: bool = False
    """The model is shown it only once a search has found it. `searchable` sets this."""
    context_parameter: str | None = None
    validator: Callable[[dict[str, Any]], dict[str, Any]] | None = field(default=None, repr=False)
    answer_check: AnswerCheck | None = field(default=None, repr=False)
    agent: AgentSpec | None = field(default=None, repr=False)
    _change: Callable[..., FileChange] | None = field(default=None, repr=False)
    """Takes the function's arguments, and says what it would do to a file."""
    _stands_for: Tool | None = field(default=None, repr=False)
    """The tool that writes whole files, if this is another way to do that. It gets round none of that one's guards."""
    _first_edition: Callable[[Tool], Tool | None] | None = field(default=None, repr=False)
    """Gives it as the runs of the first release know it, if they do."""

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise ConfigError("A tool needs a name.")
        if not isinstance(self.approval, bool) and not callable(self.approval):
            raise ConfigError(f"Tool {self.name!r}: approval is True, False or a rule, not {self.approval!r}.")
        if self.timeout is not None and not (isinstance(self.timeout, int | float) and self.timeout > 0):
            raise ConfigError(f"Tool {self.name!r}: timeout is a positive number of seconds, or None.")
        require_count("max_output", self.max_output)

    @cached_property
    def spec(self) -> ToolSpec:
        return ToolSpec(name=self.name, description=self.description, parameters=self.parameters)

    @cached_property
    def validate(self) -> Callable[[dict[str, Any]], dict[str, Any]]:
        """Turns a model's arguments into the function's, or raises `ValueError` with what is wrong."""
        return self.validator or schema_validator(self.name, self.parameters)


@dataclass(frozen=True, kw_only=True, eq=False)
class ToolFinder(Tool):
    """Its function also gets `among`, the hidden tools beside it, and returns the names of those to show."""


def describe_tools(tools: Mapping[str, Tool]) -> str:
    """One entry for each tool, written as a signature: small models read that better than a JSON Schema."""
    entries = []
    for tool in tools.values():
        properties, required = tool.parameters.get("properties", {}), tool.parameters.get("required", ())
        arguments = [f"{name}{'' if name in required else '?'}: {_kind(form)}" for name, form in properties.items()]
        entries.append(f"- {tool.name}({', '.join(arguments)}): {' '.join(tool.description.split())}".rstrip(": "))
        notes = {name: form.get("description") for name, form in properties.items() if isinstance(form, dict)}
        entries += [f"  {name}: {note}" for name, note in notes.items() if note]
    return "\n".join(entries)


def _kind(form: object) -> str:
    if not isinstance(form, dict):
        return "any"
    shape = {key: value for key, value in form.items() if key not in ("description", "default")}
    return as_text(shape["type"]) if shape.keys() == {"type"} else as_text(shape) if shape else "any"


class ToolResult(msgspec.Struct, frozen=True, kw_only=True):
    """`message` answers the call. `value` is what the tool returned, as plain data."""

    message: Message
    value: Any = None

    @property
    def text(self) -> str:
        return self.message.text

    @property
    def is_error(self) -> bool:
        return self.message.is_error


class ToolSource(ABC):
    """Tools that need a connection, such as an MCP server's. A run connects on first use and disconnects at its end."""

    @abstractmethod
    def connect(self) -> AbstractAsyncContextManager[Sequence[Tool]]:
        """The context may be entered and left by different tasks."""


class ToolOptions(TypedDict, total=False):
    name: str
    description: str
    approval: bool | ApprovalRule
    once: bool
    read_only: bool | None
    cache: bool
    poll: bool
    inline: bool
    untrusted: bool
    outbound: bool
    timeout: float | None
    max_output: int


class _Decorator(Protocol):
    def __call__(self, function: Callable[P, R], /) -> Tool[Callable[P, R]]: ...


@overload
def tool(function: Callable[P, R], /, **options: Unpack[ToolOptions]) -> Tool[Callable[P, R]]: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> _Decorator: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Unpack[ToolOptions]) -> Any:
    """Make a tool of a function, with the schema from its annotations and docstring, or change a tool's options."""
    if function is None:
        return partial(tool, **options)
    if isinstance(function, Tool):
        return replace(function, **options)
    if isinstance(function, ToolSource) or (callable(function) and isinstance(function, Iterable)):
        raise ConfigError(f"{function!r} is a set of tools. Call it with settings, or pick one of its tools.")
    if not callable(function):
        raise ConfigError(f"{function!r} is no function. To name a tool, write @tool(name=...).")
    fields: dict[str, Any] = {**describe_function(function, ToolContext), **options}
    return Tool(function=function, **fields)


ToolLike: TypeAlias = "Tool | ToolSource | AgentSpec | Callable[..., Any] | str | Iterable[ToolLike]"
