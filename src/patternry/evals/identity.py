"""What an agent is made of, and a hash of it. A stored run is reused only while that hash stays the same."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from patternry.core.agents.agent import Agent
from patternry.core.base.json_data import fingerprint
from patternry.core.runtime.registry import resolve_model
from patternry.core.types.agent_spec import descendants
from patternry.core.types.hooks import Hook
from patternry.core.types.model import Model
from patternry.core.types.tool import Tool
from patternry.tools.kit import Kit

_SIMPLE = (str, int, float, bool, type(None))
_ADDED = ("keep_lessons", "hooks", "cache", "inline", "untrusted", "outbound", "confidence", "answer_check")
"""Settings that came after the first release. While unset they are left out, so that its stored runs are reused."""
_ADDRESSES = {
    "openai": "OPENAI_BASE_URL",
    "anthropic": "ANTHROPIC_BASE_URL",
    "azure": "AZURE_OPENAI_ENDPOINT",
    "ollama": "OLLAMA_HOST",
}


def _settings(value: object) -> Mapping[Any, Any]:
    if isinstance(value, Mapping):
        return value
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.asdict(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = [field for field in dataclasses.fields(value) if field.init and not field.metadata.get("secret")]
        settings = {field.name: getattr(value, field.name) for field in fields}
        if isinstance(value, Kit):
            unset = {field.name for field in fields if settings[field.name] == field.default}
        else:
            unset = {name for name, part in settings.items() if isinstance(value, Agent | Tool) and not part}
        return {name: part for name, part in settings.items() if not (name in _ADDED and name in unset)}
    if isinstance(value, Hook):  # what it was made with, and not what it has counted since
        return {name: part for name, part in vars(value).items() if name in inspect.signature(type(value)).parameters}
    return {}


def parts(value: object, above: tuple[int, ...] = ()) -> Iterator[Any]:
    """`value` and everything in its settings, at any depth."""
    yield value
    if id(value) not in above:
        for part in _settings(value).values():
            yield from parts(part, (*above, id(value)))


def _own_models(agent: Agent) -> list[Model | str]:
    return [model for member in descendants(agent) for model in (member.model, *member.models.values()) if model]


def named_models(agent: Agent) -> list[Model | str]:
    named = _own_models(agent)
    return named if agent.model else [os.environ.get("PATTERNRY_MODEL") or "local", *named]


def agent_key(agent: Agent) -> str:
    # One name can mean different models on different servers.
    names = [model for model in named_models(agent) if isinstance(model, str)]
    variables = [_ADDRESSES.get(name.partition(":")[0].partition("-")[0], "") for name in names]
    return key_of([agent, names, [os.environ.get(variable) for variable in variables]])


def models_of(agent: Agent) -> list[Model]:
    return [resolve_model(model) for model in named_models(agent)]


def models_to_load(agent: Agent) -> list[Model]:
    """Beside models that were named, the default may never be asked, and it is a large download."""
    return [resolve_model(model) for model in _own_models(agent) or named_models(agent)]


def key_of(value: object) -> str:
    return fingerprint(_describe(value, ()))


def _describe(value: Any, above: tuple[int, ...]) -> Any:
    if isinstance(value, re.Pattern):
        return [repr(value.pattern), value.flags]
    if isinstance(value, _SIMPLE):
        return repr(value)
    if id(value) in above:
        return None
    describe = functools.partial(_describe, above=(*above, id(value)))
    if isinstance(value, os.PathLike):
        return os.path.abspath(value)
    if isinstance(value, set | frozenset):
        return sorted(map(key_of, value))
    if isinstance(value, functools.partial):
        return describe([value.func, value.args, value.keywords])
    if isinstance(value, type) or inspect.isroutine(value):
        return [_code(getattr(value, "__func__", value)), describe(_captured(value))]
    settings = [[str(name), describe(part)] for name, part in _settings(value).items()]
    if isinstance(value, Mapping | list | tuple):
        return settings
    if not settings:  # of any other object, only what is sure to be the same in the next process
        settings = [[name, repr(getattr(value, name, ""))] for name in ("name", "price") if isinstance(value, Model)]
    return [_code(type(value)), getattr(value, "version", 0), describe(getattr(value, "default_prompts", 0)), settings]


def _captured(function: Any) -> list[Any]:
    """The constants that tell two products of one factory apart."""
    values = list(getattr(function, "__defaults__", None) or ())
    for cell in getattr(function, "__closure__", None) or ():
        try:
            values.append(cell.cell_contents)
        except ValueError:  # not assigned yet
            continue
    return [value for value in values if isinstance(value, _SIMPLE) or inspect.isfunction(value)]


def _code(thing: Any) -> str:
    """Our own code goes by its name and `version`. A user's goes by its source, so that an edit counts."""
    if (getattr(thing, "__module__", None) or "").partition(".")[0] == "patternry":
        return str(thing.__qualname__)
    try:
        return inspect.getsource(thing)
    except (OSError, TypeError, SyntaxError):
        code = getattr(thing, "__code__", None)
        constants = [value for value in code.co_consts if isinstance(value, _SIMPLE)] if code else []
        return f"{getattr(thing, '__qualname__', '')} {code and (code.co_code.hex(), code.co_names)} {constants}"
