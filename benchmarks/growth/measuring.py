"""How comparing and voting grow. Each function sets a case up, and returns the work to measure."""

from collections.abc import Callable

from patternry import Direct, Limits, Vote
from patternry.evals import compare
from patternry.testing import ScriptedModel


def compare_with_progress(size: int) -> Callable[[], object]:
    cases = [(f"Question {number}", "7") for number in range(size)]
    agent = Direct(model=ScriptedModel(lambda _: "7"))
    return lambda: compare(cases, [agent], progress=lambda _: None)


def vote_under_a_limit(size: int) -> Callable[[], object]:
    agent = Vote(samples=size, model=ScriptedModel(lambda _: "7"))
    return lambda: agent.run("Which?", limits=Limits(model_calls=3))


CASES = {
    "compare, with progress reports": (compare_with_progress, 1000),
    "a vote under a limit of three calls": (vote_under_a_limit, 3000),
}
