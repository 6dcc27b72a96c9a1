"""How models are spelt in a file."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from patternry.agentfile import origins, references
from patternry.agentfile.hints import fields_of
from patternry.agentfile.policy import allowed
from patternry.agentfile.reader import Reader
from patternry.agentfile.writer import Writer
from patternry.core.base.errors import ConfigError
from patternry.core.runtime.registry import resolve_model
from patternry.core.types.model import Model

# The names that mean one class whatever the environment holds.
_PREFIXES = ("openai-chat", "openai-responses", "anthropic", "gemini")


def _secrets(model: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(model) if field.metadata.get("secret")]


def read_model(reader: Reader, value: str | Mapping[str, Any]) -> Any:
    if isinstance(value, str):
        return allowed("model", value, reader.policy.models) if reader.policy else _read_name(reader, value)
    reader.require_trust("model settings")
    if not isinstance(value.get("name"), str):
        raise ConfigError('A model\'s table needs its name, such as name = "openai:NAME".')
    name = _read_name(reader, value["name"])
    model: Any = resolve_model(name)
    if not hasattr(model, "__dataclass_fields__"):
        raise ConfigError(f"{value['name']} takes no settings here. Make it in Python, and write file.py:name.")
    settings = reader.settings(type(model), {key: item for key, item in value.items() if key != "name"})
    for key in settings.keys() & _secrets(model):
        advice = "Name its variable with api_key_env" if key == "api_key" else "Make the model in Python"
        raise ConfigError(f"{key} may be secret, so it does not belong in an agent file. {advice}.")
    return origins.remember(dataclasses.replace(model, **settings), {"name": name, **settings})


def _read_name(reader: Reader, name: str) -> Any:
    if references.names_file(name):
        if not isinstance(model := reader.python(name), Model | str):
            raise ConfigError(f"{name} is no model: it is a {type(model).__name__}.")
        return model
    provider, _, place = name.partition(":")
    if provider == "local" and place and (path := reader.path(place)).exists():
        return f"local:{path}"
    resolve_model(name)  # refuses an unknown provider
    return name


def write_model(writer: Writer, model: Model | str) -> Any:
    if isinstance(model, str):
        return model
    if settings := origins.recall(model) or _settings_of(model):
        name = write_model(writer, settings.pop("name"))
        return {"name": name, **writer.settings(type(model), settings)} if settings else name
    reference = writer.reference(model)
    return reference if references.names_file(reference) else {"python": reference}


def _settings_of(model: Any) -> dict[str, Any] | None:
    """A built-in model's name, and the settings in which it differs from what that name gives."""
    if not type(model).__module__.startswith("patternry.models.") or not hasattr(model, "__dataclass_fields__"):
        return None
    if secret := next((name for name in _secrets(model) if getattr(model, name)), None):
        if references.reference_to(model, None):
            return None
        advice = "Use api_key_env, or give" if secret == "api_key" else "Give"
        raise ConfigError(
            f"{secret} is never written to a file. {advice} the model a name at the top of a Python file."
        )
    names = [model.name] if model.name.partition(":")[0] == "local" else [f"{p}:{model.name}" for p in _PREFIXES]
    for name in names:
        if type(usual := resolve_model(name)) is type(model):
            differing = [key for key in fields_of(type(model)) if getattr(model, key) != getattr(usual, key)]
            return {"name": name, **{key: getattr(model, key) for key in differing}}
    return None
