"""Names into adapters, by lazy import and entry points. It is the core's only way up."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, cast

from patternry.core.base.errors import ConfigError, unknown_name
from patternry.core.base.imports import load, plugins
from patternry.core.journal.recording import Recording
from patternry.core.journal.store import Store
from patternry.core.journal.writer import Journal
from patternry.core.types.embedder import Embedder
from patternry.core.types.events import Listener
from patternry.core.types.model import Model
from patternry.core.types.result import Result
from patternry.core.types.tool import ToolLike

# Each target takes what follows the colon in "provider:NAME".
_PROVIDERS = {
    "openai": "patternry.models.presets:openai",
    "openai-chat": "patternry.models.presets:openai_chat",
    "openai-responses": "patternry.models.presets:openai_responses",
    "anthropic": "patternry.models.presets:anthropic",
    "gemini": "patternry.models.presets:gemini",
    "azure": "patternry.models.presets:azure",
    "openrouter": "patternry.models.presets:openrouter",
    "ollama": "patternry.models.presets:ollama",
    "local": "patternry.models.local:LocalModel",
}


def resolve_model(model: Model | str | None) -> Model:
    """A model object, "provider:NAME", or None for `PATTERNRY_MODEL` and then the embedded model."""
    if isinstance(model, Model):
        return model
    given = model or os.environ.get("PATTERNRY_MODEL") or "local"
    provider, _, name = given.partition(":")
    providers = _PROVIDERS if provider in _PROVIDERS else _PROVIDERS | plugins("patternry.models")
    if provider not in providers:
        raise ConfigError(f"Name a model as provider:NAME. {unknown_name('provider', provider, providers)}")
    if not name and provider != "local":
        raise ConfigError(f"Name the model too: {provider}:NAME.")
    return cast("Model", load(providers[provider])(name))


def resolve_embedder(name: str) -> Embedder:
    return cast("Embedder", load("patternry.models.embeddings:named")(name))


def resolve_store(store: Store | str | os.PathLike[str]) -> Store:
    """A store object, a postgresql:// address, or the path of a SQLite file."""
    if isinstance(store, Store):
        return store
    if not isinstance(store, str | os.PathLike) or not os.fspath(store):
        raise ConfigError(f"A store is a file path, a postgresql:// address or a Store, not {store!r}.")
    place = os.fspath(store)
    scheme, is_address, _ = place.partition("://")
    if not is_address:
        return cast("Store", load("patternry.stores.sqlite:open_store")(place))
    schemes = dict.fromkeys(("postgresql", "postgres"), "patternry.stores.postgres:open_store")
    if scheme not in schemes:
        schemes |= plugins("patternry.stores")
    if scheme not in schemes:
        raise ConfigError(f"{unknown_name('store scheme', scheme, schemes)} For SQLite, give a plain file path.")
    return cast("Store", load(schemes[scheme])(place))


def named_tools(name: str) -> ToolLike:
    return cast("ToolLike", load("patternry.tools.naming:named")(name))


def agent_key(agent: object, hooks: object) -> str:
    """A hash that changes when an agent's settings or its user's code do."""
    return str(
        load("patternry.evals.identity:key_of")([load("patternry.evals.identity:agent_key")(agent), hooks or ()])
    )


def progress_bar(title: str, total: int) -> AbstractContextManager[Callable[[Result], None]]:
    return cast("AbstractContextManager[Any]", load("patternry.progress:progress_bar")(title, total))


def tracer(journal: Journal) -> Listener | None:
    """A listener that makes spans. An application that has not imported OpenTelemetry's SDK has configured none."""
    if "opentelemetry.sdk.trace" not in sys.modules:
        return None
    return cast("Listener | None", load("patternry.tracing:span_listener")(journal))


def make_workspace(path: str | os.PathLike[str] | None, run_id: str, beside: Path | None) -> Path:
    return cast("Path", load("patternry.stores.folders:make_workspace")(path, run_id, beside))


def copy_files(original: Recording, run_id: str, kept: Recording, new_id: str, beside: Path | None) -> list[str]:
    return cast("list[str]", load("patternry.stores.forked_files:copy_files")(original, run_id, kept, new_id, beside))


def open_store(place: str | os.PathLike[str]) -> Store:
    """The store that `store=place` uses: a SQLite file, or an address such as postgresql://host/name."""

    return resolve_store(place)
