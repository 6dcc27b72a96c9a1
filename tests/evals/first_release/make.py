"""Saves a comparison here. Run it on the first release, from the project's root."""

import json
import runpy
import shutil
import sqlite3
import tempfile
import zlib
from contextlib import closing
from pathlib import Path

from patternry.evals import compare

HERE = Path(__file__).parent

if __name__ == "__main__":
    helpers = runpy.run_path(str(HERE.parent / "helpers.py"))
    with tempfile.TemporaryDirectory() as folder:
        compare(helpers["doubles"](12), [helpers["reckoner"](lambda n: n != 3)], folder=folder)
        for name in ("report.json", "runs.jsonl"):
            shutil.copy(Path(folder, name), HERE)
        with closing(sqlite3.connect(Path(folder, "ledger.db"))) as ledger:
            rows = {
                run: zlib.decompress(kept).decode() for run, kept in ledger.execute("SELECT run, outcome FROM outcomes")
            }
        (HERE / "ledger.json").write_text(json.dumps(rows, indent=0) + "\n")
