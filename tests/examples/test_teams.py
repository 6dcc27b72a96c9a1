"""Each example under examples/teams, run as a script against a fake provider."""

import io
import runpy

import pytest

from patternry.testing import FakeProvider
from tests.patterns.teams.helpers import python, select
from tests.support import ROOT, patternry, program

EXAMPLES = ROOT / "examples" / "teams"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    def run(example, *replies, typed=""):
        with FakeProvider(replies) as provider:
            monkeypatch.chdir(tmp_path)
            monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
            monkeypatch.setenv("PATTERNRY_MODEL", "openai:fake")
            monkeypatch.setattr("sys.stdin", io.StringIO(typed))
            runpy.run_path(str(EXAMPLES / example), run_name="__main__")
        return capsys.readouterr().out

    return run


def answer_with_the_results(request):
    results = [message.text.splitlines()[1] for message in request.messages if message.text.startswith("Result ")]
    return f"ANSWER: {' | '.join(results)}"


def use(name, speak, **args):
    return {"thoughts": {"speak": speak}, "tool": {"name": name, "args": args}}


def test_the_analyst_reads_the_csv_file(run):
    program("bwrap")
    code = "import csv\nprint(sum(int(row['quantity']) for row in csv.DictReader(open('sales.csv'))))"
    assert run("csv_analyst.py", python(code), "TERMINATE") == "39\n"


def test_the_lesson_has_two_rounds_and_an_answer(run):
    printed = run("lesson.py", "Density.", "Why?", "Bonds.", "Always?", "Ice is less dense.")
    assert printed.split("\n\n")[2:] == ["teacher: Bonds.", "student: Always?", "Ice is less dense.\n"]


def test_the_product_team_sends_a_failure_back_to_the_coder(run):
    days = "print((date(2026, 12, 24) - date(2026, 3, 1)).days)"
    printed = run("product_team.py", "Days.", python(days), python(f"from datetime import date\n{days}"), "298 days.")
    assert "NameError" in printed
    assert printed.endswith("Code output:\n298\n\nmanager: 298 days.\n\n298 days.\n")


@pytest.mark.parametrize("typed", ["y", "n"])
def test_the_release_is_deployed_only_if_a_person_agrees(run, tmp_path, typed):
    program("bwrap")
    module = python("# filename: slug.py\ndef slug(title):\n    return '-'.join(title.lower().split())")
    check = python("from slug import slug\nassert slug('A B') == 'a-b'\nprint('passed')")
    developing = [select("developer", "Write slug.py."), module, "Written. TERMINATE"]
    testing = [select("tester", "Test slug.py."), check, "TERMINATE"]
    printed = run(
        "release.py", *developing, *testing, select("deployer", "slug.py"), answer_with_the_results, typed=typed
    )
    assert "Run deployer with {'filename': 'slug.py'}? [y/N] Written. | passed" in printed
    assert (tmp_path / "release" / "live" / "slug.py").exists() == (typed == "y")


def test_the_chief_joins_what_two_teams_found(run):
    workshop = [select("workshop", "Chains?"), select("stock", "chains"), answer_with_the_results]
    desk = [select("front desk", "Hours?"), select("receptionist", "Hours?"), "At 14:00.", answer_with_the_results]
    printed = run("chief.py", *workshop, *desk, answer_with_the_results)
    assert printed.startswith("37 chains | At 14:00.\n")
    assert "chief: 3 calls" in printed


WRITING = [
    use("write_file", "First the slogan.", path="slogan.txt", content="Ride on."),
    use("write_file", "Now the greeting.", path="greeting.txt", content="Welcome!"),
    use("finish", "", response="Both are written."),
]


def test_the_file_writer_speaks_and_writes(run, tmp_path):
    assert run("file_writer.py", *WRITING) == "… First the slogan.\n… Now the greeting.\nBoth are written.\n"
    assert [path.read_text() for path in sorted((tmp_path / "shop").iterdir())] == ["Welcome!", "Ride on."]


def test_the_command_line_shows_what_the_file_writer_says(tmp_path):
    with FakeProvider(WRITING) as provider:
        env = {"OPENAI_BASE_URL": provider.url, "PATTERNRY_MODEL": "openai:fake"}
        done = patternry("run", "Write.", "--agent", f"{EXAMPLES / 'file_writer.py'}:agent", cwd=tmp_path, env=env)
    assert (done.stdout, "autonomous: Now the greeting." in done.stderr) == ("Both are written.\n", True)
