"""The records that every run makes. A step hands the journal an entry, whose hashing can wait until it is written.

Nothing in an entry changes after that, and nothing in it leads back to the run.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import msgspec

from patternry.core.errors import LimitReached
from patternry.core.journal import Journal
from patternry.core.messages import Message
from patternry.core.model import Reply, Request
from patternry.core.plain import fingerprint, plain

Data = dict[str, Any]


class Started(msgspec.Struct, gc=False):
    data: Data
    task: Sequence[Message]

    def write_to(self, journal: Journal) -> None:
        start = journal.write("start", "", self.data)
        start.data["task"] = journal.keep_thread(self.task, "task")


class Pinned(msgspec.Struct, gc=False):
    kind: str
    key: str
    data: Data

    def write_to(self, journal: Journal) -> None:
        journal.write(self.kind, self.key, self.data)


class AgentInput(msgspec.Struct, gc=False):
    key: str
    name: str
    pattern: str
    task: Sequence[Message]

    def identity(self, journal: Journal) -> Data:
        thread = journal.keep_thread(self.task, "task")
        digest = fingerprint("agent", self.pattern, thread)
        return {"digest": digest, "name": self.name, "pattern": self.pattern, "task": thread}

    def write_to(self, journal: Journal) -> None:
        journal.write("agent", self.key, self.identity(journal))


class ModelInput(msgspec.Struct, gc=False):
    """`owner` is the key of the agent that asks, and `agent` its name."""

    key: str
    request: Request
    owner: str
    agent: str
    _identity: Data | None = None

    def identity(self, journal: Journal) -> Data:
        """What each of the step's records begins with. It stores the messages."""
        if self._identity is None:
            thread = journal.keep_thread(self.request.messages, self.owner, self.agent)
            digest = fingerprint("model", thread, [tool.name for tool in self.request.tools], self.request.schema)
            self._identity = {"digest": digest, "agent": self.agent, "thread": thread}
        return self._identity

    def write(self, journal: Journal, kind: str, data: Data) -> None:
        journal.write(kind, self.key, self.identity(journal) | data)


class Replied(msgspec.Struct, gc=False):
    input: ModelInput
    model: str
    reply: Reply
    seconds: float
    role: str | None
    is_closing: bool
    cut_off_by: LimitReached | None
    as_said: bytes = b""
    """The message as JSON, if the entry has to wait while its pattern can change the arguments of its calls."""

    def write_to(self, journal: Journal) -> None:
        request, reply = self.input.request, self.reply
        message = msgspec.json.decode(self.as_said, type=Message) if self.as_said else reply.message
        data = self.input.identity(journal) | {
            "model": self.model,
            "reply": journal.keep_message(message),
            "usage": msgspec.to_builtins(reply.usage),
            "seconds": int(self.seconds * 1e4) / 1e4,
        }
        if self.role:
            data["role"] = self.role
        if request.tools:
            data["tools"] = [tool.name for tool in request.tools]
        if request.schema is not None:
            data["schema"] = True
        if reply.finish != "stop":
            data["finish"] = reply.finish
        if self.is_closing:
            data["closing"] = True
        if self.cut_off_by:
            data["capped"] = self.cut_off_by.verdict
        journal.write("model", self.input.key, data)


class ToolInput(msgspec.Struct, gc=False):
    key: str
    tool: str
    arguments: Data
    agent: str
    _digest: str = ""

    @property
    def digest(self) -> str:
        self._digest = self._digest or fingerprint("tool", self.tool, self.arguments)
        return self._digest

    @property
    def details(self) -> Data:
        return {"arguments": plain(self.arguments), "agent": self.agent}

    def write(self, journal: Journal, kind: str, data: Data) -> None:
        journal.write(kind, self.key, {"digest": self.digest, "tool": self.tool, **data})


class Intended(msgspec.Struct, gc=False):
    input: ToolInput
    attempt: int

    def write_to(self, journal: Journal) -> None:
        self.input.write(journal, "intent", self.input.details | {"attempt": self.attempt})


class Returned(msgspec.Struct, gc=False):
    input: ToolInput
    message: Message
    value: Any
    was_intended: bool

    def write_to(self, journal: Journal) -> None:
        data: Data = {"message": journal.keep_message(self.message)}
        if not self.was_intended:
            data |= self.input.details
        if not isinstance(self.value, str):
            data["value"] = self.value
        self.input.write(journal, "tool", data)
