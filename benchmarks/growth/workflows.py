"""How the workflows' cost grows with the number of workers."""

from __future__ import annotations

from collections.abc import Callable

from patternry import Direct, FanOut
from patternry.testing import ScriptedModel


def fan_out(size: int) -> Callable[[], object]:
    """The workers share one name. Making the agent is measured too, since that is where they are numbered."""
    workers = [Direct() for _ in range(size)]

    def work() -> object:
        result = FanOut(workers, len, model=ScriptedModel(lambda request: "An answer.")).run("Answer.")
        if result.text != str(size):
            raise RuntimeError(f"Not every worker answered. {result.reason}")
        return result

    return work


CASES = {"FanOut's workers": (fan_out, 300)}
