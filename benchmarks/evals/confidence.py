"""What `Vote(samples=100, confidence=0.95)` draws and gets right, beside the early stop alone, on the same samples.

python benchmarks/evals/confidence.py [QUESTIONS]
"""

import random
import sys
from statistics import fmean

from patternry.patterns.workflows.agreement import Ballot

SAMPLES = 100
WORLDS = {
    "0 to 1, one wrong answer": (lambda chance: chance.random(), 1),
    "0 to 1, four wrong answers": (lambda chance: chance.random(), 4),
    "mostly easy, one wrong answer": (lambda chance: chance.betavariate(2, 1), 1),
    "mostly easy, four wrong answers": (lambda chance: chance.betavariate(2, 1), 4),
    "always 0.6, three wrong answers": (lambda chance: 0.6, 3),
    "always 0.7, one wrong answer": (lambda chance: 0.7, 1),
}
"""How likely a question's samples are to be right, and among how many wrong answers the others are spread."""


def questions(world, count):
    chance, (skill, wrong) = random.Random(world), WORLDS[world]
    for _ in range(count):
        p = skill(chance)
        yield ["right" if chance.random() < p else f"wrong {chance.randrange(wrong)}" for _ in range(SAMPLES)]


def vote(answers, confidence):
    """The winner and the samples drawn, by the count that `Vote` runs."""
    ballot = Ballot(len(answers), confidence=confidence)
    while size := ballot.next_wave():
        ballot.count(answers[ballot.drawn : ballot.drawn + size])
    return ballot.groups[0].answer, ballot.drawn


def measure(world, count, confidence):
    votes = [vote(answers, confidence) for answers in questions(world, count)]
    return fmean(winner == "right" for winner, _ in votes), fmean(drawn for _, drawn in votes)


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 20_000
    for world in WORLDS:
        (before, drawn), (after, fewer) = measure(world, count, None), measure(world, count, 0.95)
        print(f"{world}: {before:.2%} to {after:.2%}; {drawn:.1f} to {fewer:.1f} samples ({fewer / drawn:.0%})")
