"""`optimize` on eight hosted models' recorded replies, averaged over seeded splits and scored on the test cases.

python benchmarks/evals/recorded.py FOLDER [FIRST_SEED [SPLITS]]

FOLDER holds prices.json, gsm.jsonl.gz and math-l5.jsonl.gz. A row has `question`, `answer`, and `replies` by model.
"""

import gzip
import json
import logging
import sys
import tempfile
from collections import Counter
from pathlib import Path
from statistics import fmean

from patternry import Message, Price, Reply, Usage
from patternry.evals import optimize
from patternry.testing import ScriptedModel


def load(folder, name):
    """The cases, and models that give the recorded replies. Four characters count as a token."""
    with gzip.open(folder / f"{name}.jsonl.gz", "rt", encoding="utf-8") as lines:
        rows = {row["question"].strip(): row for row in map(json.loads, lines)}

    def replaying(model, price):
        def reply(request):
            question = request.messages[-1].text.strip()
            text = rows[question]["replies"][model]
            usage = Usage(input_tokens=len(question) // 4, output_tokens=len(text) // 4)
            return Reply(message=Message(role="assistant", text=text), usage=usage)

        return ScriptedModel(reply, name=model, price=Price(**price))

    prices = json.loads((folder / "prices.json").read_text(encoding="utf-8"))
    return [(question, row["answer"]) for question, row in rows.items()], [replaying(*item) for item in prices.items()]


def splits(folder, name, goal, seeds):
    cases, models = load(folder, name)
    with tempfile.TemporaryDirectory() as runs:  # a reply is the same in every split, so its run is reused
        return [optimize(cases, models=models, goal=goal, seed=seed, folder=runs) for seed in seeds]


def summary(results):
    tests = [result.test for result in results]
    gaps = [100 * test.change.difference for test in tests]
    costs = [test.chosen.cost / test.baseline.cost for test in tests]
    return (
        f"  chosen {fmean(test.chosen.accuracy for test in tests):.1%}, "
        f"baseline {fmean(test.baseline.accuracy for test in tests):.1%}: "
        f"{fmean(gaps):+.2f} points ({min(gaps):+.1f} to {max(gaps):+.1f}), "
        f"{fmean(costs):.1%} of the cost ({min(costs):.0%} to {max(costs):.0%})\n"
        f"  chosen: {dict(Counter(test.chosen.agent.pattern for test in tests))}\n"
        f"  baselines: {dict(Counter(test.baseline.name for test in tests))}\n"
        f"  findings: {dict(Counter(result.finding for result in results))}"
    )


if __name__ == "__main__":
    logging.getLogger("patternry").setLevel(logging.ERROR)
    first, count = (*map(int, sys.argv[2:]), *(0, 20)[len(sys.argv[2:]) :])
    for name, goal in [("gsm", "cheapest"), ("math-l5", "best")]:
        results = splits(Path(sys.argv[1]), name, goal, range(first, first + count))
        print(f"{name}, goal {goal}, seeds {first} to {first + count - 1}\n{summary(results)}", flush=True)
