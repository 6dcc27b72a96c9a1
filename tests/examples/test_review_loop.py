import os
import subprocess
import sys

from patternry.testing import FakeProvider, call
from tests.patterns.review.helpers import APPROVE, READ, git, write
from tests.support import ROOT, program

REPAIR = ROOT / "examples" / "review_loop" / "repair.py"


def leap(expression):
    return write(f"def is_leap(year):\n    return {expression}\n", "leap.py")


def test_it_goes_on_until_the_tests_pass_and_the_critic_approves(tmp_path):
    program("git"), program("bwrap")
    look = call("read_file", path="leap.py")
    hard_coded = "BLOCKER | correctness | leap.py:2 | 1900 is hard-coded | Use the rule of 100 and 400"
    script = [
        *(leap("year % 4 == 0 and year % 100 != 0"), "Done.", look, APPROVE),
        *(READ, "ADDRESSED: F1 | mend 2000", leap("year % 4 == 0 and year != 1900"), "Done.", look, hard_coded),
        *(READ, "ADDRESSED: F2 | use the rule", leap("year % (4 if year % 100 else 400) == 0"), "Done.", look, APPROVE),
    ]
    with FakeProvider(script) as provider:
        env = {**os.environ, "OPENAI_BASE_URL": provider.url, "PATTERNRY_MODEL": "openai:fake"}
        done = subprocess.run([sys.executable, REPAIR, "leap"], cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
    repository = tmp_path / "leap"
    assert "Iteration 3: APPROVE" in done.stdout
    findings = (repository / "TASK_CONTEXT.md").read_text()
    assert "FAIL: test_centuries" in findings and hard_coded in findings
    assert git(repository, "status", "--short") == " M leap.py\n"
    assert subprocess.run([sys.executable, "-m", "unittest", "-q"], cwd=repository).returncode == 0
