"""Converts a Llama or SmolLM3 safetensors folder to GGUF, with NumPy alone."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf.quants import quantize

from patternry.core.base.errors import ConfigError
from patternry.models.tensors import Tensors, Weights, read_tensors

_ARCHITECTURES = {"LlamaForCausalLM": "llama", "SmolLM3ForCausalLM": "smollm3"}
_EXACT = gguf.GGMLQuantizationType.Q8_0  # indistinguishable from the original, at half its size
_QUICK = gguf.GGMLQuantizationType.Q4_0  # llama.cpp repacks it for the CPU's vector units
_SENSITIVE = ("token_embd", "output", "attn_k", "attn_v")
_LARGE_BYTES = 4e9  # of source weights; smaller models lose too much at four bits
_BLOCK = 32


def check_convertible(config: dict[str, Any], name: str) -> None:
    if config.get("architectures") not in [[known] for known in _ARCHITECTURES]:
        raise ConfigError(
            f"{name} is {config.get('architectures') or 'of no stated architecture'}, and only "
            f"{' and '.join(_ARCHITECTURES)} can be converted. Name a GGUF repository or file of it instead."
        )
    if (scaling := _rope(config).get("rope_type", _rope(config).get("type", "default"))) not in ("default", "llama3"):
        raise ConfigError(f"{name} scales positions by {scaling!r}, which cannot be converted. Name a GGUF of it.")


def convert(folder: Path, target: Path, notify: Callable[[str], None]) -> None:
    """Write `target` whole or not at all."""
    config = json.loads((folder / "config.json").read_bytes())
    check_convertible(config, folder.name)
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_suffix(f".{os.getpid()}.part")
    writer = gguf.GGUFWriter(partial, _ARCHITECTURES[config["architectures"][0]], use_temp_file=True)
    is_large = sum(path.stat().st_size for path in folder.glob("*.safetensors")) > _LARGE_BYTES
    tensors = read_tensors(folder)
    try:
        writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q4_0 if is_large else gguf.LlamaFileType.MOSTLY_Q8_0)
        _write_settings(writer, config)
        _write_tokenizer(writer, folder, config["vocab_size"])
        _write_tensors(writer, _announced(tensors, config, notify) if is_large else tensors, config, is_large)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _rope(config: dict[str, Any]) -> dict[str, Any]:
    return {"rope_theta": config.get("rope_theta", 1e4)} | (
        config.get("rope_scaling") or config.get("rope_parameters") or {}
    )


def _head_size(config: dict[str, Any]) -> int:
    return int(config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"])


def _write_settings(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config.get("num_key_value_heads", config["num_attention_heads"]))
    writer.add_key_length(_head_size(config))
    writer.add_value_length(_head_size(config))
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_dimension_count(_head_size(config))
    writer.add_rope_freq_base(_rope(config)["rope_theta"])


def _write_tokenizer(writer: gguf.GGUFWriter, folder: Path, size: int) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    splitting = json.dumps(tokenizer.get("pre_tokenizer"))
    if tokenizer["model"]["type"] != "BPE" or "ByteLevel" not in splitting:
        raise ConfigError("Only models with a byte-level BPE tokenizer can be converted. Name a GGUF of this one.")
    tokens = [f"[PAD{place}]" for place in range(size)]
    kinds = [gguf.TokenType.UNUSED] * size
    for token, place in tokenizer["model"]["vocab"].items():
        tokens[place], kinds[place] = token, gguf.TokenType.NORMAL
    for added in tokenizer.get("added_tokens", ()):
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]], kinds[added["id"]] = added["content"], kind
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm" if "Digits" in splitting else "llama-bpe" if "Split" in splitting else "gpt-2")
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)


def _announced(tensors: Tensors, config: dict[str, Any], notify: Callable[[str], None]) -> Tensors:
    layers, done = config["num_hidden_layers"], 0
    for name, weights in tensors:
        yield name, weights
        if name.endswith("down_proj.weight") and (done := done + 1) % math.ceil(layers / 4) == 0:
            notify(f"Converted {done} of {layers} layers.")


def _write_tensors(writer: gguf.GGUFWriter, tensors: Tensors, config: dict[str, Any], is_large: bool) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for source, weights in tensors:
        if source.endswith("rotary_emb.inv_freq"):
            continue
        name = names.get_name(source, try_suffixes=(".weight", ".bias"))
        if name is None:
            raise ConfigError(f"The weights hold {source}, which a Llama model does not have.")
        if ".attn_q." in name or ".attn_k." in name:
            weights = _interleave_halves(weights, _head_size(config))
        if weights.ndim == 2 and weights.shape[1] % _BLOCK == 0:
            kind = _QUICK if is_large and name.split(".")[-2] not in _SENSITIVE else _EXACT
            writer.add_tensor(name, quantize(weights, kind), raw_dtype=kind)
        else:
            writer.add_tensor(name, weights)
    if _rope(config).get("rope_type") == "llama3":
        writer.add_tensor("rope_freqs.weight", _long_context_factors(_rope(config), _head_size(config)))


def _interleave_halves(weights: Weights, head_size: int) -> Weights:
    """Transformers rotates a head's first half against its second; llama.cpp rotates neighbouring pairs."""
    by_half = weights.reshape(-1, 2, head_size // 2, *weights.shape[1:])
    return by_half.swapaxes(1, 2).reshape(weights.shape)


def _long_context_factors(rope: dict[str, Any], head_size: int) -> Weights:
    """Llama 3 slows its long wavelengths by `factor`, leaves the short ones, and blends those between."""
    wavelengths = 2 * math.pi * rope["rope_theta"] ** (np.arange(0, head_size, 2) / head_size)
    low, high = rope["low_freq_factor"], rope["high_freq_factor"]
    kept = np.clip((rope["original_max_position_embeddings"] / wavelengths - low) / (high - low), 0, 1)
    return np.asarray(1 / ((1 - kept) / rope["factor"] + kept), dtype=np.float32)
