"""A sentence-transformers model from the Hugging Face hub or a folder, run by ONNX Runtime on one thread."""

from __future__ import annotations

import atexit
import hashlib
import json
import logging
import os
import re
import threading
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from patternry.core.base.errors import ConfigError, MissingExtra

DEFAULT = "intfloat/e5-small-v2"
_SAFETENSORS = "model.safetensors"
_ONNX = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_CONFIG, _TOKENIZER, _POOLING = "config.json", "tokenizer.json", "1_Pooling/config.json"
_E5 = re.compile(r"\be5\b", re.IGNORECASE)
_MOST_TOKENS = 256
_HUB_SECONDS = 10

log = logging.getLogger("patternry")


class OnnxEmbedder:
    def __init__(self, source: str) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # else it reports to its maker from the moment it loads
        try:
            import onnxruntime  # type: ignore[import-untyped]
            from tokenizers import Tokenizer, Truncation
        except ImportError as error:
            raise MissingExtra("Searching by meaning", "embeddings") from error
        folder = _folder_of(source)
        weights = next((folder / name for name in _weights_for(source) if (folder / name).is_file()), None)
        if weights is None or not (folder / _TOKENIZER).is_file():
            raise ConfigError(f"{source} is no embedding model, with {_TOKENIZER} and weights in ONNX or safetensors.")
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        try:
            graph = _converted(folder) if weights.name == _SAFETENSORS else weights
            self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
            tokenizer = Tokenizer.from_file(folder / _TOKENIZER)
            tokenizer.padding, tokenizer.truncation = None, Truncation(_MOST_TOKENS)
            self._tokenizer = tokenizer.compile()
            pooling = json.loads((folder / _POOLING).read_bytes()) if (folder / _POOLING).is_file() else {}
        except ConfigError:
            raise
        except Exception as error:  # neither library has a class of its own for them all
            raise ConfigError(f"The embedding model in {folder} cannot be loaded: {error}") from None
        self._takes_first = bool(pooling.get("pooling_mode_cls_token"))
        self._inputs = [given.name for given in self._session.get_inputs()]
        self._is_english = source == DEFAULT
        is_e5 = _E5.search(Path(source).name)  # that family's model cards ask for the prefixes, and give the range
        self._query, self._passage, self.unrelated = ("query: ", "passage: ", 0.7) if is_e5 else ("", "", 0.0)
        with weights.open("rb") as file:
            self.identity = hashlib.file_digest(file, "sha256").hexdigest()
        self._running = threading.Lock()
        atexit.register(self._running.acquire, timeout=5)  # an abandoned thread inside the library would abort the exit

    def understands(self, text: str) -> bool:
        letters = [unicodedata.name(letter, "") for letter in text if letter.isalpha()]
        return not self._is_english or 2 * sum("LATIN" in name for name in letters) > len(letters)

    def embed(self, texts: Sequence[str], *, are_queries: bool = False) -> list[Any]:
        """One by one: on one thread a batch is no quicker, and its other texts would change a quantised result."""
        return [self._vector((self._query if are_queries else self._passage) + text) for text in texts]

    def _vector(self, text: str) -> Any:
        with self._running:
            tokens = self._tokenizer.encode(text)
            known = {
                "input_ids": tokens.ids,
                "attention_mask": tokens.attention_mask,
                "token_type_ids": tokens.type_ids,
                "position_ids": list(range(len(tokens.ids))),
            }
            states = self._session.run(None, {name: [known[name]] for name in self._inputs if name in known})[0][0]
        return states if states.ndim == 1 else states[0] if self._takes_first else states.mean(axis=0)


def _weights_for(source: str) -> tuple[str, ...]:
    """The default's own ONNX file is not quantised, and so is slower than the graph that we make."""
    return (_SAFETENSORS,) if source == DEFAULT else (*_ONNX, _SAFETENSORS)


def _converted(folder: Path) -> bytes:
    try:
        from patternry.models.embeddings.bert import onnx_of
    except ImportError as error:
        raise MissingExtra("Searching by meaning", "embeddings") from error
    return onnx_of(folder, _bert_config(folder / _CONFIG, str(folder)))


def _bert_config(file: Path, source: str) -> dict[str, Any]:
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
        if weights[0] == _SAFETENSORS:
            _bert_config(Path(hub.hf_hub_download(source, _CONFIG)), source)  # refuses before the large download
        log.warning("Downloading %s, to search documents by meaning. This happens once.", source)
        for name in {_TOKENIZER, _POOLING}.intersection(files):
            hub.hf_hub_download(source, name)
        return _above(weights[0], hub.hf_hub_download(source, weights[0]))  # last, since it stands for the whole
    except ConfigError:
        raise
    except Exception as error:  # the hub's client lets its HTTP library's own errors through
        reason = next((line for line in str(error).splitlines() if line.strip()), type(error).__name__)
        raise ConfigError(f"Could not get {source} from the Hugging Face hub: {reason}") from error


def _above(name: str, path: str) -> Path:
    return Path(path).parents[name.count("/")]
