"""Line ranges, globs, regular expressions and .gitignore."""

import subprocess

import pytest

from patternry.testing import call
from patternry.tools import file_search, files
from tests.tools.helpers import told

TREE = (
    *("a.py", "a.log", "keep.log", "#notes", "build/out.py", "build/keep.log", "top.txt", "x1", "xa", "star*"),
    *("src/a.py", "src/b.js", "src/top.txt", "src/build", "src/a.log", "src/gen/c.py", "src/deep/gen/d.py"),
    *("docs/a.md", "docs/old/b.md", "docs/old/keep.md", "cache/a", "cache/keep", "a/b", "a/x/y/b", "a/x/c"),
)
RULES = (
    "#notes\r\n*.log  \r\n!keep.log\r\nbuild/\r\n/top.txt\r\nx[^a-z]\r\nstar\\*\r\n!\r\n[z-a]\r\n"
    "docs/**/*.md\r\n!docs/old/keep.md\r\ncache/**\r\n!cache/keep\r\na/**/b\r\n"
)


@pytest.fixture
def tree(workspace):
    for name in TREE:
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).write_text("needle\n")
    (workspace / ".gitignore").write_bytes(RULES.encode("utf-8-sig"))
    (workspace / "src/.gitignore").write_text("!a.log\n/gen\n")
    return workspace


def names(said):
    return sorted(line.split(" (")[0].split(":")[0] for line in said.text.split("\n") if line[0] not in "[(")


def test_it_leaves_out_what_git_does_and_says_so(tree):
    subprocess.run(["git", "init", "-q"], cwd=tree, check=True)
    command = ["git", "ls-files", "--others", "--exclude-per-directory=.gitignore"]
    by_git = sorted(
        name for name in subprocess.check_output(command, cwd=tree, text=True).split() if ".git" not in name
    )
    for said in told([files], call("list_files"), call("search_files", text="needle"), workspace=tree):
        assert names(said) == by_git and "left out by .gitignore: 11." in said.text


def test_an_ignored_folder_is_searched_when_it_is_asked_for(tree):
    [said] = told([files], call("search_files", text="needle", path="build"), workspace=tree)
    assert names(said) == ["build/keep.log", "build/out.py"]


@pytest.mark.parametrize(
    ("path", "glob", "found"),
    [
        (".", "*.py", ["a.py", "src/a.py", "src/deep/gen/d.py"]),
        (".", "./*.py", ["a.py"]),
        (".", "src/*.{py,js}", ["src/a.py", "src/b.js"]),
        (".", "src/**/*.py", ["src/a.py", "src/deep/gen/d.py"]),
        ("src", "deep/", ["src/deep/gen/d.py"]),
    ],
)
def test_a_glob_picks_files(tree, path, glob, found):
    calls = call("list_files", path=path, glob=glob), call("search_files", text="needle", path=path, glob=glob)
    assert [names(said) for said in told([files], *calls, workspace=tree)] == [found, found]


def test_a_regular_expression_finds_lines_and_cannot_hang(workspace):
    (workspace / ("a" * 200)).write_text(f"def café(x):\n{'a' * 50_000}!\n")
    (workspace / ".gitignore").write_text(f"{'*a' * 40}b\n{'**/' * 40}b\n")
    patterns = (r"^def \pL+\(", "def.*y", "^(a+)+$", "(", "(?<=a)b", "((a{999}){999}){999}")
    calls = [call("search_files", text=pattern, regex=True) for pattern in patterns]
    found, *said = told([files], *calls, call("list_files", glob="*a" * 40 + "b"), workspace=workspace)
    assert found.text.endswith(":1: def café(x):")
    assert [message.text[:8] for message in said] == ["(Nothing"] * 2 + ["Wrong re"] * 3 + ["(There a"]


def test_a_search_that_runs_out_of_time_says_so(tree, monkeypatch):
    monkeypatch.setattr(file_search, "_MAX_SECONDS", -1)
    [said] = told([files], call("search_files", text="needle"), workspace=tree)
    assert said.text.startswith("[Stopped after")


def test_a_range_of_lines(workspace):
    (workspace / "a.txt").write_bytes(b"one\r\ntwo\r\nthree\r\n")
    ranges = [{"start_line": 2, "end_line": 2}, {"start_line": 2, "end_line": 9}, {"end_line": 1}, {"start_line": 4}]
    said = told([files], *(call("read_file", path="a.txt", **each) for each in ranges), workspace=workspace)
    assert [message.text for message in said] == [
        "two\n[Lines 2 to 2 of 3.]",
        "two\nthree\n[Lines 2 to 3 of 3.]",
        "one\n[Lines 1 to 1 of 3.]",
        "There are no such lines. The lines go from 1 to 3.",
    ]
