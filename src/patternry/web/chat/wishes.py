"""What a chat request asks of its answer. The run keeps it, so that it holds after a wait or a restart too."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import msgspec
from pydantic import RootModel, model_validator

from patternry.core.base.errors import ConfigError
from patternry.core.parsing.signatures import schema_validator
from patternry.core.runtime import registry
from patternry.core.types.agent_spec import AgentSpec, with_children
from patternry.core.types.model import Model, OnText, Reply, Request
from patternry.core.types.usage import Price, Usage
from patternry.web.library import Built

A = TypeVar("A", bound=AgentSpec)

_KEY = "chat"
_ROOT = "whole_answer"
_MODEL_FIELDS = ("model", "judge", "stronger")
_MAX_SCHEMA_PARTS = 50_000


class Wishes(msgspec.Struct, frozen=True, kw_only=True):
    request: str = ""
    """A hash of the request's body. It is the same whether or not the answer is streamed."""
    schema: dict[str, Any] | None = None
    max_tokens: int | None = None

    @staticmethod
    def of_run(metadata: Mapping[str, Any]) -> Wishes:
        kept = (metadata.get("web") or {}).get(_KEY, {})
        return msgspec.convert(kept, Wishes)

    def applied_to(self, built: Built) -> Built:
        if not self.request:
            return built
        agent = built.agent
        if self.schema is not None:
            agent = replace(agent, output=_answer_type(self.schema))
        if self.max_tokens:
            agent = _Cap(self.max_tokens).on_agent(agent)
        ours = built.metadata.get("web", {}) | {_KEY: msgspec.structs.asdict(self)}
        return Built(agent, built.metadata | {"web": ours})


def _answer_type(schema: dict[str, Any]) -> type:
    try:
        validate = schema_validator("response_format", schema)
    except ConfigError as error:
        raise ConfigError(f"response_format is no valid JSON Schema: {str(error).partition(': ')[2]}") from None
    described = _with_plain_references(schema)

    class Answer(RootModel[Any]):
        @model_validator(mode="before")
        @classmethod
        def _fits(cls, data: Any) -> Any:
            return validate(data)

        @classmethod
        def model_json_schema(cls, *_: Any, **__: Any) -> dict[str, Any]:
            return dict(described)

    return Answer


def _with_plain_references(schema: dict[str, Any]) -> dict[str, Any]:
    """With every reference as `#/$defs/NAME`, the only form that a declared type's schema has."""
    root = {key: value for key, value in schema.items() if key not in ("$defs", "definitions")}
    targets = {"#": (_ROOT, root)}
    for section in ("definitions", "$defs"):
        targets |= {f"#/{section}/{name}": (name, part) for name, part in schema.get(section, {}).items()}
    definitions: dict[str, Any] = {}
    parts = 0

    def rewritten(node: Any, within: tuple[str, ...]) -> Any:
        nonlocal parts
        if (parts := parts + 1) > _MAX_SCHEMA_PARTS:  # references are written out for the model, and can multiply
            raise ConfigError(f"response_format has over {_MAX_SCHEMA_PARTS:,} parts with its references written out.")
        if isinstance(node, list):
            return [rewritten(item, within) for item in node]
        if not isinstance(node, dict):
            return node
        node = {key: rewritten(value, within) for key, value in node.items()}
        if not isinstance(reference := node.get("$ref"), str):
            return node
        name, target = targets.get(reference, ("", None))
        if not isinstance(target, dict):
            raise ConfigError(f"response_format may refer to # and to objects at #/$defs/NAME, not to {reference!r}.")
        if name not in within:
            definitions[name] = rewritten(target, (*within, name))
        return node | {"$ref": f"#/$defs/{name}"}

    try:
        return dict(rewritten(root, ())) | {"$defs": definitions}
    except RecursionError:
        raise ConfigError("response_format is nested too deeply.") from None


class _Cap:
    """Puts one output cap on the models of a tree of agents."""

    def __init__(self, tokens: int) -> None:
        self._tokens = tokens
        self._made: dict[int | str, Model] = {}

    def on_agent(self, agent: A) -> A:
        agent = with_children(agent, {place: self.on_agent(child) for place, child in agent.children().items()})
        models = {role: self._on_model(model) for role, model in agent.models.items()}
        named = {name: getattr(agent, name, None) for name in _MODEL_FIELDS}
        capped: dict[str, Any] = {
            name: self._on_model(given) for name, given in named.items() if isinstance(given, Model | str)
        }
        return replace(agent, models=models, **capped)

    def _on_model(self, given: Model | str) -> Model:
        key = given if isinstance(given, str) else id(given)
        if key not in self._made:
            model = registry.resolve_model(given)
            capped = self._made[key] = _Capped(model, self._tokens)
            capped.fallback = model.fallback and self._on_model(model.fallback)
        return self._made[key]


class _Capped(Model):
    """No copy of the model: it may hold weights or connections, and other runs use it meanwhile."""

    def __init__(self, model: Model, tokens: int) -> None:
        self._model = model
        vars(self).update({setting: getattr(model, setting) for setting in Model.__annotations__})
        self.max_tokens = min(tokens, model.max_tokens or tokens)

    @property
    def is_small(self) -> bool:
        return self._model.is_small

    async def complete(self, request: Request, on_text: OnText | None = None) -> Reply:
        return await self._model.complete(request, on_text)

    def pricing(self) -> Price | None:
        return self._model.pricing()

    def list_price(self) -> Price | None:
        return self._model.list_price()

    def _cost(self, usage: Usage, price: Price) -> float:
        return self._model._cost(usage, price)

    def _most_fees(self) -> float:
        return self._model._most_fees()

    async def prepare(self, notify: Callable[[str], None]) -> None:
        await self._model.prepare(notify)
