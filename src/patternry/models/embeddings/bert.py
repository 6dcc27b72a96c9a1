"""A BERT encoder's safetensors as an ONNX graph, with its matrices in eight bits."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from patternry.models.tensors import read_tensors

_LARGEST_STEP = 63  # of the 127 that a byte allows: AVX2 adds two products in 16 bits, which would overflow
_RUNTIMES_OWN = "com.microsoft"


def onnx_of(folder: Path, config: dict[str, Any]) -> bytes:
    """The model takes one text's `input_ids` and `position_ids`, and gives a vector for each token."""
    graph = _Graph(folder, config)
    states = graph.embeddings()
    for layer in range(config["num_hidden_layers"]):
        states = graph.layer(states, f"encoder.layer.{layer}")
    return graph.serialized(states)


class _Graph:
    """Each method adds nodes, and returns the name of their result."""

    def __init__(self, folder: Path, config: dict[str, Any]) -> None:
        self._weights = {name.removeprefix("bert."): weights for name, weights in read_tensors(folder)}
        self._config = config
        inputs = [helper.make_tensor_value_info(f"{n}_ids", TensorProto.INT64, [1, "n"]) for n in ("input", "position")]
        versions = [helper.make_opsetid("", 17), helper.make_opsetid(_RUNTIMES_OWN, 1)]
        self._model = helper.make_model(helper.make_graph([], "bert", inputs, []), opset_imports=versions, ir_version=8)
        self._nodes, self._constants = self._model.graph.node, self._model.graph.initializer

    def embeddings(self) -> str:
        words = self._node("Gather", self._constant(self._weights["embeddings.word_embeddings.weight"]), "input_ids")
        first_segment = self._weights["embeddings.token_type_embeddings.weight"][0]
        places = self._constant(self._weights["embeddings.position_embeddings.weight"] + first_segment)
        return self._normed_sum(words, self._node("Gather", places, "position_ids"), "embeddings")

    def layer(self, states: str, name: str) -> str:
        parts = [self._linear(states, f"{name}.attention.self.{part}") for part in ("query", "key", "value")]
        heads = self._config["num_attention_heads"]
        attended = self._node("MultiHeadAttention", *parts, num_heads=heads, domain=_RUNTIMES_OWN)
        attended = self._linear(attended, f"{name}.attention.output.dense")
        states = self._normed_sum(states, attended, f"{name}.attention.output")
        wide = self._node("Gelu", self._linear(states, f"{name}.intermediate.dense"), domain=_RUNTIMES_OWN)
        return self._normed_sum(states, self._linear(wide, f"{name}.output.dense"), f"{name}.output")

    def serialized(self, result: str) -> bytes:
        shape: list[int | str] = [1, "n", self._config["hidden_size"]]
        self._model.graph.output.append(helper.make_tensor_value_info(result, TensorProto.FLOAT, shape))
        return bytes(self._model.SerializeToString())

    def _linear(self, states: str, name: str) -> str:
        matrix = self._weights[f"{name}.weight"].T
        steps = np.abs(matrix).max(axis=0).clip(1e-12) / _LARGEST_STEP
        given = self._constant((matrix / steps).round().astype(np.int8)), self._constant(steps)
        bias = self._constant(self._weights[f"{name}.bias"])
        return self._node("DynamicQuantizeMatMul", states, *given, "", bias, domain=_RUNTIMES_OWN)

    def _normed_sum(self, one: str, other: str, name: str) -> str:
        given = [self._constant(self._weights[f"{name}.LayerNorm.{part}"]) for part in ("weight", "bias")]
        total = self._node("Add", one, other)
        return self._node("LayerNormalization", total, *given, epsilon=self._config["layer_norm_eps"])

    def _node(self, kind: str, *inputs: str, **settings: Any) -> str:
        name = f"node{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, inputs, [name], **settings))
        return name

    def _constant(self, values: Any) -> str:
        name = f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(values, name))
        return name
