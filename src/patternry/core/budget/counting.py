"""How a model counts input tokens, learnt from its bills. Limits rest on it, so it errs high."""

from __future__ import annotations

from patternry.core.types.messages import BYTES_PER_TOKEN

_TEMPLATE = 24  # what a provider adds to every request, in tokens
_HIDDEN_PROMPT = 500  # what it may add to describe tools or a schema


class Counting:
    """Turns our estimate of a request into what one model will probably bill for it."""

    __slots__ = ("_extra", "_factor", "_largest", "_largest_bill")

    def __init__(self) -> None:
        self._factor, self._extra = 1.0, _TEMPLATE
        self._largest = self._largest_bill = 0

    def observe(self, estimate: int, billed: int) -> None:
        if estimate > _HIDDEN_PROMPT:
            self._factor = max(self._factor, billed / estimate)
        else:
            self._extra = max(self._extra, billed - estimate)
        if estimate > self._largest:
            self._largest, self._largest_bill = estimate, billed

    def size(self, estimate: int) -> int:
        size = round(estimate * self._factor) + self._extra
        if not 0 < self._largest < estimate:
            return size
        # A short request cannot show whether its surplus was a fixed addition or dense text, so assume the worse.
        rate = min(self._largest_bill / self._largest, BYTES_PER_TOKEN)
        return max(size, self._largest_bill + round((estimate - self._largest) * rate))

    def doubt(self, estimate: int) -> int:
        """What a model that has sent no bill yet might add: a token for each byte, and a prompt of its own."""
        return 0 if self._largest else (BYTES_PER_TOKEN - 1) * estimate + _HIDDEN_PROMPT
