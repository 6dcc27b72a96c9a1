import subprocess
import sys

from patternry.testing import call
from patternry.tools import Memories
from tests.core.agents.crowd import assert_whole_turns_in_one_order
from tests.support import ROOT
from tests.tools.test_memory import using


def test_eight_processes_with_kills_leave_whole_turns_in_one_order(url):
    subprocess.run([sys.executable, "-m", "tests.core.agents.crowd", url], cwd=ROOT, check=True)
    assert_whole_turns_in_one_order(url)


def test_memory_is_kept_for_each_user(url):
    using(call("remember", text="Rides a tandem."), store=url, user="ana")
    assert "tandem" in using(call("recall", query="tandem"), store=url, user="ana").text
    assert "tandem" not in using(call("recall", query="tandem"), store=url, user="bob").text
    assert Memories(url, "ana").clear() == 1
