"""Finds a model's GGUF file: on disk if it is there, else from the Hugging Face hub."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable
from pathlib import Path

from patternry.core.base.cache import cache_folder
from patternry.core.base.errors import ConfigError
from patternry.core.base.json_data import fingerprint

DEFAULT = "HuggingFaceTB/SmolLM3-3B"
EARLIER_DEFAULTS = ("Qwen/Qwen3-1.7B-GGUF", "HuggingFaceTB/SmolLM2-1.7B-Instruct")
_BEST_FIRST = ("q4_k_m", "q8_0", "q5_k_m", "q6_k", "q4_0")
_REPOSITORY = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?::([\w./-]+))?")

Notify = Callable[[str], None]


class Unavailable(ConfigError):
    """The hub refused the repository or could not be reached."""


def default_weights(notify: Notify) -> tuple[str, Path]:
    """Without the hub, an earlier release's default serves if it is on disk."""
    try:
        return DEFAULT, gguf_path(DEFAULT, notify)
    except Unavailable:
        for name in EARLIER_DEFAULTS:
            if path := _fetched(name):
                notify(f"The hub would not give {DEFAULT}, so the embedded model is {name}.")
                return name, path
        raise


def gguf_path(source: str, notify: Notify = lambda _: None) -> Path:
    """`source` is a GGUF file, a folder, or a repository with an optional `:QUANTISATION`."""
    path = Path(source).expanduser()
    if path.is_file():
        with path.open("rb") as file:
            if file.read(4) != b"GGUF":
                raise ConfigError(f"{source} is not a GGUF file. For safetensors, name their folder.")
        return path
    if path.is_dir():
        return _from_folder(path, notify)
    named = _REPOSITORY.fullmatch(source)
    if not named or (source.endswith(".gguf") and not named[2]):
        raise ConfigError(f"There is no file or folder {source}, and it is no hub repository such as {DEFAULT}.")
    if fetched := _fetched(source):
        return fetched
    path = _from_hub(named[1], named[2] or "", notify)
    _pointer(source).parent.mkdir(parents=True, exist_ok=True)
    _pointer(source).write_text(str(path), encoding="utf-8")
    return path


def _pointer(source: str) -> Path:
    return cache_folder() / f"{re.sub('[/:]', '--', source)}.path"


def _fetched(source: str) -> Path | None:
    pointer = _pointer(source)
    path = Path(pointer.read_text(encoding="utf-8")) if pointer.is_file() else None
    return path if path and path.is_file() else None


def _from_hub(repository: str, wanted: str, notify: Notify) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # the client reads it when it is imported
    from huggingface_hub import HfApi, hf_hub_download

    from patternry.models.local.convert import check_convertible

    try:
        files = [file.rfilename for file in HfApi().model_info(repository).siblings or ()]
        if chosen := _choose(files, wanted, repository):
            return _download(repository, chosen, notify) / chosen[0]
        if "config.json" not in files or not any(name.endswith(".safetensors") for name in files):
            raise ConfigError(f"{repository} holds neither GGUF nor safetensors weights.")
        check_convertible(json.loads(Path(hf_hub_download(repository, "config.json")).read_bytes()), repository)
        needed = [name for name in files if "/" not in name and name.endswith((".json", ".jinja", ".safetensors"))]
        folder = _download(repository, needed, notify)
    except ConfigError:
        raise
    except Exception as error:  # the hub's client lets its HTTP library's own errors through
        reason = next((line for line in str(error).splitlines() if line.strip()), type(error).__name__)
        raise Unavailable(
            f"Could not get {repository} from the Hugging Face hub: {reason}\n"
            "Check the name and the network, give a file with local:PATH, or name a hosted model."
        ) from error
    return _from_folder(folder, notify)


def _download(repository: str, files: list[str], notify: Notify) -> Path:
    """On a terminal, the hub's client draws a bar of the bytes."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url, snapshot_download

    size = sum(get_hf_file_metadata(hf_hub_url(repository, name)).size or 0 for name in files)
    amount = f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"
    notify(f"Downloading {repository}: {amount}. This happens once.")
    return Path(snapshot_download(repository, allow_patterns=files))


def _choose(files: list[str], wanted: str, place: str) -> list[str]:
    """The GGUF to use and, if it is split, its other parts."""
    ggufs = sorted(name for name in files if name.endswith(".gguf") and "mmproj" not in name)
    matching = [name for name in ggufs if wanted.lower() in name.lower()]
    if wanted and not matching:
        raise ConfigError(f"{place} has no GGUF named like {wanted!r}. It has: {', '.join(ggufs) or 'none'}.")
    if not matching:
        return []
    best = next((name for kind in _BEST_FIRST for name in matching if kind in name.lower()), matching[0])
    stem = re.sub(r"-\d+-of-\d+\.gguf$", "-", best)
    return [name for name in ggufs if name == best or re.fullmatch(rf"{re.escape(stem)}\d+-of-\d+\.gguf", name)]


def _from_folder(folder: Path, notify: Notify) -> Path:
    if chosen := _choose(os.listdir(folder), "", str(folder)):
        return folder / chosen[0]
    weights = sorted(folder.glob("*.safetensors"))
    if not weights or not (folder / "config.json").is_file() or not (folder / "tokenizer.json").is_file():
        raise ConfigError(f"{folder} holds no GGUF file, nor safetensors with config.json and tokenizer.json.")
    state = [(str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in weights]
    target = cache_folder() / f"{fingerprint(state)}.gguf"
    if not target.is_file():
        from patternry.models.local.convert import convert

        notify("Converting the model to GGUF. This happens once, and takes up to a few minutes.")
        try:
            convert(folder, target, notify)
        except ConfigError:
            raise
        except (OSError, ValueError, KeyError, IndexError) as error:
            raise ConfigError(
                f"Could not convert {folder}: {error!r}. Check the files and the free disk space."
            ) from error
    return target
