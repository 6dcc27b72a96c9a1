"""What turns texts into vectors, for searching by meaning."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Protocol


class Embedder(Hashable, Protocol):
    identity: str
    """Vectors are comparable only if this is the same."""
    unrelated: float
    """About the cosine of two texts that have nothing to do with each other."""

    def embed(self, texts: Sequence[str], *, are_queries: bool = False) -> Sequence[Sequence[float]]:
        """It blocks. Raises `ModelError` if a provider fails."""

    def understands(self, text: str) -> bool:
        """False for a script that the model never learned, in which all texts look alike to it."""
