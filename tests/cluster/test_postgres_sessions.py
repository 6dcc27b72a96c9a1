import subprocess
import sys

from tests.core.agents.crowd import assert_whole_turns_in_one_order
from tests.support import ROOT


def test_eight_processes_with_kills_leave_whole_turns_in_one_order(url):
    subprocess.run([sys.executable, "-m", "tests.core.agents.crowd", url], cwd=ROOT, check=True)
    assert_whole_turns_in_one_order(url)
