"""The body of an AG-UI request, and the turn and the decisions that it holds."""

from __future__ import annotations

import mimetypes
from collections.abc import Collection
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from patternry.core.agents.options import check_options
from patternry.core.base.errors import ConfigError
from patternry.core.base.json_data import fingerprint
from patternry.core.types.messages import Message, Task
from patternry.core.types.result import Decision, Deny, Pending
from patternry.web.chat.request import Call, paired
from patternry.web.schemas import Attachment, Body, Name, Verdict

_EXAMPLE: dict[str, Any] = {
    "threadId": "ticket-42",
    "runId": "1",
    "messages": [{"id": "1", "role": "user", "content": "What is 17 * 23?"}],
}


class Wire(BaseModel):
    """Unknown fields are kept: a snapshot gives the client its own messages back."""

    model_config = ConfigDict(alias_generator=to_camel, extra="allow")


class Source(Wire):
    type: str
    value: str
    mime_type: str = ""


class ThreadPart(Wire):
    type: str
    text: str = ""
    source: Source | None = None
    metadata: Any = None

    def to_file(self) -> tuple[str, bytes]:
        if self.type not in ("image", "document") or self.source is None:
            raise ConfigError(f"A message holds text, images and documents, and no part of type {self.type!r}.")
        kind, content = self.source.mime_type, self.source.value
        if self.source.type != "data":
            head, _, content = content.partition(";base64,")
            if not head.startswith("data:"):
                raise ConfigError("Send a file's bytes. The server opens no addresses or paths for a client.")
            kind = head.removeprefix("data:")
        name = self.metadata.get("filename") if isinstance(self.metadata, dict) else None
        name = str(name or self.type + (mimetypes.guess_extension(kind) or ""))
        return Attachment.model_construct(name=name, content=content).read()


class ThreadCall(Call, Wire):
    pass


class ThreadMessage(Wire):
    id: str
    role: Literal["system", "developer", "user", "assistant", "tool", "activity", "reasoning"]
    content: str | list[ThreadPart] | dict[str, Any] | None = None
    tool_calls: list[ThreadCall] | None = None
    tool_call_id: str | None = None

    def to_messages(self) -> list[Message]:
        """Empty for what is no part of a model's conversation."""
        if self.role == "activity" or self.role == "reasoning":
            return []
        if isinstance(self.content, dict):
            raise ConfigError(f"The content of message {self.id!r} is neither text nor a list of parts.")
        parts = self.content if isinstance(self.content, list) else [ThreadPart(type="text", text=self.content or "")]
        read = Task("", files=[part.to_file() for part in parts if part.type != "text"])
        message = Message(
            role="system" if self.role == "developer" else self.role,
            text="\n".join(part.text for part in parts if part.type == "text"),
            images=read.images,
            files=read.files,
            calls=tuple(call.to_call() for call in self.tool_calls or () if self.role == "assistant"),
            call_id=self.tool_call_id or "" if self.role == "tool" else "",
        )
        return [message]


class Approval(Body):
    approved: bool
    edited_args: dict[str, Any] | None = Field(None, alias="editedArgs", description="These replace the model's.")
    reason: str = Field("", description="With a denial: the agent reads it.")
    by: str = Field("", max_length=200, description="Who decided.")


def _answer(payload: object) -> str:
    if not isinstance(payload, str):
        raise ConfigError("The payload that answers a question is text.")
    return payload


class Resumed(Wire):
    interrupt_id: str
    status: Literal["resolved", "cancelled"]
    payload: Any = None

    def to_decision(self, request: Pending) -> Decision | None:
        """None for a question that is left unanswered."""
        if request.question is not None:
            return None if self.status == "cancelled" else _answer(self.payload)
        if self.status == "cancelled":
            return Deny()
        try:
            given = Approval.model_validate(self.payload)
        except ValidationError:
            raise ConfigError(f"The payload for {self.interrupt_id!r} does not fit its responseSchema.") from None
        return Verdict(approve=given.approved, arguments=given.edited_args, reason=given.reason, by=given.by).build()


class ThreadRun(Wire):
    """A client's `tools`, `context`, `state` and `forwardedProps` are ignored: the agent has its own."""

    model_config = ConfigDict(json_schema_extra={"examples": [_EXAMPLE]})

    thread_id: Name = Field(description="The session.")
    run_id: str
    messages: list[ThreadMessage]
    resume: list[Resumed] | None = None

    def turn_of(self, message: ThreadMessage) -> str:
        """The id of the run that answers a user's message. A client gives each attempt a new `runId`."""
        return fingerprint("ag-ui", self.thread_id, message.id, message.model_dump()["content"])[:16]

    @property
    def turn(self) -> str | None:
        return next((self.turn_of(message) for message in reversed(self.messages) if message.role == "user"), None)

    def to_task(self, turns: Collection[str]) -> Task:
        """The last message. Its history is what the client has added since the latest of the session's `turns`."""
        news: list[ThreadMessage] = []
        for message in self.messages:
            if message.role == "user" and self.turn_of(message) in turns:
                news.clear()
            elif message.id.rpartition(":")[0] not in turns:
                news.append(message)
        messages = [each for message in news for each in message.to_messages()]
        if not messages or messages[-1].role != "user":
            raise ConfigError("The last message must be the user's, unless the request resumes an interrupt.")
        *history, last = paired(messages)
        history = [each for each in history if each != Message(role=each.role)]
        task = Task(last.text, last.images, history, last.files)
        check_options(task, None, {})
        return task
