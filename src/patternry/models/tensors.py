"""Reads a folder's safetensors files."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from patternry.core.base.errors import ConfigError

Weights = NDArray[np.float32]
Tensors = Iterator[tuple[str, Weights]]
_STORED_AS = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}


def read_tensors(folder: Path) -> Tensors:
    """A safetensors file is a length, a JSON index and raw arrays. The library's NumPy reader lacks bfloat16."""
    for path in sorted(folder.glob("*.safetensors")):
        data = np.memmap(path, dtype=np.uint8, mode="r")
        start = 8 + int.from_bytes(data[:8].tobytes(), "little")
        index = json.loads(data[8:start].tobytes())
        index.pop("__metadata__", None)
        for name, entry in index.items():
            if name.endswith("position_ids"):  # 0, 1, 2 and so on, which older libraries saved as if they were weights
                continue
            if entry["dtype"] not in _STORED_AS:
                raise ConfigError(f"{name} is stored as {entry['dtype']}, which cannot be converted.")
            begin, end = entry["data_offsets"]
            values: NDArray[Any] = np.asarray(data[start + begin : start + end]).view(_STORED_AS[entry["dtype"]])
            if entry["dtype"] == "BF16":  # the upper half of a float32
                values = (values.astype(np.uint32) << 16).view(np.float32)
            yield name, values.astype(np.float32, copy=False).reshape(entry["shape"])
