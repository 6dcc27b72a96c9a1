"""The small form of benchmarks/faults.py."""

import json
import subprocess
import sys

from patternry.patterns import BUILT_IN
from tests.support import ROOT


def test_every_pattern_gives_its_answer_when_one_request_in_ten_fails():
    runs = 8 * len(BUILT_IN)  # each API, plain and streamed
    command = [sys.executable, "benchmarks/faults.py", "--runs", str(runs), "--seed", "1", "--json"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    report = json.loads(done.stdout)
    assert (report["outcomes"], report["leaks"]) == ({"undisturbed": runs}, {})
    assert sum(report["faults"].values()) > report["requests"] / 20
