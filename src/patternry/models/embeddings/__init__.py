"""Embedding models by name: one from the hub or a folder on ONNX, or a provider's."""

from __future__ import annotations

import threading
from functools import lru_cache

from patternry.core.base.errors import ConfigError, unknown_name
from patternry.core.types.embedder import Embedder
from patternry.models.embeddings.files import DEFAULT
from patternry.models.embeddings.hosted import PROVIDERS, HostedEmbedder
from patternry.models.embeddings.onnx import OnnxEmbedder

_local = lru_cache(maxsize=4)(OnnxEmbedder)
_hosted = lru_cache(maxsize=16)(HostedEmbedder)
_loading = threading.Lock()


def named(name: str) -> Embedder:
    """`local`, `local:HUB_REPO_OR_FOLDER` or `provider:NAME`."""
    provider, _, model = name.partition(":")
    if provider == "local":
        with _loading:
            return _local(model or DEFAULT)
    if provider not in PROVIDERS:
        known = unknown_name("provider", provider, ("local", *PROVIDERS))
        raise ConfigError(f"Name an embedding model as provider:NAME. {known}")
    if not model:
        raise ConfigError(f"Name the embedding model too: {provider}:NAME.")
    return _hosted(provider, model, HostedEmbedder.access(provider, model))
