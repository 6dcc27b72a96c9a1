"""Seeded simulations of `compare`: how often its intervals cover, and what a race saves.

python benchmarks/evals/simulate.py [REPEATS]
"""

import random
import sys
from statistics import fmean

from patternry.evals import race as racing
from patternry.evals import statistics

ACCURACIES = [0.3 + 0.5 * place / 7 for place in range(8)]


def coverage(cases, trials, repeats):
    """How often the intervals of an accuracy, and of a paired difference, hold the truth."""
    chance, single, paired = random.Random(f"{cases} {trials}"), 0, 0
    for _ in range(repeats):
        first, second = chance.uniform(0.05, 0.95), chance.uniform(0.05, 0.95)
        stickiness = chance.random()  # how often a run repeats its case's luck, in another trial or another candidate
        luck = [chance.random() for _ in range(cases)]
        a, b = (
            [
                sum((own if chance.random() < stickiness else chance.random()) < accuracy for _ in range(trials))
                / trials
                for own in luck
            ]
            for accuracy in (first, second)
        )
        low, high = statistics.accuracy_interval(a, cases * trials)
        single += low <= first <= high
        gaps = [x - y for x, y in zip(a, b, strict=True)]
        low, high = statistics.difference_interval(gaps, statistics.critical_value())
        paired += low <= first - second <= high
    return single / repeats, paired / repeats


def grid(seed, cases=400):
    """Candidates err independently, which is the hard case: shared difficulty makes paired tests sharper."""
    chance = random.Random(seed)
    return {f"{p:.2f}": [chance.random() < p for _ in range(cases)] for p in ACCURACIES}


def race(seed):
    """Whether the race's rule ends with the full grid's winner, and the share of the grid that it ran."""
    full, runs = grid(seed), 0
    field = list(full)
    for part in racing.rounds(400):
        runs += len(field) * (part.stop - part.start)
        beaten = racing.beaten({name: dict(enumerate(full[name][: part.stop])) for name in field}, len(full))
        field = [name for name in field if name not in beaten]
        if len(field) == 1:
            break
    return max(sum(full[name]) for name in field) == max(map(sum, full.values())), runs / (400 * len(full))


def real_race(seed):
    """The same, through `compare` and the runtime, and judged by what it recommends."""
    from patternry import Direct
    from patternry.evals import compare
    from patternry.testing import ScriptedModel

    full = grid(seed)
    agents = {
        name: Direct(model=ScriptedModel(lambda request, row=row: int(row[int(request.messages[-1].text)])))
        for name, row in full.items()
    }
    report = compare([(str(case), 1) for case in range(400)], agents, race=True, seed=seed)
    return sum(full[report.recommended]) == max(map(sum, full.values())), report.spent.model_calls / (400 * len(full))


if __name__ == "__main__":
    repeats = int(sys.argv[1]) if sys.argv[1:] else 5000
    for cases, trials in [(10, 1), (30, 1), (100, 1), (400, 1), (10, 5), (30, 5), (100, 3)]:
        single, paired = coverage(cases, trials, repeats)
        print(f"{cases} cases x {trials} trials: accuracy covered {single:.1%}, difference {paired:.1%}", flush=True)
    for label, one, count in [("the rule alone", race, repeats // 5), ("through compare", real_race, repeats // 50)]:
        agreed, shares = zip(*map(one, range(count)), strict=True)
        spent = f"{fmean(shares):.1%} of the runs (most: {max(shares):.1%}; above 40%: {sum(s > 0.4 for s in shares)})"
        print(f"race, {label}: the grid's winner {sum(agreed)} times in {count}, for {spent}", flush=True)
