"""The models behind "provider:NAME"."""

from __future__ import annotations

import os
from collections.abc import Callable

from patternry import models
from patternry.models.hosted import HostedModel
from patternry.models.proxies import PROXY_VARIABLES
from patternry.models.vendors import VENDORS, address, host_of, is_vendor_host

_MOST_SHARED = 256
_VARIABLES = (
    *(name for vendor in VENDORS.values() for name in (*vendor.key_variables, vendor.url_variable)),
    *("OPENAI_API_VERSION", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "GOOGLE_GENAI_API_VERSION"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", *PROXY_VARIABLES),
)
"""All that a model reads."""
NAMED_MODELS: dict[tuple[str, str], tuple[list[str | None], HostedModel]] = {}
"""The models behind names, each with the values of the variables that it was made with."""


def _shared(make: Callable[[str], HostedModel]) -> Callable[[str], HostedModel]:
    """Runs share a model until the environment, which holds its key, address and proxy, changes."""

    def shared(name: str) -> HostedModel:
        environment = [*map(os.environ.get, _VARIABLES)]
        made_in, model = NAMED_MODELS.get((make.__name__, name), (None, None))
        if model is None or made_in != environment:
            if model or len(NAMED_MODELS) >= _MOST_SHARED:
                NAMED_MODELS.clear()
            model = make(name)
            if model._read_environment():
                NAMED_MODELS[make.__name__, name] = environment, model
        return model

    return shared


@_shared
def openai(name: str) -> HostedModel:
    """Responses at OpenAI itself, whose newer models take tools nowhere else. Chat Completions at any other server."""
    at_openai = is_vendor_host("openai", host_of(*address("openai", None)))
    return openai_responses(name) if at_openai else openai_chat(name)


@_shared
def openai_chat(name: str) -> HostedModel:
    return models.ChatModel(name)


@_shared
def openai_responses(name: str) -> HostedModel:
    return models.ResponsesModel(name)


@_shared
def anthropic(name: str) -> HostedModel:
    return models.AnthropicModel(name)


@_shared
def gemini(name: str) -> HostedModel:
    return models.GeminiModel(name)


@_shared
def azure(name: str) -> HostedModel:
    """Responses on Azure's v1 API, or Chat Completions on the dated one if OPENAI_API_VERSION names a date."""
    kind = models.ChatModel if os.environ.get("OPENAI_API_VERSION") else models.ResponsesModel
    return kind(name, provider="azure")


@_shared
def openrouter(name: str) -> HostedModel:
    return models.ChatModel(name, provider="openrouter")


@_shared
def ollama(name: str) -> HostedModel:
    return models.ChatModel(name, provider="ollama")
