import os
import shutil
import subprocess
import sys

import pytest

from patternry.testing import FakeProvider, call
from tests.support import ROOT, program

FOLDER = ROOT / "examples" / "coding_agent"
FIXES = [
    call("run_tests"),
    call("edit_file", path="test_cart.py", old="5000)", new="5490)"),
    call("search_files", text=r"def deliv\w+", regex=True, glob="*.py"),
    call("read_file", path="cart.py", start_line=11, end_line=12),
    call("edit_file", path="cart.py", old="cents > FREE", new="cents >= FREE"),
    call("run_tests"),
]


@pytest.fixture
def work(tmp_path):
    program("bwrap")
    return shutil.copytree(FOLDER / "shop", tmp_path / "work")


def run_coder(work, script):
    with FakeProvider(script) as provider:
        env = {**os.environ, "OPENAI_BASE_URL": provider.url, "PATTERNRY_MODEL": "openai:fake"}
        return subprocess.run([sys.executable, FOLDER / "coder.py", work], env=env, capture_output=True, text=True)


def test_it_mends_the_code_and_may_not_mend_the_test(work):
    told = []

    def answer(request):
        told.extend(message.text for message in request.messages if message.role == "tool")
        return "Fixed."

    done = run_coder(work, [*FIXES, answer])
    assert done.returncode == 0, done.stdout + done.stderr
    assert "5490 != 5000" in told[0] and "not allowed" in told[1] and "cart.py:11:" in told[2] and "OK" in told[5]
    assert "\n+    return 0 if cents >= FREE_DELIVERY_FROM else DELIVERY\n" in done.stdout
    assert (work / "test_cart.py").read_bytes() == (FOLDER / "shop/test_cart.py").read_bytes()


def test_saying_so_fixes_nothing(work):
    done = run_coder(work, ["Fixed."])
    assert done.returncode == 3 and "The tests still fail." in done.stdout


def test_it_mends_a_crash_at_the_path_that_the_traceback_gives(work):
    stock = shutil.copytree(FOLDER / "stock", work.with_name("stock"))
    assert run_coder(stock, ["Fixed."]).returncode == 3
    mend = call("edit_file", path="/sandbox/workspace/stock.py", old="shelf[part]", new="shelf.get(part, 0)")
    assert "The tests pass." in run_coder(stock, [mend, "Fixed."]).stdout
