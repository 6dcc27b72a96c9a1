"""The embedded model: llama.cpp in this process, with weights from a file or the Hugging Face hub."""

from patternry.models.local.model import LocalModel
from patternry.models.local.weights import gguf_path

__all__ = ["LocalModel", "gguf_path"]
