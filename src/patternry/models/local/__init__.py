from patternry.models.local.weights import gguf_path
