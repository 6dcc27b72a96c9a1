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

_UNDERCOUNT = 2  # digits and code take more tokens than their length suggests


@dataclass(frozen=True)
class _LlamaChat(ChatModel):
    def _body(self, request: Request, stream: bool) -> dict[str, Any]:
        body = super()._body(replace(request, schema=None), stream)
        return body | {"grammar": _one_line_grammar(request.schema)} if request.schema else body


def _one_line_grammar(schema: dict[str, Any]) -> str:
    """Left to indent its JSON, a model spends a third of its time on that."""
    spacing = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
    options = {"x-guidance": spacing | {"lenient": True, "coerce_one_of": True}}  # replies are validated anyway
    return f"%llguidance {{}}\nstart: %json {json.dumps(schema | options)}"


@dataclass(frozen=True)
class LocalModel(Model):
    """A model run in this process. `source` is a GGUF file, a folder or a hub repository; empty, it is the default."""

    source: str = ""
    _: KW_ONLY
    window: int = 8192
    slots: int = 4
    """How many requests it works on at once, as far as they fit the window together."""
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
        require_count("slots", self.slots)
        object.__setattr__(self, "source", str(self.source))
        object.__setattr__(self, "name", f"local:{self.source}" if self.source else "local")
        ChatModel(self.name, max_tokens=self.max_tokens, temperature=self.temperature)  # checks these settings

    async def prepare(self, notify: Notify) -> None:
        if server.running(self.source, self.window, self.slots) is None:
            loop = asyncio.get_running_loop()

            def tell(text: str) -> None:
                loop.call_soon_threadsafe(notify, text)

            await in_thread(lambda: server.start(self.source, self.window, self.slots, tell))

    async def complete(self, request: Request, on_text: OnText | None = None) -> Reply:
        if any(message.images for message in request.messages):
            raise ConfigError("The embedded model cannot see images. Name a model that can.")
        if request.tools and not self.native_tools:
            raise ConfigError(
                'The embedded model takes no native tool calls. Use ReAct(protocol="auto"), or '
                "LocalModel(native_tools=True) for a model whose chat template has them."
            )
        await self.prepare(lambda _: None)
        running = server.running(self.source, self.window, self.slots)
        assert running
        chat = _LlamaChat(
            self.name,
            base_url=running.url,
            api_key=running.key,
            temperature=self.temperature,
            max_tokens=self.max_tokens,
            extra={"chat_template_kwargs": {"enable_thinking": False}},  # on a CPU, thinking takes minutes
            max_in_flight=self.slots,
        )
        async with running.room.taken(self._most_tokens(request)):
            running.unanswered += 1
            sent = request if self.native_tools else _as_plain_turns(request)
            reply = await chat.complete(sent, on_text and _without_first_newlines(on_text))
            running.unanswered -= 1
        return replace(reply, message=replace(reply.message, text=reply.message.text.lstrip("\n")))

    def _most_tokens(self, request: Request) -> int:
        estimate = sum(message.tokens for message in request.messages) + sum(tool.tokens for tool in request.tools)
        return _UNDERCOUNT * estimate + (request.max_tokens or self.max_tokens or self.window)


def _without_first_newlines(on_text: OnText) -> OnText:
    """They are what is left of the empty thinking block that a chat template puts before a reply."""
    has_begun = False

    async def tell(text: str) -> None:
        nonlocal has_begun
        if text := text if has_begun else text.lstrip("\n"):
            has_begun = True
            await on_text(text)

    return tell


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
