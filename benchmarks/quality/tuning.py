"""One real run of `tune` on BIG-Bench Hard (Suzgun et al., MIT), with the model as its own optimiser."""

import argparse
from pathlib import Path

from public import DATA
from run import model_named

from patternry import Direct
from patternry.evals import tune

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="local")
    parser.add_argument("--folder", type=Path, default=Path(".patternry/quality/tuning"))
    parser.add_argument("--development", action="store_true", help="use another task, and only a few cases")
    options = parser.parse_args()
    name, split = ("boolean_expressions", (4, 4, 2)) if options.development else ("sports_understanding", (8, 12, 30))
    tuning = tune(
        DATA / "bbh" / f"{name}.json",
        Direct(model=model_named(options.model)),
        scorer="exact",
        sample=sum(split),
        split=split,
        rounds=2,
        concurrency=6,
        folder=options.folder / name,
    )
    print(tuning)
