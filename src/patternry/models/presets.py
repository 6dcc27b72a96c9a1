"""The models behind "provider:NAME"."""

from __future__ import annotations

import os

from patternry import models
from patternry.core.model import Model
from patternry.models.vendors import address, host_of, is_vendor_host


def openai(name: str) -> Model:
    """Responses at OpenAI itself, whose newer models take tools nowhere else. Chat Completions at any other server."""
    at_openai = is_vendor_host("openai", host_of(*address("openai", None)))
    return openai_responses(name) if at_openai else openai_chat(name)


def openai_chat(name: str) -> Model:
    return models.ChatModel(name)


def openai_responses(name: str) -> Model:
    return models.ResponsesModel(name)


def anthropic(name: str) -> Model:
    return models.AnthropicModel(name)


def gemini(name: str) -> Model:
    return models.GeminiModel(name)


def azure(name: str) -> Model:
    """Responses on Azure's v1 API, or Chat Completions on the dated one if OPENAI_API_VERSION names a date."""
    kind = models.ChatModel if os.environ.get("OPENAI_API_VERSION") else models.ResponsesModel
    return kind(name, provider="azure")


def openrouter(name: str) -> Model:
    return models.ChatModel(name, provider="openrouter")


def ollama(name: str) -> Model:
    return models.ChatModel(name, provider="ollama")
