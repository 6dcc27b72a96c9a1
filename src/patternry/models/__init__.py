"""Model objects, for when a name such as "openai:NAME" needs settings. Each is imported on first use."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from patternry.core.types.model import Model
    from patternry.core.types.usage import Price
    from patternry.models.anthropic import AnthropicModel
    from patternry.models.chat import ChatModel
    from patternry.models.gemini import GeminiModel
    from patternry.models.local import LocalModel
    from patternry.models.responses import ResponsesModel

__all__ = ["AnthropicModel", "ChatModel", "GeminiModel", "LocalModel", "Model", "Price", "ResponsesModel"]

_HOMES = {
    "AnthropicModel": "models.anthropic",
    "ChatModel": "models.chat",
    "GeminiModel": "models.gemini",
    "LocalModel": "models.local",
    "Model": "core.types.model",
    "Price": "core.types.usage",
    "ResponsesModel": "models.responses",
}

if not TYPE_CHECKING:  # a checker that saw it would accept any misspelt name

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'patternry.models' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"patternry.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return list(__all__)
