"""How often `optimize` claims a gain in seeded worlds that hold none.

python benchmarks/evals/luck.py [REPEATS [CASES]]
"""

import random
import sys

from patternry import Price
from patternry.evals import optimize
from patternry.testing import ScriptedModel

MODELS = 5


def is_good(answer, expected):
    return answer.startswith("good")


def search(replies, prices, **options):
    """`replies` holds, for each case, each model's. Whether one is right does not show in its final answer."""
    models = [
        ScriptedModel(
            lambda request, at=at: replies[int(request.messages[-1].text)][at],
            name=f"m{at}",
            price=Price(input=price, output=price),
        )
        for at, price in enumerate(prices)
    ]
    return optimize([(str(case), "") for case in range(len(replies))], models=models, scorer=is_good, **options)


def reply(is_right, answer):
    return f"{'good' if is_right else 'poor'}\nAnswer: {answer}"


def all_alike(seed, cases):
    """Every model is right 70% of the time, and so is every composition, since agreement is a toss of a coin."""
    chance = random.Random(f"alike {seed}")
    replies = [[reply(chance.random() < 0.7, chance.randrange(2)) for _ in range(MODELS)] for _ in range(cases)]
    return search(replies, [2**at for at in range(MODELS)], goal="best")


def just_outside(seed, cases):
    """Whatever is cheaper than the dear model is 5.4 points worse, and the margin is 5."""
    chance = random.Random(f"outside {seed}")
    known = [chance.random() < 0.9 for _ in range(cases)]
    replies = [
        [*(reply(is_right and chance.random() >= 0.06, 1) for _ in range(MODELS - 1)), reply(is_right, 1)]
        for is_right in known
    ]
    return search(replies, [1] * (MODELS - 1) + [20], margin=0.05)


if __name__ == "__main__":
    repeats, cases = (*map(int, sys.argv[1:]), *(100, 200)[len(sys.argv[1:]) :])
    for world in (all_alike, just_outside):
        claims = changes = 0
        for seed in range(repeats):
            found = world(seed, cases)
            claims += found.gain
            changes += found.agent is not found.baseline
        print(f"{world.__name__}: of {repeats}, {claims} claim a gain and {changes} leave the baseline", flush=True)
