import subprocess

from patternry.testing import call
from tests.support import program

APPROVE = "VERDICT: APPROVE"
BLOCKER = "BLOCKER | correctness | total.py:2 | The range stops one short | Use n + 1"
WARNING = "WARNING | error-handling | total.py:1 | A negative n gives 0 | Raise ValueError"
SUGGESTION = "SUGGESTION | readability | total.py | The name n is vague | Call it last"
READ = call("read_file", path="TASK_CONTEXT.md")


def write(content, path="total.py"):
    return call("write_file", path=path, content=content)


def first_try(content="one"):
    return [write(content), "Written."]


def next_try(ids, content="two", more=""):
    """The default executor's replies in a later iteration."""
    lines = "\n".join(f"ADDRESSED: {name} | I will mend it" for name in ids.split())
    return [READ, f"{lines}\n{more}", write(content), "Mended."]


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    command = [program("git"), "-C", folder, *identity, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout
