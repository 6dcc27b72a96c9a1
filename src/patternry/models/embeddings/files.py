"""Finds an embedding model's files: in a folder, or from the Hugging Face hub."""

from __future__ import annotations

import json
import logging
import os
import re
from pathlib import Path
from typing import Any

from patternry.core.base.errors import ConfigError, MissingExtra

DEFAULT = "intfloat/e5-small-v2"
SAFETENSORS = "model.safetensors"
_ONNX = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
CONFIG, TOKENIZER, POOLING = "config.json", "tokenizer.json", "1_Pooling/config.json"
_HUB_SECONDS = 10

log = logging.getLogger("patternry")


def folder_and_weights(source: str) -> tuple[Path, Path]:
    folder = _folder_of(source)
    weights = next((folder / name for name in _weights_for(source) if (folder / name).is_file()), None)
    if weights is None or not (folder / TOKENIZER).is_file():
        raise ConfigError(f"{source} is no embedding model, with {TOKENIZER} and weights in ONNX or safetensors.")
    return folder, weights


def _weights_for(source: str) -> tuple[str, ...]:
    """The default's own ONNX file is not quantised, and so is slower than the graph that we make."""
    return (SAFETENSORS,) if source == DEFAULT else (*_ONNX, SAFETENSORS)


def bert_config(file: Path, source: str) -> dict[str, Any]:
    config: dict[str, Any] = json.loads(file.read_bytes())
    kind = config.get("model_type"), config.get("hidden_act"), config.get("position_embedding_type", "absolute")
    if kind != ("bert", "gelu", "absolute"):
        raise ConfigError(f"{source} is not in ONNX form, and only a plain BERT model can be converted to it.")
    return config


def _folder_of(source: str) -> Path:
    """The hub is asked only until the model has been fetched whole."""
    if (folder := Path(source).expanduser()).is_dir():
        return folder
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source):
        raise ConfigError(f"There is no folder {source}, and it is no hub repository such as {DEFAULT}.")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # the client reads it when it is imported
    try:
        import huggingface_hub as hub
    except ImportError as error:
        raise MissingExtra("Searching by meaning", "embeddings") from error
    for name in _weights_for(source):
        if isinstance(path := hub.try_to_load_from_cache(source, name), str):
            return _above(name, path)
    try:
        files = [file.rfilename for file in hub.HfApi().model_info(source, timeout=_HUB_SECONDS).siblings or ()]
        if not (weights := [name for name in _weights_for(source) if name in files]):
            raise ConfigError(f"{source} has no weights in ONNX or safetensors. Name another, such as {DEFAULT}.")
        if weights[0] == SAFETENSORS:
            bert_config(Path(hub.hf_hub_download(source, CONFIG)), source)  # refuses before the large download
        log.warning("Downloading %s, to search documents by meaning. This happens once.", source)
        for name in {TOKENIZER, POOLING}.intersection(files):
            hub.hf_hub_download(source, name)
        return _above(weights[0], hub.hf_hub_download(source, weights[0]))  # last, since it stands for the whole
    except ConfigError:
        raise
    except Exception as error:  # the hub's client lets its HTTP library's own errors through
        reason = next((line for line in str(error).splitlines() if line.strip()), type(error).__name__)
        raise ConfigError(f"Could not get {source} from the Hugging Face hub: {reason}") from error


def _above(name: str, path: str) -> Path:
    return Path(path).parents[name.count("/")]
