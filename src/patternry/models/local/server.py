"""llama.cpp inside this process. Each model is loaded once, and stays until the process ends."""

from __future__ import annotations

import atexit
import os
import secrets
import threading
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any

from patternry.core.base.errors import ConfigError, MissingExtra
from patternry.models.local.room import Room
from patternry.models.local.weights import Notify, default_weights, gguf_path

_TEMPERATURE = 0.4  # low enough for a small model to stay on course, and high enough for samples to differ
_PROMPT_CACHE_MB = 1024
_BATCH = 128  # tokens read between two chances to notice that a request was cancelled


@dataclass
class Server:
    url: str
    key: str = field(repr=False)
    engine: Any = field(repr=False)
    room: Room
    unanswered: int = 0
    """Requests that are under way or were given up."""


_running: dict[tuple[str, int, int], Server] = {}
_starting = threading.Lock()


@atexit.register
def _stop_all() -> None:
    """llama.cpp hangs or crashes if it is stopped in mid-request, so a last token queues behind each slot's work."""
    for (_, _, slots), server in _running.items():
        for slot in range(slots if server.unanswered else 0):
            server.engine.handle_completions({"prompt": ".", "n_predict": 1, "id_slot": slot})
    _running.clear()


def running(source: str, window: int, slots: int) -> Server | None:
    return _running.get((source, window, slots))


def start(source: str, window: int, slots: int, notify: Notify) -> Server:
    """Blocks while it downloads, converts and loads. An empty `source` is the default model."""
    if not all(map(find_spec, ("xllamacpp", "huggingface_hub", "gguf"))):
        hosted = "Or name a hosted model, such as openai:NAME or anthropic:NAME, with --model or PATTERNRY_MODEL."
        raise MissingExtra("The embedded model", "local", otherwise=hosted)
    with _starting:
        if (source, window, slots) not in _running:
            name, path = (source, gguf_path(source, notify)) if source else default_weights(notify)
            if not source:
                notify(f"Using the embedded model, {name}. It is small: name another with --model or PATTERNRY_MODEL.")
            _running[source, window, slots] = _load(str(path), window, slots)
        return _running[source, window, slots]


def _load(path: str, window: int, slots: int) -> Server:
    import xllamacpp  # type: ignore[import-untyped]

    key = secrets.token_urlsafe(24)  # it listens on loopback even in-process, where other users could reach it
    settings = xllamacpp.CommonParams()
    settings.model.path, settings.api_keys = path, [key]
    settings.n_ctx, settings.n_parallel, settings.cache_ram_mib = window, slots, _PROMPT_CACHE_MB
    settings.kv_unified = True  # the slots share the window, so more of them take no more memory
    settings.cpuparams.n_threads = settings.cpuparams_batch.n_threads = _threads()
    settings.n_batch = settings.n_ubatch = _BATCH
    settings.sampling.temp = _TEMPERATURE
    settings.ui = settings.endpoint_slots = settings.warmup = False
    settings.verbosity = 0
    try:
        engine = xllamacpp.Server(settings)
    except RuntimeError as error:
        raise ConfigError(f"llama.cpp could not load {path}: {error} Is the file whole, and is there memory?") from None
    return Server(f"{engine.listening_address}/v1", key, engine, Room(window, slots))


def _threads() -> int:
    given = os.environ.get("PATTERNRY_THREADS", "")
    if given and not (given.isdecimal() and int(given) > 0):
        raise ConfigError(f"PATTERNRY_THREADS must be a whole number of at least 1, not {given!r}.")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return int(given or min(cores, 8))  # writing is bound by memory, so more threads only contend
