"""Repairs a small git repository until its tests pass and a critic approves. Usage: python repair.py NEW_FOLDER"""

import subprocess
import sys
from pathlib import Path

from patternry import Limits, Review
from patternry.tools import Sandbox

TASK = "The tests of leap.py fail. Repair leap.py."
LEAP = """\
def is_leap(year):
    return year % 4 == 0
"""
TESTS = """\
import unittest

from leap import is_leap


class Leap(unittest.TestCase):
    def test_ordinary_years(self):
        self.assertEqual([is_leap(2023), is_leap(2024)], [False, True])

    def test_centuries(self):
        self.assertEqual([is_leap(1900), is_leap(2000)], [False, True])
"""


def make_repository(folder: Path) -> None:
    folder.mkdir(parents=True)
    (folder / "leap.py").write_bytes(LEAP.encode())
    (folder / "test_leap.py").write_bytes(TESTS.encode())
    author = ["-c", "user.name=Example", "-c", "user.email=example@example.com", "-c", "commit.gpgsign=false"]
    for arguments in (["init", "-q"], ["add", "."], [*author, "commit", "-q", "-m", "Add is_leap"]):
        subprocess.run(["git", *arguments], cwd=folder, check=True)


def repairer(folder: Path) -> Review:
    async def tests_pass(answer: str) -> str | None:
        """The tests run code that a model wrote, so they run in the sandbox."""
        done = await Sandbox(isolation="bubblewrap", read_only=True).run("python -m unittest", folder, "shell")
        causes = [line for line in done.output.splitlines() if line.startswith("FAIL:") or "Error" in line]
        return None if done.exit_code == 0 else f"The tests fail. {' '.join(causes) or done.output}"

    def tests_are_untouched(answer: str) -> str | None:
        tests = folder / "test_leap.py"
        return None if tests.is_file() and tests.read_bytes() == TESTS.encode() else f"Restore {tests.name}: {TESTS!r}"

    return Review(
        criteria="is_leap follows the Gregorian calendar for every year, not just those in the tests.",
        rubric="code",
        rules=[tests_pass, tests_are_untouched],
        workspace=folder,
        limits=Limits(model_calls=60),
    )


def main() -> int:
    if len(sys.argv) != 2 or Path(sys.argv[1]).exists():
        sys.exit("Name a folder that does not exist yet: python repair.py NEW_FOLDER")
    folder = Path(sys.argv[1])
    make_repository(folder)
    result = repairer(folder).run(TASK)
    for iteration in result.state.get("iterations", []):
        print(f"Iteration {iteration['iteration']}: {iteration['verdict']}")
        for finding in iteration["findings"]:
            print(f"  {finding['id']}: {finding['text']!r}")  # repr keeps control characters from the terminal
    print(f"Status: {result.status}", repr(result.reason) if result.reason else "")
    return 0 if result.status == "done" else 3


if __name__ == "__main__":
    sys.exit(main())
