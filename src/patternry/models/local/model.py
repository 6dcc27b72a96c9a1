"""The embedded model."""

from __future__ import annotations

import asyncio
import json
from dataclasses import KW_ONLY, dataclass
from typing import Any

from msgspec.structs import replace

from patternry.core.base.errors import ConfigError, require_count
from patternry.core.base.threads import in_thread
from patternry.core.types.messages import Message
from patternry.core.types.model import Model, OnText, Reply, Request
from patternry.core.types.usage import Price
from patternry.models.chat import ChatModel
from patternry.models.local import server
from patternry.models.local.weights import Notify


@dataclass(frozen=True)
class _LlamaChat(ChatModel):
    def _response_format(self, schema: dict[str, Any]) -> dict[str, Any]:
        return {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}


@dataclass(frozen=True)
class LocalModel(Model):
    """A model run in this process. `source` is a GGUF file, a folder or a hub repository; empty, it is the default."""

    source: str = ""
    _: KW_ONLY
    window: int = 4096
    max_tokens: int | None = 512
    temperature: float | None = None
    native_tools: bool = False
    """Many small models' chat templates ignore tools without a word, so by default they go in the prompt."""
    price: Price | None = Price(input=0, output=0)  # noqa: RUF009 - immutable
    retries: int = 2
    backoff: float = 0.0
    fallback: Model | str | None = None

    sees_images = False

    def __post_init__(self) -> None:
        require_count("window", self.window, at_least=256)
        object.__setattr__(self, "source", str(self.source))
        object.__setattr__(self, "name", f"local:{self.source}" if self.source else "local")
        ChatModel(self.name, max_tokens=self.max_tokens, temperature=self.temperature)  # checks these settings

    async def prepare(self, notify: Notify) -> None:
        if server.running(self.source, self.window) is None:
            loop = asyncio.get_running_loop()

            def tell(text: str) -> None:
                loop.call_soon_threadsafe(notify, text)

            await in_thread(lambda: server.start(self.source, self.window, tell))

    async def complete(self, request: Request, on_text: OnText | None = None) -> Reply:
        if any(message.images for message in request.messages):
            raise ConfigError("The embedded model cannot see images. Name a model that can.")
        if request.tools and not self.native_tools:
            raise ConfigError(
                'The embedded model takes no native tool calls. Use ReAct(protocol="auto"), or '
                "LocalModel(native_tools=True) for a model whose chat template has them."
            )
        await self.prepare(lambda _: None)
        running = server.running(self.source, self.window)
        assert running
        chat = _LlamaChat(
            self.name,
            base_url=running.url,
            api_key=running.key,
            temperature=self.temperature,
            max_tokens=self.max_tokens,
            extra={"chat_template_kwargs": {"enable_thinking": False}},  # on a CPU, thinking takes minutes
            max_in_flight=1,
        )
        running.unanswered += 1
        reply = await chat.complete(request if self.native_tools else _as_plain_turns(request), on_text)
        running.unanswered -= 1
        return reply


def _as_plain_turns(request: Request) -> Request:
    """Text-only turns that alternate, which is all that some chat templates accept."""
    turns: list[Message] = []
    for message in request.messages:
        if message.role == "tool":
            message = Message(role="user", text=f"{message.name} returned: {message.text}")
        elif message.calls:
            calls = [json.dumps({"tool": call.name, "arguments": call.arguments}) for call in message.calls]
            message = Message(role="assistant", text="\n".join([message.text, *calls]).strip())
        if turns and turns[-1].role == message.role:
            message = Message(role=message.role, text=f"{turns.pop().text}\n\n{message.text}")
        turns.append(message)
    return replace(request, messages=turns)
