"""The bodies of requests and responses, as OpenAPI describes them."""

from __future__ import annotations

import base64
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from patternry.core.base.errors import ConfigError
from patternry.core.types import budget, limits, result
from patternry.core.types.messages import Image, Task

RunStatus = Literal["running", "done", "limit", "waiting", "needs_human", "cancelled", "failed"]
Count = Annotated[int, Field(ge=0, le=2**53)]
Name = Annotated[str, Field(pattern=r"^[^\x00-\x1f\x7f-\x9f]{1,200}$")]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]


def inline_image(url: str) -> Image:
    """Any other kind of address would have the server, or a provider, fetch what a client names."""
    head, _, content = url.partition(",")
    try:
        if head.startswith("data:") and head.endswith(";base64"):
            return Image.of(base64.b64decode(content, validate=True))
    except ConfigError:
        raise
    except ValueError:
        pass
    raise ConfigError("Send an image as a base64 data: URL. The server opens no addresses or paths for a client.")


class Body(BaseModel):
    """A misspelt key is refused: a limit that was silently ignored would cost money."""

    model_config = ConfigDict(extra="forbid", strict=True)


class Limits(Body):
    model_calls: Count | None = None
    tool_calls: Count | None = None
    per_tool: dict[str, Count] = {}
    tokens: Count | None = None
    usd: Amount | None = None
    seconds: Amount | None = None

    def build(self) -> limits.Limits:
        return limits.Limits(**self.model_dump())


class Budget(Body):
    name: Name
    limits: Limits
    per: Literal["hour", "day", "month"] | None = None

    def build(self) -> budget.Budget:
        return budget.Budget(self.name, self.limits.build(), self.per)


class Turn(Body):
    role: Literal["system", "user", "assistant"]
    content: str


class Attachment(Body):
    name: Name
    content: str = Field(description="Base64.")

    def read(self) -> tuple[str, bytes]:
        try:
            return self.name, base64.b64decode(self.content, validate=True)
        except ValueError:
            raise ConfigError(f"Send the content of {self.name!r} in base64.") from None


class NewRun(Body):
    model_config = ConfigDict(json_schema_extra={"examples": [{"agent": "assistant", "task": "What is 17 * 23?"}]})

    agent: str | dict[str, Any] = Field(description="A saved agent's name, or a definition.")
    task: str
    images: list[str] = Field([], description="Base64 `data:` URLs.")
    files: list[Attachment] = Field([], description="Documents, and pictures too.")
    history: list[Turn] = []
    model: str | None = Field(None, description="Another of the server's models.")
    limits: Limits | None = None
    run_id: str | None = Field(None, pattern=r"^[A-Za-z0-9][\w.:-]{0,199}$", description="The same id is one run.")
    session: Name | None = Field(None, description="The conversation of which this run is the next turn.")
    user: Name | None = Field(None, description="Whose run it is. Sessions and memory are separate for each.")
    budget: Budget | None = Field(None, description="Limits shared with every run that names it.")

    def to_task(self) -> Task:
        images, history = list(map(inline_image, self.images)), [turn.model_dump() for turn in self.history]
        return Task(self.task, images, history, [file.read() for file in self.files])


class NewMessage(Body):
    text: str
    user: Name | None = Field(None, description="If given, the run has to be this user's.")


class Verdict(Body):
    approve: bool
    by: str = Field("", max_length=200, description="Who decided. The server takes the client's word for it.")
    arguments: dict[str, Any] | None = Field(None, description="With an approval: these replace the model's.")
    reason: str = Field("", description="With a denial: the model reads it.")

    def build(self) -> result.Decision:
        if self.reason if self.approve else self.arguments is not None:
            raise ConfigError("arguments go with an approval, and a reason with a denial.")
        return result.Approve(self.arguments, self.by) if self.approve else result.Deny(self.reason, self.by)


class Resumption(Body):
    decisions: dict[str, bool | str | Verdict] = Field(
        default={},
        description="By request id. `true` approves; `false` or a reason denies; to a question, text answers.",
    )
    limits: Limits | None = None
    agent: str | None = Field(
        default=None, description="A saved agent to go on with, such as one with a higher `max_steps`."
    )
    budget: Budget | None = Field(default=None, description="Replaces the one that the run had.")
    settings: dict[str, Count | Amount] = Field(
        default={}, description="Higher numbers by place, as in a run's `reached`: `max_steps`, `members.0.limits.usd`."
    )

    def to_decisions(self) -> dict[str, result.Decision]:
        return {name: each.build() if isinstance(each, Verdict) else each for name, each in self.decisions.items()}


class Fork(Body):
    at: str = Field(description="The key of the first step to take again.")
    agent: str | None = Field(None, description="A saved agent to go on with, such as one with other prompts.")
    model: str | None = None


class Usage(BaseModel):
    model_config = ConfigDict(extra="allow")

    model_calls: int = 0
    tool_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    usd: float = 0
    unpriced_calls: int = 0


class Pending(BaseModel):
    id: str
    tool: str | None
    arguments: dict[str, Any] | None
    question: str | None
    step: str
    agent: str
    interrupted: bool = Field(description="The call was cut off once already, and may have taken effect.")
    reason: str = Field(description="Why a person is asked, where that is not the tool's own setting.")
    defaults: dict[str, Any] = Field(description="What the tool will use for the arguments that the call leaves out.")
    diff: str = Field(description="What a write would change in a file, as a unified diff. Else it is empty.")


class Decided(BaseModel):
    request: Pending
    decision: bool | str = Field(description="`true`, `false`, the reason for a denial, or an answer.")
    by: str
    decided_at: float
    edited: dict[str, Any] | None = Field(description="The arguments that replaced the model's.")


class InboxEntry(BaseModel):
    run_id: str
    task: str
    since: float
    pending: Pending


class RunSummary(BaseModel):
    run_id: str
    agent: str
    pattern: str
    task: str
    status: RunStatus
    reason: str
    started: float
    updated: float
    usage: Usage
    pending: list[Pending]
    session: str | None
    user: str | None


class ListedRun(RunSummary):
    active: bool = Field(description="Whether some process is working on it.")


class SessionEntry(BaseModel):
    session: str
    user: str | None
    title: str = Field(description="How its first turn begins.")
    latest: RunSummary


class Session(BaseModel):
    session: str
    user: str | None
    messages: list[dict[str, Any]]
    runs: list[RunSummary] = Field(description="Oldest first.")
    usage: Usage


class StepRow(BaseModel):
    key: str = Field(description="Its place in the tree. Its parent is the step with the longest key that starts it.")
    kind: Literal["agent", "model", "tool", "step", "question"]
    name: str
    agent: str
    status: str
    start: float = Field(description="Seconds that the run had worked, without waits for a person.")
    seconds: float
    tokens: int
    preview: str


class Step(StepRow):
    model: str | None
    input: Any
    output: Any
    usage: Usage
    details: dict[str, Any]
    messages: list[dict[str, Any]] = Field(description="Every message that a model call sent.")


class ToolLimit(BaseModel):
    tool: str
    calls: int
    limit: int


class TurnEntry(BaseModel):
    kind: Literal["message", "remark", "tool", "question"] = Field(
        description="A message that was sent to the run, what a model said beside its calls, a call, or a request."
    )
    key: str
    text: str
    agent: str = ""
    name: str = ""
    input: Any = None
    status: str = ""
    began: bool = False
    decided: Decided | None = None


class RunTurn(BaseModel):
    entries: list[TurnEntry]
    queued: list[str] = Field(description="Messages that were sent to it and that it has yet to take in.")
    files: list[str] = Field(description="The names of the task's documents.")
    images: int
    offered_as: str | None = Field(description="The agent's name, if the server was started with it.")


class Run(BaseModel):
    run_id: str
    agent: str
    pattern: str
    task: str
    status: RunStatus
    reason: str
    text: str
    output: Any
    state: dict[str, Any]
    usage: Usage
    limits: dict[str, float]
    reached: dict[str, float] = Field(description="At a limit: the settings that stopped it, by place.")
    per_tool: list[ToolLimit]
    pending: list[Pending]
    decisions: list[Decided]
    session: str | None
    user: str | None
    unread: list[str] = Field(description="Messages that were sent after its last model call.")
    follow_up: str | None = Field(description="In a session, the run that those messages started.")
    active: bool = Field(description="Whether some process is working on it. One that died leaves it `running`.")
    started: float
    seconds: float = Field(description="Working time, at the Unix time `as_of`.")
    as_of: float
    updated: float = Field(description="When its latest record was written.")
    forked_from: dict[str, str] | None
    warnings: list[str] = Field(description="About settings that had no effect.")
    steps: list[StepRow] | None = None
    turn: RunTurn | None = None


class File(BaseModel):
    path: str
    bytes: int
    modified: float


class Files(BaseModel):
    files: list[File]
    more: bool


class AgentEntry(BaseModel):
    name: str
    editable: bool
    label: str = Field("", description="The `agent` of its runs.")
    pattern: str = ""
    description: str = ""
    tools: list[str] = []
    definition: dict[str, Any] | None = None
    problem: str | None = Field(None, description="Why this server cannot run it.")


class Catalog(BaseModel):
    patterns: list[dict[str, Any]]
    tools: list[dict[str, Any]]
    models: list[str] = Field(description="The first is the default.")
    max_runs: int
    max_request_bytes: int


class Link(BaseModel):
    url: str


class Reason(BaseModel):
    message: str
    type: str


class Problem(BaseModel):
    error: Reason
