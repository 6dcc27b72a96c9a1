"""The CPU that `optimize` takes beyond its runs: the same call again, when its folder already holds them all.

python benchmarks/evals/search_time.py [CASES]
"""

import logging
import random
import sys
import tempfile
import time

from patternry import Price
from patternry.evals import optimize
from patternry.testing import ScriptedModel

WORKING = "Some working, so that there is a reply of 600 characters to read. " * 9


def model(place):
    """Mistakes are independent and varied, so that few cases have the same pattern of agreement."""

    def reply(request):
        chance = random.Random(f"{place} {(case := int(request.messages[-1].text))}")
        return f"{WORKING}\nAnswer: {case if chance.random() < 0.4 + place / 25 else -chance.randrange(1, 5)}"

    return ScriptedModel(reply, name=f"m{place}", price=Price(input=1.6**place, output=1.6**place))


def timed(cases):
    """The second result, and the seconds of each call."""
    data, models, seconds = [(str(case), case) for case in range(cases)], [model(place) for place in range(10)], []
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(2):
            started = time.process_time()
            found = optimize(data, models=models, folder=folder)
            seconds.append(time.process_time() - started)
    return found, *seconds


if __name__ == "__main__":
    logging.getLogger("patternry").setLevel(logging.ERROR)
    found, whole, beyond = timed(int(sys.argv[1]) if sys.argv[1:] else 5000)
    print(f"{found.compositions:,} compositions: {whole:.1f} s of CPU with the runs")
    print(f"again, with {found.spent.model_calls} model calls: {beyond:.1f} s")
