"""A sentence-transformers model from the Hugging Face hub or a folder, run by ONNX Runtime on one thread."""

from __future__ import annotations

import atexit
import hashlib
import json
import os
import re
import threading
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from patternry.core.base.errors import ConfigError, MissingExtra
from patternry.models.embeddings.files import (
    CONFIG,
    DEFAULT,
    POOLING,
    SAFETENSORS,
    TOKENIZER,
    bert_config,
    folder_and_weights,
)

_E5 = re.compile(r"\be5\b", re.IGNORECASE)
_MOST_TOKENS = 256


class OnnxEmbedder:
    def __init__(self, source: str) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # else it reports to its maker from the moment it loads
        try:
            import onnxruntime  # type: ignore[import-untyped]
            from tokenizers import Tokenizer, Truncation
        except ImportError as error:
            raise MissingExtra("Searching by meaning", "embeddings") from error
        folder, weights = folder_and_weights(source)
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        try:
            graph = _converted(folder) if weights.name == SAFETENSORS else weights
            self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
            tokenizer = Tokenizer.from_file(folder / TOKENIZER)
            tokenizer.padding, tokenizer.truncation = None, Truncation(_MOST_TOKENS)
            self._tokenizer = tokenizer.compile()
            pooling = json.loads((folder / POOLING).read_bytes()) if (folder / POOLING).is_file() else {}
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
            self.identity = self._passage + hashlib.file_digest(file, "sha256").hexdigest()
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


def _converted(folder: Path) -> bytes:
    try:
        from patternry.models.embeddings.bert import onnx_of
    except ImportError as error:
        raise MissingExtra("Searching by meaning", "embeddings") from error
    return onnx_of(folder, bert_config(folder / CONFIG, str(folder)))
