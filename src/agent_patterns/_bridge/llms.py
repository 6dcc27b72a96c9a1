"""Entries of `llm_configs` as models, and models as objects with `invoke`, in both directions."""

from __future__ import annotations

import asyncio
import os
import warnings
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields, replace
from typing import Any

from patternry import Agent, ConfigError, Context, Message, Model, Reply, ReplyError, Request, Task
from patternry.core.runtime.registry import resolve_model
from patternry.core.types.messages import assistant
from patternry.core.types.model import OnText

_ROLES = {"human": "user", "ai": "assistant"}
_TYPES = {role: kind for kind, role in _ROLES.items()}
_PROVIDER_ALIASES = {"google": "gemini", "azure_openai": "azure"}
_LANGCHAIN_ADDRESSES = {"openai": "OPENAI_API_BASE", "anthropic": "ANTHROPIC_API_URL"}


class MissingKey(ConfigError, KeyError):
    """Callers catch a missing `model_name` or an unknown placeholder as a `KeyError`."""

    def __str__(self) -> str:
        return str(self.args[0])


def model_of(role: str, config: object) -> Model:
    if isinstance(config, Model | str):
        return resolve_model(config)
    if not isinstance(config, Mapping):
        raise ConfigError(f"llm_configs['{role}'] is a dict with a provider and a model_name, or a Patternry model.")
    settings = {key: value for key, value in config.items() if value is not None}
    provider = str(settings.pop("provider", "")).lower()
    provider = _PROVIDER_ALIASES.get(provider, provider)
    name = settings.pop("model_name", settings.pop("model", ""))
    if provider in _LANGCHAIN_ADDRESSES and (address := os.environ.get(_LANGCHAIN_ADDRESSES[provider])):
        settings = settings if "base_url" in settings else {"base_url": address, **_usual_key(provider), **settings}
    if provider == "openai" and "base_url" in settings:
        provider = "openai-chat"
    try:
        model = resolve_model(f"{provider}:{name or ('' if provider == 'local' else 'unnamed')}")
    except ConfigError as error:
        if "Unknown provider" not in str(error):
            raise
        raise ConfigError(f"Unsupported provider '{provider}' for role '{role}'. {error}") from None
    if not name and provider != "local":
        raise MissingKey(f"llm_configs['{role}'] needs a model_name.")
    return _with_settings(model, settings, provider)


def _usual_key(provider: str) -> dict[str, str]:
    return {"api_key_env": f"{provider.upper()}_API_KEY"}


def _with_settings(model: Any, settings: dict[str, Any], provider: str) -> Model:
    known = {field.name for field in fields(model)} if hasattr(model, "__dataclass_fields__") else set()
    if "top_p" in settings and "extra" in known:
        top_p = settings.pop("top_p")
        sampling = {"generationConfig": {"topP": top_p}} if provider == "gemini" else {"top_p": top_p}
        settings["extra"] = sampling | settings.get("extra", {})
    if ignored := sorted(settings.keys() - known):
        warnings.warn(f"llm_configs: {provider} has no setting {', '.join(ignored)}, so it is ignored.", stacklevel=2)
    usable = {key: value for key, value in settings.items() if key in known}
    changed: Model = replace(model, **usable) if usable else model
    return changed


@dataclass(frozen=True)
class Turn:
    """A message with the attributes of LangChain's."""

    content: str
    type: str = "ai"


@dataclass(frozen=True)
class LLM:
    """What `_get_llm` returns."""

    model: Model

    def invoke(self, messages: Any) -> Turn:
        """Takes text, or a list of LangChain messages, (role, text) pairs or dicts with a role and content."""
        given = [messages] if isinstance(messages, str) else messages
        result = _OneCall(tuple(map(_as_message, given)), model=self.model).run("invoke")
        if result.status != "done":
            raise ReplyError(result.reason)
        return Turn(result.text)


@dataclass(frozen=True)
class _OneCall(Agent):
    messages: tuple[Message, ...]

    async def solve(self, task: Task, ctx: Context) -> str:
        return (await ctx.ask(self.messages)).text


def _as_message(entry: Any) -> Message:
    if isinstance(entry, str):
        role, text = "user", entry
    elif isinstance(entry, Mapping):
        role, text = entry["role"], entry["content"]
    else:
        role, text = entry if isinstance(entry, tuple | list) else (entry.type, entry.content)
    return Task("", history=[(_ROLES.get(role, role), text)]).history[0]


class ForeignModel(Model):
    """Whatever an overridden `_get_llm` returns. It need not be thread-safe: its calls are made in turn."""

    native_tools = False

    def __init__(self, llm: Any) -> None:
        self._llm, self._thread = llm, ThreadPoolExecutor(1)

    async def complete(self, request: Request, on_text: OnText | None = None) -> Reply:
        turns = [_as_turn(message) for message in request.messages]
        content = await asyncio.wrap_future(self._thread.submit(self._invoke, turns))
        if isinstance(content, list):  # content blocks
            content = "".join(block if isinstance(block, str) else block.get("text", "") for block in content)
        return Reply(message=assistant(str(content)))

    def _invoke(self, turns: list[Any]) -> Any:
        try:
            reply = self._llm.invoke(turns)
        except StopIteration:  # it cannot pass through a future
            raise RuntimeError("The model has run out of replies.") from None
        return getattr(reply, "content", reply)


def _as_turn(message: Message) -> Any:
    """LangChain's models accept only its own messages, so those are used where it is installed."""
    kind = _TYPES.get(message.role, message.role)
    try:
        from langchain_core.messages import convert_to_messages  # type: ignore[import-not-found, unused-ignore]
    except ImportError:
        return Turn(message.text, kind)
    return convert_to_messages([(kind, message.text)])[0]


class Unconfigured(Model):
    """A role that is set up wrongly is an error only once it is used."""

    def __init__(self, error: Exception) -> None:
        self._error = error

    async def complete(self, request: Request, on_text: OnText | None = None) -> Reply:
        raise self._error
